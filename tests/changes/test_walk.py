"""A second walk reads only the folders that changed, and still sees everything."""

import os

import pytest

from csa.changes import walk
from tests.support.repos import write
from tests.support.world import wait_for


@pytest.mark.parametrize("trusted", [True, False])
def test_a_second_walk(tmp_path, monkeypatch, trusted):
    write(tmp_path, {"same/a": "", "grows/a": "", "left/a": "", "right/b": ""})
    newest = max(path.stat().st_ctime_ns for path in tmp_path.rglob("*"))
    wait_for(lambda: walk.file_clock_ns() > newest)
    monkeypatch.setattr(walk, "_trusted_devices", lambda: {tmp_path.stat().st_dev} if trusted else set())
    walker = walk.Walker(str(tmp_path))
    walker.list_files()
    before = (tmp_path / "grows").stat()
    write(tmp_path, {"grows/hidden": ""})
    os.utime(tmp_path / "grows", ns=(before.st_atime_ns, before.st_mtime_ns))
    for old, new in (("left", "spare"), ("right", "left"), ("spare", "right")):
        (tmp_path / old).rename(tmp_path / new)
    read, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: read.append(path) or scandir(path))
    files = walker.list_files()
    monkeypatch.undo()
    assert sorted(files) == ["grows/a", "grows/hidden", "left/b", "right/a", "same/a"]
    assert (f"{tmp_path}/same/." in read) != trusted
