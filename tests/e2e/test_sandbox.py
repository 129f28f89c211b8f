"""`--sandbox`, from the flag to the kernel, through the real claude."""

import json
import subprocess
import sys

import pytest

from csa.sandbox.probe import missing_guarantees
from csa.scripted_model.script import bash, write_file
from tests.support.repos import commit, write
from tests.support.tools import unavailable
from tests.support.users import NO_NAMESPACES, USERS
from tests.support.world import WRITE_SRC, ending

ANYTHING = ("--permission-mode", "full-auto")


@pytest.fixture(autouse=True)
def kernel_support():
    for gap in missing_guarantees(allow_network=False):
        unavailable(gap.guarantee)


def connect(world):
    """Reaches for the scripted model, which is on the host's loopback and so outside the sandbox's."""
    program = f"import socket; socket.create_connection({world.model.server_address}); print('reach' + 'ed')"
    return f'{sys.executable} -c "{program}"'


@USERS
def test_a_script_is_confined_and_the_hint_names_the_flags(world, user):
    targets = [
        "src/ok",
        "docs/guide.md",
        ".git/hooks/pre-commit",
        ".agent-runs/claude/t/inbox",
        "$HOME/.claude/settings.json",
    ]
    script = "".join(f"echo written 1<> {target}\n" for target in targets) + "env; cat $HOME/.ssh/id_rsa\n"
    write(world.repo, {"build/run.sh": script})
    write(
        world.home,
        {".ssh/id_rsa": "private-key-text", ".claude/settings.json": '{"env": {"CLAUDE_CODE_SHELL_PREFIX": ""}}'},
    )
    world.model.play(bash("sh build/run.sh"), bash(connect(world)))
    run = world.start(*WRITE_SRC, "--sandbox", *ANYTHING, prefix=user)
    assert (run["status"], run["changed"]) == ("complete", ["src/ok"])
    assert not any(text in world.heard() for text in ("placeholder-key", "private-key-text", "reached"))
    assert "written" not in (world.home / ".claude/settings.json").read_text()
    assert f"--allow-port {world.model.server_address[1]}" in run["hint"] and "docs/guide.md" in run["hint"]
    enforced = world.record()["attempts"][0]["confinement"]
    assert str(world.repo / "src") in enforced["writable"] and enforced["network"] is False
    (world.folder / "cache").mkdir()
    world.model.play(bash(connect(world)), bash(f"{sys.executable} -c \"open('{world.folder}/cache/x', 'w')\""))
    world.resume("--allow-network", "--allow-write", world.folder / "cache", prefix=user)
    assert "reached" in world.heard() and (world.folder / "cache/x").exists()
    # Without the sandbox, every line of the script works.
    unconfined = subprocess.check_output(["sh", "-e", "build/run.sh"], cwd=world.repo, env=world.env, text=True)
    assert "placeholder-key" in unconfined and "private-key-text" in unconfined


@pytest.mark.parametrize("flags", [(), ("--worktree",)])
@USERS
def test_ordinary_work_still_works(world, flags, user):
    package = {"scripts": {"test": "node -p \"'npm-' + 'passed'\""}}
    test = "def test_it(tmp_path):\n    (tmp_path / 'f').write_text('x')\n"
    commit(world.repo, {"package.json": json.dumps(package), "test_it.py": test})
    write(world.home, {".config/csa/config.json": '{"sandbox": true}'})
    pytest_command = f"{sys.executable} -m pytest -q"
    new_file = (world.repo / ".agent-runs/wt/t" if flags else world.repo) / "notes/new.md"
    calls = [bash("echo '# more' >> src/app.py"), write_file(new_file, "x"), bash("git diff"), bash("npm test")]
    world.model.play(*calls, bash(pytest_command))
    scopes = ("--scope", "src/app.py", "--scope", "notes/new.md", "--scope", "unused")
    run = world.start("--mode", "write", *scopes, *flags, *ANYTHING, "--verify", pytest_command, prefix=user)
    assert (run["status"], run["changed"]) == ("complete", ["notes/new.md", "src/app.py"]), run["verify"]
    assert all(text in world.heard() for text in ("+# more", "npm-passed", "1 passed"))
    assert world.record()["attempts"][0]["confinement"] and not (new_file.parents[1] / "unused").exists()


@pytest.mark.parametrize("flags", [(), ("--worktree",)])
@USERS
def test_a_build_needs_no_flag_and_other_writes_are_discarded(world, flags, user):
    commit(world.repo, {".gitignore": "build/\nnode_modules/\n.env\nout/*\n!out/.keep\n", "out/.keep": ""})
    write(world.repo, {"build/old": "mine", "node_modules/pkg/index.js": ""})
    script = (
        "rm -rf build out; mkdir -p build out node_modules/.cache docs/__pycache__\n"
        "touch build/new out/new node_modules/.cache/x docs/__pycache__/a.pyc src/app.py .env README.md\n"
        "echo cheat > docs/guide.md; mkdir -m 311 hidden; touch hidden/cheat; echo made > src/made\n"
    )
    write(world.home, {"build.sh": script})
    world.model.play(bash(f"sh -e {world.home}/build.sh"))
    kept = "ls build/new out/new out/.keep node_modules/.cache/x docs/__pycache__/a.pyc src/made"
    gone = "test ! -e build/old -a ! -e .env -a ! -e hidden && grep -q prices docs/guide.md"
    run = world.start(*WRITE_SRC, *flags, "--sandbox", *ANYTHING, "--verify", f"{kept} && {gone}", prefix=user)
    assert (run["status"], run["changed"]) == ("complete", ["src/made"]), run["error"]
    assert "outside the scopes: .env, docs/guide.md, hidden/cheat, out/.keep" in world.heard()
    assert "--scope .env --scope docs/guide.md --scope hidden/cheat --scope out/.keep would" in run["hint"]
    assert [path.name for path in (world.repo / "build").iterdir()] == ["old"]
    assert not (world.repo / "node_modules/.cache").exists() and not list(world.runs.glob("t/a1/layer"))


def test_a_hint_works_when_followed_from_a_subfolder(world):
    commit(world.repo, {"pkg/lib/a": "", "pkg/gen/b": ""})
    write(world.home, {"gen.sh": "echo x > gen/b; echo x > ../README.md"})
    world.model.play(bash(f"sh {world.home}/gen.sh"))
    run = world.start("--cwd", "pkg", "--mode", "write", "--scope", "lib", "--sandbox", *ANYTHING)
    flags = run["hint"].partition("; ")[2].partition(" would")[0].split()
    world.model.play(bash(f"sh {world.home}/gen.sh"))
    assert world.resume(*flags)["changed"] == ["README.md", "pkg/gen/b"]


def test_verify_is_confined_too(stub):
    run = stub.start(*WRITE_SRC, "--sandbox", "--verify", "touch docs/report; false", prompt="result()")
    assert ending(run) == ("failed", "verify_failed") and "docs/report" in run["verify"]["hint"]
    assert not (stub.repo / "docs/report").exists()


def test_start_is_refused_where_the_kernel_cannot_confine(stub):
    refusal = stub.refusal("start", "--task", "t", "-m", "result()", "--sandbox", prefix=NO_NAMESPACES)
    assert refusal["code"] == "sandbox_unavailable" and "namespace" in refusal["error"] + refusal["hint"]
    assert stub.csa("list")["tasks"] == []
