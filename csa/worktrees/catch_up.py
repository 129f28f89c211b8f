"""Merging a task's work onto a newer origin."""

import re

from csa.changes.content_store import ContentStore
from csa.changes.snapshot import Change, Snapshot
from csa.changes.uncommitted import list_only_staged
from csa.git.queries import resolve_commit
from csa.git.run import git
from csa.system.files import all_parents, parents
from csa.worktrees.apply import merge_again
from csa.worktrees.merge import Version, versions_in, with_markers

_MARKER = re.compile(rb"^(<{7} yours|>{7} task)\r?$", re.MULTILINE)


class Merged:
    """The work on top of the user's files. Both are given as snapshots over the old origin."""

    def __init__(self, work: Snapshot, users: Snapshot, applied: Snapshot) -> None:
        self._users = users
        self._applied = applied
        self._store = ContentStore()
        self._files: list[Change] = []
        # The conflicts that have markers, and those that markers cannot show, whose files stay as the user has them.
        self.marked: list[str] = []
        self.unmarked = _obstructed(work, users)
        for change in work.without(self.unmarked).files:
            self._add(change.path, *versions_in(work, change))
        # What an earlier apply brought may since have been taken back.
        for change in applied.without(work.paths).files:
            before, _ = versions_in(applied, change)
            self._add(change.path, before, before)
        # Over the new origin.
        self.work = Snapshot(self._files, [self._store])

    def _add(self, path: str, origin: Version, theirs: Version) -> None:
        ours = origin
        if moved := self._users.get(path):
            ours = Version(moved.after, self._users.content(moved.after))
        merged = merge_again(self._applied, path, origin, ours, theirs)
        if merged is None:
            merged = with_markers(origin, ours, theirs)
            (self.marked if merged else self.unmarked).append(path)
        if merged is not None:
            self._files.append(Change(path, ours.keep_in(self._store), merged.keep_in(self._store)))


def _obstructed(work: Snapshot, users: Snapshot) -> list[str]:
    """The work's files where the user now has a folder, and those below what is now a file of the user's."""
    theirs = {change.path for change in users.files if change.after and not work.get(change.path)}
    folders = all_parents(theirs)
    obstructed = []
    for change in work.files:
        if change.after and (change.path in folders or not theirs.isdisjoint(parents(change.path))):
            obstructed.append(change.path)
    return obstructed


def still_marked(work: Snapshot, paths: list[str]) -> list[str]:
    """Those of the files that still hold the markers of a conflict."""
    marked = []
    for change in work.only(paths).files:
        after, before = work.content(change.after) or b"", work.content(change.before) or b""
        if len(_MARKER.findall(after)) > len(_MARKER.findall(before)):
            marked.append(change.path)
    return marked


def move_head(worktree: str, old: str | None, new: str | None) -> bool:
    """Takes the task's branch and index to another commit, unless somebody has committed or staged work there."""
    if new is None or new == old or resolve_commit(worktree, "HEAD") != old or list_only_staged(worktree):
        return False
    git(worktree, "--git-dir=.git", "--work-tree=.", "reset", "--quiet", "--mixed", new, "--")
    return True
