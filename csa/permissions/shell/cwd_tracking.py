"""Which folders each part of a command may run in, given that a `cd` can fail or be skipped."""

import posixpath
from collections.abc import Sequence
from typing import NamedTuple

from csa.permissions.context import Disk
from csa.permissions.judgement import Unclear, quoted
from csa.permissions.shell.options import exact
from csa.permissions.shell.syntax import Part, Script
from csa.permissions.shell.words import Word
from csa.permissions.shell.wrappers import KEYWORDS, innermost

UNKNOWN = ""
_MAX_FOLDERS = 8


class FoldersAfter(NamedTuple):
    """Where the shell is after a command has succeeded, and after it has failed, if it can."""

    success: str
    failure: str | None


class CwdTracker:
    """The folders that the shell may be in, named as its $PWD names them, links and all."""

    def __init__(self, cwd: str) -> None:
        self._succeeded = {cwd}
        self._failed: set[str] = set()

    def before(self, joiner: str) -> list[str]:
        """The folders in which the next pipeline may run. Those in which it is skipped are kept for later."""
        anywhere = self._succeeded | self._failed
        if joiner == "&&":
            running, self._succeeded = self._succeeded, set()
        elif joiner == "||":
            running, self._failed = self._failed, set()
        else:
            running, self._succeeded, self._failed = anywhere, set(), set()
        # A part that seems unreachable is judged all the same.
        folders = sorted(running or anywhere)
        if len(folders) > _MAX_FOLDERS:
            return [UNKNOWN]
        return folders

    def after(self, outcomes: Sequence[FoldersAfter]) -> None:
        self._succeeded |= {outcome.success for outcome in outcomes}
        self._failed |= {outcome.failure for outcome in outcomes if outcome.failure is not None}


def pipelines(script: Script) -> list[list[Part]]:
    found: list[list[Part]] = []
    for part in script.parts:
        if part.joiner == "|" and found:
            found[-1].append(part)
        else:
            found.append([part])
    return found


def is_cd(part: Part) -> bool:
    return bool(part.words) and part.words[0].text == "cd"


def is_traceable(script: Script) -> bool:
    """Whether every change of folder is a plain `cd`, outside pipes, subshells, loops and conditions."""
    flat = script.flat and not any(part.words and part.words[0].text in KEYWORDS for part in script.parts)
    for pipeline in pipelines(script):
        for part in filter(_changes_folder, pipeline):
            if not flat or len(pipeline) > 1 or not is_cd(part):
                return False
    return True


def _changes_folder(part: Part) -> bool:
    words = innermost(part.words)
    return bool(words) and words[0].text in ("cd", "pushd", "popd")


def destination(arguments: Sequence[Word], cwd: str, disk: Disk) -> str:
    """The folder that `cd` with these arguments leads to."""
    if len(arguments) != 1 or not arguments[0].text or arguments[0].text.startswith(("-", "+")):
        raise Unclear("it has to name exactly one folder")
    if arguments[0].pattern:
        raise Unclear(f"the shell would expand {quoted(arguments[0].text)} unless it is quoted")
    path = posixpath.join(cwd, exact(arguments[0]))
    if not path.startswith("/"):
        raise Unclear("csa cannot tell which folder it starts from")
    # The shell drops `link/..` before looking at the disk, and asks the kernel only if that fails.
    folder = posixpath.normpath(path)
    if disk.resolve(folder) != disk.resolve(path):
        raise Unclear(f"{quoted(arguments[0].text)} has `..` after a link")
    return folder
