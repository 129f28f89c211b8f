"""File operations that stay safe whatever a worker left behind, and temporary space.

`tempfile` and `shutil` would do some of this, but take longer to import than a small scope check takes to run.
"""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager

from csa.descriptors import rename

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
