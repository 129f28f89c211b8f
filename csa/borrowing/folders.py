"""What a worktree lacks of the source tree where there is no view: its dependencies, and its other ignored files."""

import os
import re
from collections.abc import Iterator, Sequence

from csa.changes.byproducts import byproduct_test, is_dependency_folder, pattern_test
from csa.changes.uncommitted import private_git_of
from csa.git.run import split_paths
from csa.scope import RUNS_FOLDER, is_internal
from csa.system.files import parents

# How far to look into a folder of which git tracks nothing, since it may be a data set or a build.
MAX_DEPTH = 3


def dependency_folders(source: str, globs: Sequence[str]) -> list[str]:
    """The folders of installed packages, relative to `source`, that git tracks nothing of."""
    is_named = pattern_test(globs)
    with private_git_of(source) as private:
        listing = private.run("ls-files", "-z", "--others", "--directory", "--", f":(exclude){RUNS_FOLDER}")
    ahead = [(path.removesuffix("/"), 0) for path in split_paths(listing)]
    found = []
    while ahead:
        path, depth = ahead.pop()
        full = f"{source}/{path}"
        if is_internal(path) or not os.path.isdir(full):
            continue
        if is_dependency_folder(full) or is_named(path):
            found.append(path)
        elif depth < MAX_DEPTH:
            ahead += [(f"{path}/{name}", depth + 1) for name in _folders_in(full)]
    return sorted(found)


def missed_files(source: str, tree: str, output: str) -> list[str]:
    """The ignored files and folders of `source` that `tree` lacks, and whose names a failed command printed."""
    words = set(re.findall(r"[\w-]+", output))
    missed = []
    for path in _left_out(source, tree):
        stem = os.path.basename(path).lstrip(".").partition(".")[0]
        if stem in words:
            missed.append(path)
    return missed


def _left_out(source: str, tree: str) -> Iterator[str]:
    """What git ignores in `source`, and `tree` lacks: generated sources, builds and settings."""
    with private_git_of(source) as private:
        options = ("-z", "--others", "--ignored", "--exclude-standard", "--directory")
        listing = private.run("ls-files", *options, "--", f":(exclude){RUNS_FOLDER}")
    is_cache = byproduct_test(())
    for entry in split_paths(listing):
        path = entry.removesuffix("/")
        if is_internal(path) or is_cache(path) or os.path.lexists(f"{tree}/{path}"):
            continue
        if not any(is_dependency_folder(f"{source}/{name}") for name in (*parents(path), path)):
            yield path


def _folders_in(folder: str) -> Iterator[str]:
    """Nothing for a link or another repository, whose dependencies are not this project's."""
    if os.path.islink(folder) or os.path.lexists(f"{folder}/.git"):
        return
    try:
        with os.scandir(folder) as entries:
            yield from (entry.name for entry in entries if entry.is_dir())
    except OSError:
        return
