"""A task's work: how the files of its worktree differ from those that it started with."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing, suppress

from csa.changes.baseline import Baseline, examining, load_baseline, load_lent
from csa.changes.compare import Comparison
from csa.changes.file_state import OTHER, has_fingerprint
from csa.changes.patch import net_changes
from csa.changes.snapshot import Change, Snapshot
from csa.scope import is_internal
from csa.store.layout import ORIGIN, TaskFolder
from csa.store.records import load_leftovers
from csa.system.files import all_parents, parents
from csa.types.task import Task
from csa.worktrees.applied import applied_paths
from csa.worktrees.checkpoint import WORK, standing_checkpoint
from csa.worktrees.merge import Version, look_at, read_version, versions_in

_MAX_NAMED_IN_FOLDER = 50


class Work(Snapshot):
    """The snapshot that `diff` shows and `apply` brings, with what is known of the worktree that it was taken from."""

    def __init__(
        self, changes: Snapshot, tree: str | None, left_behind: Sequence[str] = (), committed: Collection[str] = ()
    ) -> None:
        super().__init__(changes.files, changes.stores)
        # None if the worktree is gone.
        self.tree = tree
        # The files that were written there and are not work.
        self.left_behind = left_behind
        # The files that are known to have been as in its commit when the worktree was made.
        self.committed = committed

    def versions(self, change: Change) -> tuple[Version, Version]:
        """The file before the change and after it."""
        before, after = versions_in(self, change)
        if self.tree is None or change.after is None:
            return before, after
        found = read_version(self.tree, change.path)
        if not has_fingerprint(self.tree, change.path, after.fingerprint):
            return before, after
        if change.ignored:
            # It may hold secrets. Without its content it goes straight across, and into no record.
            found.content = None
        return before, found

    def name_left_behind(self) -> list[str]:
        """`left_behind`, with a folder's name in place of its files where they are many and none is work."""
        counts: Counter[str] = Counter()
        for path in self.left_behind:
            counts.update(parents(path))
        with_work = all_parents(change.path for change in self.files)
        crowded = {folder for folder, count in counts.items() if count > _MAX_NAMED_IN_FOLDER} - with_work
        return sorted({_outermost_folder(path, crowded.__contains__) for path in self.left_behind})


def _outermost_folder(path: str, stands_for_its_files: Callable[[str], object]) -> str:
    """The outermost folder above `path` that passes the test, with a final slash, or else `path` itself."""
    for parent in parents(path):
        if stands_for_its_files(parent):
            return f"{parent}/"
    return path


def work_of(folder: TaskFolder, task: Task) -> Work:
    """The work of a worktree task that has ended or is running. It includes what was done there by hand."""
    if not os.path.lexists(folder.own_tree):
        return stored_work(folder, task)
    if checkpoint := standing_checkpoint(folder.path):
        with examining("read the stored work"), suppress(FileNotFoundError):
            return Work(checkpoint.work(), folder.own_tree)
    with closing(load_origin(folder)) as origin:
        return work_in(look_at_worktree(origin, folder, task, stored_work(folder, task)), load_leftovers(folder))


def load_origin(folder: TaskFolder) -> Baseline:
    origin = load_baseline(folder.own_tree, folder.path, name=ORIGIN)
    origin.lent = load_lent(folder.path)
    return origin


def look_at_worktree(origin: Baseline, folder: TaskFolder, task: Task, earlier: Snapshot) -> Comparison:
    """Compares it with its origin. What has once been work, `earlier` or in an apply, counts whatever its name."""
    written = [path for attempt in task.attempts for path in attempt.written]
    with examining("examine the worktree"):
        watched = {*applied_paths(folder.path), *earlier.paths}
        return Comparison(origin, task.attempt.byproducts, watched, task.attempt.borrow, written)


def work_in(comparison: Comparison, leftovers: Mapping[str, str]) -> Work:
    """The work among a tree's changes. `leftovers` has the identity of each change that `--verify` made."""
    tree = comparison.baseline.tree
    files = []
    left_behind = list(filter(comparison.exists, comparison.ignored))
    for change in comparison.changes.files:
        if change.path == ".git":
            continue  # The link to the repository, which changes when that moves.
        is_work = leftovers.get(change.path) != change.identity and not _is_debris(tree, change)
        if is_work:
            files.append(change.path)
        if not is_work or is_internal(change.path):
            left_behind.append(change.path)
    return Work(comparison.changes.only(files), tree, sorted(left_behind), comparison.baseline.clean)


def _is_debris(worktree: str, change: Change) -> bool:
    """Whether this is a socket or a FIFO that some program left behind, which holds nothing."""
    is_special = change.after is not None and change.after.mode == OTHER
    return is_special and change.before is None and look_at(worktree, change.path) is not None


def stored_work(folder: TaskFolder, task: Task) -> Work:
    """The work as it was last fixed, without a look at any tree. Before 0.3, only each attempt's changes were kept."""
    if os.path.exists(f"{folder.path}/{WORK}"):
        with examining("read the stored work"):
            changes = Snapshot.load(f"{folder.path}/{WORK}")
    else:
        changes, _ = net_changes(folder.attempt(attempt.number) for attempt in task.attempts)
    return Work(changes, None, list(filter(is_internal, changes.paths)))
