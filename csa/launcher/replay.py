"""An attempt's saved stream, turned back into events."""

from collections.abc import Iterator

from csa.launcher.job import brief_for
from csa.providers import load_provider
from csa.store.layout import STREAM, TaskFolder
from csa.store.logs import Tail
from csa.types.events import WorkerEvent
from csa.types.task import Task


class Replay:
    """A reader of the stream. Each call to `events` goes on from the last."""

    def __init__(self, folder: TaskFolder, task: Task, number: int) -> None:
        self.path = f"{folder.attempt(number)}/{STREAM}"
        self._stream = Tail(self.path)
        self._dialogue = load_provider(task.provider).dialogue(brief_for(folder, task, number))

    def events(self) -> Iterator[WorkerEvent]:
        for chunk in self._stream.chunks():
            yield from self._dialogue.feed(chunk)
            self._dialogue.outbox.clear()
