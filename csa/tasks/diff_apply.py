"""Taking a task's work: `diff` and `apply`."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from csa.changes.baseline import ScopeCheckError
from csa.changes.byproducts import byproduct_test
from csa.changes.patch import show_changes, stream_net_diff
from csa.changes.uncommitted import list_only_staged
from csa.errors import Refusal
from csa.git.run import refusing, require_own_runs
from csa.launcher.written import written_paths
from csa.scope import is_git_itself
from csa.store.folders import shield_from_git_clean
from csa.store.layout import TaskFolder, runs_folder
from csa.store.locks import FolderLock
from csa.store.records import ChangesFile, load_changes, load_leftovers, save_task
from csa.system.text import some
from csa.tasks.describe import STALE_WARNING, is_stale
from csa.tasks.guards import refuse_inside_run
from csa.tasks.listing import TaskListing
from csa.tasks.reconcile import TaskState, require
from csa.tasks.recovery import recover_apply, staging_folder
from csa.tasks.trees import follow_repository, users_of
from csa.types.notes import Note, note
from csa.types.record import Record
from csa.types.status import Status
from csa.types.task import Phase, Place, Task
from csa.worktrees.apply import planning
from csa.worktrees.lifecycle import is_worktree
from csa.worktrees.overwritten import protect_uncommitted
from csa.worktrees.transaction import signals_held
from csa.worktrees.work import Work, find_work, recorded_work

LEFT_BEHIND = "Left behind as ignored or made by tools:"


class Applied(Record):
    """What an `apply` did."""

    task: str
    # The paths that were written or deleted.
    applied: list[str] = []
    warnings: list[str] = []
    # Only with `three_way`. Each has conflict markers, unless a warning says that it was left as it was.
    conflicts: list[str] = []
    # What else was written in the worktree. A name that ends in a slash stands for many files.
    left_behind: list[str] = []
    # The warnings as data.
    warning_notes: list[Note] = []

    def warn(self, *warnings: Note) -> None:
        self.warning_notes += warnings
        self.warnings += [warning.text for warning in warnings]


class TreeMoved(Exception):
    """The user's tree is no longer the one on which the work was verified. Nothing was changed."""


def diff(state: TaskState, *, stat: bool) -> bytes:
    return b"".join(stream_diff(state, stat=stat))


def stream_diff(state: TaskState, *, stat: bool) -> Iterator[bytes]:
    """A task's changes as a patch: its worktree as it is now, even in mid-run, or else what its attempts recorded."""
    folder, task = state.folder, state.readable()
    if task.place is Place.WORKTREE and not state.active:
        follow_repository(folder)
    with refusing("diff_failed", "make the diff", "Read each attempt's changes.patch.", ScopeCheckError):
        if task.place is Place.WORKTREE and task.tree_ready and is_worktree(folder.own_tree):
            work = work_of(folder, task)
            yield from show_changes(work, stat=stat)
        else:
            yield from stream_net_diff(_attempt_folders(folder, task), stat=stat)


def apply(root: str, task_id: str, *, accept_changes: bool = False, three_way: bool = False) -> Applied:
    """Merges a task's work into the tree that it came from, all or nothing."""
    refuse_inside_run()
    require_own_runs(root)
    require(root, task_id)
    # Under this lock no task can start in either tree, and no other `apply` can interleave.
    with FolderLock(runs_folder(root)):
        return _apply(require(root, task_id), accept_changes=accept_changes, three_way=three_way)


def apply_ended(
    folder: TaskFolder, task: Task, work: Work | None = None, *, if_unmoved: Callable[[], bool] | None = None
) -> Applied:
    """Applies `work` for the task's own launcher, which keeps the record.

    `if_unmoved` is asked under the lock, just before the tree is changed. If it says no, this raises `TreeMoved`.
    """
    state = TaskState(folder, task, active=False)
    state.final = False
    with FolderLock(runs_folder(folder.root)), _refusing_failure(folder):
        outcome = Applied(folder.id)
        outcome.warn(*recover_apply(folder.root, locked=True))
        _check_applicable(state, task)
        if work is None:
            work = work_of(folder, task)
        _check_in_scope(folder, task, work)
        _check_unused(folder, [folder.source(task)])
        outcome.left_behind = work.name_left_behind()
        outcome.warn(*_left_behind(task, work, outcome.left_behind))
        _merge(state, work, outcome, three_way=False, if_unmoved=if_unmoved)
    return outcome


def _apply(state: TaskState, *, accept_changes: bool, three_way: bool) -> Applied:
    folder, task = state.folder, state.readable()
    outcome = Applied(folder.id)
    outcome.warn(*recover_apply(folder.root, locked=True))
    _check_applicable(state, task)
    with _refusing_failure(folder):
        work = work_of(folder, task)
        if not accept_changes:
            _check_in_scope(folder, task, work)
        _check_unused(folder, [folder.source(task), folder.own_tree])
        outcome.left_behind = work.name_left_behind()
        outcome.warn(*_cautions(state, work, outcome.left_behind))
        _merge(state, work, outcome, three_way=three_way)
    return outcome


def _refusing_failure(folder: TaskFolder) -> AbstractContextManager[None]:
    hint = f"Nothing was changed. Fix the cause and retry, or copy the files from {folder.own_tree}."
    return refusing("apply_failed", "apply the changes", hint, ScopeCheckError)


def work_of(folder: TaskFolder, task: Task) -> Work:
    """The work of a worktree task that has ended or is running."""
    if not os.path.lexists(folder.own_tree):
        return recorded_work(_attempt_folders(folder, task))
    follow_repository(folder)
    if not is_worktree(folder.own_tree):
        hint = f"`csa diff --task {task.task}` prints what its attempts changed, which `git apply` takes."
        raise Refusal("workdir_gone", f"{folder.own_tree} is no longer a worktree.", hint)
    written = written_paths(folder, task)
    return find_work(folder.own_tree, folder.path, load_leftovers(folder), task.attempt.byproducts, written)


def _attempt_folders(folder: TaskFolder, task: Task) -> list[str]:
    return [folder.attempt(attempt.number) for attempt in task.attempts]


def _merge(
    state: TaskState, work: Work, outcome: Applied, *, three_way: bool, if_unmoved: Callable[[], bool] | None = None
) -> None:
    folder, task = state.folder, state.readable()
    staging = staging_folder(folder.root)
    with planning(folder.source(task), folder.path, staging, work, three_way=three_way) as plan:
        shield_from_git_clean(staging)
        outcome.warn(*protect_uncommitted(folder.source(task), folder.path, work, plan.paths))
        if if_unmoved is not None and not if_unmoved():
            raise TreeMoved
        with signals_held():
            outcome.applied = plan.commit()
            outcome.conflicts = plan.conflicts
            try:
                if state.final:
                    save_task(folder, task.copy(applied=not plan.conflicts))
            except OSError as error:
                template = "The task's record cannot say that it was applied: {cause}."
                outcome.warn(note("record_not_saved", template, cause=error.strerror))
    if plan.unmarked:
        template = "No markers can show the conflict in {names}. Yours stays; the task's is in its worktree."
        outcome.warn(note("conflict_unmarked", template, names=some(plan.unmarked)))


def _cautions(state: TaskState, work: Work, left_behind: list[str]) -> list[Note]:
    """The warnings that go with applying this work."""
    warnings = []
    if state.status is not Status.COMPLETE:
        template = "The task ended as {status}, so its work may be unfinished."
        warnings.append(note("not_complete", template, status=state.status))
    if is_stale(state, work):
        warnings.append(note("stale", STALE_WARNING))
    if work.tree is None:
        warnings.append(note("worktree_gone", "The worktree is gone, so this is what the task's attempts recorded."))
        return warnings
    warnings += _left_behind(state.readable(), work, left_behind)
    if staged := list_only_staged(work.tree):
        template = "Left behind in the worktree's index: another version of {names}."
        warnings.append(note("left_in_index", template, names=some(staged, limit=20)))
    return warnings


def _left_behind(task: Task, work: Work, paths: list[str]) -> list[Note]:
    """A warning of the files that stay in the worktree, unless all are caches."""
    is_cache = byproduct_test(task.attempt.byproducts)
    names = [path for path in paths if not is_cache(path)]
    if not names:
        return []
    template = LEFT_BEHIND + " {names}. Copy what you need from {tree}."
    return [note("left_behind", template, names=some(names, limit=50), tree=work.tree)]


def _check_applicable(state: TaskState, task: Task) -> None:
    name = task.task
    if task.place is not Place.WORKTREE:
        hint = f"Any changes it made are already in your tree; see `csa diff --task {name}`."
        raise Refusal("no_worktree", f"The task {name} has no worktree to apply.", hint)
    if state.active:
        raise Refusal("task_running", f"The task {name} is still running.", f"`csa status --task {name} --wait 540`.")
    if not task.tree_ready:
        raise Refusal("workdir_gone", f"The task {name} never had its worktree.", "Resume it, or start a new task.")
    source = state.folder.source(task)
    if not os.path.isdir(source):
        hint = f"`csa diff --task {name}` prints its changes, which `git apply` takes."
        raise Refusal("workdir_gone", f"The tree that it came from, {source}, is gone.", hint)


def _check_unused(folder: TaskFolder, trees: list[str]) -> None:
    """Refuses while another task works in one of these trees. One that is queued has not looked at its tree yet."""
    active = [state for state in TaskListing(folder.root).active if state.folder.id != folder.id]
    for tree in trees:
        for other in users_of(tree, active):
            if other.task is None or other.task.attempt.phase is not Phase.QUEUED:
                message = f"The task {other.folder.id} is active there, and would be blamed for these changes."
                raise Refusal("tree_busy", message, f"Wait for it: `csa status --task {other.folder.id} --wait 540`.")


def _check_in_scope(folder: TaskFolder, task: Task, work: Work) -> None:
    """Refuses work that is out of scope. It judges the worktree as it is now, not as an attempt's check saw it."""
    scopes = []
    for attempt in task.attempts:
        scopes += attempt.scopes
    outside = set(work.outside(folder.source(task), scopes))
    outside.update(filter(is_git_itself, task.attempt.out_of_scope))
    changes = load_changes(folder.attempt(task.attempt.number)) or ChangesFile()
    for name, violation in changes.standing.items():
        if isinstance(violation, dict) and violation.get("in_git"):
            outside.add(name)
    if outside:
        hint = f"Read `csa diff --task {task.task}`. To take it all the same, add --accept-changes."
        raise Refusal("scope_violation", f"The worktree has changes out of scope: {some(sorted(outside))}.", hint)
