"""Rolling back an `apply` that was killed. Every verb asks, so finding that there is none has to be cheap."""

import os

from csa.store.layout import runs_folder
from csa.store.locks import FolderLock


def staging_folder(root: str) -> str:
    """Where an apply keeps its plan. Applies take turns, and csa refuses a clone that brings files under `wt`."""
    return f"{runs_folder(root)}/wt/.applying"


def roll_back_apply(root: str, *, locked: bool = False) -> list[str]:
    """Returns what the user has to be told. `locked` says that the caller holds the lock of the runs folder."""
    staging = staging_folder(root)
    if not os.path.lexists(staging):
        return []
    if not locked:
        try:
            with FolderLock(runs_folder(root), wait=False):
                return roll_back_apply(root, locked=True)
        except BlockingIOError:
            return []  # The apply is still at work.

    from csa.git.run import require_own_runs
    from csa.worktrees.transaction import roll_back

    require_own_runs(root)
    try:
        task_id = roll_back(staging)
    except (OSError, ValueError) as error:
        return [f"An interrupted `apply` may have left part of a task's work, and cannot be rolled back: {error}"]
    if task_id is None:
        return []
    return [f"An interrupted `apply` of {task_id} was rolled back. Run `csa apply --task {task_id}` again."]
