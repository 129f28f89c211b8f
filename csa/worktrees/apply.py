"""Merging a task's work into the tree that it came from.

Each file is merged three ways: the worktree's first form of it is the base. An earlier apply moves that base only where
the main tree is shown to hold what it brought, so no file is ever passed over on the strength of a record.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from csa.changes.content_store import ContentStore
from csa.changes.file_state import OTHER
from csa.errors import Refusal
from csa.scope import is_internal
from csa.store.layout import APPLIED
from csa.system.text import some
from csa.worktrees.applied import AppliedChanges
from csa.worktrees.merge import Version, merge, read_version, with_markers
from csa.worktrees.transaction import Transaction
from csa.worktrees.work import Work

_MAX_NAMED = 20


@contextmanager
def planning(root: str, folder: str, staging: str, work: Work, *, three_way: bool) -> Iterator["ApplyPlan"]:
    """Prepares the merge in `staging`, for the caller to commit. Without `three_way`, a conflict is refused."""
    with Transaction(root, staging, os.path.basename(folder)) as transaction:
        plan = ApplyPlan(root, folder, transaction, three_way=three_way)
        plan.add_all(work)
        if plan.conflicts and not three_way:
            plan.note_refusal()
            names = some(plan.conflicts, limit=_MAX_NAMED)
            message = f"The main tree's own changes conflict with the task's in {names}."
            hint = "Nothing was changed. Add --3way to get conflict markers, or make those files agree and apply again."
            raise Refusal("apply_conflict", message, hint)
        yield plan


def merge_again(earlier: AppliedChanges, path: str, origin: Version, ours: Version, theirs: Version) -> Version | None:
    """`merge`, which also brings over what the task has changed or taken back since an earlier apply."""
    if path in earlier.files:
        _, applied = earlier.versions(path)
        if merge(origin, ours, applied) is ours:
            return merge(applied, ours, theirs)
    return merge(origin, ours, theirs)


def is_in_tree(root: str, folder: str, work: Work) -> bool:
    """Whether the tree holds all of the work, so that applying it would neither write nor conflict."""
    earlier = AppliedChanges.load(folder)
    for path, origin, theirs in _wanted(earlier, work):
        ours = read_version(root, path)
        if merge_again(earlier, path, origin, ours, theirs) is not ours:
            return False
    return True


def _wanted(earlier: AppliedChanges, work: Work) -> Iterator[tuple[str, Version, Version]]:
    """Each path that the task has a say in, with its form in the origin and its form in the work."""
    for change in work.files:
        if not is_internal(change.path):
            yield change.path, *work.versions(change)
    if work.tree is None:
        return
    # What an earlier apply brought over may since have been taken back in the worktree.
    for path in earlier.files.keys() - set(work.paths):
        origin, _ = earlier.versions(path)
        yield path, origin, _as_in(work.tree, path, origin)


def _as_in(tree: str, path: str, version: Version) -> Version:
    """The version with its file in `tree` as a source, if that matches. Its content may never have been recorded."""
    found = read_version(tree, path)
    if found.fingerprint != version.fingerprint:
        return version
    return Version(version.state, version.content, found.source)


class ApplyPlan:
    """What an apply would do, staged in a transaction."""

    def __init__(self, root: str, folder: str, transaction: Transaction, *, three_way: bool) -> None:
        self._root = root
        self._record = f"{folder}/{APPLIED}"
        self._earlier = AppliedChanges.load(folder)
        # What will have been applied once the plan is committed.
        self._applied = AppliedChanges(ContentStore(folder))
        self._transaction = transaction
        self._three_way = three_way
        self.conflicts: list[str] = []
        # The conflicts that markers cannot show. Their files stay as they are.
        self.unmarked: list[str] = []

    def add_all(self, work: Work) -> None:
        for path, origin, theirs in _wanted(self._earlier, work):
            self._add(path, origin, theirs)
        if work.tree is None:
            for path in self._earlier.files.keys() - set(work.paths):
                self._applied.add(path, *self._earlier.versions(path))
        for path in self._transaction.drop_obstructed():
            self._applied.files.pop(path, None)
            self._leave(path)
        self.conflicts = sorted(set(self.conflicts))

    @property
    def paths(self) -> list[str]:
        """Those that a commit would write or delete."""
        return self._transaction.paths

    def commit(self) -> list[str]:
        """Changes the tree, and returns the paths that it wrote or deleted."""
        with self._transaction.committing():
            self._applied.save(self._record)
        return self.paths

    def note_refusal(self) -> None:
        """Records the conflicts in files that were applied once. They are wanted again, so `clean` keeps the task."""
        again = self._earlier.files.keys() & self.conflicts
        for path in again:
            self._earlier.files[path].refused = True
        if again:
            with suppress(OSError):
                self._earlier.save(self._record)

    def _add(self, path: str, origin: Version, theirs: Version) -> None:
        if theirs.state and theirs.state.mode == OTHER:
            raise OSError(f"{path} in the worktree cannot be read as a file")
        if theirs.state and theirs.source and not theirs.state.is_exact:
            raise OSError(f"{path} in the worktree cannot be read")
        self._transaction.watch(path)
        ours = read_version(self._root, path)
        merged = merge_again(self._earlier, path, origin, ours, theirs)
        if merged is None:
            self._add_conflict(path, origin, ours, theirs)
            return
        if merged is not ours:
            if merged.state and merged.content is None and not merged.source:
                raise OSError(f"{path} is not in the worktree, and was too large or too secret to record")
            self._transaction.stage(path, merged, ours.source or theirs.source)
        if theirs.fingerprint != origin.fingerprint:
            self._applied.add(path, origin, theirs)

    def _add_conflict(self, path: str, origin: Version, ours: Version, theirs: Version) -> None:
        earlier = self._earlier.files.get(path)
        if earlier and earlier.marked == ours.fingerprint:
            # The markers of the last apply are still there, and a second set would bury them.
            before, after = self._earlier.versions(path)
            self._applied.add(path, before, after, earlier.marked)
            self.conflicts.append(path)
        elif self._three_way and (marked := with_markers(origin, ours, theirs)):
            self._transaction.stage(path, marked, ours.source or theirs.source)
            self._applied.add(path, origin, theirs, marked.fingerprint)
            self.conflicts.append(path)
        else:
            self._leave(path)

    def _leave(self, path: str) -> None:
        self.conflicts.append(path)
        self.unmarked.append(path)
