"""What `apply` asks of each task: the reasons to refuse its work, and the warnings that go with taking it."""

import os
from contextlib import suppress

from csa.changes.baseline import ScopeCheckError
from csa.changes.byproducts import byproduct_test
from csa.changes.snapshot import Change
from csa.changes.uncommitted import list_only_staged
from csa.errors import Refusal
from csa.git.queries import current_branch
from csa.git.run import GitError
from csa.scope import is_git_itself, permits
from csa.store.layout import TaskFolder, runs_folder
from csa.store.records import ChangesFile, load_answer, load_changes
from csa.system.text import some
from csa.tasks.describe import STALE_WARNING, is_stale
from csa.tasks.listing import TaskListing
from csa.tasks.reconcile import TaskState
from csa.tasks.trees import follow_repository, users_of
from csa.types.notes import Note, call, note
from csa.types.status import Status
from csa.types.task import Answer, Attempt, Landing, Phase, Place, Task
from csa.worktrees.catch_up import still_marked
from csa.worktrees.dangling import dangling_warnings
from csa.worktrees.lifecycle import is_worktree
from csa.worktrees.merge import read_version
from csa.worktrees.moves import find_moves, operation_under_way
from csa.worktrees.work import Work, work_of

# The warnings that a pass has seen files which no apply brings.
_UNAPPLIED_SUPPORT = ("wrote_ignored", "dependencies_changed")


def check_applicable(state: TaskState) -> None:
    task = state.readable()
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


def current_work(folder: TaskFolder, task: Task) -> Work:
    """`work_of`, also if the repository has moved. It refuses a folder that is no longer the task's worktree."""
    if os.path.lexists(folder.own_tree):
        follow_repository(folder)
        if not is_worktree(folder.own_tree):
            hint = f"`csa diff --task {task.task}` prints what its attempts changed, which `git apply` takes."
            raise Refusal("workdir_gone", f"{folder.own_tree} is no longer a worktree.", hint)
    return work_of(folder, task)


def check_unused(folder: TaskFolder, tree: str) -> None:
    """Refuses while another task works in the tree. One that is queued has not looked at it yet."""
    for other in users_of(tree, TaskListing(folder.root).active):
        is_queued = other.task is not None and other.task.attempt.phase is Phase.QUEUED
        if other.folder.id != folder.id and not is_queued:
            message = f"The task {other.folder.id} is active there, and would be blamed for these changes."
            raise Refusal("tree_busy", message, f"Wait for it: `csa status --task {other.folder.id} --wait 540`.")


def check_unmarked(task: Task, work: Work) -> None:
    if marked := still_marked(work, task.conflicts):
        message = f"The work still has the conflict markers of catching up, in {some(marked)}."
        hint = f"Nothing was changed. `csa resume --task {task.task}` has its worker resolve them."
        raise Refusal("apply_conflict", message, hint)


def check_in_scope(folder: TaskFolder, task: Task, work: Work) -> None:
    """Refuses work that is out of scope. It judges the work as it is now, not as an attempt's check saw it."""
    outside = set()
    for change in work.files:
        if not any(_permits(attempt, change) for attempt in task.attempts):
            # A rebase in the worktree brings in what the main tree has already.
            _, after = work.versions(change)
            if read_version(folder.source(task), change.path).fingerprint != after.fingerprint:
                outside.add(change.path)
    outside.update(filter(is_git_itself, task.attempt.out_of_scope))
    changes = load_changes(folder.attempt(task.attempt.number)) or ChangesFile()
    for name, violation in changes.standing.items():
        if isinstance(violation, dict) and violation.get("in_git"):
            outside.add(name)
    if outside:
        hint = f"Read `csa diff --task {task.task}`. To take it all the same, add --accept-changes."
        raise Refusal("scope_violation", f"The worktree has changes out of scope: {some(sorted(outside))}.", hint)


def _permits(attempt: Attempt, change: Change) -> bool:
    return permits(attempt.scopes, change.path, ignored=change.ignored, protect=attempt.protect)


def warnings_of_work(folder: TaskFolder, task: Task, work: Work) -> list[Note]:
    """Those that take no look at either tree."""
    warnings = []
    is_cache = byproduct_test(task.attempt.byproducts)
    # Caches go first, or many of them would be named as the folder that they are in.
    wanted = Work(work, work.tree, [path for path in work.left_behind if not is_cache(path)])
    if names := wanted.name_left_behind():
        template = "Left behind as ignored or made by tools: {names}. Copy what you need from {tree}."
        warnings.append(note("left_behind", template, names=some(names, limit=50), tree=folder.own_tree))
    return warnings + dangling_warnings(folder.source(task), paths_of_worktree(folder), work)


def paths_of_worktree(folder: TaskFolder) -> set[str]:
    return {folder.own_tree, f"{runs_folder(folder.root)}/wt/{folder.id}"}


def warnings_of_task(state: TaskState, work: Work) -> list[Note]:
    """Those for a task that ended some time ago."""
    warnings = []
    if state.status is not Status.COMPLETE:
        template = "The task ended as {status}, so its work may be unfinished."
        warnings.append(note("not_complete", template, status=state.status))
    if is_stale(state, work):
        warnings.append(note("stale", STALE_WARNING))
    if work.tree is None:
        warnings.append(note("worktree_gone", "The worktree is gone, so this is what the task's attempts recorded."))
        return warnings
    warnings += warnings_of_work(state.folder, state.readable(), work)
    if staged := list_only_staged(work.tree):
        template = "Left behind in the worktree's index: another version of {names}."
        warnings.append(note("left_in_index", template, names=some(staged, limit=20)))
    return warnings


def landing_of(state: TaskState, work: Work, by_other_tasks: set[str]) -> tuple[Landing, list[str]]:
    """How the work would land with no further verify, and the files that keep its own verify from counting there."""
    folder, task = state.folder, state.readable()
    with suppress(GitError, OSError, ScopeCheckError):
        moved = find_moves(folder.source(task), folder.path, folder.own_tree).paths
        unseen = sorted(by_other_tasks.union(moved))
        return Landing(moved=bool(unseen), verified=not unseen and _has_passed(state, work)), unseen
    return Landing(), []


def _has_passed(state: TaskState, work: Work) -> bool:
    """Whether verify has passed on the origin with this very work, and nothing more."""
    verification = (load_answer(state.attempt_folder) or Answer()).verify
    if verification is None or not verification.ok or verification.work != work.digest:
        return False
    return not any(warning.code in _UNAPPLIED_SUPPORT for warning in state.readable().attempt.warning_notes)


def warnings_of_tree(state: TaskState, unseen: list[str]) -> list[Note]:
    """Those for work that lands somewhere else than it started from. `unseen` is as `landing_of` gives it."""
    task = state.readable()
    source = state.folder.source(task)
    warnings = []
    if unseen and task.attempt.verify is not None:
        template = "Your tree has moved since the task began ({names}), so the result is not verified. {0} checks it."
        checking = call("apply", "--task", task.task, "--verify")
        warnings.append(note("tree_moved", template, checking, names=some(unseen)))
    elif unseen:
        warnings.append(note("tree_moved", "Your tree has moved since the task began ({names}).", names=some(unseen)))
    if task.source_branch and current_branch(source) != task.source_branch:
        template = "The task began on {branch}, and your tree is no longer on that branch."
        warnings.append(note("other_branch", template, branch=task.source_branch.removeprefix("refs/heads/")))
    if operation := operation_under_way(source):
        warnings.append(note("git_busy", "Your tree is in the middle of a {operation}.", operation=operation))
    return warnings
