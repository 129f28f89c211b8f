"""Changes several files of a tree, or none of them.

New files are made in a staging folder, and the old ones linked there. A journal is written before the first rename into
the tree and deleted after the last, so whoever finds one can put the tree back, even after `kill -9`.
"""

import errno
import itertools
import json
import os
import shutil
import signal
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from csa.changes.file_state import EXECUTABLE, LINK
from csa.changes.snapshot import Snapshot
from csa.changes.walk import Walker
from csa.system.files import (
    all_parents,
    is_folder,
    json_bytes,
    parents,
    read_regular,
    remove_tree,
    rename,
    write_atomically,
    write_file,
)
from csa.types.record import Record
from csa.worktrees.merge import Version, has_real_folders, look_at_exactly, read_version, snapshot_of, spelling
from csa.worktrees.ref_move import RefMove

_JOURNAL = "journal.json"


class FileMove(Record):
    """The change to one file. The old form of the Nth, if it had one, is `old<N>` in the staging folder."""

    path: str
    existed: bool
    # The digest of its new form, or None if it is deleted.
    digest: str | None


class Journal(Record):
    """All that a transaction is about to do."""

    label: str
    # Relative to the staging folder, so that the two can move together.
    tree: str
    files: list[FileMove] = []
    made_folders: list[str] = []
    removed_folders: list[str] = []
    ref_move: RefMove | None = None


@contextmanager
def signals_held() -> Iterator[None]:
    """Makes this thread's signals wait until the block has ended."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


class Transaction:
    """A set of changes to `tree`, for a `with` block. `staging` must not exist. `roll_back` returns the `label`."""

    def __init__(self, tree: str, staging: str, label: str) -> None:
        self._tree = tree
        self._staging = staging
        self._label = label
        self._seen: dict[str, tuple[int, ...] | None] = {}
        # The staged file for each path.
        self._writes: dict[str, str] = {}
        self._deletions: set[str] = set()
        self._numbers = itertools.count()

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

    def read(self, path: str) -> Version:
        """The file as the changes so far would leave it. The transaction fails if anyone else writes to it from now."""
        if path in self._writes:
            return read_version(self._staging, os.path.basename(self._writes[path]))
        if path in self._deletions:
            return Version(None)
        self._seen.setdefault(path, self._signature(path))
        return read_version(self._tree, path)

    def snapshot(self) -> Snapshot:
        """What committing would change."""
        return snapshot_of((path, read_version(self._tree, path), self.read(path)) for path in self.paths)

    def stage(self, path: str, version: Version, like: str | None) -> None:
        """Plans for `path`, which has been read, to become `version`, with the permissions of the file `like`."""
        self._writes.pop(path, None)
        self._deletions.discard(path)
        if version.state is None:
            if self._seen[path] is not None:
                self._deletions.add(path)
            return
        staged = f"{self._staging}/new{next(self._numbers)}"
        self._writes[path] = staged
        if version.source:
            shutil.copyfile(version.source, staged, follow_symlinks=False)
        elif version.state.mode == LINK:
            os.symlink(version.content or b"", os.fsencode(staged))
        else:
            write_file(staged, version.content or b"")
        if not os.path.islink(staged):
            os.chmod(staged, _permissions(like or staged, executable=version.state.mode == EXECUTABLE))

    def drop_obstructed(self) -> list[str]:
        """Gives up the files that have something in their way, which the transaction does not delete."""
        obstructed = [path for path in self._writes if not self._deletions.issuperset(self._obstacles(path))]
        for path in obstructed:
            del self._writes[path]
        return obstructed

    def _obstacles(self, path: str) -> list[str]:
        if written := [parent for parent in parents(path) if parent in self._writes]:
            return written
        place = self._in_the_way(path)
        if place is None:
            return []
        if is_folder(f"{self._tree}/{place}"):
            return [f"{place}/{inside}" for inside in Walker(f"{self._tree}/{place}").list_files()]
        return [place]

    def _in_the_way(self, path: str) -> str | None:
        """A link or a file on the way to `path`, a folder in its place, or one of its names in another case."""
        for place in (*parents(path), path):
            if not os.path.lexists(f"{self._tree}/{place}"):
                break
            found = spelling(self._tree, place)
            if found != place or is_folder(f"{self._tree}/{place}") == (place == path):
                return found
        return None

    @contextmanager
    def committing(self, ref_move: RefMove | None = None) -> Iterator[None]:
        """Makes the changes, and last the `ref_move`. If one of them or the `with` block fails, all are taken back."""
        journal = self._prepare()
        journal.ref_move = ref_move
        write_atomically(f"{self._staging}/{_JOURNAL}", json_bytes(journal.to_json()), durable=False)
        try:
            self._change(journal)
            yield
            if ref_move is not None:
                ref_move.make(self._tree)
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

    def _prepare(self) -> Journal:
        """Backs up the files that will change, and works out the journal."""
        journal = Journal(self._label, os.path.relpath(self._tree, self._staging))
        for number, path in enumerate([*self._deletions, *self._writes]):
            self._check_unchanged(path)
            move = FileMove(path, existed=self._seen[path] is not None, digest=None)
            if move.existed:
                back_up(f"{self._tree}/{path}", f"{self._staging}/old{number}")
            if path in self._writes:
                move.digest = _digest(self._staging, os.path.basename(self._writes[path]))
            journal.files.append(move)
        for folder in sorted(all_parents(self._writes)):
            if not _is_real_folder(self._tree, folder):
                journal.made_folders.append(folder)
        for place in filter(None, set(map(self._in_the_way, self._writes))):
            if _is_real_folder(self._tree, place):
                for folder, _, _ in os.walk(f"{self._tree}/{place}", topdown=False):
                    journal.removed_folders.append(os.path.relpath(folder, self._tree))
        return journal

    def _change(self, journal: Journal) -> None:
        for path in self._deletions:
            self._check_unchanged(path)
            os.unlink(f"{self._tree}/{path}")
        for folder in journal.removed_folders:
            os.rmdir(f"{self._tree}/{folder}")
        for folder in journal.made_folders:
            os.mkdir(f"{self._tree}/{folder}")
        for path, staged in self._writes.items():
            self._check_unchanged(path)
            if self._seen[path] is None and os.path.lexists(f"{self._tree}/{path}"):
                raise OSError(f"{path} and {spelling(self._tree, path)} are one file on this drive")
            _move(staged, f"{self._tree}/{path}")

    def _check_unchanged(self, path: str) -> None:
        if self._signature(path) != self._seen[path]:
            raise OSError(f"{path} was changed by someone else meanwhile")

    def _signature(self, path: str) -> tuple[int, ...] | None:
        info = look_at_exactly(self._tree, path)
        if info is None:
            return None
        # No ctime: backing a file up changes that of its other hard links.
        return info.st_mode, info.st_size, info.st_mtime_ns, info.st_ino


def roll_back(staging: str) -> str | None:
    """Takes back a transaction that did not finish, and returns its label if it had begun to change the tree.

    A file that someone has saved since stays as it is.
    """
    label = None
    if saved := read_regular(f"{staging}/{_JOURNAL}"):
        journal = Journal.from_json(json.loads(saved))
        tree = os.path.normpath(f"{staging}/{journal.tree}")
        with signals_held():
            if journal.ref_move is None or not journal.ref_move.is_made(tree):
                _take_back(tree, staging, journal)
                label = journal.label
            os.unlink(f"{staging}/{_JOURNAL}")
    remove_tree(staging)
    return label


def _take_back(tree: str, staging: str, journal: Journal) -> None:
    """Undoes the writes, then the changes to folders, then the deletions, and last what was staged."""
    for number, move in enumerate(journal.files):
        if move.digest is None or _digest(tree, move.path) != move.digest:
            continue
        if not move.existed:
            os.unlink(f"{tree}/{move.path}")
        elif os.path.lexists(f"{staging}/old{number}"):
            _move(f"{staging}/old{number}", f"{tree}/{move.path}")
    for folder in reversed(journal.made_folders):
        with suppress(OSError):
            os.rmdir(f"{tree}/{folder}")
    for folder in reversed(journal.removed_folders):
        with suppress(FileExistsError, NotADirectoryError):
            os.mkdir(f"{tree}/{folder}")
    for number, move in enumerate(journal.files):
        target = f"{tree}/{move.path}"
        backup = f"{staging}/old{number}"
        if move.digest is None and os.path.lexists(backup) and not os.path.lexists(target):
            with suppress(FileExistsError, NotADirectoryError):
                os.makedirs(os.path.dirname(target), exist_ok=True)
                _move(backup, target)
    if journal.ref_move is not None:
        journal.ref_move.take_back(tree)


def _is_real_folder(tree: str, path: str) -> bool:
    return has_real_folders(tree, path) and is_folder(f"{tree}/{path}") and spelling(tree, path) == path


def _digest(tree: str, path: str) -> str | None:
    state = read_version(tree, path).state
    if state is None:
        return None
    return state.digest


def _permissions(like: str, *, executable: bool) -> int:
    """The permissions of the file `like`, made executable or not."""
    mode = os.lstat(like).st_mode
    bits = 0o644
    if stat.S_ISREG(mode):
        bits = mode & 0o777
    if executable == bool(bits & stat.S_IXUSR):
        return bits
    if executable:
        # Whoever may read it may run it.
        return bits | (bits & 0o444) >> 2
    return bits & ~0o111


def back_up(path: str, backup: str) -> None:
    try:
        os.link(path, backup, follow_symlinks=False)
    except OSError:
        shutil.copy2(path, backup, follow_symlinks=False)


def _move(source: str, target: str) -> None:
    """Replaces `target` in one step, also from another file system."""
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
