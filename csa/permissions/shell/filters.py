"""The files that a search leaves out because of its own options. Where that is in doubt, a file counts as searched."""

import posixpath
import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase

from csa.permissions.shell.options import Arguments

# Whether a search passes over a file, which is named from the folder that is searched.
Skips = Callable[[str], bool]

_SIMPLE = re.compile(r"[\w.*-]+", re.ASCII)


def grep_skips(arguments: Arguments) -> Skips:
    includes = arguments.values("--include")
    first = next((name for name in arguments.options if name in ("--include", "--exclude")), None)

    def skips(path: str) -> bool:
        *folders, name = path.split("/")
        if any(_surely_matches(folder, arguments.values("--exclude-dir")) for folder in folders):
            return True
        if _may_match(name, includes):
            return False
        return first == "--include" or _surely_matches(name, arguments.values("--exclude"))

    return skips


def rg_skips(arguments: Arguments) -> Skips:
    """What rg's globs leave out. The last one that matches decides, so their order has to be known."""
    globs = arguments.values("-g", "--glob")
    if arguments.has("--iglob") or (arguments.has("-g") and arguments.has("--glob")):
        globs = []

    def skips_folder(name: str) -> bool:
        return _is_wanted(name, globs) is False

    def skips(path: str) -> bool:
        if any(map(skips_folder, path.split("/")[:-1])):
            return True
        wanted = _is_wanted(posixpath.basename(path), globs)
        if wanted is None:
            return any(_SIMPLE.fullmatch(glob) for glob in globs)
        return not wanted

    return skips


def _is_wanted(name: str, globs: list[str]) -> bool | None:
    """Whether the last glob that is about `name` asks for it. None if there is no such glob."""
    for glob in reversed(globs):
        if not glob.startswith("!") and _may_match(name, [glob]):
            return True
        if glob.startswith("!") and _surely_matches(name, [glob[1:]]):
            return False
    return None


def _surely_matches(name: str, globs: Iterable[str]) -> bool:
    return any(_SIMPLE.fullmatch(glob) and fnmatchcase(name, glob) for glob in globs)


def _may_match(name: str, globs: Iterable[str]) -> bool:
    return any(not _SIMPLE.fullmatch(glob) or fnmatchcase(name, glob) for glob in globs)
