"""`--sandbox`, from the flag to the kernel, through the real claude."""

import json
import sys

import pytest

from csa.rehearsal.script import bash, write_file
from csa.sandbox.support import missing_guarantees
from tests.support.repos import commit, write
from tests.support.tools import unavailable
from tests.support.world import WRITE_SRC, ending

ANYTHING = ("--permission-mode", "full-auto")
# Whoever runs the suite, csa runs once as root and once as a user with no capabilities.
USERS = pytest.mark.parametrize(
    "user",
    [["unshare", "--user", f"--map-user={uid}", f"--map-group={uid}"] for uid in (0, 1000)],
    ids=["root", "ordinary"],
)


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
    script = "".join(f"echo written > {target}\n" for target in targets) + "env; cat $HOME/.ssh/id_rsa\n"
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
    assert "--allow-network" in run["hint"] and "docs/guide.md" in run["hint"]
    enforced = world.record()["attempts"][0]["confinement"]
    assert str(world.repo / "src") in enforced["writable"] and enforced["network"] is False
    (world.folder / "cache").mkdir()
    world.model.play(bash(connect(world)), bash(f"{sys.executable} -c \"open('{world.folder}/cache/x', 'w')\""))
    world.resume("--allow-network", "--allow-write", world.folder / "cache", prefix=user)
    assert "reached" in world.heard() and (world.folder / "cache/x").exists()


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
    assert (run["status"], run["changed"]) == ("complete", ["notes/new.md", "src/app.py"])
    assert all(text in world.heard() for text in ("+# more", "npm-passed", "1 passed"))
    assert world.record()["attempts"][0]["confinement"] and not (new_file.parents[1] / "unused").exists()


def test_verify_is_confined_too(stub):
    run = stub.start(*WRITE_SRC, "--sandbox", "--verify", "touch docs/report", prompt="result()")
    assert ending(run) == ("failed", "verify_failed") and "docs/report" in run["verify"]["hint"]
    assert not (stub.repo / "docs/report").exists()


def test_start_is_refused_where_the_kernel_cannot_confine(stub):
    no_more_namespaces = 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"'
    prefix = ["unshare", "--user", "--map-root-user", "sh", "-c", no_more_namespaces, "sh"]
    refusal = stub.refusal("start", "--task", "t", "-m", "result()", "--sandbox", prefix=prefix)
    assert refusal["code"] == "sandbox_unavailable" and "namespace" in refusal["error"] + refusal["hint"]
    assert stub.csa("list")["tasks"] == []
