"""An attempt's logs, read as events."""

from collections.abc import Iterator
from contextlib import suppress

from csa.api.outcomes import Event, permission_event
from csa.store.layout import PERMISSIONS_LOG, TaskFolder
from csa.store.logs import Tail
from csa.tasks.reconcile import TaskState
from csa.tasks.transcript import Transcript
from csa.types.record import MalformedRecord

_EVENT_OF_ENTRY = {"say": "message", "tool": "tool"}


class EventLog:
    """Each call goes on from where the last one stopped."""

    def __init__(self, folder: TaskFolder, number: int) -> None:
        self.folder = folder
        self.number = number
        self._decisions = Tail(f"{folder.attempt(number)}/{PERMISSIONS_LOG}")
        self._transcript: Transcript | None = None

    def new_events(self, state: TaskState) -> Iterator[Event]:
        if self._transcript is None and state.task is not None:
            self._transcript = Transcript(self.folder, state.task, self.number)
        if self._transcript is not None:
            for said in self._transcript.entries():
                if said.kind in _EVENT_OF_ENTRY:
                    yield Event(_EVENT_OF_ENTRY[said.kind], text=said.text)
        for entry in self._decisions.entries():
            with suppress(MalformedRecord):
                yield permission_event(entry)

    def skip_the_past(self, state: TaskState) -> list[Event]:
        """Reads all that has happened so far, and returns only the requests that have no answer yet."""
        unanswered = {}
        for event in self.new_events(state):
            if event.request is None:
                continue
            if event.type == "permission.requested":
                unanswered[event.request.id] = event
            else:
                unanswered.pop(event.request.id, None)
        return list(unanswered.values())
