"""Merging tasks' work into the tree that it came from.

Each file is merged three ways: the worktree's first form of it is the base. An earlier apply moves that base only where
the main tree is shown to hold what it brought, so no file is ever passed over on the strength of a record.
"""

import os
from collections.abc import Container, Iterator
from contextlib import suppress

from csa.changes.content_store import ContentStore
from csa.changes.file_state import OTHER
from csa.changes.snapshot import Change, Snapshot
from csa.errors import Refusal
from csa.scope import is_internal
from csa.system.text import some
from csa.worktrees.applied import AppliedWork, load_applied
from csa.worktrees.merge import Version, merge, read_version, versions_in, with_markers
from csa.worktrees.transaction import Transaction
from csa.worktrees.work import Work

_MAX_NAMED = 20


def merge_again(earlier: Snapshot, path: str, origin: Version, ours: Version, theirs: Version) -> Version | None:
    """`merge`, which also brings over what the task has changed or taken back since an earlier apply."""
    if change := earlier.get(path):
        _, applied = versions_in(earlier, change)
        if merge(origin, ours, applied) is ours:
            return merge(applied, ours, theirs)
    return merge(origin, ours, theirs)


def missing_from(root: str, earlier: Snapshot, work: Work) -> Iterator[tuple[str, bool]]:
    """Each file in which the tree lacks some of the work, and whether applying that would conflict."""
    for path, origin, theirs in _wanted(earlier, work):
        ours = read_version(root, path)
        merged = merge_again(earlier, path, origin, ours, theirs)
        if merged is not ours or (theirs.state and theirs.state.mode == OTHER):
            yield path, merged is None


def _wanted(earlier: Snapshot, work: Work) -> Iterator[tuple[str, Version, Version]]:
    """Each path that the task has a say in, with its form in the origin and its form in the work."""
    for change in work.files:
        if not is_internal(change.path):
            yield change.path, *work.versions(change)
    if work.tree is None:
        return
    # What an earlier apply brought over may since have been taken back in the worktree.
    for change in earlier.without(work.paths).files:
        origin, _ = versions_in(earlier, change)
        yield change.path, origin, _with_source(work.tree, change.path, origin)


def _with_source(tree: str, path: str, version: Version) -> Version:
    """The version with its file in `tree` as a source, if that matches. Its content may never have been recorded."""
    found = read_version(tree, path)
    if found.fingerprint != version.fingerprint:
        return version
    return Version(version.state, version.content, found.source)


class Merging:
    """The work of several tasks, merged in turn and staged in one transaction."""

    def __init__(self, transaction: Transaction, *, three_way: bool) -> None:
        self._transaction = transaction
        self._three_way = three_way
        self.tasks: list[TaskMerge] = []

    def add(self, folder: str, work: Work, only: Container[str] | None = None) -> None:
        task = TaskMerge(folder, self._transaction, three_way=self._three_way)
        self.tasks.append(task)
        task.add_all(work, only)
        for path in self._transaction.drop_obstructed():
            for writer in self.tasks:
                if path in writer.written:
                    writer.leave(path)

    def add_rewrites(self, rewrites: Snapshot) -> None:
        """Merges what a hook has made of the work, where that can be done cleanly."""
        for change in rewrites.files:
            ours = self._transaction.read(change.path)
            before, after = versions_in(rewrites, change)
            merged = merge(before, ours, after)
            if merged is not None and merged is not ours:
                self._transaction.stage(change.path, merged, ours.source)

    @property
    def conflicts(self) -> list[str]:
        return sorted(set().union(*(task.conflicts for task in self.tasks)))

    def refusal(self) -> Refusal:
        """Of the first task that has a conflict."""
        task = next(task for task in self.tasks if task.conflicts)
        names = some(sorted(task.conflicts), limit=_MAX_NAMED)
        mend = f"`csa resume --task {task.id} --update` has its worker merge them"
        for other in self.tasks[: self.tasks.index(task)]:
            if other.written & task.conflicts:
                hint = f"Nothing was changed. Run `csa apply --task {other.id}` alone; then {mend}."
                return Refusal(
                    "apply_conflict", f"The changes of {other.id} conflict with {task.id}'s in {names}.", hint
                )
        whose = "the task's" if len(self.tasks) == 1 else f"{task.id}'s"
        hint = f"Nothing was changed. {mend}. Or add --3way to get conflict markers."
        return Refusal("apply_conflict", f"The main tree's own changes conflict with {whose} in {names}.", hint)


class TaskMerge:
    """One task's part in a `Merging`."""

    def __init__(self, folder: str, transaction: Transaction, *, three_way: bool) -> None:
        self.id = os.path.basename(folder)
        self.written: set[str] = set()
        self.conflicts: set[str] = set()
        # The conflicts that markers cannot show. Their files stay as they are.
        self.unmarked: set[str] = set()
        self._folder = folder
        self._transaction = transaction
        self._three_way = three_way
        self._earlier = load_applied(folder)
        # What will have been applied once the transaction is committed.
        self._contents = ContentStore(folder)
        self._applied: dict[str, Change] = {}
        self._marked: dict[str, str] = {}

    def add_all(self, work: Work, only: Container[str] | None) -> None:
        for path, origin, theirs in _wanted(self._earlier, work):
            if only is None or path in only:
                self._add(path, origin, theirs)
        if work.tree is None:
            for change in self._earlier.without(work.paths).files:
                self._remember(change.path, *versions_in(self._earlier, change))

    def leave(self, path: str) -> None:
        self._applied.pop(path, None)
        self.written.discard(path)
        self.conflicts.add(path)
        self.unmarked.add(path)

    def record(self) -> None:
        AppliedWork(Snapshot(self._applied.values(), [self._contents]), self._marked).store_in(self._folder)

    def record_refusal(self) -> None:
        """Notes the conflicts in files that were applied once. They are wanted again, so `clean` keeps the task."""
        if again := self.conflicts.intersection(self._earlier.paths):
            with suppress(OSError):
                AppliedWork(self._earlier, self._earlier.marked, again.union(self._earlier.refused)).store_in(
                    self._folder
                )

    def _add(self, path: str, origin: Version, theirs: Version) -> None:
        if theirs.state and theirs.state.mode == OTHER:
            raise OSError(f"{path} in the worktree cannot be read as a file")
        if theirs.state and theirs.source and not theirs.state.is_exact:
            raise OSError(f"{path} in the worktree cannot be read")
        ours = self._transaction.read(path)
        merged = merge_again(self._earlier, path, origin, ours, theirs)
        if merged is None:
            self._add_conflict(path, origin, ours, theirs)
            return
        if merged is not ours:
            if merged.state and merged.content is None and not merged.source:
                raise OSError(f"{path} is not in the worktree, and was too large or too secret to record")
            self._write(path, merged, ours.source or theirs.source)
        self._remember(path, origin, theirs)

    def _add_conflict(self, path: str, origin: Version, ours: Version, theirs: Version) -> None:
        earlier = self._earlier.get(path)
        self.conflicts.add(path)
        if earlier and self._earlier.marked.get(path) == ours.fingerprint:
            # The markers of the last apply are still there, and a second set would bury them.
            self._remember(path, *versions_in(self._earlier, earlier))
            self._marked[path] = ours.fingerprint
        elif self._three_way and (marked := with_markers(origin, ours, theirs)):
            self._write(path, marked, ours.source or theirs.source)
            self._remember(path, origin, theirs)
            self._marked[path] = marked.fingerprint
        else:
            self.leave(path)

    def _write(self, path: str, version: Version, like: str | None) -> None:
        self._transaction.stage(path, version, like)
        self.written.add(path)

    def _remember(self, path: str, before: Version, after: Version) -> None:
        self._applied[path] = Change(path, before.keep_in(self._contents), after.keep_in(self._contents))
