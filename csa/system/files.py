"""File operations that stay safe whatever a worker left behind, and temporary space.

`tempfile` and `shutil` would do some of this, but take longer to import than a small scope check takes to run.
"""

import errno
import json
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager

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


CHUNK = 1 << 20
_LAST_RESORT = "/dev/shm"


def read_regular(path: str, limit: int = -1, *, follow: bool = True) -> bytes:
    """The first `limit` bytes of a regular file. Anything else, a FIFO above all, reads as empty."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | (0 if follow else os.O_NOFOLLOW))
    except OSError:
        return b""
    try:
        info = os.fstat(descriptor)
        if not stat.S_ISREG(info.st_mode):
            return b""
        with open(descriptor, "rb", closefd=False) as file:
            return file.read(min(limit, info.st_size))
    finally:
        os.close(descriptor)


def write_file(path: str, content: bytes) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb") as file:
        file.write(content)


@contextmanager
def replacing(path: str) -> Iterator[int]:
    """A descriptor for a private file that takes the place of `path` once it is whole."""
    draft = f"{path}.{os.urandom(4).hex()}"
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        yield descriptor
        if is_folder(path):
            remove_tree(path)
        rename(draft, path)
    except BaseException:
        remove_tree(draft)
        raise
    finally:
        os.close(descriptor)


def is_folder(path: str) -> bool:
    """Whether `path` is a real folder, not a link to one."""
    return os.path.isdir(path) and not os.path.islink(path)


def parents(path: str) -> list[str]:
    """The folders above a relative path, outermost first."""
    names = path.split("/")
    return ["/".join(names[:depth]) for depth in range(1, len(names))]


def remove_tree(path: str) -> None:
    """Removes whatever is at `path`, read-only folders included, and never follows a link."""
    folders = [path] if is_folder(path) else []
    if not folders and os.path.lexists(path):
        os.unlink(path)
    failures = []
    for folder in folders:
        try:
            if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
                os.chmod(folder, 0o700)
            for entry in list(os.scandir(folder)):
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                else:
                    os.unlink(entry.path)
        except PermissionError as error:
            # One folder of another user's does not keep the rest from being freed.
            failures.append(error)
    if failures:
        raise failures[0]
    for folder in reversed(folders):
        os.rmdir(folder)


def is_in_a_repository(path: str) -> bool:
    real = os.path.realpath(path)
    return any(os.path.lexists(f"{folder}/.git") for folder in (*parents(real), real))


def _make_private_folder(preferred: str | None) -> str:
    failures = []
    chosen = os.environ.get("TMPDIR")
    # There, csa's own files would count as changes.
    if chosen and is_in_a_repository(chosen):
        chosen = None
    for parent in filter(None, (preferred, chosen, "/tmp", "/var/tmp", _LAST_RESORT)):
        folder = os.path.join(os.path.abspath(parent), f"csa-{os.urandom(8).hex()}")
        try:
            # Some file systems still make folders when they are full.
            space = os.statvfs(parent)
            if space.f_blocks and space.f_bavail * space.f_frsize < CHUNK and parent != _LAST_RESORT:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), parent)
            os.mkdir(folder, 0o700)
        except OSError as error:
            failures.append(error)
        else:
            return folder
    raise failures[0]


@contextmanager
def temporary_folder(preferred: str | None = None) -> Iterator[str]:
    folder = _make_private_folder(preferred)
    try:
        yield folder
    finally:
        remove_tree(folder)


def nameless_file(preferred: str | None = None) -> int:
    """A descriptor for a file on disk that no other process can find."""
    with temporary_folder(preferred) as folder:
        return os.open(f"{folder}/file", os.O_RDWR | os.O_CREAT, 0o600)


def make_private_folder(path: str) -> None:
    if not os.path.isdir(path):
        make_private_folder(os.path.dirname(path))
        os.makedirs(path, 0o700, exist_ok=True)


def write_atomically(path: str, data: bytes, *, durable: bool = True) -> None:
    draft = f"{path}.{os.urandom(4).hex()}.tmp"
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        write_all(descriptor, data)
        if durable:
            os.fsync(descriptor)
        replace(draft, path)
    except BaseException:
        remove(draft)
        raise
    finally:
        os.close(descriptor)


def replace(draft: str, path: str) -> None:
    try:
        rename(draft, path)
    except IsADirectoryError:
        remove(path)
        rename(draft, path)


def remove(path: str) -> None:
    """Removes whatever is at `path`, if anything is."""
    try:
        os.unlink(path)
    except (FileNotFoundError, NotADirectoryError):
        pass
    except IsADirectoryError:
        import shutil

        shutil.rmtree(path)


def open_for_reading(path: str, flags: int) -> int:
    """An opener that cannot hang on a FIFO left in a file's place."""
    return os.open(path, flags | os.O_NONBLOCK)


def read_bytes(path: str) -> bytes:
    with open(path, "rb", opener=open_for_reading) as file:
        return file.read() or b""


def json_bytes(data: object) -> bytes:
    return json.dumps(data, separators=(",", ":")).encode() + b"\n"


def read_json(path: str) -> object:
    """None for a file that is missing or damaged."""
    try:
        return json.loads(read_bytes(path))
    except (OSError, ValueError, RecursionError):
        return None


def is_same_file(descriptor: int, path: str) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), os.stat(path))
    except OSError:
        return False
