"""Judging a git command that prints the contents of files, which can come from any commit and not just the disk."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from csa import scope
from csa.permissions.access import Access, relative
from csa.permissions.judgement import Finding
from csa.permissions.shell.effects import ShowContents

_OBJECT_ID = re.compile(r"[0-9a-f]{4,64}")
_EXCLUSION = re.compile(r":(?:[!^]|\(exclude(?P<top>,top)?\))(?P<path>[^:!^(/].*)", re.DOTALL)
_WILDCARD = re.compile(r"[*?\[\\]")
_MAX_NAMED = 20


def findings(shown: ShowContents, folder: str, top: str, access: Access) -> Iterator[Finding]:
    """What stands against the command, run in the real `folder` of the repository at `top`."""
    if not access.may_forbid_below(top):
        return
    forbidden = access.context.forbidden_in_git(top)
    if forbidden is None:
        forbidden = _forbidden_on_disk(top, access)
    exposed = _named_by_id(shown, forbidden)
    advice = ""
    if not exposed:
        exposed = [path for path in forbidden if _is_shown(path, shown, relative(folder, top), folder, access)]
        exclusions = shlex.join(f":(exclude,top){path}" for path in exposed[:_MAX_NAMED])
        advice = f"git diff, log, show and grep run if you name other paths after `--`, or end with: -- {exclusions}"
    for path in exposed:
        for finding in access.objections_to_reading(posixpath.join(top, path)):
            yield finding._replace(why=f"The command could print a forbidden file. {finding.why}", advice=advice)


def _forbidden_on_disk(top: str, access: Access) -> dict[str, frozenset[str]]:
    """The forbidden files in the tree. Where git cannot tell what it holds, any of these may be in it."""
    paths = (path for path, _ in access.walk(top, access.may_forbid_below))
    return {relative(path, top): frozenset() for path in paths if access.objections_to_reading(path)}


def _named_by_id(shown: ShowContents, forbidden: Mapping[str, frozenset[str]]) -> list[str]:
    """The forbidden paths that an operand may name by an object's id, whatever paths follow it."""
    ids = tuple(found for revision in shown.operands for found in _OBJECT_ID.findall(revision.lower()))
    return [path for path, known in forbidden.items() if any(one.startswith(ids) for one in known)]


def _is_shown(path: str, shown: ShowContents, base: str, folder: str, access: Access) -> bool:
    """Whether the command may print `path`. `base` is `folder`, where it runs, named from the top."""
    pathspecs = list(shown.pathspecs or ())
    for word in shown.operands:
        if shown.pathspecs is None and _is_pathspec(word, folder, access):
            pathspecs.append(word)
        elif word.startswith(":") or _WILDCARD.search(word):
            # It could be a revision, a file in the index or a pathspec.
            return True
        elif ":" in word and _may_hold(word, path, base):
            return True
    return shown.ignores_pathspecs or _selects(pathspecs, path, base, shown.default)


def _is_pathspec(word: str, folder: str, access: Access) -> bool:
    """Whether git takes an operand for a path. Without `--`, it refuses a word that is both a revision and a file."""
    if ":" in word:
        return bool(_EXCLUSION.fullmatch(word))
    return bool(access.disk.entry(posixpath.join(folder, word)))


def _may_hold(name: str, path: str, base: str) -> bool:
    """Whether an object named as `REVISION:PATH` may be `path` or a folder above it."""
    match = re.fullmatch(r"[\w./~^@-]+:(?!/)([^:]*)", name)
    if match is None or ".." in name.partition(":")[0]:
        return True
    start = "."
    if match[1].startswith(("./", "../")):
        start = base
    return scope.contains(posixpath.normpath(posixpath.join(start, match[1])), path)


def _selects(pathspecs: Sequence[str], path: str, base: str, default: str | None) -> bool:
    includes = []
    for pathspec in pathspecs:
        exclusion = _EXCLUSION.fullmatch(pathspec)
        if exclusion is None:
            includes.append(pathspec)
            continue
        start = base
        if exclusion["top"]:
            start = "."
        if _matches(exclusion["path"], path, start, exactly=True):
            return False
    if not includes:
        return default is None or _matches(default, path, base, exactly=False)
    return any(_matches(include, path, base, exactly=False) for include in includes)


def _matches(pathspec: str, path: str, base: str, *, exactly: bool) -> bool:
    """Whether a pathspec selects `path`. One that csa cannot read does, unless the answer has to hold `exactly`."""
    pattern = posixpath.normpath(posixpath.join(base, pathspec))
    if exactly:
        # Git takes `a/` for a folder only, and does not tidy a pathspec that starts from the top.
        is_tidy = posixpath.normpath(pathspec) == pathspec.removesuffix("/") and pathspec != "."
        if not is_tidy or (pathspec.endswith("/") and pattern == path):
            return False
    if scope.contains(pattern, path):
        return True
    if pathspec.startswith((":", "/")) or pattern.startswith("..") or re.search(r"[?\[\\]", pattern) or "*" in base:
        return not exactly
    return fnmatchcase(path, pattern)
