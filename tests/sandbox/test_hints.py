"""The flag that a blocked command's output leads to."""

import pytest

from csa.sandbox.hints import Setting, shown_by_output
from csa.types.task import Confinement

CONFINEMENT = Confinement(
    landlock_abi=6,
    writable=["/r/one.py", "/r/src"],
    read_only=["/h/.claude", "/r/.git", "/r/src/.env"],
    hidden=["/h/.netrc", "/r/.agent-runs"],
    network=False,
)


def blocked_hint(output, confinement=CONFINEMENT, tree="/r", workdir="/r"):
    refusal = shown_by_output(output, Setting(confinement, tree, workdir, users_path="/u", protect=["src/api"]))
    return refusal and refusal.text


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("bash: line 1: docs/a b.md: Read-only file system", "--scope 'docs/a b.md' would"),
        ("/bin/sh: 1: cannot create out.txt: Read-only file system", "--scope out.txt would"),
        ("mkdir: cannot create directory \u2018/opt/x\u2019: Read-only file system", "--allow-write /opt/x would"),
        ("OSError: [Errno 30] Read-only file system: '/h/.cache/x'", "--allow-write /h/.cache/x would"),
        ("Error: EROFS: read-only file system, open '/r/dist/a.js'", "--scope dist/a.js would"),
        ("go: mkdir /h/go/pkg: read-only file system", "--allow-write /h/go/pkg would"),
        ("cp: cannot create regular file '../x': Read-only file system", "--allow-write /x would"),
        ("sed: couldn't open temporary file docs/sedAb12Cd: Read-only file system", "--scope docs would"),
        ("rm: cannot remove 'one.py': Read-only file system", "in place, not removed or replaced; --scope . would"),
        ("bash: src/.env: Read-only file system", "protected; --scope src/.env would"),
        ("fatal: Unable to create '/r/.git/index.lock': Read-only file system", "no flag opens"),
        ("bash: /h/.claude/settings.json: Read-only file system", "no flag opens"),
        ("cat: /h/.netrc: Permission denied", "no flag shows it"),
        ("bash: line 1: /data/out/report: Read-only file system", "--allow-write /data/out would"),
        ("touch: cannot touch '/u/docs/new': Read-only file system", "--scope docs/new would"),
        ("touch: cannot touch 'src/api/new': Read-only file system", "--protect holds"),
        ("OSError: [Errno 101] Network is unreachable", "--allow-network"),
        ("mkdir: cannot create '/o/$(id)\x1b': Read-only file system", "--allow-write '/o/$(id)?' would"),
    ],
)
def test_recognised_output(output, expected):
    assert expected in blocked_hint(f"before\n{output}\nafter\n")


@pytest.mark.parametrize(
    "output",
    [
        "",
        "1 failed, 2 passed",
        "  code: 'EROFS',",
        "bash: ./run.sh: Permission denied",
        "could not create cache path /r/.pytest_cache/v: [Errno 30] Read-only file system: '/r/.pytest_cache'",
        "umount: /mnt/x: Device or resource busy",
        pytest.param("' : /" * 4000 + "Read-only", id="long"),
    ],
)
def test_other_output(output):
    assert blocked_hint(output) is None


def test_no_network_hint_when_the_network_is_allowed():
    assert blocked_hint("Network is unreachable", CONFINEMENT.copy(network=True)) is None


def test_real_output_in_a_worktree(own_world):
    own_world.use_worktree()
    own_world.sandbox("src")
    expected = {
        "echo x > ../docs/guide.md": "--scope ../docs/guide.md would",
        "touch ~/notes.txt": f"--allow-write {own_world.home}/notes.txt would",
        "git add -A": "no flag opens",
        "cat ~/.claude/.credentials.json": "no flag shows it",
    }
    cwd = own_world.tree / "src"
    for command, flag in expected.items():
        output = own_world.run(command, cwd=cwd).output
        assert flag in blocked_hint(output, own_world.confinement, str(own_world.tree), str(cwd))
