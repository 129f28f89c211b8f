"""What `status` tells: the tasks worth showing, the endings and requests that are news, and waiting for them."""

import os
import time
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from csa.store.records import ENDING, mark_reported, reported
from csa.system.process import is_alive
from csa.tasks.listing import RECENT, TaskListing, finished_at, is_reported
from csa.tasks.reconcile import TaskState, observe, require
from csa.types.status import Status

# With the longest ids this keeps the output under 20 KB. The endings past it come with the next call.
MAX_TRANSITIONS = 60


class StatusReport:
    """One call of `status`, for all of a repository's tasks or for those named."""

    def __init__(self, root: str, task_ids: str | Sequence[str] | None) -> None:
        if isinstance(task_ids, str):
            task_ids = [task_ids]
        self.task_ids = list(dict.fromkeys(task_ids or ()))
        # By task id: its state, and the number of the attempt that ended.
        self.endings: dict[str, tuple[TaskState, int]] = {}
        self.waited = 0.0
        self._root = root
        self.foreign: list[TaskState] = []
        self._listing: TaskListing | None = None
        self._look()

    def _look(self) -> None:
        if not self.task_ids:
            self._listing = TaskListing(self._root)
            self.open, self.total = self._listing.open, self._listing.total
            self.foreign = self._listing.foreign
        else:
            self.open = [require(self._root, task_id) for task_id in self.task_ids]
            self.total = len(self.open)
        self.active = [state for state in self.open if state.active]

    def notable(self) -> Iterator[TaskState]:
        """The tasks that are not active, most notable first. The caller takes as many as it has room for."""
        seen = {state.folder.id for state in self.active}
        states: Iterator[TaskState] = chain((state for state, _ in self.endings.values()), self.open)
        if self._listing is not None:
            states = chain(states, islice(self._listing.finished(), RECENT), self._listing.unreported())
        for state in states:
            if state.folder.id not in seen:
                seen.add(state.folder.id)
                yield state

    def in_question(self, *, everything: bool) -> Iterator[TaskState]:
        """The tasks that `--check` judges. It is lazy, since most calls check nothing."""
        if everything and self._listing is not None:
            yield from self._listing.everything()
        else:
            yield from self.active
            yield from self.notable()

    def transitions(self) -> list[dict[str, str]]:
        return [
            {"task": name, "from": Status.RUNNING, "to": _status_of(state, number)}
            for name, (state, number) in self.endings.items()
        ]

    def wait(self, seconds: float, *, until_none_active: bool) -> None:
        from csa.store.anchor import Anchor
        from csa.store.watch import Watch

        began = time.monotonic()
        has_news = self._collect_unreported()
        with Watch() as watch, Anchor(self._root) as anchor:
            while self.active and not self._has_new_request() and (until_none_active or not has_news):
                left = began + seconds - time.monotonic()
                if left <= 0:
                    break
                watched = self.active
                watch.sleep([state.folder.path for state in watched], left)
                self._root = anchor.find() or self._root
                for state in watched:
                    state.folder.move_to(self._root)
                if any(map(_awaits_repair, watched)):
                    continue
                self._look()
                has_ended = self._collect_ended(watched)
                has_news = self._collect_unreported() or has_ended
        self.waited = time.monotonic() - began

    def acknowledge(self, *, waited: bool) -> None:
        """Marks the news as told. Call it after the output, so that a caller who is killed first is told again."""
        for state, number in self.endings.values():
            if state.task is not None and (state.final or number < state.task.attempt.number):
                mark_reported(state.folder.attempt(number), ENDING)
        if waited:
            for state in self.active:
                for request_id in _request_ids(state):
                    mark_reported(state.attempt_folder, request_id)
        if self._listing is not None:
            self._listing.remember()

    def _collect_unreported(self) -> bool:
        """Adds the endings that nobody has been told of. Returns whether one of them should end a wait.

        One that cannot be marked as told must not, or it would end every wait.
        """
        untold: Iterator[TaskState] = filter(self._is_news, self.open)
        if self._listing is not None:
            untold = chain(untold, self._listing.unreported())
        found = list(islice(untold, MAX_TRANSITIONS))
        for state in found:
            if len(self.endings) < MAX_TRANSITIONS:
                self._add(state, state.readable().attempt.number)
        return any(state.final and os.access(state.folder.path, os.W_OK) for state in found)

    def _is_news(self, state: TaskState) -> bool:
        """Among several tasks, an ending that has been told must not end each wait for the others."""
        if state.task is None or state.active:
            return False
        return len(self.task_ids) < 2 or not is_reported(state)

    def _collect_ended(self, watched: list[TaskState]) -> bool:
        """Adds the endings of the attempts that were running before. Returns whether there was one."""
        running = {state.folder.id: _number(state) for state in self.active}
        ended = False
        for before in watched:
            now = running.get(before.folder.id)
            if now is None or 0 < _number(before) < now:
                ended = True
                if state := observe(before.folder):
                    self._add(state, _number(before) or _number(state))
        return ended

    def _add(self, state: TaskState, number: int) -> None:
        if _status_of(state, number) is not Status.RUNNING:
            self.endings[state.folder.id] = (state, number)
        if len(self.endings) > MAX_TRANSITIONS:
            # It stays unreported. Otherwise old news would crowd out the new for a caller who cannot mark any.
            del self.endings[min(self.endings, key=lambda name: finished_at(self.endings[name][0]))]

    def _has_new_request(self) -> bool:
        for state in self.active:
            for request_id in _request_ids(state):
                if request_id not in reported(state.attempt_folder):
                    return True
        return False


def _awaits_repair(state: TaskState) -> bool:
    """Whether a command has deleted the task's files. That is no ending: its launcher is about to put them back."""
    is_there = os.path.exists(state.folder.record) and os.path.exists(state.folder.lock)
    return not is_there and state.task is not None and is_alive(state.task.attempt.launcher)


def _number(state: TaskState) -> int:
    """That of the latest attempt, or 0 for a damaged task."""
    if state.task is None:
        return 0
    return state.task.attempt.number


def _status_of(state: TaskState, number: int) -> Status:
    if 0 < number < _number(state):
        return state.readable().attempts[number - 1].status
    return state.status


def _request_ids(state: TaskState) -> list[str]:
    if state.task is None:
        return []
    return [pending.request.id for pending in state.task.attempt.pending]
