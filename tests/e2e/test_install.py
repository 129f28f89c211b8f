"""Each way of installing gives a csa that works away from the checkout."""

import json
import shutil
import subprocess
import sys

import pytest

from csa.scripted_model.script import bash, outcome
from tests.support.json_rpc import McpClient
from tests.support.repos import make_repo, write
from tests.support.tools import PROJECT
from tests.support.users import NO_NAMESPACES

DEMO_STATUSES = ["complete", "complete", "complete", "scope-violation", "complete"]


def run(*argv, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["folder", "wheel", "git"])
def test_pip_gives_a_working_demo_and_a_skill_that_outlives_it(world, source):
    checkout, venv, wheels = world.folder / "checkout", world.folder / "venv", world.folder / "wheels"
    for name in ("csa", "skill"):
        shutil.copytree(PROJECT / name, checkout / name, ignore=shutil.ignore_patterns("__pycache__"))
    make_repo(checkout, {name: (PROJECT / name).read_bytes() for name in ("pyproject.toml", "README.md", "SKILL.md")})
    pip, offline = [sys.executable, "-m", "pip", "-q"], ["--no-index", "--no-build-isolation"]
    if source == "wheel":
        run(*pip, "wheel", *offline, "-w", wheels, checkout)
    requirement = {"folder": checkout, "git": f"git+file://{checkout}"}.get(source) or next(wheels.iterdir())
    run(*pip, "install", *offline, "--target", venv, requirement)
    shutil.rmtree(checkout)
    assert {path.name.split("-")[0] for path in venv.iterdir()} == {"bin", "csa", "claude_subagents"}
    installed = {"cwd": "/", "env": {**world.env, "PYTHONPATH": str(venv)}}
    tasks = json.loads(run(venv / "bin/csa", "demo", "--json", **installed))["tasks"]
    assert [task["status"] for task in tasks] == DEMO_STATUSES and tasks[2]["denials"] == 1
    assert (tasks[1]["rounds"], tasks[1]["review"]["verdict"], tasks[1]["applied"]) == (2, "approve", True)
    assert (tasks[1]["evidence"]["without_change"], tasks[4]["evidence"]["old_tests"]) == ("failed", "failed")
    run(venv / "bin/csa", "init", "--cwd", world.repo, "--verify", "test -e README.md", "--trust", **installed)
    assert json.loads((world.repo / ".csa/config.json").read_text()) == {"verify": "test -e README.md"}
    world.model.play(bash("echo new > src/new.py"), outcome())
    run(venv / "bin/csa", "delegate", "--cwd", world.repo, "--task", "d", "-m", "Go.", "--check", **installed)
    client = McpClient(world, program=[venv / "bin/csa"], **installed)
    assert client.call("apply", cwd=str(world.repo), task="d")["applied"] == ["src/new.py"]
    assert client.close() == 0
    run(venv / "bin/csa", "install", **installed)
    shutil.rmtree(venv)
    script = world.home / ".codex/skills/claude-subagents/scripts/csa.py"
    argv = [sys.executable, "-S", script, "start", "--cwd", world.repo, "--task", "t", "--schema", "none", "-m", "Go."]
    assert json.loads(run(*argv, cwd="/", env=world.env))["status"] == "complete"


def test_the_demo_shows_the_loop_with_no_account_git_identity_or_sandbox(world):
    (world.home / ".gitconfig").unlink()
    del world.env["ANTHROPIC_API_KEY"]
    printed = run(*NO_NAMESPACES, sys.executable, "-S", "-m", "csa", "demo", cwd=PROJECT, env=world.env)
    steps = ["Round 1", "goes back to the worker: IndexError", "Round 2", "and approves", "fix: complete", "no sandbox"]
    assert sorted(steps, key=printed.index) == steps
    assert "denied-edit: complete" in printed and "violation: scope-violation" in printed
    assert "tests/test_tax.py changed, and whether the old tests pass is not known" in printed
    assert world.model.requests == [] and not (world.home / ".claude").exists()


def test_an_update_is_clean_and_keeps_what_somebody_added(world):
    skill = world.home / ".codex/skills/claude-subagents"
    assert world.csa("install")["warnings"] == []
    pristine = sorted(skill.rglob("*"))
    assert f"python3 {skill}/scripts/csa.py review" in (skill / "SKILL.md").read_text()
    assert len(list(skill.rglob("SKILL.md"))) == 1
    write(skill, {"notes.md": "mine", "references/statuses.md": "edited"})
    updated = run(sys.executable, "-B", skill / "scripts/csa.py", "install", env=world.env)
    (backup,) = (world.home / ".codex").glob("claude-subagents-replaced-*")
    assert str(backup) in updated and sorted(skill.rglob("*")) == pristine
    assert (backup / "notes.md").read_text() == "mine" and (backup / "references/statuses.md").read_text() == "edited"
    assert [path.name for path in skill.parent.iterdir()] == ["claude-subagents"]


def test_install_warns_of_a_second_copy_and_spares_other_folders(world):
    world.csa("install", "--dir", world.home / ".agents/skills/claude-subagents")
    assert ".agents/skills" in world.csa("install")["warnings"][0]
    assert world.refusal("install", "--dir", world.repo)["code"] == "not_a_skill"


def test_the_rule_is_shown_but_written_only_when_asked_for(world):
    rules = world.home / ".codex/rules/csa.rules"
    assert "prefix_rule(" in (told := world.text("install")) and "any command" in " ".join(told.split())
    assert not rules.exists()
    write(rules.parent, {"csa.rules": "# mine"})
    for _ in range(2):
        rule = world.csa("install", "--write-rule")["rule"]
    assert rules.read_text().splitlines() == ["# mine", rule]
