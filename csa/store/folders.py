"""Making the runs folder, and keeping `git clean` away from a task's folder."""

import os

from csa.store.layout import runs_folder
from csa.system.files import read_regular, write_atomically

_SHIELD_HEAD = b"ref: refs/heads/kept-by-csa\n"


def make_runs_folder(root: str) -> None:
    """Makes `.agent-runs`. It has git ignore it by a rule of its own, because `.git` may be read-only."""
    folder = runs_folder(root)
    os.makedirs(folder, 0o700, exist_ok=True)
    if not os.path.exists(f"{folder}/.gitignore"):
        write_atomically(f"{folder}/.gitignore", b"*\n", durable=False)


def shield_from_git_clean(folder: str) -> None:
    """Makes the folder an empty repository, which `git clean -fdx` leaves alone."""
    if is_shielded(folder):
        return
    for name in (".git", ".git/objects", ".git/refs"):
        os.makedirs(f"{folder}/{name}", 0o700, exist_ok=True)
    write_atomically(f"{folder}/.git/HEAD", _SHIELD_HEAD, durable=False)


def is_shielded(folder: str) -> bool:
    """Whether `shield_from_git_clean` has been at the folder, which also shows that it is csa's."""
    return read_regular(f"{folder}/.git/HEAD") == _SHIELD_HEAD
