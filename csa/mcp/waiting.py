"""A call's wait for one task or several. Meanwhile it reports progress, and puts requests to the person."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from csa.mcp.approval import RequestRelay
from csa.mcp.call import McpCall
from csa.store.layout import TaskFolder
from csa.tasks.control import follow
from csa.tasks.listing import is_reported
from csa.tasks.reconcile import TaskState


class Waiting:
    """It ends early after `seconds`, if the call is stopped, or for a request that the person does not answer."""

    def __init__(self, call: McpCall, seconds: float) -> None:
        self._call = call
        self._deadline = time.monotonic() + seconds
        self._is_over = threading.Event()

    def for_one(self, folder: TaskFolder, number: int | None) -> TaskState:
        with RequestRelay(self._call) as relay:
            for state in follow(folder, number):
                self._call.progress.update(folder.id, _doing(state))
                if self._call.stopped.is_set() or self._is_over.is_set() or time.monotonic() >= self._deadline:
                    break
                if not relay.update(state):
                    break
        return state

    def for_several(self, states: list[TaskState], *, until_all: bool) -> list[TaskState]:
        """Without `until_all`, the first ending that nobody has been told of is enough."""
        if not until_all and any(state.final and not is_reported(state) for state in states):
            return states

        def wait_for(state: TaskState) -> TaskState:
            if not state.active:
                return state
            try:
                state = self.for_one(state.folder, state.number)
            finally:
                if state.active or not until_all:
                    self._is_over.set()
            return state

        with ThreadPoolExecutor(len(states) or 1) as threads:
            return list(threads.map(wait_for, states))


def _doing(state: TaskState) -> str:
    """In csa's words alone, since a client may show it anywhere."""
    if state.task is None or not state.active:
        return str(state.status)
    attempt = state.task.attempt
    if attempt.pending:
        return "waiting for an answer"
    if attempt.round > 1:
        return f"{attempt.phase}, round {attempt.round}"
    return str(attempt.phase)
