"""Judging a read or a change of one path, for file tools and shell commands alike."""

import json
import posixpath
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from functools import cache, cached_property

from csa import scope
from csa.permissions import advice
from csa.permissions.context import AliasedDisk, Context, Disk, EntryKind
from csa.permissions.credentials import credential_paths
from csa.permissions.judgement import Finding, Unclear, allowed, blocked, quoted, unapproved
from csa.permissions.pathglob import PathGlob, globs_of
from csa.permissions.rules import combine, finding_of
from csa.types.options import Mode
from csa.types.permission import Kind, PolicyResult, Rule

MAX_ENTRIES = 50_000
TMP = "/tmp"
_ENVIRONMENT = re.compile(r"/proc/.+/environ")
_HOLDS_ENVIRONMENT = re.compile(r"/|/proc(/(self|thread-self|\d+)(/task(/\d+)?)?)?")
_NARROWER = "Search a narrower folder, or leave it out: grep --exclude=NAME or --exclude-dir=NAME, or rg -g '!NAME'."


class Reach(Enum):
    """How much a read of a folder takes in."""

    ITSELF = auto()
    BELOW = auto()
    THROUGH_LINKS = auto()


class Access:
    """The judge of paths for one request. It is made anew each time, so that nothing it remembers goes stale.

    Paths are absolute.
    """

    def __init__(self, context: Context, disk: Disk, *, providers_tool: bool = False) -> None:
        """With `providers_tool`, the request is a file tool's, whose searches the provider holds to its own rules.

        The sandbox does not confine such a tool.
        """
        self.context = context
        self.disk = AliasedDisk(disk, context)
        self._plain_disk = disk
        self._entries_left = MAX_ENTRIES
        self._is_ignored = cache(disk.is_ignored)
        provider_rules = self._globs(context.provider_rules)
        self._rules = self._globs(context.rules) + provider_rules
        for old, new in self._copies():
            for rule, glob in list(self._rules):
                if rule.result is not PolicyResult.ALLOW:
                    self._rules += [(rule, copy) for copy in glob.copies(old, new)]
        self._rules += self._in_worktrees(self._rules)
        self._kept_by_provider = []
        self.sandbox = context.sandbox
        if providers_tool:
            self.sandbox = None
            self._kept_by_provider = provider_rules + self._in_worktrees(provider_rules)

    def read(
        self, path: str, reach: Reach = Reach.ITSELF, skips: Callable[[str], bool] | None = None
    ) -> Iterator[Finding]:
        """The findings on a read. `skips` tells which files a search passes over, by their paths from its folder.

        Raises `Unclear`, after what it has found, if a folder is too large to look through.
        """
        ahead, seen = [path], set()
        while ahead:
            path = ahead.pop()
            real = self.disk.resolve(path)
            if real is None:
                yield unresolvable(path)
            elif real not in seen:
                seen.add(real)
                yield from combine(self._default_read(path, real), self._matched(Kind.FILE_READ, path, real))
                if reach is not Reach.ITSELF and self.disk.entry(real) is EntryKind.FOLDER:
                    at_home = self._plain_disk.resolve(path) == real and scope.contains(self.context.tree, real)
                    yield from self._search(real, skips, at_home=at_home)
                    if reach is Reach.THROUGH_LINKS:
                        ahead += [below for below, entry in self.walk(real) if entry is EntryKind.LINK]

    def objections_to_reading(self, path: str) -> list[Finding]:
        """What forbids a file of this name, whether or not it is on the disk."""
        if self.is_credential(path):
            return [credential_block(path)]
        matched = [rule for rule, glob in self._forbidding() if glob.matches(path)]
        return [finding_of(rule, f"Reading {self.show(path)}", path) for rule in matched]

    def may_forbid_below(self, folder: str) -> bool:
        if any(prefix.startswith(f"{folder}/") for prefix in self._credential_prefixes):
            return True
        return any(glob.may_match_below(folder) for _, glob in self._forbidding())

    def wrong_tree(self, path: str) -> Finding | None:
        """A block, if `path` is in the user's tree, and that is not the task's. It names the task's own file."""
        context = self.context
        named = posixpath.normpath(path)
        own = context.counterpart(named, context.source)
        if context.alias or own == named or self.disk.resolve(own) == self.disk.resolve(named):
            return None
        why = f"{quoted(named)} is in the caller's tree, which is not the task's."
        return blocked("the caller's tree", why, advice=f"Use the task's own copy, {json.dumps(own)}.")

    def stale_copy(self, path: str) -> Finding | None:
        """`wrong_tree` for a read. What only the user's tree has, such as an ignored file, is like any outside."""
        if self.disk.entry(self.context.counterpart(posixpath.normpath(path), self.context.source)):
            return self.wrong_tree(path)
        return None

    def is_scratch(self, real: str) -> bool:
        return self.context.scratch is not None and scope.contains(self.context.scratch, real)

    def is_private_tmp(self, real: str) -> bool:
        """Whether the path is in the sandbox's own /tmp. That shows the real one where it holds the run's folders."""
        if self.sandbox is None or not scope.contains(TMP, real):
            return False
        context = self.context
        shown = [context.tree, context.source, context.alias, context.home, *context.read_roots, *self.sandbox.writable]
        top = "/".join(real.split("/")[:3])
        return not any(scope.contains(top, folder) for folder in filter(None, shown))

    def is_temporary(self, real: str) -> bool:
        """Whether a tool may be told to put its cache or its output there."""
        context = self.context
        if real == "/dev/null" or self.is_scratch(real) or scope.contains(f"{context.home}/.cache", real):
            return True
        users_own = filter(None, (context.tree, context.source, context.home))
        return scope.covers((TMP, "/var/tmp"), real) and not scope.covers(users_own, real)

    def change(self, path: str, real: str | None, *, makes_folder: bool = False) -> list[Finding]:
        """The findings on a change. `real` is what would change when the worker names `path`."""
        if real is None:
            return [unresolvable(path)]
        default = self.wrong_tree(path) or self._default_change(real, makes_folder)
        return combine(default, self._matched(Kind.FILE_EDIT, path, real))

    def locate(self, path: str) -> str | None:
        """The real place of the entry that `path` names: a link itself, not what it leads to."""
        folder, name = posixpath.split(path)
        if name in ("", ".", ".."):
            return self.disk.resolve(path)
        real = self.disk.resolve(folder)
        return real and self.context.counterpart(posixpath.join(real, name), self.context.alias)

    def entries(self, folder: str) -> dict[str, EntryKind]:
        """A folder's contents. Raises `Unclear` once the request has had too many listed."""
        if self._entries_left >= 0:
            found = self.disk.entries(folder)
            self._entries_left -= len(found) + 1
            if self._entries_left >= 0:
                return found
        raise Unclear(f"it reaches more than {MAX_ENTRIES} files, too many to check")

    def walk(self, top: str, enter: Callable[[str], bool] = lambda folder: True) -> Iterator[tuple[str, EntryKind]]:
        """All that lies below `top`, shallowest first and without following links."""
        folders = deque([top])
        while folders:
            folder = folders.popleft()
            for name, entry in self.entries(folder).items():
                path = posixpath.join(folder, name)
                yield path, entry
                if entry is EntryKind.FOLDER and enter(path):
                    folders.append(path)

    def is_credential(self, path: str) -> bool:
        return f"{path}/".startswith(self._credential_prefixes) or bool(_ENVIRONMENT.fullmatch(path))

    def show(self, path: str) -> str:
        """A path as a message names it."""
        workdir = self.context.workdir
        if path != workdir and scope.contains(workdir, path):
            path = relative(path, workdir)
        return quoted(path)

    def _globs(self, rules: Sequence[Rule]) -> list[tuple[Rule, PathGlob]]:
        pairs = []
        for rule in rules:
            if rule.kind in (Kind.FILE_READ, Kind.FILE_EDIT):
                pairs += [(rule, glob) for glob in globs_of(rule, self.context, self.disk)]
        return pairs

    def _in_worktrees(self, pairs: Sequence[tuple[Rule, PathGlob]]) -> list[tuple[Rule, PathGlob]]:
        found = []
        for rule, glob in pairs:
            if _forbids_reading(rule):
                found += [(rule, copy) for copy in glob.in_worktrees(self.context)]
        return found

    def _copies(self) -> list[tuple[str, str]]:
        """Pairs of trees. What is forbidden in the first is forbidden in the second."""
        context = self.context
        if context.alias:
            return [(context.alias, context.tree), (context.tree, context.alias)]
        if context.source and context.source != context.tree:
            return [(context.source, context.tree)]
        return []

    def _forbidding(self) -> list[tuple[Rule, PathGlob]]:
        return [(rule, glob) for rule, glob in self._rules if _forbids_reading(rule)]

    @cached_property
    def _credential_prefixes(self) -> tuple[str, ...]:
        home = self.context.home
        paths = {*credential_paths(home), *self.context.credentials}
        for path in list(paths):
            paths.add(self.disk.resolve(path.removeprefix(f"{home}/"), home) or path)
        for old, new in self._copies():
            paths |= {scope.rebase(path, old, new) for path in paths}
        # A credential file is sometimes switched off by linking it to /dev/null.
        paths.discard("/dev/null")
        return tuple(f"{path}/" for path in sorted(paths))

    def _default_read(self, path: str, real: str) -> Finding:
        if self.is_credential(real) or self.is_credential(posixpath.normpath(path)):
            return credential_block(path)
        if scope.contains(self.context.workdir, real):
            return allowed("read inside the working directory")
        if scope.covers(self.context.read_roots, real) or self.is_scratch(real) or self.is_private_tmp(real):
            return allowed("read of the run's own files")
        return self.stale_copy(path) or unapproved(f"{quoted(real)} is outside the working directory.", read=real)

    def _search(self, folder: str, skips: Callable[[str], bool] | None, *, at_home: bool) -> Iterator[Finding]:
        """What stands against reading everything below a folder.

        It is `at_home` if it is in the tree, under the path that the provider knows. Only there do its rules hold.
        """
        inside = folder.rstrip("/") + "/"
        held = (prefix[:-1] for prefix in self._credential_prefixes if prefix.startswith(inside))
        if _HOLDS_ENVIRONMENT.fullmatch(folder) or any(map(self.disk.entry, held)):
            why = f"{quoted(folder)} holds credential files."
            yield blocked("credential file", why, advice="Search a narrower folder.")
        for rule, glob in self._forbidding():
            is_kept = at_home and (rule, glob) in self._kept_by_provider
            if is_kept or not glob.may_match_below(folder):
                continue
            for path, entry in self.walk(folder, glob.may_match_below):
                if not glob.matches(path):
                    continue
                if skips and (entry is EntryKind.FOLDER or skips(relative(path, folder))):
                    continue
                finding = finding_of(rule, f"Searching a folder that holds {self.show(path)}", read=folder)
                yield finding._replace(advice=_NARROWER)
                break

    def _default_change(self, real: str, makes_folder: bool) -> Finding:
        context = self.context
        if self.is_scratch(real):
            return allowed("edit in the scratch folder")
        if not scope.contains(context.tree, real):
            return self._change_outside(real)
        if self.is_credential(real):
            return credential_block(real)
        path = relative(real, context.tree)
        if scope.is_internal(path):
            return blocked("edit of git's or csa's files", f"{self.show(real)} belongs to git or to csa.")
        finding = self._change_by_scopes(path, self.show(real))
        # Anywhere else the change would reach the user's own ignored files.
        if finding.result is PolicyResult.BLOCK and (context.writes_own_tree or self.sandbox):
            if makes_folder or self.disk.entry(real) is EntryKind.FOLDER:
                path = posixpath.normpath(f"{path}/{scope.ANY_NAME}")
            return finding._replace(unless_free=path)
        return finding

    def _change_by_scopes(self, path: str, shown: str) -> Finding:
        context = self.context
        if scope.covers(context.protect, path):
            return blocked("edit under --protect", f"{shown} may not change: the caller has protected it.")
        if context.mode is Mode.REVIEW:
            return blocked("edit in review mode", f"A review may not change {shown} or any other file.", path)
        if scope.permits(context.scopes, path, ignored=scope.is_env_file(path) and self._is_ignored(path)):
            return allowed("edit inside the scopes")
        if scope.covers(context.scopes, path):
            return blocked("edit of a protected file", f"{shown} is protected and no scope names it.", path)
        return blocked("edit outside the scopes", f"{shown} is outside the scopes.", path)

    def _change_outside(self, real: str) -> Finding:
        is_opened = self.sandbox is not None and scope.covers(self.sandbox.writable, real)
        if (is_opened or self.is_private_tmp(real)) and not self.is_credential(real):
            return allowed("edit that the sandbox allows")
        instead = ""
        if self.context.scratch and scope.covers((TMP, "/var/tmp"), real):
            instead = advice.scratch_folder(self.context.scratch)
        return blocked("edit outside the tree", f"{quoted(real)} is outside the run's tree.", advice=instead)

    def _matched(self, kind: Kind, path: str, real: str) -> list[Finding]:
        """The findings of the user's rules on a path."""
        findings = []
        for rule, glob in self._rules:
            if rule.kind is not kind:
                continue
            # A rule that allows goes by the real path alone; any other also by the name that was used.
            by_name = rule.result is not PolicyResult.ALLOW and glob.matches(posixpath.normpath(path))
            if not by_name and not glob.matches(real):
                continue
            if kind is Kind.FILE_READ:
                findings.append(finding_of(rule, f"Reading {self.show(real)}", real))
            else:
                findings.append(finding_of(rule, f"Changing {self.show(real)}"))
        return findings


def relative(path: str, folder: str) -> str:
    """`path`, which is `folder` or lies below it, as seen from there."""
    return path[len(folder) :].lstrip("/") or "."


def credential_block(path: str) -> Finding:
    return blocked("credential file", f"{quoted(path)} holds credentials, which a worker may never touch.")


def unresolvable(path: str) -> Finding:
    return blocked("unresolvable path", f"csa cannot tell where {quoted(path)} leads.")


def _forbids_reading(rule: Rule) -> bool:
    return rule.kind is Kind.FILE_READ and rule.result is not PolicyResult.ALLOW
