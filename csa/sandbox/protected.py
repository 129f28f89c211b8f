"""Finds what must stay closed inside a repository's writable parts."""

import os
from collections.abc import Collection, Iterator, Sequence

from csa.changes.byproducts import is_dependency_folder
from csa.git.run import GitError, find_git_dirs, git, join_paths, split_paths
from csa.sandbox.spec import below
from csa.scope import PROTECTED_FILES, PROTECTED_FOLDERS, contains, is_env_file, is_internal, permits, protector


def git_folders(tree: str) -> list[str]:
    """`.git`, and in a worktree or submodule also the folder that it names and the one that is shared."""
    return [os.path.join(tree, ".git"), *(find_git_dirs(tree) or ())]


def protected_paths(
    tree: str, scopes: Sequence[str], writable: Sequence[str], window: str = "", lent: Collection[str] = ()
) -> list[str]:
    """The existing git, csa and protected paths in the writable parts of `tree` that no scope names."""
    found: set[str] = set()
    if any(contains(path, tree) for path in writable):
        found.update(_search(window + tree, ".", scopes, lent))
    for path in set(writable):
        if below(tree, path):
            found.update(_search(window + tree, os.path.relpath(path, tree), scopes, lent))
    # An .env file is protected only if git ignores it.
    env_files = {path for path in found if not is_internal(path) and protector(path, ignored=False) is None}
    closed = (found - env_files) | _ignored(tree, env_files)
    return sorted(os.path.join(tree, path) for path in closed)


def _search(tree: str, start: str, scopes: Sequence[str], lent: Collection[str]) -> Iterator[str]:
    if _is_closed(start, scopes):
        yield start
        return
    folders = [start]
    while folders:
        folder = folders.pop()
        # Packages ship such files, and a guard on one would make reinstalling them fail.
        # What is lent may be huge, and a write there reaches only the task's own copy, where the scope check finds it.
        if folder != start and (folder in lent or is_dependency_folder(os.path.join(tree, folder))):
            continue
        for entry in _entries(os.path.join(tree, folder)):
            path = f"{folder}/{entry.name}".removeprefix("./")
            if _has_special_name(entry) and _is_closed(path, scopes):
                yield path
            elif entry.is_dir(follow_symlinks=False):
                folders.append(path)


def _has_special_name(entry: os.DirEntry[str]) -> bool:
    name = entry.name
    if not name.startswith("."):
        return False
    if is_env_file(name):
        # A folder called .env is a virtual environment.
        return not entry.is_dir()
    return name in PROTECTED_FOLDERS or name in PROTECTED_FILES or is_internal(name)


def _is_closed(path: str, scopes: Sequence[str]) -> bool:
    if is_internal(path):
        return True
    return protector(path, ignored=True) is not None and not permits(scopes, path, ignored=True)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def _ignored(tree: str, paths: set[str]) -> set[str]:
    """Those that git ignores, or all of them if it cannot say."""
    if not paths:
        return paths
    try:
        question = join_paths([f"./{path}" for path in paths])
        answer = git(tree, "check-ignore", "--stdin", "-z", stdin=question, ok=(0, 1))
    except GitError:
        return paths
    return {path.removeprefix("./") for path in split_paths(answer)}
