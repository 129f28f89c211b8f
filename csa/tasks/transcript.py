"""An attempt's saved stream, read back as what the worker said and did."""

from collections.abc import Iterator

from csa.launcher.replay import Replay
from csa.store.layout import TaskFolder
from csa.system.text import clip, count
from csa.types import events
from csa.types.record import Record
from csa.types.task import Task


class LogEntry(Record):
    kind: str
    text: str


class Transcript:
    """A reader of one attempt's stream. Each call to `entries` goes on from the last."""

    def __init__(self, folder: TaskFolder, task: Task, number: int) -> None:
        self._replay = Replay(folder, task, number)
        self.path = self._replay.path

    def entries(self) -> Iterator[LogEntry]:
        return filter(None, map(_entry, self._replay.events()))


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
            text = clip(first, 300)
            if rest:
                text += f" (+{count(len(rest), 'line')})"
            if event.failed:
                return LogEntry("error", text)
            return LogEntry("output", text)
        case events.Retrying():
            return LogEntry("retry", event.detail)
        case events.Misread():
            return LogEntry("error", event.error)
        case events.Report() if event.reason:
            return LogEntry("end", f"{event.reason}: {event.error}")
        case events.Report():
            return LogEntry("end", "the worker reported success")
    return None
