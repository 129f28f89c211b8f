"""Finding the folders of a source tree that hold its dependencies."""

import os
import re
from collections.abc import Iterator, Sequence

from csa.changes.byproducts import DEPENDENCY_NAMES, VENV_MARKER, byproduct_test, pattern_test
from csa.changes.uncommitted import mirror
from csa.git.run import split_paths
from csa.scope import RUNS_FOLDER, contains, is_internal
from csa.system.files import is_folder, parents

# How far to look into a folder of which git tracks nothing, since it may be a data set or a build.
MAX_DEPTH = 3


def dependency_folders(source: str, globs: Sequence[str], program: str) -> list[str]:
    """The folders, relative to `source`, that git tracks nothing of and that a task may borrow.

    The one that holds `program`, the agent, counts too: the agent has to be there to start.
    """
    is_named = pattern_test(globs)
    with mirror(source) as private:
        listing = private.run("ls-files", "-z", "--others", "--directory", "--", f":(exclude){RUNS_FOLDER}")
        ahead = [(path.removesuffix("/"), 0) for path in split_paths(listing)]
        found = []
        if_ignored = []
        while ahead:
            path, depth = ahead.pop()
            full = f"{source}/{path}"
            if is_internal(path) or not os.path.isdir(full):
                continue
            if _is_dependency(full) or contains(full, program):
                found.append(path)
            elif is_named(path) or _is_vendored(path):
                if_ignored.append(path)
            elif depth < MAX_DEPTH:
                ahead += [(f"{path}/{name}", depth + 1) for name in _folders_in(full)]
        if if_ignored:
            found += private.ignored_among(if_ignored)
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


def missed_extensions(source: str, tree: str) -> list[str]:
    """The extension modules that were compiled in place in `source`, and that `tree` lacks."""
    return [path for path in _left_out(source, tree) if path.endswith(".so")]


def _left_out(source: str, tree: str) -> Iterator[str]:
    """What git ignores in `source`, and `tree` lacks: generated sources, builds and settings."""
    with mirror(source) as private:
        options = ("-z", "--others", "--ignored", "--exclude-standard", "--directory")
        listing = private.run("ls-files", *options, "--", f":(exclude){RUNS_FOLDER}")
    is_cache = byproduct_test(())
    for entry in split_paths(listing):
        path = entry.removesuffix("/")
        if is_internal(path) or is_cache(path) or os.path.lexists(f"{tree}/{path}"):
            continue
        if not any(map(_is_dependency, _with_parents(source, path))):
            yield path


def _with_parents(source: str, path: str) -> list[str]:
    return [f"{source}/{name}" for name in (*parents(path), path)]


def _is_dependency(folder: str) -> bool:
    name = os.path.basename(folder)
    # A strict editable install by setuptools is a folder of links, under `build`.
    return is_environment(folder) or name == "node_modules" or name.startswith("__editable__.")


def is_environment(folder: str) -> bool:
    """Whether the folder is a Python virtual environment, or a conda one."""
    return os.path.isfile(f"{folder}/{VENV_MARKER}") or os.path.isdir(f"{folder}/conda-meta")


def has_room_for(tree: str, source: str, name: str) -> bool:
    """Whether a borrowed folder can appear in `tree` without hiding anything, or standing in a build's way."""
    target = f"{tree}/{name}"
    if os.path.realpath(target) != target:
        return False
    if os.path.lexists(target):
        return is_folder(target) and not os.listdir(target)
    if os.path.basename(name) in DEPENDENCY_NAMES and not is_environment(f"{source}/{name}"):
        # One such as dist/node_modules is part of a build, and its mount would make `rm -r dist` fail.
        return is_folder(os.path.dirname(target))
    return True


def _is_vendored(path: str) -> bool:
    """Bundler's `vendor/bundle` is ignored inside a `vendor` that is tracked."""
    return "vendor" in path.split("/")[-2:] and not byproduct_test(())(path)


def _folders_in(folder: str) -> Iterator[str]:
    """Nothing for a link or another repository, whose dependencies are not this project's."""
    if os.path.islink(folder) or os.path.lexists(f"{folder}/.git"):
        return
    try:
        with os.scandir(folder) as entries:
            yield from (entry.name for entry in entries if entry.is_dir())
    except OSError:
        return
