"""An attempt's saved logs, read back: what the worker said and did, and how each call was decided."""

from collections.abc import Iterator

from csa.launcher.job import brief_for
from csa.providers import load_provider
from csa.store.layout import TaskFolder
from csa.store.logs import Tail
from csa.system.text import clip, count
from csa.types import events
from csa.types.record import Record
from csa.types.task import Task


class LogEntry(Record):
    kind: str
    text: str


class Transcript:
    """Each call to `entries` goes on from the last."""

    def __init__(self, folder: TaskFolder, task: Task, number: int) -> None:
        self.path = f"{folder.attempt(number)}/stream.jsonl"
        self._stream = Tail(self.path)
        self._dialogue = load_provider(task.provider).dialogue(brief_for(folder, task, number))

    def entries(self) -> Iterator[LogEntry]:
        for chunk in self._stream.chunks():
            yield from filter(None, map(_entry, self._dialogue.feed(chunk)))
            self._dialogue.outbox.clear()


def _entry(event: events.WorkerEvent) -> LogEntry | None:
    match event:
        case events.TurnStarted():
            return LogEntry("start", event.model or "session started")
        case events.Restarted():
            return LogEntry("round", "csa sent the worker back to work")
        case events.ModelChanged():
            return LogEntry("model", event.model)
        case events.Said() if event.text.strip():
            return LogEntry("say", event.text.strip())
        case events.ToolStarted():
            return LogEntry("tool", event.title)
        case events.ToolFinished():
            first, *rest = event.output.strip().splitlines() or ["(no output)"]
            more = f" (+{count(len(rest), 'line')})" if rest else ""
            return LogEntry("error" if event.failed else "output", clip(first, 300) + more)
        case events.Retrying():
            return LogEntry("retry", event.detail)
        case events.Misread():
            return LogEntry("error", event.error)
        case events.Report():
            return LogEntry("end", f"{event.reason}: {event.error}" if event.reason else "the worker reported success")
    return None
