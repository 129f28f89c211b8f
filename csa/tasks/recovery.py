"""Rolling back an `apply` that was killed. Every verb asks, so finding that there is none has to be cheap."""

import os

from csa.store.layout import runs_folder
from csa.store.locks import FolderLock
from csa.types.notes import Note, call, note


def staging_folder(root: str) -> str:
    """Where an apply keeps its plan. Applies take turns, and csa refuses a clone that brings files under `wt`."""
    return f"{runs_folder(root)}/wt/.applying"


def roll_back_apply(root: str) -> list[str]:
    """`recover_apply`, in the command line's words."""
    return [warning.text for warning in recover_apply(root)]


def recover_apply(root: str, *, locked: bool = False) -> list[Note]:
    """Returns what the user has to be told. `locked` says that the caller holds the lock of the runs folder."""
    staging = staging_folder(root)
    if not os.path.lexists(staging):
        return []
    if not locked:
        try:
            with FolderLock(runs_folder(root), wait=False):
                return recover_apply(root, locked=True)
        except BlockingIOError:
            return []  # The apply is still at work.

    from csa.git.run import GitError, require_own_runs
    from csa.worktrees.transaction import roll_back

    require_own_runs(root)
    try:
        label = roll_back(staging)
    except (GitError, OSError, ValueError) as error:
        template = "An interrupted `apply` may have left part of a task's work, and cannot be rolled back: {cause}"
        return [note("rollback_failed", template, cause=str(error))]
    if label is None:
        return []
    task_ids = label.split()
    template = "An interrupted `apply` of {tasks} was rolled back. Run {0} again."
    return [note("apply_rolled_back", template, call("apply", *task_flags(task_ids)), tasks=", ".join(task_ids))]


def task_flags(task_ids: list[str]) -> list[str]:
    flags = []
    for task_id in task_ids:
        flags += ["--task", task_id]
    return flags
