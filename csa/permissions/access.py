"""Judging a read or a change of one path, for file tools and shell commands alike."""

import posixpath
import re
from collections import deque
from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import cache, cached_property

from csa import scope
from csa.model import Kind, Mode, PolicyResult, Rule
from csa.permissions.context import Context
from csa.permissions.credentials import credential_paths
from csa.permissions.disk import Disk, Entry
from csa.permissions.judgement import Finding, Unclear, allowed, blocked, quoted, unapproved
from csa.permissions.pathglob import PathGlob, globs_of
from csa.permissions.rules import combine, finding_of

MAX_ENTRIES = 50_000
_ENVIRONMENT = re.compile(r"/proc/.+/environ")
_HOLDS_ENVIRONMENT = re.compile(r"/|/proc(/(self|thread-self|\d+)(/task(/\d+)?)?)?")


class Reach(Enum):
    """How much a read of a folder takes in."""

    ITSELF = auto()
    BELOW = auto()
    THROUGH_LINKS = auto()


class Access:
    """Made anew for each request, so that nothing it remembers goes stale. Paths are absolute."""

    def __init__(self, context: Context, disk: Disk) -> None:
        self.context = context
        self.disk = disk
        self._entries_left = MAX_ENTRIES
        self._is_ignored = cache(disk.is_ignored)
        self._rules: list[tuple[Rule, PathGlob]] = [
            (rule, glob)
            for rule in context.rules
            if rule.kind in (Kind.FILE_READ, Kind.FILE_EDIT)
            for glob in globs_of(rule, context, disk)
        ]

    def read(self, path: str, reach: Reach = Reach.ITSELF) -> Iterator[Finding]:
        """Raises `Unclear`, after what it has found, if a folder is too large to look through."""
        ahead, seen = [path], set()
        while ahead:
            path = ahead.pop()
            real = self.disk.resolve(path)
            if real is None:
                yield unresolvable(path)
            elif real not in seen:
                seen.add(real)
                yield from combine(self._default_read(path, real), self._matched(Kind.FILE_READ, path, real))
                if reach is not Reach.ITSELF and self.disk.entry(real) is Entry.FOLDER:
                    yield from self._search(real)
                    if reach is Reach.THROUGH_LINKS:
                        ahead += [below for below, entry in self.walk(real) if entry is Entry.LINK]

    def change(self, path: str, real: str | None) -> list[Finding]:
        """`real` is what would change when the worker names `path`."""
        if real is None:
            return [unresolvable(path)]
        return combine(self._default_change(real), self._matched(Kind.FILE_EDIT, path, real))

    def locate(self, path: str) -> str | None:
        """The real place of the entry that `path` names: a link itself, not what it leads to."""
        folder, name = posixpath.split(path)
        if name in ("", ".", ".."):
            return self.disk.resolve(path)
        real = self.disk.resolve(folder)
        return real and posixpath.join(real, name)

    def entries(self, folder: str) -> dict[str, Entry]:
        found = self.disk.entries(folder) if self._entries_left >= 0 else {}
        self._entries_left -= len(found) + 1
        if self._entries_left < 0:
            raise Unclear(f"it reaches more than {MAX_ENTRIES} files, too many to check")
        return found

    def walk(self, top: str, enter: Callable[[str], bool] = lambda folder: True) -> Iterator[tuple[str, Entry]]:
        """All that lies below `top`, shallowest first and without following links."""
        folders = deque([top])
        while folders:
            folder = folders.popleft()
            for name, entry in self.entries(folder).items():
                path = posixpath.join(folder, name)
                yield path, entry
                if entry is Entry.FOLDER and enter(path):
                    folders.append(path)

    def is_credential(self, path: str) -> bool:
        return f"{path}/".startswith(self._credential_prefixes) or bool(_ENVIRONMENT.fullmatch(path))

    def show(self, path: str) -> str:
        inside = path != self.context.workdir and scope.contains(self.context.workdir, path)
        return quoted(relative(path, self.context.workdir) if inside else path)

    @cached_property
    def _credential_prefixes(self) -> tuple[str, ...]:
        home = self.context.home
        paths = {*credential_paths(home), *self.context.credentials}
        real = {self.disk.resolve(path.removeprefix(f"{home}/"), home) or path for path in paths}
        # A credential file is sometimes switched off by linking it to /dev/null.
        return tuple(f"{path}/" for path in sorted(paths | real) if path != "/dev/null")

    def _default_read(self, path: str, real: str) -> Finding:
        if self.is_credential(real) or self.is_credential(posixpath.normpath(path)):
            return credential_block(path)
        if scope.contains(self.context.workdir, real):
            return allowed("read inside the working directory")
        if scope.covers(self.context.read_roots, real):
            return allowed("read of the run's own files")
        return unapproved(f"{quoted(real)} is outside the working directory.", read=real)

    def _search(self, folder: str) -> Iterator[Finding]:
        """What stands against reading everything below a folder."""
        inside = folder.rstrip("/") + "/"
        held = (prefix[:-1] for prefix in self._credential_prefixes if prefix.startswith(inside))
        if _HOLDS_ENVIRONMENT.fullmatch(folder) or any(map(self.disk.entry, held)):
            yield blocked("credential file", f"{quoted(folder)} holds credential files; search a narrower folder.")
        for rule, glob in self._rules:
            if rule.kind is Kind.FILE_READ and rule.result is not PolicyResult.ALLOW and glob.may_match_below(folder):
                found = next((path for path, _ in self.walk(folder, glob.may_match_below) if glob.matches(path)), None)
                if found:
                    yield finding_of(rule, f"Searching a folder that holds {self.show(found)}", read=folder)

    def _default_change(self, real: str) -> Finding:
        if not scope.contains(self.context.tree, real):
            return blocked("edit outside the tree", f"{quoted(real)} is outside the run's tree.")
        if self.is_credential(real):
            return credential_block(real)
        path = relative(real, self.context.tree)
        if scope.is_internal(path):
            return blocked("edit of git's or csa's files", f"{self.show(real)} belongs to git or to csa.")
        if self.context.mode is Mode.REVIEW:
            return blocked("edit in review mode", f"A review may not change {self.show(real)} or any other file.", path)
        if scope.permits(self.context.scopes, path, ignored=scope.is_env_file(path) and self._is_ignored(path)):
            return allowed("edit inside the scopes")
        if scope.covers(self.context.scopes, path):
            return blocked("edit of a protected file", f"{self.show(real)} is protected and no scope names it.", path)
        return blocked("edit outside the scopes", f"{self.show(real)} is outside the scopes.", path)

    def _matched(self, kind: Kind, path: str, real: str) -> list[Finding]:
        """A rule that allows goes by the real path alone; any other also by the name that was used."""
        verb, read = ("Reading", real) if kind is Kind.FILE_READ else ("Changing", None)
        return [
            finding_of(rule, f"{verb} {self.show(real)}", read)
            for rule, glob in self._rules
            if rule.kind is kind
            and (
                glob.matches(real) or (rule.result is not PolicyResult.ALLOW and glob.matches(posixpath.normpath(path)))
            )
        ]


def relative(path: str, folder: str) -> str:
    """`path`, which is `folder` or lies below it, as seen from there."""
    return path[len(folder) :].lstrip("/") or "."


def credential_block(path: str) -> Finding:
    return blocked("credential file", f"{quoted(path)} holds credentials, which a worker may never touch.")


def unresolvable(path: str) -> Finding:
    return blocked("unresolvable path", f"csa cannot tell where {quoted(path)} leads.")
