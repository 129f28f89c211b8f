"""The locks. All are flocks, which the kernel releases when their holder dies.

* A task's `active.lock` is held for as long as an attempt runs. Readers only probe it.
* A task's folder is locked briefly by whoever changes a task that has no launcher.
* The runs folder is locked to admit a task, to write the index, and for `apply` and `clean`.
* The queue's folder is locked to take or count tickets, and a review's scratch folder while it is being filled.
"""

import fcntl
import os

from csa.system.files import open_for_reading


class FolderLock:
    """An exclusive lock on a folder, for a `with` block. Unless it may `wait`, it raises BlockingIOError if taken."""

    def __init__(self, folder: str, *, wait: bool = True) -> None:
        self._folder = folder
        self._operation = fcntl.LOCK_EX
        if not wait:
            self._operation |= fcntl.LOCK_NB

    def __enter__(self) -> int:
        self._descriptor = os.open(self._folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(self._descriptor, self._operation)
        except BaseException:
            os.close(self._descriptor)
            raise
        return self._descriptor

    def __exit__(self, *_: object) -> None:
        release(self._descriptor)


def hold(path: str) -> int:
    """Takes an active lock. It waits, because a reader may be probing."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    return descriptor


def release(descriptor: int) -> None:
    # Unlocking first also frees the copy in a child that has forked and not yet executed.
    fcntl.flock(descriptor, fcntl.LOCK_UN)
    os.close(descriptor)


def is_held(path: str) -> bool:
    """Whether an active lock is held. The probe works on a read-only mount, and readers never see each other."""
    try:
        descriptor = open_for_reading(path, os.O_RDONLY)
    except OSError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False
