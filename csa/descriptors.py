"""File descriptors, for the store, git and the launcher alike."""

import os

_MFD_CLOEXEC = 1


def write_all(descriptor: int, data: bytes | bytearray) -> None:
    written = os.write(descriptor, data)
    while written < len(data):
        written += os.write(descriptor, data[written:])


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
