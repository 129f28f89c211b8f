"""Files that tools leave behind just by running, and folders that they install. Nobody means either as a change."""

import fnmatch
import os
import re
from collections.abc import Callable, Sequence
from functools import cache

# Each matches a file or a folder of that name, at any depth.
WELL_KNOWN = (
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".hypothesis",
    ".pytype",
    ".tox",
    ".nox",
    ".coverage",
    ".coverage.*",
    "*.egg-info",
    ".ipynb_checkpoints",
    ".eslintcache",
    ".stylelintcache",
    ".nyc_output",
    ".parcel-cache",
    ".sass-cache",
    ".turbo",
    "*.tsbuildinfo",
    "**/node_modules/.cache",
    "**/node_modules/.vite",
    ".gradle",
    ".phpunit.result.cache",
    ".DS_Store",
    "**/.husky/_",
    "**/node_modules/.vite-temp",
    "**/node_modules/.tmp",
)
# What marks a folder of dependencies: its name, or this file in it.
DEPENDENCY_NAMES = ("node_modules", "vendor")
VENV_MARKER = "pyvenv.cfg"
_NOTHING = "(?!)"
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def is_environment(folder: str) -> bool:
    """Whether the folder is a Python virtual environment, or a conda one."""
    return os.path.isfile(f"{folder}/{VENV_MARKER}") or os.path.isdir(f"{folder}/conda-meta")


def is_dependency_folder(folder: str) -> bool:
    """Whether a folder of which git tracks nothing holds installed packages. This is the one rule for that."""
    return os.path.basename(folder) in DEPENDENCY_NAMES or is_environment(folder)


def byproduct_test(extra: Sequence[str]) -> Callable[[str], object]:
    """A test for the paths of by-products: the well-known ones, and those that match the `extra` patterns."""
    # Apart, since compiling the well-known ones anew with each list would take 10 ms a time.
    is_well_known = pattern_test(WELL_KNOWN)
    if not extra:
        return is_well_known
    is_extra = pattern_test(extra)
    return lambda path: is_well_known(path) or is_extra(path)


def pattern_test(globs: Sequence[str]) -> Callable[[str], object]:
    """A test for paths. As in `.gitignore`, a pattern with a slash before its end starts at the top of the tree."""
    return _compiled(tuple(globs))


@cache
def _compiled(globs: tuple[str, ...]) -> Callable[[str], object]:
    names = []
    paths = []
    for glob in globs:
        pattern = glob.rstrip("/")
        if "/" in pattern:
            paths.append(_translate(pattern.removeprefix("./").lstrip("/")))
        elif pattern:
            names.append(_translate(pattern))
    any_name = "|".join(names) or _NOTHING
    any_path = "|".join(paths) or _NOTHING
    return re.compile(rf"(?s)(?:(?:.*/)?(?:{any_name})|{any_path})(?:/|\Z)").match


def _translate(pattern: str) -> str:
    """A glob as a regular expression."""
    pieces = re.findall(r"(?s)\*\*/?|\[!?[\w.-]+\]|.", pattern)
    return "".join(map(_translate_piece, pieces))


def _translate_piece(piece: str) -> str:
    if len(piece) > 2 and piece[0] == "[":
        return fnmatch.translate(piece)[: -len(r"\Z")]
    return _WILDCARDS.get(piece) or re.escape(piece)
