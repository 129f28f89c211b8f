"""Changes several files of a tree, or none of them.

New files are made in a staging folder, and the old ones linked there. A journal is written before the first rename into
the tree and deleted after the last, so whoever finds one can put the tree back, even after `kill -9`.
"""

import errno
import json
import os
import shutil
import signal
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from csa.changes.file_state import EXECUTABLE, LINK, read_state
from csa.changes.walk import Walker, sign
from csa.system.files import is_folder, parents, read_regular, remove_tree, rename, replacing, write_all, write_file
from csa.types.record import Record
from csa.worktrees.merge import Version, look_at

_JOURNAL = "journal.json"


class FileMove(Record):
    """One file. Its old form, if it had one, is `old<N>` in the staging folder."""

    path: str
    existed: bool
    # The digest of its new form, or None if it is deleted.
    digest: str | None


class Steps(Record):
    label: str
    # Relative to the staging folder, so that the two can move together.
    tree: str
    files: list[FileMove] = []
    made_folders: list[str] = []
    removed_folders: list[str] = []


@contextmanager
def signals_held() -> Iterator[None]:
    """Signals for this thread wait until the block has ended."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


class Transaction:
    """Use it in a `with` block. `staging` must not exist, and `label` is what `roll_back` will return."""

    def __init__(self, tree: str, staging: str, label: str) -> None:
        self._tree = tree
        self._staging = staging
        self._label = label
        self._seen: dict[str, tuple[int, ...] | None] = {}
        self._writes: dict[str, str] = {}
        self._deletions: set[str] = set()

    def __enter__(self) -> "Transaction":
        os.makedirs(os.path.dirname(self._staging), 0o700, exist_ok=True)
        os.mkdir(self._staging, 0o700)
        return self

    def __exit__(self, *_: object) -> None:
        # A journal that is still there belongs to a rollback that failed, and has to be tried again.
        if not os.path.exists(f"{self._staging}/{_JOURNAL}"):
            remove_tree(self._staging)

    @property
    def paths(self) -> list[str]:
        return sorted([*self._writes, *self._deletions])

    def watch(self, path: str) -> None:
        """Call this before reading the file. The transaction fails if someone writes to it later."""
        self._seen[path] = self._signature(path)

    def stage(self, path: str, version: Version, like: str | None) -> None:
        """Plans for `path` to become `version`, with the permissions of the file `like`."""
        if version.state is None:
            self._deletions.add(path)
            return
        staged = self._writes[path] = f"{self._staging}/new{len(self._writes)}"
        if version.source:
            shutil.copyfile(version.source, staged, follow_symlinks=False)
        elif version.state.mode == LINK:
            os.symlink(version.content or b"", os.fsencode(staged))
        else:
            write_file(staged, version.content or b"")
        if not os.path.islink(staged):
            os.chmod(staged, _permissions(like or staged, executable=version.state.mode == EXECUTABLE))

    def drop_obstructed(self) -> list[str]:
        """Gives up the files that have a link or a file on the way to them, or a folder with files in their place."""
        obstructed = [path for path in self._writes if not self._deletions.issuperset(self._obstacles(path))]
        for path in obstructed:
            del self._writes[path]
        return obstructed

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
        steps = self._prepare()
        with replacing(f"{self._staging}/{_JOURNAL}") as descriptor:
            write_all(descriptor, json.dumps(steps.to_json()).encode())
        try:
            self._change(steps)
            yield
            os.unlink(f"{self._staging}/{_JOURNAL}")
        except BaseException:
            roll_back(self._staging)
            raise
        with suppress(OSError):
            remove_tree(self._staging)
        for path in self._deletions:
            with suppress(OSError):
                for parent in reversed(parents(path)):
                    os.rmdir(f"{self._tree}/{parent}")

    def _prepare(self) -> Steps:
        steps = Steps(self._label, os.path.relpath(self._tree, self._staging))
        for number, path in enumerate([*self._deletions, *self._writes]):
            self._check_unchanged(path)
            if existed := self._seen[path] is not None:
                _back_up(f"{self._tree}/{path}", f"{self._staging}/old{number}")
            digest = _digest(*os.path.split(self._writes[path])) if path in self._writes else None
            steps.files.append(FileMove(path, existed, digest))
        for folder in sorted({parent for path in self._writes for parent in parents(path)}):
            if not all(is_folder(f"{self._tree}/{part}") for part in (*parents(folder), folder)):
                steps.made_folders.append(folder)
        for path in self._writes:
            if all(is_folder(f"{self._tree}/{part}") for part in (*parents(path), path)):
                for folder, _, _ in os.walk(f"{self._tree}/{path}", topdown=False):
                    steps.removed_folders.append(os.path.relpath(folder, self._tree))
        return steps

    def _change(self, steps: Steps) -> None:
        for path in self._deletions:
            self._check_unchanged(path)
            os.unlink(f"{self._tree}/{path}")
        for folder in steps.removed_folders:
            os.rmdir(f"{self._tree}/{folder}")
        for folder in steps.made_folders:
            os.mkdir(f"{self._tree}/{folder}")
        for path, staged in self._writes.items():
            self._check_unchanged(path)
            _move(staged, f"{self._tree}/{path}")

    def _check_unchanged(self, path: str) -> None:
        if self._signature(path) != self._seen[path]:
            raise OSError(f"{path} was changed by someone else meanwhile")

    def _signature(self, path: str) -> tuple[int, ...] | None:
        # No ctime: backing a file up changes that of its other hard links.
        info = look_at(self._tree, path)
        return (info.st_mode, info.st_size, info.st_mtime_ns, info.st_ino) if info else None


def roll_back(staging: str) -> str | None:
    """Takes back a transaction that did not finish, and returns its label if it had begun to change the tree.

    A file that someone has saved since stays as it is.
    """
    label = None
    if journal := read_regular(f"{staging}/{_JOURNAL}"):
        steps = Steps.from_json(json.loads(journal))
        with signals_held():
            _take_back(os.path.normpath(f"{staging}/{steps.tree}"), staging, steps)
            os.unlink(f"{staging}/{_JOURNAL}")
        label = steps.label
    remove_tree(staging)
    return label


def _take_back(tree: str, staging: str, steps: Steps) -> None:
    for number, step in enumerate(steps.files):
        if step.digest is None or _digest(tree, step.path) != step.digest:
            continue
        if not step.existed:
            os.unlink(f"{tree}/{step.path}")
        elif os.path.lexists(f"{staging}/old{number}"):
            _move(f"{staging}/old{number}", f"{tree}/{step.path}")
    for folder in reversed(steps.made_folders):
        with suppress(OSError):
            os.rmdir(f"{tree}/{folder}")
    for folder in reversed(steps.removed_folders):
        with suppress(FileExistsError, NotADirectoryError):
            os.mkdir(f"{tree}/{folder}")
    for number, step in enumerate(steps.files):
        target, backup = f"{tree}/{step.path}", f"{staging}/old{number}"
        if step.digest is None and os.path.lexists(backup) and not os.path.lexists(target):
            with suppress(FileExistsError, NotADirectoryError):
                os.makedirs(os.path.dirname(target), exist_ok=True)
                _move(backup, target)


def _digest(tree: str, path: str) -> str | None:
    info = look_at(tree, path)
    return read_state(f"{tree}/{path}", sign(info), info.st_size)[0].digest if info else None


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
        rename(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        beside = f"{os.path.dirname(target)}/.csa-{os.urandom(4).hex()}"
        try:
            shutil.copy2(source, beside, follow_symlinks=False)
            rename(beside, target)
        finally:
            remove_tree(beside)
