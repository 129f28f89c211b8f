"""Taking a task's work: `diff` and `apply`."""

from csa.errors import Refusal
from csa.model import Status
from csa.repo.apply import apply_worktree, work_outside, worktree_diff
from csa.repo.baseline import ScopeCheckError
from csa.repo.compare import Changes
from csa.repo.git import refusing, require_own_runs
from csa.repo.patch import net_diff
from csa.repo.worktree import is_worktree
from csa.run import Place, Task
from csa.scope import is_git_itself
from csa.store.layout import TaskFolder, runs_folder
from csa.store.locks import FolderLock
from csa.store.records import load_leftovers
from csa.tasks.guards import refuse_inside_run
from csa.tasks.keepsakes import ignored_work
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
    with refusing("diff_failed", "make the diff", "Read each attempt's changes.patch.", ScopeCheckError):
        return net_diff([folder.attempt(attempt.number) for attempt in task.attempts], stat=stat)


def apply(root: str, task_id: str, *, accept_changes: bool) -> tuple[list[str], list[str]]:
    """Returns the paths that were written, and any warnings."""
    refuse_inside_run()
    require_own_runs(root)
    require(root, task_id)
    # Under this lock no task can start in either tree, and no other `apply` can interleave.
    with FolderLock(runs_folder(root)):
        state = require(root, task_id)
        folder, task = state.folder, state.readable()
        _check_applicable(state, task)

        def vet(work: Changes) -> None:
            if not accept_changes:
                _check_in_scope(folder, task, work)
            _check_unused(folder, task)

        source, skip, byproducts = folder.source(task), load_leftovers(folder), task.attempt.byproducts
        applied = apply_worktree(source, folder.own_tree, folder.path, skip=skip, byproducts=byproducts, vet=vet)
    warnings = []
    if state.status is not Status.COMPLETE:
        warnings.append(f"The task ended as {state.status}, so its work may be unfinished.")
    if ignored := ignored_work(folder, task):
        warnings.append(f"Git ignores {some(ignored)}, so copy what you need from {folder.own_tree}.")
    return applied, warnings


def _has_worktree(folder: TaskFolder, task: Task) -> bool:
    return task.place is Place.WORKTREE and task.tree_ready and is_worktree(folder.own_tree)


def _check_applicable(state: State, task: Task) -> None:
    name = task.task
    if task.place is not Place.WORKTREE:
        hint = f"Any changes it made are already in your tree; see `csa diff --task {name}`."
        raise Refusal("no_worktree", f"The task {name} has no worktree to apply.", hint)
    if state.active:
        raise Refusal("task_running", f"The task {name} is still running.", f"`csa status --task {name} --wait 540`.")
    if not _has_worktree(state.folder, task):
        hint = f"`csa diff --task {name}` prints what its attempts changed, which `git apply` takes."
        raise Refusal("workdir_gone", f"The worktree {state.folder.own_tree} is gone.", hint)


def _check_unused(folder: TaskFolder, task: Task) -> None:
    active = Survey(folder.root).active
    for other in (*users_of(folder.source(task), active), *users_of(folder.own_tree, active)):
        message = f"The task {other.folder.id} is active there, and would be blamed for these changes."
        raise Refusal("tree_busy", message, f"Wait for it: `csa status --task {other.folder.id} --wait 540`.")


def _check_in_scope(folder: TaskFolder, task: Task, work: Changes) -> None:
    """Judges the worktree as it is now, so it also covers what no attempt's check saw, and what was undone since."""
    scopes = [scope for attempt in task.attempts for scope in attempt.scopes]
    files = work_outside(folder.source(task), folder.own_tree, work, scopes)
    if outside := sorted({*files, *filter(is_git_itself, task.attempt.out_of_scope)}):
        hint = f"Read `csa diff --task {task.task}`. To take it all the same, add --accept-changes."
        raise Refusal("scope_violation", f"The worktree has changes out of scope: {some(outside)}.", hint)
