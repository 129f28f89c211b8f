"""Finds what must stay closed inside a repository's writable parts."""

import os
from collections.abc import Iterator, Sequence

from csa.git.run import GitError, git, join_paths, split_paths
from csa.scope import PROTECTED_FILES, PROTECTED_FOLDERS, contains, is_env_file, is_internal, permits, protector

# Packages ship such files, and a guard on one would make reinstalling them fail.
UNSEARCHED = ("node_modules",)


def git_folders(tree: str) -> list[str]:
    """`.git`, and in a worktree or submodule also the folder that it names and the one that is shared."""
    dot_git = os.path.join(tree, ".git")
    own = _follow_pointer(dot_git, "gitdir: ")
    common = _follow_pointer(os.path.join(own or dot_git, "commondir"), "")
    return [path for path in (dot_git, own, common) if path]


def _follow_pointer(file: str, prefix: str) -> str | None:
    if not os.path.isfile(file):
        return None
    with open(file, "rb") as pointer:
        target = os.fsdecode(pointer.readline(4096)).rstrip("\r\n").removeprefix(prefix)
    return os.path.realpath(os.path.join(os.path.dirname(file), target)) if target else None


def protected_paths(tree: str, scopes: Sequence[str], writable: Sequence[str]) -> list[str]:
    """The existing git, csa and protected paths in the writable parts of `tree` that no scope names."""
    starts = {"." if contains(path, tree) else os.path.relpath(path, tree) for path in writable if _meet(path, tree)}
    found = {path for start in starts for path in _search(tree, start, scopes)}
    env_files = {path for path in found if not is_internal(path) and protector(path, ignored=False) is None}
    return sorted(os.path.join(tree, path) for path in (found - env_files) | _ignored(tree, env_files))


def _meet(one: str, other: str) -> bool:
    return contains(one, other) or contains(other, one)


def _search(tree: str, start: str, scopes: Sequence[str]) -> Iterator[str]:
    if _is_closed(start, scopes):
        yield start
        return
    folders = [start]
    while folders:
        folder = folders.pop()
        for entry in _entries(os.path.join(tree, folder)):
            path = entry.name if folder == "." else f"{folder}/{entry.name}"
            if _has_special_name(entry) and _is_closed(path, scopes):
                yield path
            elif entry.name not in UNSEARCHED and entry.is_dir(follow_symlinks=False):
                folders.append(path)


def _has_special_name(entry: os.DirEntry[str]) -> bool:
    name = entry.name
    if not name.startswith("."):
        return False
    # A folder called .env is a virtual environment.
    return (
        name in PROTECTED_FOLDERS + PROTECTED_FILES or is_internal(name) or (is_env_file(name) and not entry.is_dir())
    )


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
        answer = git(tree, "check-ignore", "--stdin", "-z", stdin=join_paths([f"./{p}" for p in paths]), ok=(0, 1))
    except GitError:
        return paths
    return {path.removeprefix("./") for path in split_paths(answer)}
