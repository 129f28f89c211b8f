"""The tree that a task works in, and who else may work there."""

import os

from csa.errors import Refusal
from csa.identity import HELPER_VARIABLE
from csa.model import Mode
from csa.run import Place, Task
from csa.scope import contains
from csa.store.layout import TaskFolder, runs_folder
from csa.store.locks import FolderLock
from csa.tasks.state import State
from csa.text import count, some


def users_of(tree: str, active: list[State]) -> list[State]:
    def tree_of(state: State) -> str:
        if state.task is not None:
            return state.folder.tree(state.task)
        return state.folder.own_tree if os.path.isdir(state.folder.own_tree) else state.folder.root

    return [state for state in active if tree_of(state) == tree]


def check_one_writer(folder: TaskFolder, task: Task, active: list[State]) -> None:
    """The scope check cannot tell who changed a file, so a writer needs its tree to itself."""
    for other in users_of(folder.tree(task), active):
        if task.attempt.mode is Mode.WRITE or other.task is None or other.task.attempt.mode is Mode.WRITE:
            name = other.folder.id
            elsewhere = "Start this one with --worktree, or wait" if task.attempt.number == 1 else "Wait"
            hint = f"{elsewhere} for it: `csa status --task {name} --wait 540`."
            raise Refusal("tree_busy", f"The task {name} is active in this tree, and a writer needs it alone.", hint)


def overlap_warnings(task: Task, active: list[State]) -> list[str]:
    warnings = []
    for other in active:
        theirs = other.task.attempt.scopes if other.task else []
        shared = [own for own in task.attempt.scopes if any(contains(own, s) or contains(s, own) for s in theirs)]
        if shared:
            warnings.append(f"The active task {other.folder.id} may also change {some(shared)}; `apply` may conflict.")
    return warnings[:3]


def prepare_tree(folder: TaskFolder, task: Task) -> None:
    """Runs with the task's lock held but not the repository's, so that nobody waits on another's checkout."""
    if task.place is Place.SNAPSHOT:
        from csa.repo.review import make_snapshot

        make_snapshot(folder.source(task), folder.review, folder.own_tree)
    elif not task.tree_ready:
        _make_worktree(folder, task)
    if task.place is not Place.SHARED:
        os.makedirs(folder.workdir(task), exist_ok=True)


def discard_tree(folder: TaskFolder, task: Task) -> None:
    if task.place is Place.SNAPSHOT:
        from csa.repo.review import remove_snapshot

        remove_snapshot(folder.own_tree)
    elif task.place is Place.WORKTREE:
        from csa.repo.worktree import remove_worktree

        remove_worktree(folder.root, folder.own_tree, task.branch)


def _make_worktree(folder: TaskFolder, task: Task) -> None:
    from csa.repo.worktree import populate_worktree, register_worktree, uncommitted_paths

    source = folder.source(task)
    # git trips over another worktree's half-written registration.
    with FolderLock(runs_folder(folder.root)):
        if task.attempt.number > 1:
            discard_tree(folder, task)
        register_worktree(source, folder.own_tree, task.branch)
    marker = {HELPER_VARIABLE: task.attempt.nonce}
    populate_worktree(source, folder.own_tree, folder.path, include_dirty=task.include_dirty, env=marker)
    task.tree_ready = True
    if os.path.isfile(f"{folder.own_tree}/.gitmodules"):
        task.attempt.warnings.append("The worktree's submodules are empty, and filling them in a run is a violation.")
    if not task.include_dirty and (left := uncommitted_paths(source)):
        task.attempt.warnings.append(
            f"The worktree starts from HEAD, without your {count(len(left), 'uncommitted change')} ({some(left)}). "
            "--include-dirty brings them along."
        )
