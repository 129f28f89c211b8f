"""`changes.patch`, and the net change of several attempts."""

import os

import pytest

from csa.changes.file_state import MAX_COPY_BYTES
from tests.support.attempts import contents, net_diff, sh
from tests.support.repos import commit, git, write


def test_the_patch_undoes_an_attempt_in_a_dirty_tree(repo, begin):
    commit(repo, {"image": b"\0\1\2"})
    sh(repo, "echo mine >> docs/d.md; echo mine > notes; chmod +x notes; ln -s notes link")
    start = contents(repo)
    attempt = begin()
    sh(repo, "printf x >> docs/d.md; rm notes link; echo x > link; chmod +x README.md; : > empty; echo x >> image")
    attempt.check()
    assert b"+mine" not in attempt.patch
    attempt.undo()
    assert contents(repo) == start


@pytest.mark.parametrize("setting", ["git config core.autocrlf true", "echo '* text eol=crlf' > .git/info/attributes"])
def test_the_patch_undoes_an_attempt_with_converted_line_endings(repo, begin, setting):
    # Files older than the index are taken on trust, so their first form has to be worked out from the blobs.
    sh(repo, f"{setting}; rm -r docs lib README.md; git checkout -q .; touch -d 2020-01-01 README.md */*; git status")
    start = contents(repo)
    assert start["docs/d.md"][1] == b"one\r\ntwo\r\nthree\r\n"
    attempt = begin()
    assert "docs/d.md" in attempt.baseline.clean
    write(repo, {"docs/d.md": "one\r\n2\r\nthree\r\n", "lib/util.py": "util = 1\n", "README.md": "read me\r\n"})
    assert attempt.check().changed == ["docs/d.md", "lib/util.py"]
    attempt.undo()
    assert contents(repo) == start


def test_secrets_are_named_but_copied_nowhere(repo, begin):
    write(repo, {".env": "hunter1", "build/key": "hunter2", "notes": "ordinary"})
    attempt = begin()
    write(repo, {".env": "hunter3", "build/key": "hunter4"})
    attempt.check()
    assert attempt.not_copied == [".env"]
    saved = b"".join(path.read_bytes() for path in attempt.folder.iterdir())
    assert b"ordinary" in saved and b"hunter" not in saved
    assert net_diff([str(attempt.folder)], stat=False) == b'# changed, but not copied: ".env"\n'


def test_a_large_tracked_file_is_compared_but_not_copied(repo, begin):
    commit(repo, dict.fromkeys(["touched", "edited"], bytes(MAX_COPY_BYTES + 1)))
    attempt = begin()
    sh(repo, "touch touched; printf x | dd of=edited conv=notrunc 2>/dev/null")
    assert attempt.check().changed == attempt.not_copied == ["edited"]
    assert attempt.patch == b""


def test_the_net_diff_runs_from_the_first_state_to_the_last(repo, begin, tmp_path):
    start = contents(repo)
    folders = [str(tmp_path / "never-recorded")]
    for script in ("echo 1 >> src/app.py; echo x > gone; echo x >> README.md", "", "echo 2 >> src/app.py; rm gone"):
        attempt = begin()
        sh(repo, script)
        attempt.check()
        folders.append(str(attempt.folder))
    assert net_diff(folders, stat=True).decode().split("\n")[-2] == " 2 files changed, 3 insertions(+)"
    assert net_diff(folders[:1], stat=True) == b""
    (tmp_path / "net.patch").write_bytes(net_diff(folders, stat=False))
    git(repo, "apply", "-R", tmp_path / "net.patch")
    assert contents(repo) == start


def test_the_diff_of_one_attempt_needs_nowhere_to_write(repo, begin, monkeypatch):
    attempt = begin()
    sh(repo, "echo x >> src/app.py")
    attempt.check()
    monkeypatch.delattr(os, "mkdir")
    assert net_diff([str(attempt.folder)], stat=False) == attempt.patch
    assert b"src/app.py" in net_diff([str(attempt.folder)], stat=True)


def test_a_sweeping_change_is_undone(repo, begin):
    names = [f"many/{number}" for number in range(200)]
    commit(repo, {name: name for name in names})
    start = contents(repo)
    attempt = begin()
    write(repo, dict.fromkeys(names, "new"))
    assert attempt.check().changed == sorted(names)
    attempt.undo()
    assert contents(repo) == start
