"""Private, atomic files."""

import json
import os

from csa.descriptors import FULL_DISK as FULL_DISK
from csa.descriptors import rename, write_all
from csa.store.layout import runs_folder

_SHIELD_HEAD = b"ref: refs/heads/kept-by-csa\n"


def make_runs_folder(root: str) -> None:
    """The folder ignores itself, because `.git` may be read-only."""
    folder = runs_folder(root)
    os.makedirs(folder, 0o700, exist_ok=True)
    if not os.path.exists(f"{folder}/.gitignore"):
        write_atomically(f"{folder}/.gitignore", b"*\n", durable=False)


def make_private_folder(path: str) -> None:
    if not os.path.isdir(path):
        make_private_folder(os.path.dirname(path))
        os.makedirs(path, 0o700, exist_ok=True)


def shield_from_git_clean(folder: str) -> None:
    """Makes the folder an empty repository, which `git clean -fdx` leaves alone."""
    if is_shielded(folder):
        return
    for name in (".git", ".git/objects", ".git/refs"):
        os.makedirs(f"{folder}/{name}", 0o700, exist_ok=True)
    write_atomically(f"{folder}/.git/HEAD", _SHIELD_HEAD, durable=False)


def is_shielded(folder: str) -> bool:
    try:
        return read_bytes(f"{folder}/.git/HEAD") == _SHIELD_HEAD
    except OSError:
        return False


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
