"""The path globs of a user's rules."""

import posixpath
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import NamedTuple

from csa import scope
from csa.permissions.context import Context, Disk
from csa.types.permission import PolicyResult, Rule

_WILDCARDS = frozenset("*?[")


class PathGlob(NamedTuple):
    """A rule's glob. One that matches a folder matches all that it holds."""

    # The literal path that it starts with, and the patterns for the names below that.
    anchor: str
    names: tuple[str, ...]

    def matches(self, path: str) -> bool:
        return len(self.names) in self._progress(path)

    def may_match_below(self, folder: str) -> bool:
        return scope.contains(folder, self.anchor) or bool(self._progress(folder))

    def copies(self, source: str, tree: str) -> set["PathGlob"]:
        """Further globs, which match in `tree` what this one matches in `source`."""
        # One tree may lie in the other, and the inner one then has the anchor.
        holders = [folder for folder in (source, tree) if scope.contains(folder, self.anchor)]
        if holders:
            return {PathGlob(scope.rebase(self.anchor, max(holders, key=len), tree), self.names)} - {self}
        return {PathGlob(tree, self.names[count:]) for count in self._progress(source) - self._progress(tree)}

    def in_worktrees(self, context: Context) -> set["PathGlob"]:
        """Further globs, which match in the trees of other tasks what this one matches in the context's."""
        tree = context.tree
        if not scope.contains(tree, self.anchor):
            return set()
        names = (*filter(None, self.anchor[len(tree) :].split("/")), *self.names)
        homes = [(f"{tree}/{scope.RUNS_FOLDER}/wt", 1), *context.tree_homes]
        return {PathGlob(home, ("*",) * depth + names) for home, depth in homes}

    def _progress(self, path: str) -> set[int]:
        """Each number of the glob's names that `path` can have used up."""
        if not scope.contains(self.anchor, path):
            return set()
        counts = self._past_stars({0})
        for name in filter(None, path[len(self.anchor) :].split("/")):
            if len(self.names) in counts:
                break
            staying = {count for count in counts if self.names[count] == "**"}
            moving = {count + 1 for count in counts if _fits(name, self.names[count])}
            counts = self._past_stars(staying | moving)
        return counts

    def _past_stars(self, counts: set[int]) -> set[int]:
        for count, name in enumerate(self.names):
            if name == "**" and count in counts:
                counts.add(count + 1)
        return counts


def globs_of(rule: Rule, context: Context, disk: Disk) -> set[PathGlob]:
    """The rule's glob as written, and again with the links in its literal start resolved."""
    text = rule.match
    if text is None:
        text = "/"
    start = context.tree
    if text.partition("/")[0] == "~":
        start, text = context.home, text[2:]
    if text.startswith("/"):
        start = "/"
    names = text.split("/")
    literal = list(takewhile(_WILDCARDS.isdisjoint, names))
    patterns = tuple(filter(None, names[len(literal) :]))
    anchor = context.counterpart(posixpath.normpath(posixpath.join(start, *literal)), context.alias)
    anchors = {anchor}
    # A repository's links must not widen what a rule allows.
    if rule.result is not PolicyResult.ALLOW or not scope.contains(context.tree, anchor):
        anchors.add(disk.resolve(anchor) or anchor)
    return {PathGlob(anchor, patterns) for anchor in anchors}


def _fits(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)
