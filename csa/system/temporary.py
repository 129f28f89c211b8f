"""Temporary files and folders: where they may go, and those that need no disk."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from csa.system.files import CHUNK, parents, remove_tree

TEMPORARY_PREFIX = "csa-"
_LAST_RESORT = "/dev/shm"
_MFD_CLOEXEC = 1


@contextmanager
def temporary_folder(preferred: str | None = None) -> Iterator[str]:
    """A private folder, in `preferred` if that has room."""
    folder = _make_folder(preferred)
    try:
        yield folder
    finally:
        remove_tree(folder)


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


def _make_folder(preferred: str | None) -> str:
    import tempfile

    chosen = os.environ.get("TMPDIR")
    # There, csa's own files would count as changes.
    if chosen and is_in_a_repository(chosen):
        chosen = None
    failures = []
    for parent in filter(None, (preferred, chosen, "/tmp", "/var/tmp", _LAST_RESORT)):
        try:
            # Some file systems still make folders when they are full.
            space = os.statvfs(parent)
            if space.f_blocks and space.f_bavail * space.f_frsize < CHUNK and parent != _LAST_RESORT:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), parent)
            return tempfile.mkdtemp(prefix=TEMPORARY_PREFIX, dir=os.path.abspath(parent))
        except OSError as error:
            failures.append(error)
    raise failures[0]
