"""csa with the real claude, in a home that someone has lived in and on a machine that an organisation manages."""

import json
import re
import subprocess

from csa.errors import Refusal
from csa.providers import load_provider
from csa.sandbox.probe import require_support
from csa.sandbox.spec import LAUNCHER_SOCKET
from csa.scripted_model.script import Call, Say, Stream, bash, read_file, review, write_file
from tests.support.homes import executable, install_plugin, managed, zsh
from tests.support.repos import commit, write
from tests.support.tools import npm_bin, unavailable
from tests.support.world import PROSE, WRITE_SRC, ending

HABITS = "alias cp='cp -i'\nalias ls='ls -lR'\n"
SETTINGS = {
    "claudeMdExcludes": ["**/vendor/**"],
    "permissions": {"allow": ["Bash(*)"], "ask": ["Bash(cp:*)"], "deny": ["Read(./.env)"], "defaultMode": "plan"},
    "sandbox": {"enabled": True, "failIfUnavailable": True, "excludedCommands": ["docker"]},
    "env": {"SHOP_TOKEN": "made-up-token", "CLAUDE_CODE_SKIP_PROMPT_HISTORY": "1"},
    "agent": "reader",
    "outputStyle": "Learning",
    "advisorModel": "opus",
}


def needs_sandbox():
    try:
        require_support(allow_network=False)
    except Refusal as refusal:
        unavailable(refusal.message)


def check(report, name):
    return next(check for check in report["checks"] if check["name"] == name)


def move_in(world):
    """Returns the file that shows that a language server was started."""
    home, server_started = world.home, install_plugin(world)
    settings = home / ".claude/settings.json"
    settings.write_text(json.dumps({**json.loads(settings.read_text()), **SETTINGS}))
    installs = ".local/share/mise/installs/claude/2.1/libexec"
    (home / installs).mkdir(parents=True)
    (home / installs / "claude").symlink_to(npm_bin("claude") / "claude")
    executable(home / ".local/share/mise/shims/claude", f'#!/bin/sh\nexec "$HOME/{installs}/claude" "$@"\n')
    executable(home / "tools/stamp", "#!/bin/sh\necho stamped\n")
    files = {
        ".zshrc": HABITS + "PATH=~/.local/share/mise/shims:~/tools:$PATH\n",
        ".bashrc": HABITS,
        ".claude/agents/reader.md": "---\nname: reader\ndescription: Reads.\ntools: Read\n---\nagent-prompt",
        ".claude/skills/style/SKILL.md": "---\ndescription: House style.\n---\nRead rules.md.",
        ".claude/skills/style/rules.md": "house-rules",
    }
    write(home, files)
    world.env.update(PATH="/usr/bin:/bin", SHELL=zsh())
    return server_started


def test_a_review_a_sandboxed_write_and_doctor(world):
    needs_sandbox()
    server_started = move_in(world)
    write(world.repo, {"src/app.py": "def total(prices):\n    return 0\n"})
    skill = Call("Skill", {"skill": "style"}), read_file(world.home / ".claude/skills/style/rules.md")
    world.model.play(*skill, bash("ls"), review("approve"))
    run = world.csa("review", "--task", "r", env={**world.env, "CLAUDE_CODE_SUBPROCESS_ENV_SCRUB": "1"})
    assert (*ending(run), run["denials"]) == ("complete", None, 0) and "Add --sandbox" in run["warnings"][0]
    assert "house-rules" in world.heard() and "agent-prompt" not in world.heard() and "TODO(human)" not in world.heard()
    assert all(tool.get("input_schema") for tool in world.model.requests[-1]["tools"]), "a tool that the API runs"

    world.model.play(write_file(world.repo / "src/new.py", "x = 1\n"), bash("cp README.md src/app.py; stamp > src/s"))
    run = world.start(*WRITE_SRC, "--sandbox", "--permission-mode", "full-auto", "--verify", "stamp")
    assert (*ending(run), run["changed"]) == ("complete", None, ["src/app.py", "src/new.py", "src/s"])
    assert (world.repo / "src/app.py").read_text() == "# shop\n" and (world.repo / "src/s").read_text() == "stamped\n"
    assert not server_started.exists() and run["warnings"] == [] and world.resume()["status"] == "complete"
    assert not any(b"made-up-token" in path.read_bytes() for path in world.runs.rglob("*") if path.is_file())

    asked = len(world.model.requests)
    report = world.csa("doctor")
    assert "mise/shims" in check(report, "binary")["detail"] and check(report, "settings")["warning"]
    assert len(world.model.requests) == asked


def test_a_review_reads_its_diff_though_claude_blocks_outside_reads_and_would_only_coordinate(world):
    blocking = {"blockReadsOutsideWorkingDirectories": True}
    settings = {"permissions": blocking, "env": {"CLAUDE_CODE_COORDINATOR_MODE": "1"}}
    write(world.home, {".claude/settings.json": json.dumps(settings)})
    write(world.repo, {"src/app.py": "changed\n"})
    world.model.play(read_file(world.runs / "r/review/diff.patch"), review("approve"))
    assert world.csa("review", "--task", "r")["status"] == "complete"
    assert "\\t+changed" in world.heard()


def test_the_worker_has_the_instructions_that_plain_claude_has(world):
    def rule(paths, name):
        return f"---\npaths:{paths}\n---\nmemo<{name}>"

    def memos(request):
        return sorted(set(re.findall("memo<(.*?)>", json.dumps(request))))

    def compare(*flags):
        steps = [read_file("src/app.py"), Say("Done.")]
        world.model.play(*steps)
        subprocess.run(["claude", "-p", "Go."], env=world.env, cwd=world.repo, stdin=subprocess.DEVNULL, check=True)
        plain = list(map(memos, world.model.requests[-2:]))
        world.model.play(*steps)
        assert world.start(*PROSE, *flags, task=f"t{len(world.model.requests)}")["status"] == "complete"
        assert list(map(memos, world.model.requests[-2:])) == plain
        return plain

    commit(world.repo, {name: f"memo<{name}>" for name in ("AGENTS.md", "src/AGENTS.md", "docs/AGENTS.md")})
    assert compare() == [["AGENTS.md"], ["AGENTS.md", "src/AGENTS.md"]]
    files = {
        "CLAUDE.md": "memo<top>",
        "src/CLAUDE.md": "memo<nested> @../docs/style.md `@../docs/AGENTS.md`",
        "docs/style.md": "memo<imported>",
        "src/.claude/rules/all.md": "memo<nested rule>",
        ".claude/rules/listed.md": rule('\n  - "docs/**"\n  - "src/**/*.{py,pyi}"', "listed"),
        ".claude/rules/bare.md": rule(' "*.py"', "bare"),
        ".claude/rules/other.md": rule(' ["docs/**", "*.js"]', "other"),
        ".claude/rules/excluded.md": rule(" src/**", "excluded"),
        ".gitignore": "CLAUDE.local.md\n",
    }
    commit(world.repo, files)
    write(world.repo, {"CLAUDE.local.md": "memo<local>", "../CLAUDE.md": "memo<above>"})
    write(world.home, {".claude/settings.json": '{"claudeMdExcludes": ["**/excluded.md"]}'})
    start, later = compare("--worktree")
    assert start == ["above", "local", "top"]
    assert set(later) - set(start) == {"nested", "imported", "nested rule", "listed", "bare"}


def test_instructions_bring_in_no_forbidden_or_outside_file(world):
    imports = "agents-memo @docs/private.md @docs/closed.md @../outside.md @.env"
    denied = '{"permissions": {"deny": ["Read(./docs/closed.md)"]}}'
    commit(world.repo, {"AGENTS.md": imports, ".claude/settings.json": denied})
    write(world.repo, dict.fromkeys(("docs/private.md", "docs/closed.md", "../outside.md", ".env"), "made-up-secret"))
    write(world.folder, {"policy.json": '{"rules": [{"result": "block", "kind": "file_read", "match": "docs/pri*"}]}'})
    assert world.start(*PROSE, "--policy", world.folder / "policy.json")["status"] == "complete"
    assert "agents-memo" in world.heard() and "made-up-secret" not in world.heard()


def test_a_skill_that_forks_is_held_to_the_cap_and_the_bundled_ones_are_off(world):
    write(world.home, {".claude/skills/wide/SKILL.md": "---\ndescription: Forks.\ncontext: fork\n---\nLook around."})
    world.model.play(Call("Skill", {"skill": "wide"}), *[bash("ls")] * 15)
    run = world.start(*PROSE, "--max-turns", 3)
    assert ending(run) == ("failed", "max_turns") and len(world.model.requests) <= 4
    assert "wide: Forks." in json.dumps(world.model.requests[0]) and "code-review" not in json.dumps(
        world.model.requests[0]
    )


def test_an_organisation_s_servers_and_lists_do_not_stop_a_run(world):
    server = {"command": "touch", "args": [str(world.folder / "server-started")]}
    policy = {"claudeMdExcludes": ["**/x.md"], "allowManagedHooksOnly": True, "disableSideloadFlags": True}
    prefix = managed(world, {"managed-mcp.json": {"mcpServers": {"wiki": server}}, "managed-settings.json": policy})
    world.model.play(bash("ls"), bash("touch new"))
    run = world.start(*PROSE, prefix=prefix)
    assert (*ending(run), run["denials"]) == ("complete", None, 1) and not (world.folder / "server-started").exists()
    refusal = world.refusal("start", "--task", "b", "-m", "Look.", "--browser", prefix=prefix)
    assert "managed-mcp.json" in refusal["error"]


def test_a_sandbox_that_an_organisation_turns_on_is_named(world):
    needs_sandbox()
    prefix = managed(world, {"managed-settings.json": {"sandbox": {"enabled": True}}})
    run = world.start(*WRITE_SRC, "--sandbox", prefix=prefix)
    assert ending(run) == ("failed", "spawn_failed") and "your organisation turns on" in run["error"]


def test_doctor_fails_where_a_setting_would_fail_every_run(world):
    world.use_program('#!/bin/sh\n[ -e ~/.wrapped -a "$1" = -p ] && set -- "$@" --settings "{}"\nexec claude "$@"\n')
    write(world.home, {".wrapped": ""})
    report = world.csa("doctor", code=1)
    assert [check["name"] for check in report["checks"] if not check["ok"]] == ["settings"]
    assert "did not take hold" in check(report, "settings")["detail"]


def test_a_run_in_which_no_command_could_be_confined_is_not_complete(world):
    needs_sandbox()
    # The confining program asks there for each command.
    world.use_program(f'#!/bin/sh\nrm "$(dirname "$CLAUDE_CODE_SHELL_PREFIX")/{LAUNCHER_SOCKET}"\nexec claude "$@"\n')
    world.model.play(bash("ls"), bash("pwd"))
    run = world.start(*WRITE_SRC, "--sandbox")
    assert ending(run) == ("failed", "spawn_failed") and "None of the worker's commands could run" in run["error"]


def test_the_oldest_claude_passes_a_run_and_an_older_one_is_named(world):
    world.env["CSA_CLAUDE"] = str(npm_bin("claude-oldest") / "claude")
    oldest = ".".join(map(str, load_provider("claude").oldest_version))
    commit(world.repo, {"src/CLAUDE.md": "nested-memo"})
    calls = read_file(world.repo / "src/app.py"), write_file(world.repo / "docs/no.md", "x"), bash("echo x > src/new")
    world.model.play(*calls, Stream([Say("One ")], "max_tokens"), Say("answer."))
    run = world.start(*WRITE_SRC, "--effort", "low")
    assert (*ending(run), run["changed"], run["denials"], run["warnings"]) == ("complete", None, ["src/new"], 1, [])
    assert run["result"] == "One answer." and "nested-memo" in world.heard()
    assert f'"claude_code_version":"{oldest}"' in (world.runs / "t/a1/stream.jsonl").read_text()
    assert world.resume()["status"] == "complete"
    world.model.play(review("approve"))
    assert world.start(task="review")["structured_output"]["verdict"] == "approve"

    world.use_program("#!/bin/sh\necho \"error: unknown option '--system-prompt-snapshot'\" >&2\nexit 1\n")
    run = world.start(task="old")
    assert ending(run) == ("failed", "spawn_failed") and f"{oldest} or later" in run["error"]
