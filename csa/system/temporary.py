"""Temporary files and folders: where they may go, and those that need no disk."""

import errno
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from csa.system.files import CHUNK, names_in, parents, remove_tree

TEMPORARY_PREFIX = "csa-"
# Only `temporary_folder` gives this name. Other folders of csa's last as long as a run does.
_BRIEF_PREFIX = f"{TEMPORARY_PREFIX}brief.tmp-"
_ABANDONED_AFTER_S = 86_400
_LAST_RESORT = "/dev/shm"
_MFD_CLOEXEC = 1


@contextmanager
def temporary_folder(preferred: str | None = None) -> Iterator[str]:
    """A private folder for one short step, in `preferred` if that has room."""
    folder = _make_folder(preferred)
    try:
        yield folder
    finally:
        remove_tree(folder)


def remove_abandoned_folders() -> None:
    """Deletes this user's temporary folders that commands were killed in, a day or more ago."""
    parent = _users_choice() or "/tmp"
    with suppress(OSError):
        for name in names_in(parent):
            if name.startswith(_BRIEF_PREFIX):
                _remove_if_abandoned(f"{parent}/{name}")


def _remove_if_abandoned(path: str) -> None:
    with suppress(OSError):
        info = os.lstat(path)
        is_own = stat.S_ISDIR(info.st_mode) and info.st_uid == os.geteuid()
        if is_own and info.st_mtime < time.time() - _ABANDONED_AFTER_S:
            remove_tree(path)


def nameless_file(preferred: str | None = None) -> int:
    """A descriptor for a file on disk that no other process can find."""
    with temporary_folder(preferred) as folder:
        return os.open(f"{folder}/file", os.O_RDWR | os.O_CREAT, 0o600)


def memory_file() -> int:
    """A file that needs no disk, and so works on a full one and in a read-only sandbox."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("csa")
    # Python builds made for an old C library, such as conda's, lack the function even where the system has it.
    import ctypes

    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"csa", _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), "memfd_create failed")
    return descriptor


def is_in_a_repository(path: str) -> bool:
    """Whether the path is in some git repository's working tree."""
    real = os.path.realpath(path)
    return any(os.path.lexists(f"{folder}/.git") for folder in (*parents(real), real))


def _users_choice() -> str | None:
    chosen = os.environ.get("TMPDIR")
    # There, csa's own files would count as changes.
    if chosen and is_in_a_repository(chosen):
        return None
    return chosen


def _make_folder(preferred: str | None) -> str:
    """As `tempfile.mkdtemp`, whose imports would add 8 ms to the start of every run."""
    failures = []
    for parent in filter(None, (preferred, _users_choice(), "/tmp", "/var/tmp", _LAST_RESORT)):
        try:
            # Some file systems still make folders when they are full.
            space = os.statvfs(parent)
            if space.f_blocks and space.f_bavail * space.f_frsize < CHUNK and parent != _LAST_RESORT:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), parent)
            folder = f"{os.path.abspath(parent)}/{_BRIEF_PREFIX}{os.urandom(8).hex()}"
            os.mkdir(folder, 0o700)
            return folder
        except OSError as error:
            failures.append(error)
    raise failures[0]
