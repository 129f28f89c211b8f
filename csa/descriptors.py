"""File descriptors and renames, for the store, git and the launcher alike."""

import errno
import os
import time

FULL_DISK = (errno.ENOSPC, errno.EDQUOT)
# What a process gets at one of its `ulimit`s.
LIMITS = (errno.EMFILE, errno.ENFILE, errno.EFBIG, errno.EAGAIN, errno.ENOMEM)
RAISE_LIMITS = "Raise the limit that `ulimit -a` shows in the calling shell, then retry."

_MFD_CLOEXEC = 1
_RENAME_PAUSES_S = (0.01, 0.03, 0.1, 0.3, 0.6)


def write_all(descriptor: int, data: bytes | bytearray) -> None:
    written = os.write(descriptor, data)
    while written < len(data):
        written += os.write(descriptor, data[written:])


def rename(source: str, target: str) -> None:
    """`os.replace`, tried for a second: a Windows drive refuses while a virus scanner has the file open."""
    for pause in _RENAME_PAUSES_S:
        try:
            os.replace(source, target)
            return
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EPERM, errno.EBUSY):
                raise
        time.sleep(pause)
    os.replace(source, target)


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
