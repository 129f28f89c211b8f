"""Taking a task's work: `diff` and `apply`."""

from csa.errors import Refusal
from csa.model import Status
from csa.repo.apply import apply_worktree, worktree_diff
from csa.repo.patch import net_diff
from csa.repo.worktree import is_worktree
from csa.run import Place, Task
from csa.store.layout import TaskFolder, runs_folder
from csa.store.locks import FolderLock
from csa.store.records import load_leftovers
from csa.tasks.guards import refuse_inside_run
from csa.tasks.state import State, require
from csa.tasks.survey import Survey
from csa.tasks.trees import users_of
from csa.text import some


def diff(state: State, *, stat: bool) -> bytes:
    """A worktree is read as it is now, even in mid-run. Otherwise the finished attempts' records are joined."""
    folder, task = state.folder, state.readable()
    if _has_worktree(folder, task):
        skip, byproducts = load_leftovers(folder), task.attempt.byproducts
        return worktree_diff(folder.own_tree, folder.path, stat=stat, skip=skip, byproducts=byproducts)
    return net_diff([folder.attempt(attempt.number) for attempt in task.attempts], stat=stat)


def apply(root: str, task_id: str, *, accept_changes: bool) -> tuple[list[str], list[str]]:
    """Returns the paths that were written, and any warnings."""
    refuse_inside_run()
    require(root, task_id)
    # Under this lock no task can start in either tree, and no other `apply` can interleave.
    with FolderLock(runs_folder(root)):
        state = require(root, task_id)
        folder, task = state.folder, state.readable()
        _check_applicable(state, task, accept_changes)
        active = Survey(root).active
        for other in (*users_of(folder.source(task), active), *users_of(folder.own_tree, active)):
            message = f"The task {other.folder.id} is active there, and would be blamed for these changes."
            raise Refusal("tree_busy", message, f"Wait for it: `csa status --task {other.folder.id} --wait 540`.")
        skip, byproducts = load_leftovers(folder), task.attempt.byproducts
        applied = apply_worktree(folder.source(task), folder.own_tree, folder.path, skip=skip, byproducts=byproducts)
    unfinished = f"The task ended as {state.status}, so its work may be unfinished."
    return applied, [] if state.status is Status.COMPLETE else [unfinished]


def _has_worktree(folder: TaskFolder, task: Task) -> bool:
    return task.place is Place.WORKTREE and task.tree_ready and is_worktree(folder.own_tree)


def _check_applicable(state: State, task: Task, accept_changes: bool) -> None:
    name, attempt = task.task, task.attempt
    if task.place is not Place.WORKTREE:
        hint = f"Any changes it made are already in your tree; see `csa diff --task {name}`."
        raise Refusal("no_worktree", f"The task {name} has no worktree to apply.", hint)
    if state.active:
        raise Refusal("task_running", f"The task {name} is still running.", f"`csa status --task {name} --wait 540`.")
    if not _has_worktree(state.folder, task):
        hint = f"`csa diff --task {name}` prints what its attempts changed, which `git apply` takes."
        raise Refusal("workdir_gone", f"The worktree {state.folder.own_tree} is gone.", hint)
    if (attempt.out_of_scope_total or (attempt.prompted and not attempt.checked)) and not accept_changes:
        what = some(attempt.out_of_scope, attempt.out_of_scope_total) or "its scope check did not run"
        hint = f"Read `csa diff --task {name}`. To take it all the same, add --accept-changes."
        raise Refusal("scope_violation", f"The task {name} may hold changes out of scope: {what}.", hint)
