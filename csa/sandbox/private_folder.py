"""An attempt's private folder: outside the repository, and found again from its nonce alone."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from csa.errors import Refusal
from csa.system.files import remove_tree

# Not TMPDIR: it may lie in a scope, and a later process may have another.
PLACES = ("/tmp", "/var/tmp", "/dev/shm")


def new_folder_path(nonce: str) -> str:
    for parent in _parents():
        try:
            os.makedirs(parent, 0o700, exist_ok=True)
        except OSError:
            continue
        if _is_private(parent) and not os.statvfs(parent).f_flag & (os.ST_NOEXEC | os.ST_RDONLY):
            return os.path.join(parent, _checked(nonce))
    raise Refusal(
        "sandbox_unavailable",
        f"The sandbox needs a private folder that can hold a program, and {', '.join(PLACES)} cannot.",
        "Make one of them writable and mount it without noexec.",
    )


@contextmanager
def scratch_folder(nonce: str) -> Iterator[str | None]:
    """A folder for the worker's temporary files, which a sandbox lets commands write. None if there is no place."""
    try:
        private = new_folder_path(nonce)
    except Refusal:
        yield None
        return
    try:
        os.mkdir(private, 0o700)
        os.makedirs(f"{private}/tmp/scratch", 0o700)
        yield f"{private}/tmp/scratch"
    finally:
        remove_folder(private)


def existing_folders(nonce: str) -> list[str]:
    folders = [os.path.join(parent, _checked(nonce)) for parent in _parents() if _is_private(parent)]
    return [folder for folder in folders if os.path.isdir(folder)]


def remove_folder(folder: str) -> None:
    """Removes what it can. The rest is left to the system's own cleaning of temporary folders."""
    with suppress(OSError):
        remove_tree(folder)


def _parents() -> list[str]:
    return [os.path.join(os.path.realpath(place), f"csa-sandbox-{os.geteuid()}") for place in PLACES]


def _is_private(folder: str) -> bool:
    try:
        found = os.lstat(folder)
    except OSError:
        return False
    return stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid() and not found.st_mode & 0o077


def _checked(nonce: str) -> str:
    if not nonce.isalnum():
        raise ValueError(f"not a nonce: {nonce!r}")
    return nonce
