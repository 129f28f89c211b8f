"""Making the runs folder, and keeping `git clean` away from a task's folder."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from csa.store.layout import runs_folder
from csa.store.locks import FolderLock
from csa.system.files import is_folder, is_same_file, names_in, read_regular, remove_tree, write_atomically

_SHIELD_HEAD = b"ref: refs/heads/kept-by-csa\n"


def make_runs_folder(root: str) -> None:
    """Makes `.agent-runs`. It has git ignore it by a rule of its own, because `.git` may be read-only."""
    folder = runs_folder(root)
    os.makedirs(folder, 0o700, exist_ok=True)
    if not os.path.exists(f"{folder}/.gitignore"):
        write_atomically(f"{folder}/.gitignore", b"*\n", durable=False)


@contextmanager
def locked_runs_folder(root: str) -> Iterator[None]:
    """Makes the runs folder and holds its lock, even if `remove_empty_runs_folder` comes between the two."""
    with ExitStack() as held:
        while True:
            with suppress(FileNotFoundError):
                make_runs_folder(root)
                if is_same_file(held.enter_context(FolderLock(runs_folder(root))), runs_folder(root)):
                    break
            held.close()
        yield


def remove_empty_runs_folder(root: str) -> None:
    """Removes it if it holds nothing but its ignore rule and empty folders. Call it with the folder locked."""
    folder = runs_folder(root)
    inside = [f"{folder}/{name}" for name in names_in(folder) if name != ".gitignore"]
    if all(is_folder(path) and not names_in(path) and not os.path.basename(path).startswith(".") for path in inside):
        for path in inside:
            os.rmdir(path)
        remove_tree(f"{folder}/.gitignore")
        os.rmdir(folder)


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
