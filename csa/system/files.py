"""Reading, writing and removing files, safely whatever a worker has left in their place."""

import errno
import json
import os
import stat
import time
from collections.abc import Iterable

CHUNK = 1 << 20
FULL_DISK = (errno.ENOSPC, errno.EDQUOT)
# What a process gets at one of its `ulimit`s.
LIMITS = (errno.EMFILE, errno.ENFILE, errno.EFBIG, errno.EAGAIN, errno.ENOMEM)
RAISE_LIMITS = "Raise the limit that `ulimit -a` shows in the calling shell, then retry."

_RENAME_PAUSES_S = (0.01, 0.03, 0.1, 0.3, 0.6)


def is_folder(path: str) -> bool:
    """Whether `path` is a real folder, not a link to one."""
    return os.path.isdir(path) and not os.path.islink(path)


def names_in(folder: str) -> list[str]:
    """The names in a folder. One that does not exist has none."""
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


def is_same_file(descriptor: int, path: str) -> bool:
    """Whether `path` still leads to the file that is open."""
    try:
        return os.path.samestat(os.fstat(descriptor), os.stat(path))
    except OSError:
        return False


def parents(path: str) -> list[str]:
    """The folders above a relative path, outermost first."""
    names = path.split("/")
    return ["/".join(names[:depth]) for depth in range(1, len(names))]


def all_parents(paths: Iterable[str]) -> set[str]:
    """Every folder that is above one of these relative paths."""
    folders = set()
    for path in paths:
        folder = path.rpartition("/")[0]
        while folder and folder not in folders:
            folders.add(folder)
            folder = folder.rpartition("/")[0]
    return folders


def open_for_reading(path: str, flags: int) -> int:
    """An opener that cannot hang on a FIFO left in a file's place."""
    return os.open(path, flags | os.O_NONBLOCK)


def read_bytes(path: str, limit: int = -1, *, follow: bool = True) -> bytes:
    """The first `limit` bytes of a regular file. Anything else that can be opened reads as empty."""
    flags = os.O_RDONLY
    if not follow:
        flags |= os.O_NOFOLLOW
    descriptor = open_for_reading(path, flags)
    try:
        info = os.fstat(descriptor)
        if not stat.S_ISREG(info.st_mode):
            return b""
        with open(descriptor, "rb", closefd=False) as file:
            return file.read(min(limit, info.st_size))
    finally:
        os.close(descriptor)


def read_regular(path: str, limit: int = -1, *, follow: bool = True) -> bytes:
    """`read_bytes`, where a file that cannot be opened is as good as an empty one."""
    try:
        return read_bytes(path, limit, follow=follow)
    except OSError as error:
        if error.errno == errno.EIO:
            raise
        return b""


def read_json(path: str) -> object:
    """The data in a JSON file, or None for one that is missing or damaged."""
    try:
        return json.loads(read_bytes(path))
    except (OSError, ValueError, RecursionError):
        return None


def json_bytes(data: object) -> bytes:
    """One line of compact JSON."""
    return json.dumps(data, separators=(",", ":")).encode() + b"\n"


def write_all(descriptor: int, data: bytes | bytearray) -> None:
    written = os.write(descriptor, data)
    while written < len(data):
        written += os.write(descriptor, data[written:])


def write_file(path: str, content: bytes) -> None:
    """Writes in place, and makes the folders on the way."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb") as file:
        file.write(content)


def touch(path: str) -> None:
    """Makes an empty file unless there is a file already. It needs no space."""
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))


def write_atomically(path: str, data: bytes, *, durable: bool = True) -> None:
    """Writes so that a reader finds the old file or the whole new one. A `durable` one also outlasts a power cut."""
    with Replacing(path) as descriptor:
        write_all(descriptor, data)
        if durable:
            os.fsync(descriptor)


class Replacing:
    """A block that gets a descriptor for a private file, which takes the place of `path` once it is whole."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._draft = f"{path}.{os.urandom(4).hex()}.tmp"

    def __enter__(self) -> int:
        self._descriptor = os.open(self._draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        return self._descriptor

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if failure is None:
                replace(self._draft, self._path)
        finally:
            os.close(self._descriptor)
            remove_tree(self._draft)


def replace(draft: str, path: str) -> None:
    """`rename`, also over a folder."""
    try:
        rename(draft, path)
    except IsADirectoryError:
        remove_tree(path)
        rename(draft, path)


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


def make_private_folder(path: str) -> None:
    """Makes a folder for its owner alone. Unlike `os.makedirs`, it makes the missing folders above it private too."""
    if not os.path.isdir(path):
        make_private_folder(os.path.dirname(path))
        os.makedirs(path, 0o700, exist_ok=True)


def remove_tree(path: str) -> None:
    """Removes whatever is at `path`, if anything is. It opens read-only folders, and never follows a link."""
    if not is_folder(path):
        try:
            if os.path.lexists(path):
                os.unlink(path)
        except FileNotFoundError:
            pass  # Another process has just removed it.
        return
    folders = [path]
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
