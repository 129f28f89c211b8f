"""Changes several files of a tree, or none of them."""

import errno
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from csa.repo.disk import is_folder, parents, remove_tree, write_file
from csa.repo.image import EXECUTABLE, LINK
from csa.repo.merge import Version, look_at
from csa.repo.walk import Walker


class Transaction:
    """New files are made in the folder `staging`, and then renamed into the tree.

    Even after `kill -9` each file is whole, in its old form or its new one.
    """

    def __init__(self, tree: str, staging: str) -> None:
        self._tree = tree
        self._staging = staging
        self._seen: dict[str, tuple[int, ...] | None] = {}
        self._writes: dict[str, str] = {}
        self._deletions: set[str] = set()

    @property
    def paths(self) -> list[str]:
        return sorted([*self._writes, *self._deletions])

    def watch(self, path: str) -> None:
        """Call this before reading the file. The transaction fails if someone writes to it later."""
        self._seen[path] = self._signature(path)

    def stage(self, path: str, version: Version, like: str | None) -> None:
        """Plans for `path` to become `version`, with the permissions of the file `like`."""
        if version.image is None:
            self._deletions.add(path)
            return
        staged = self._writes[path] = f"{self._staging}/new{len(self._writes)}"
        if version.source:
            shutil.copyfile(version.source, staged, follow_symlinks=False)
        elif version.image.mode == LINK:
            os.symlink(version.content or b"", os.fsencode(staged))
        else:
            write_file(staged, version.content or b"")
        if not os.path.islink(staged):
            os.chmod(staged, _permissions(like or staged, executable=version.image.mode == EXECUTABLE))

    def obstructed(self) -> list[str]:
        """The planned files that have a link or a file on the way to them, or a folder with files in their place."""
        return [path for path in self._writes if not self._deletions.issuperset(self._obstacles(path))]

    def _obstacles(self, path: str) -> list[str]:
        for parent in parents(path):
            if not is_folder(f"{self._tree}/{parent}"):
                return [parent] if os.path.lexists(f"{self._tree}/{parent}") else []
        if is_folder(f"{self._tree}/{path}"):
            return [f"{path}/{inside}" for inside in Walker(f"{self._tree}/{path}").list_files()]
        return []

    @contextmanager
    def committing(self) -> Iterator[None]:
        """Makes the changes. If one of them or the `with` block fails, all are taken back."""
        with ExitStack() as undo:
            for number, path in enumerate([*self._deletions, *self._writes]):
                if self._signature(path) != self._seen[path]:
                    raise OSError(f"{path} was changed by someone else meanwhile")
                self._change(path, f"{self._staging}/old{number}", undo)
            yield
            undo.pop_all()
        for path in self._deletions:
            with suppress(OSError):
                for parent in reversed(parents(path)):
                    os.rmdir(f"{self._tree}/{parent}")

    def _change(self, path: str, backup: str, undo: ExitStack) -> None:
        target = f"{self._tree}/{path}"
        if self._seen[path] is not None:
            _back_up(target, backup)
            if path in self._deletions:
                os.unlink(target)
            else:
                _move(self._writes[path], target)
            undo.callback(_move, backup, target)
            return
        for folder in (f"{self._tree}/{parent}" for parent in parents(path)):
            if not is_folder(folder):
                os.mkdir(folder)
                undo.callback(os.rmdir, folder)
        for folder, _, _ in os.walk(target, topdown=False):
            os.rmdir(folder)
            undo.callback(os.mkdir, folder)
        _move(self._writes[path], target)
        undo.callback(os.unlink, target)

    def _signature(self, path: str) -> tuple[int, ...] | None:
        # No ctime: backing a file up changes that of its other hard links.
        info = look_at(self._tree, path)
        return (info.st_mode, info.st_size, info.st_mtime_ns, info.st_ino) if info else None


def _permissions(like: str, *, executable: bool) -> int:
    mode = os.lstat(like).st_mode
    bits = mode & 0o777 if stat.S_ISREG(mode) else 0o644
    if executable == bool(bits & stat.S_IXUSR):
        return bits
    return bits | (bits & 0o444) >> 2 if executable else bits & ~0o111


def _back_up(path: str, backup: str) -> None:
    try:
        os.link(path, backup, follow_symlinks=False)
    except OSError:
        shutil.copy2(path, backup, follow_symlinks=False)


def _move(source: str, target: str) -> None:
    try:
        os.replace(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        beside = f"{os.path.dirname(target)}/.csa-{os.urandom(4).hex()}"
        try:
            shutil.copy2(source, beside, follow_symlinks=False)
            os.replace(beside, target)
        finally:
            remove_tree(beside)
