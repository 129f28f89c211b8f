"""The tree that a task works in, and who else may work there."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from csa.errors import Refusal
from csa.git.run import GitError, refusing
from csa.launcher.descendants import sweep
from csa.launcher.job import brief_for
from csa.providers import load_provider
from csa.scope import overlaps
from csa.store.homes import claim_home, link_tree, unlink_tree
from csa.store.layout import TaskFolder, runs_folder
from csa.store.locks import FolderLock
from csa.system.files import write_atomically
from csa.system.process import HELPER_VARIABLE
from csa.system.text import count, some
from csa.tasks.reconcile import TaskState
from csa.types.notes import Note, note
from csa.types.options import Mode
from csa.types.task import Place, Task


def users_of(tree: str, active: list[TaskState]) -> list[TaskState]:
    """The active tasks that work in `tree`."""
    return [state for state in active if _tree_of(state) == tree]


def _tree_of(state: TaskState) -> str:
    if state.task is not None:
        return state.folder.tree(state.task)
    # Its record is damaged, so only the disk can tell.
    if os.path.isdir(state.folder.own_tree):
        return state.folder.own_tree
    return state.folder.root


def check_one_writer(folder: TaskFolder, task: Task, active: list[TaskState]) -> None:
    """Refuses to share a tree between a writer and any other task: the scope check cannot tell who changed a file."""
    if owner := folder.other_owner():
        message = f"The worktree of {folder.id} belongs to {owner}, of which this repository is a copy."
        raise Refusal("worktree_exists", message, "Resume it there, or start a new task here.")
    for other in users_of(folder.tree(task), active):
        if task.attempt.mode is Mode.WRITE or other.task is None or other.task.attempt.mode is Mode.WRITE:
            name = other.folder.id
            advice = "Wait"
            if task.attempt.number == 1:
                advice = "Start this one with --worktree, or wait"
            hint = f"{advice} for it: `csa status --task {name} --wait 540`."
            raise Refusal("tree_busy", f"The task {name} is active in this tree, and a writer needs it alone.", hint)


def overlap_notes(task: Task, active: list[TaskState]) -> list[Note]:
    """A warning for each of the first few active tasks whose scopes meet this one's."""
    warnings = []
    for other in active:
        if other.task is None:
            continue
        shared = [scope for scope in task.attempt.scopes if overlaps(scope, other.task.attempt.scopes)]
        if shared:
            template = "The active task {task} may also change {paths}; `apply` may conflict."
            warnings.append(note("scopes_overlap", template, task=other.folder.id, paths=some(shared)))
    return warnings[:3]


def prepare_tree(folder: TaskFolder, task: Task, deadline: float) -> bool:
    """Makes the task's tree, and returns whether it was ready by the deadline, which is on the monotonic clock.

    Runs with the task's lock held but not the repository's, so that nobody waits on another's checkout.
    """
    if task.place is Place.SNAPSHOT:
        _make_snapshot(folder, task)
    elif not task.tree_ready:
        try:
            _make_worktree(folder, task, deadline)
        except Refusal:
            if time.monotonic() < deadline:
                raise
            sweep(task.attempt.nonce, None, HELPER_VARIABLE)
            return False
    if task.place is not Place.SHARED:
        os.makedirs(folder.workdir(task), exist_ok=True)
        link_tree(folder, task)
    return True


def point_to_home(folder: TaskFolder, home: str) -> None:
    """Records, at both ends, that the task's tree lies in `home`."""
    write_atomically(folder.tree_pointer, os.fsencode(home))
    claim_home(folder.root, home)


def follow_repository(folder: TaskFolder) -> None:
    """Mends the task's worktree if the repository has moved. A caller that cannot write finds it still broken."""
    from csa.worktrees.lifecycle import is_worktree, reconnect_worktree

    if is_worktree(folder.own_tree) or folder.other_owner():
        return
    with suppress(GitError, OSError):
        reconnect_worktree(folder.root, folder.own_tree, f"csa/{folder.id}")
        if os.path.isfile(folder.tree_pointer) and is_worktree(folder.own_tree):
            claim_home(folder.root, os.path.dirname(folder.own_tree))


def discard_tree(folder: TaskFolder, task: Task) -> None:
    """Removes the task's snapshot or worktree for good. It is for a tree that holds no work."""
    unlink_tree(folder)
    if task.place is Place.SNAPSHOT:
        from csa.worktrees.review_snapshot import remove_snapshot

        remove_snapshot(folder.own_tree)
    elif task.place is Place.WORKTREE:
        from csa.worktrees.lifecycle import remove_worktree

        remove_worktree(folder.root, folder.own_tree, task.branch)


def _make_snapshot(folder: TaskFolder, task: Task) -> None:
    from csa.worktrees.included import instruction_files, list_ignored
    from csa.worktrees.lifecycle import copy_missing
    from csa.worktrees.review_snapshot import make_snapshot

    source = folder.source(task)
    make_snapshot(source, folder.review, folder.own_tree)
    with refusing("snapshot_failed", "copy the project's instructions", "Run `git status`, and fix what it reports."):
        instructions = instruction_files(source, list_ignored(source))
        copy_missing(source, folder.own_tree, instructions, _forbidden_in_source(folder, task))


def _make_worktree(folder: TaskFolder, task: Task, deadline: float) -> None:
    from csa.worktrees.lifecycle import populate_worktree, register_worktree

    source = folder.source(task)
    marker = {HELPER_VARIABLE: task.attempt.nonce}
    # git trips over another worktree's half-written registration.
    with FolderLock(runs_folder(folder.root)):
        if task.attempt.number > 1:
            discard_tree(folder, task)
        register_worktree(source, folder.own_tree, task.branch, env=marker)
    uncommitted = populate_worktree(
        source,
        folder.own_tree,
        folder.path,
        include_dirty=task.include_dirty,
        env=marker,
        timeout_s=deadline - time.monotonic(),
        is_forbidden=_forbidden_in_source(folder, task),
    )
    task.tree_ready = True
    if uncommitted and not task.include_dirty:
        template = "The worktree starts from HEAD, without your {count} ({paths}). --include-dirty brings them along."
        changes = count(len(uncommitted), "uncommitted change")
        task.attempt.warn(note("lacks_uncommitted", template, count=changes, paths=some(uncommitted)))


def _forbidden_in_source(folder: TaskFolder, task: Task) -> Callable[[str], bool]:
    """The test is loaded when it is first asked, since most trees have no file to copy."""

    @cache
    def load() -> Callable[[str], bool]:
        from csa.launcher.forbidden import forbidden_test

        brief = brief_for(folder, task.copy(place=Place.SHARED), task.attempt.number)
        return forbidden_test(brief, load_provider(task.provider))

    return lambda path: load()(path)
