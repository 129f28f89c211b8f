"""The tools that would ship `.agent-runs`, with its prompts and transcripts, since they do not ask git."""

import os
import re
from fnmatch import fnmatchcase

from csa.scope import RUNS_FOLDER
from csa.system.files import read_regular
from csa.types.notes import Note, call, note

GIT_IGNORE, DOCKER_IGNORE = ".gitignore", ".dockerignore"
_HATCHLING = r"""build-backend\s*=\s*["']hatchling"""
_PICKS_ITS_FILES = r"(?m)^\[tool\.hatch\.build(\.targets\.sdist)?\]\s*\n((?!\[).*\n)*?(only-)?include\s*="
_COPIES_EVERYTHING = r"""(?im)^\s*(COPY|ADD)\s+(--(?!from)\S+\s+)*(\[\s*")?\./?["\s]"""


def packager_warnings(root: str) -> list[Note]:
    packagers = {}
    project = _read(root, "pyproject.toml")
    if re.search(_HATCHLING, project) and RUNS_FOLDER not in project and not re.search(_PICKS_ITS_FILES, project):
        packagers[GIT_IGNORE] = "hatchling"
    if has_docker_that_copies_all(root):
        packagers[DOCKER_IGNORE] = "`docker build`"
    template = "{packager} would ship {runs}, with its prompts and transcripts, since {file} does not name it. Run {0}."
    warnings = []
    for file, packager in packagers.items():
        if not ignores_runs(root, file):
            warnings.append(
                note("runs_would_ship", template, call("init"), packager=packager, runs=RUNS_FOLDER, file=file)
            )
    return warnings


def has_docker_that_copies_all(root: str) -> bool:
    return re.search(_COPIES_EVERYTHING, _read(root, "Dockerfile")) is not None


def ignores_runs(root: str, file: str) -> bool:
    """Whether the last line of an ignore file that matches the runs folder excludes it."""
    is_ignored = False
    for line in _read(root, file).splitlines():
        pattern = line.strip().removeprefix("!").removeprefix("**/").removesuffix("/**").removesuffix("/*").strip("/")
        if fnmatchcase(RUNS_FOLDER, pattern):
            is_ignored = not line.startswith("!")
    return is_ignored


def _read(root: str, name: str) -> str:
    return read_regular(os.path.join(root, name), 1 << 20).decode("utf-8-sig", "replace")
