"""The launcher's writes to its task folder.

An allowed command can delete or rewrite that folder, and the disk can fill. Neither may cost the task its record.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Protocol

from csa.store import inbox, locks
from csa.store.anchor import Anchor
from csa.store.folders import make_runs_folder, shield_from_git_clean
from csa.store.layout import PERMISSIONS_LOG, PROMPT, STDERR_LOG, STREAM, WORK_FILES, TaskFolder, find_task, runs_folder
from csa.store.records import DamagedRecord, load_task, task_bytes
from csa.system.files import (
    FULL_DISK,
    is_same_file,
    make_private_folder,
    open_for_reading,
    remove_tree,
    replace,
    write_all,
    write_atomically,
)
from csa.types.task import Task

RESERVE_BYTES = 1 << 17


class Displaced(Exception):
    """The repository was deleted, or the task's folder was and another task has taken its id."""


class Recorder(Protocol):
    """What a worker and its gate need of the run files."""

    task: Task

    def append(self, name: str, data: bytes) -> None: ...

    def save(self) -> None: ...

    def keep_intact(self) -> None: ...

    def tolerating_full_disk(self) -> AbstractContextManager[None]: ...


class RunFiles:
    """A running attempt's record, logs, lock and inbox, each of which it puts back if it is deleted."""

    def __init__(self, folder: TaskFolder, task: Task, prompt: str, lock: int, inbox_end: int) -> None:
        self.folder = folder
        self.task = task
        self.inbox = inbox_end
        self.disk_full = False
        self._prompt = prompt
        self._lock = lock
        self._logs: dict[str, int] = {}
        self._written: tuple[int, int] | None = None
        self._held: dict[str, int] = {}
        self._anchor = Anchor(folder.root)
        # Called with the repository's old path, once `folder` has the new one.
        self.on_move: Callable[[str], None] = lambda _: None
        with self.tolerating_full_disk():
            for name in (STREAM, STDERR_LOG, PERMISSIONS_LOG):
                self.append(name, b"")
            self._set_space_aside()
            self._hold_files()

    @property
    def path(self) -> str:
        return self.folder.attempt(self.task.attempt.number)

    @property
    def _reserve(self) -> str:
        return f"{self.path}/reserve"

    @contextmanager
    def tolerating_full_disk(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in FULL_DISK:
                raise
            self.disk_full = True

    def follow_move(self) -> None:
        """Otherwise a repository that was renamed would look deleted, and be made again at its old path."""
        old, root = self.folder.root, self._anchor.find()
        if root is None:
            raise Displaced
        if root != old:
            self.folder.move_to(root)
            self.on_move(old)

    def append(self, name: str, data: bytes) -> None:
        with self.tolerating_full_disk():
            if name not in self._logs:
                self._logs[name] = self._new_log(name)
            write_all(self._logs[name], data)

    def save(self) -> None:
        self.follow_move()
        data = task_bytes(self.task)
        with self.tolerating_full_disk():
            # The folder may be in the middle of being deleted; the next `keep_intact` writes the record again.
            with suppress(FileNotFoundError):
                self._repair()
                self._hold_files()
                write_atomically(self.folder.record, data)
            self._written = self._record_signature()

    def keep_intact(self) -> None:
        if self._is_broken() or self._record_signature() != self._written or self._written is None:
            self.save()

    def close(self) -> None:
        """Writes the final record, into space set aside for it if there is no other, and lets go of the task."""
        self.follow_move()
        data = task_bytes(self.task)
        try:
            write_atomically(self.folder.record, data)
        except OSError as error:
            if error.errno not in FULL_DISK:
                raise
            with open(self._reserve, "r+b") as reserve:
                reserve.write(data)
                reserve.truncate()
                os.fsync(reserve.fileno())
            replace(self._reserve, self.folder.record)
        remove_tree(self._reserve)
        inbox.destroy(self.folder)
        locks.release(self._lock)

    def _set_space_aside(self) -> None:
        # Random bytes, because a file system may compress zeros to nothing.
        write_atomically(self._reserve, os.urandom(RESERVE_BYTES + len(task_bytes(self.task))), durable=False)

    def _record_signature(self) -> tuple[int, int] | None:
        try:
            found = os.stat(self.folder.record)
        except OSError:
            return None
        return found.st_ino, found.st_ctime_ns

    def _is_broken(self) -> bool:
        held = {self._lock: self.folder.lock, self.inbox: self.folder.inbox}
        held |= {descriptor: f"{self.path}/{name}" for name, descriptor in self._logs.items()}
        held |= {descriptor: f"{self.folder.path}/{name}" for name, descriptor in self._held.items()}
        return not all(is_same_file(descriptor, path) for descriptor, path in held.items())

    def _repair(self) -> None:
        if not self._is_broken():
            return
        make_runs_folder(self.folder.root)
        with locks.FolderLock(runs_folder(self.folder.root)):
            self._check_not_displaced()
            make_private_folder(self.path)
            if not is_same_file(self._lock, self.folder.lock):
                remove_tree(self.folder.lock)
                _move_onto(locks.hold(self.folder.lock), self._lock)
            if not is_same_file(self.inbox, self.folder.inbox):
                _move_onto(inbox.create(self.folder), self.inbox)
            write_atomically(self.folder.record, task_bytes(self.task))
        write_atomically(f"{self.path}/{PROMPT}", self._prompt.encode(), durable=False)
        self._set_space_aside()
        for name, descriptor in self._logs.items():
            if not is_same_file(descriptor, f"{self.path}/{name}"):
                self._restore_log(name, descriptor)

    def _hold_files(self) -> None:
        """Keeps open the files that `diff` and `apply` need, and puts back from there any that has been deleted."""
        shield_from_git_clean(self.folder.path)
        for name in WORK_FILES:
            path = f"{self.folder.path}/{name}"
            held = self._held.get(name)
            if held is not None and not os.path.lexists(path):
                draft = os.open(f"{path}.tmp", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
                try:
                    _copy(held, draft)
                finally:
                    os.close(draft)
                replace(f"{path}.tmp", path)
            if held is not None and not is_same_file(held, path):
                os.close(self._held.pop(name))
            if name not in self._held and os.path.isfile(path):
                self._held[name] = open_for_reading(path, os.O_RDONLY)

    def _check_not_displaced(self) -> None:
        other = find_task(self.folder.root, self.folder.id)
        with suppress(DamagedRecord):
            if other and load_task(other).attempt.nonce != self.task.attempt.nonce:
                raise Displaced

    def _new_log(self, name: str) -> int:
        self.follow_move()
        make_private_folder(os.path.dirname(f"{self.path}/{name}"))
        remove_tree(f"{self.path}/{name}")
        return os.open(f"{self.path}/{name}", os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)

    def _restore_log(self, name: str, deleted: int) -> None:
        fresh = self._new_log(name)
        _copy(deleted, fresh)
        _move_onto(fresh, deleted)


def _copy(source: int, target: int) -> None:
    offset = 0
    while chunk := os.pread(source, 1 << 20, offset):
        write_all(target, chunk)
        offset += len(chunk)


def _move_onto(fresh: int, descriptor: int) -> None:
    """Keeps the descriptor's number, which the loop is watching."""
    os.dup2(fresh, descriptor, inheritable=False)
    os.close(fresh)
