"""The real Codex CLI as the caller: it loads the installed skill, and drives a real claude."""

import json
import re
import shlex
import subprocess
import sys

import pytest

from csa.scripted_model.script import Call, Say, bash, outcome, review
from tests.support.repos import write
from tests.support.tools import npm_bin
from tests.support.world import DEADLINE_SECONDS, PROSE, WRITE_SRC, Hold

CONFIG = """\
model = "gpt-5.5"
model_provider = "scripted"
check_for_update_on_startup = false
[analytics]
enabled = false
[features]
plugins = false
[shell_environment_policy]
inherit = "all"
ignore_default_excludes = true
[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
wire_api = "responses"
"""


@pytest.fixture
def codex(world):
    write(world.home, {".codex/config.toml": CONFIG.format(url=world.model.url)})
    # Codex's login shell resets PATH, so claude is where a user would have it, and python3 is this one.
    (world.home / ".local/bin").mkdir(parents=True)
    (world.home / ".local/bin/claude").symlink_to(npm_bin("claude") / "claude")
    write(world.home, {"python/python3": f'#!/bin/sh\nexec {sys.executable} "$@"\n'})
    (world.home / "python/python3").chmod(0o755)
    write(world.home, {".profile": 'PATH="$HOME/python:$PATH"\n'})
    world.csa("install", "--write-rule")

    def run(*arguments):
        argv = [npm_bin("codex") / "codex", *map(str, arguments)]
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": DEADLINE_SECONDS}
        return subprocess.run(argv, cwd=world.repo, env=world.env, **options)

    return run


def script(world):
    return world.home / ".codex/skills/claude-subagents/scripts/csa.py"


def skill_command(world, request, verb):
    """The skill's own example for a verb, as Codex's model was shown it."""
    texts = [part.get("text", "") for item in request["input"] for part in item.get("content") or []]
    line = re.search(rf"^python3 \S+ {verb} .*$", "\n".join(texts), re.MULTILINE)[0]
    return line.replace("/home/you/repo", str(world.repo))


def outputs(request):
    return [item["output"] for item in request["input"] if item["type"] == "function_call_output"]


def test_codex_follows_the_skill_through_a_delegation_of_two_commands(world, codex):
    def delegate(request):
        return Call("exec_command", {"cmd": skill_command(world, request, "delegate"), "yield_time_ms": 30_000})

    def wait_then_release(request):
        worker.wait()
        return Call("exec_command", {"cmd": skill_command(world, request, "result"), "yield_time_ms": 1000})

    def keep_waiting(request):
        worker.release()
        session = int(re.search(r"session ID (\d+)", outputs(request)[-1])[1])
        return Call("write_stdin", {"session_id": session, "chars": "", "yield_time_ms": 300_000})

    write(world.home, {"python/pytest": "#!/bin/sh\nseq 2000; test -f src/new.py\n"})
    (world.home / "python/pytest").chmod(0o755)
    worker = Hold(bash("echo new > src/new.py"))
    world.model.play(worker, outcome(summary="The worker's answer."), cue="You are a worker on one bounded task")
    world.model.play(delegate, wait_then_release, keep_waiting, Say("Reported."))
    done = codex("exec", "Use $claude-subagents to fix the tokens.")
    assert done.returncode == 0, done.stderr
    started, waiting, result = outputs(world.model.requests[-1])
    assert "running" in started and "fix-auth: complete" in result and "The worker's answer." in result
    assert (world.repo / "src/new.py").exists() and len((started + waiting + result).encode()) < 2000


def test_in_codex_s_sandbox_workers_are_refused_and_reading_works(world, codex):
    def sandboxed(*arguments):
        done = codex("sandbox", "--", sys.executable, script(world), *arguments, "--json")
        assert done.stdout, done.stderr
        return done.returncode, json.loads(done.stdout)

    hold = Hold(Say("Late."))
    world.model.play(bash("echo the-work > src/a"), Say("Done."), review("approve"), hold)
    world.start(*WRITE_SRC, "--worktree", task="edit")
    world.start(task="done")
    world.start(*PROSE, "--detach")
    hold.wait()
    for arguments in (("start", "--task", "u", "-m", "x"), ("resume", "--task", "done", "-m", "x"), ("review",)):
        code, refusal = sandboxed(*arguments)
        assert (code, refusal["code"]) == (1, "codex_sandbox")
        assert "require_escalated" in refusal["hint"] and "--write-rule" in refusal["hint"]
    assert sandboxed("doctor")[1]["ok"] is False
    assert sandboxed("status", "--wait", "0.2")[1]["active"] == 1
    assert [task["status"] for task in sandboxed("list")[1]["tasks"]] == ["running", "complete", "complete"]
    assert sandboxed("result", "--task", "done")[1]["structured_output"]["verdict"] == "approve"
    assert sandboxed("logs", "--task", "done")[1]["entries"][-1] == {"kind": "status", "text": "complete"}
    assert "+the-work" in sandboxed("diff", "--task", "edit")[1]["diff"]


def test_the_rule_covers_the_skill_s_commands_that_need_it_and_not_respond(world, codex):
    def decision(command):
        checked = codex("execpolicy", "check", "-r", world.home / ".codex/rules/csa.rules", *shlex.split(command))
        return json.loads(checked.stdout).get("decision")

    pages = "".join((script(world).parents[1] / name).read_text() for name in ("SKILL.md", "references/recipes.md"))
    commands = re.findall(r"^python3 \S+ (?:review|delegate|start|resume|apply|clean) .*$", pages, re.MULTILINE)
    assert [decision(command) for command in commands] == ["allow"] * 6
    assert decision(f"python3 {script(world)} respond --task t --request r1-1 allow") is None
