"""Removing finished tasks without losing work."""

import os
import time

from csa.errors import Refusal
from csa.record import Record
from csa.repo.git import require_own_runs
from csa.run import Attempt, Place, Task
from csa.store.layout import runs_folder
from csa.store.locks import FolderLock
from csa.tasks.guards import refuse_inside_run
from csa.tasks.keepsakes import unique_work
from csa.tasks.start import remove_task_folder
from csa.tasks.state import State, observe, require
from csa.tasks.survey import Survey
from csa.tasks.trees import discard_tree
from csa.text import some

DAY_SECONDS = 86_400


class Kept(Record):
    task: str
    reason: str


class Cleaning(Record):
    removed: list[str] = []
    kept: list[Kept] = []
    dry_run: bool = False


def clean(root: str, task_id: str | None, *, older_than_days: float | None, dry_run: bool, discard: bool) -> Cleaning:
    refuse_inside_run()
    require_own_runs(root)
    if discard and task_id is None:
        raise Refusal("bad_option", "--discard destroys work, so it takes one task at a time.", "Add `--task ID`.")
    # Newest first: a task started inside another's worktree has to go before that worktree can.
    states = [require(root, task_id)] if task_id else Survey(root).everything()[::-1]
    is_chosen = task_id is not None or older_than_days is not None
    cleaning = Cleaning(dry_run=dry_run)
    guests = _guests(states if task_id is None else Survey(root).everything())
    for chosen in states:
        if not _is_old_enough(chosen, older_than_days):
            continue
        # The repository's lock keeps a `resume` from slipping in between the check and the removal.
        with FolderLock(runs_folder(root)):
            state = observe(chosen.folder)
            if state is None:
                continue
            staying = [guest for guest in guests.get(state.folder.own_tree, []) if guest not in cleaning.removed]
            if reason := _in_use(state, staying) or (None if discard else unique_work(state, chosen=is_chosen)):
                cleaning.kept.append(Kept(state.folder.id, reason))
                continue
            if not dry_run:
                discard_tree(state.folder, state.task or _stand_in(state))
                remove_task_folder(state.folder)
            cleaning.removed.append(state.folder.id)
    return cleaning


def _guests(states: list[State]) -> dict[str, list[str]]:
    """For each tree, the tasks that still need it: the active, and those whose work would be applied to it."""
    guests: dict[str, list[str]] = {}
    for state in states:
        if state.task is not None and (state.active or state.task.place is Place.WORKTREE):
            guests.setdefault(state.folder.source(state.task), []).append(state.folder.id)
    return guests


def _is_old_enough(state: State, days: float | None) -> bool:
    if days is None:
        return True
    finished_at = state.task.attempt.finished_at if state.task else None
    return finished_at is not None and finished_at <= time.time() - days * DAY_SECONDS


def _in_use(state: State, guests: list[str]) -> str | None:
    if state.active:
        return "it is still running"
    if state.task is not None and not state.final:
        return "its launcher is gone, but its ending could not be settled from here"
    return f"other tasks were started from its worktree: {some(guests)}" if guests else None


def _stand_in(state: State) -> Task:
    """What a task with a damaged record must have been, judging by what is on disk."""
    marker = f"{state.folder.own_tree}/.git"
    place = Place.WORKTREE if os.path.isfile(marker) else Place.SNAPSHOT if os.path.isdir(marker) else Place.SHARED
    return Task(0, state.folder.id, state.folder.provider, [Attempt()], place)
