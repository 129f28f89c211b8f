"""Brings into a new worktree the files of the main tree that no commit has."""

import os
import shutil

from csa.repo.disk import is_folder, parents, remove_tree
from csa.repo.git import split_paths
from csa.repo.image import OTHER, git_mode
from csa.repo.ledger import SEEDED, Entries, Ledger
from csa.repo.merge import look_at
from csa.repo.queries import resolve_commit
from csa.repo.uncommitted import list_uncommitted, mirror
from csa.repo.vault import Vault
from csa.scope import RUNS_FOLDER, is_internal

INCLUDE_FILE = ".worktreeinclude"


def seed(root: str, worktree: str, folder: str, *, include_dirty: bool) -> None:
    dirty = list_uncommitted(root) if include_dirty else []
    # Deletions go first, to make room where a file has become a folder or a folder a file.
    for path in sorted(dirty, key=lambda path: (look_at(root, path) is not None, path)):
        _copy(root, worktree, path)
    for path in _included(root):
        if not look_at(worktree, path):
            _copy(root, worktree, path)
    Ledger(Vault(folder), Entries(base=resolve_commit(worktree, "HEAD"))).save(f"{folder}/{SEEDED}")


def _included(root: str) -> list[str]:
    if not os.path.isfile(f"{root}/{INCLUDE_FILE}"):
        return []
    options = ("-z", "--others", "--ignored", f"--exclude-from={INCLUDE_FILE}")
    with mirror(root) as private:
        named = split_paths(private.run("ls-files", *options, "--", f":(exclude){RUNS_FOLDER}"))
        files = [path for path in named if not is_internal(path) and not path.endswith("/")]
        return sorted(private.ignored_among(files))


def _copy(root: str, worktree: str, path: str) -> None:
    """Makes the worktree's file like the main tree's."""
    target = f"{worktree}/{path}"
    if look_at(worktree, path):
        os.unlink(target)
    info = look_at(root, path)
    if info is None or git_mode(info.st_mode) == OTHER:
        return
    for folder in (f"{worktree}/{parent}" for parent in parents(path)):
        if not os.path.lexists(folder):
            os.mkdir(folder)
        elif not is_folder(folder):
            return
    remove_tree(target)
    shutil.copy2(f"{root}/{path}", target, follow_symlinks=False)
