"""All of a repository's tasks, at a cost that does not grow with its history."""

from collections.abc import Iterator
from itertools import islice

from csa.errors import Refusal
from csa.store.index import Index, entry_of
from csa.store.layout import runs_folder
from csa.store.locks import FolderLock
from csa.store.records import ENDING, reported
from csa.tasks.reconcile import TaskState, observe, read

RECENT = 5


class TaskListing:
    """A repository's tasks. Those that the index lists as finished are read only when they are asked for."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._index = Index(root)
        self._seen: dict[str, TaskState | None] = {}
        unindexed = [state for folder in self._index.align() if (state := observe(folder))]
        # Other programs' folders, which count as no task.
        self.foreign = [state for state in unindexed if state.foreign]
        ours = [state for state in unindexed if not state.foreign]
        # The tasks with no final ending: the active, the damaged, and those whose ending could not be stored.
        self.open = sorted((state for state in ours if not state.final), key=started_at)
        self._added = sorted((state for state in ours if state.final), key=finished_at)
        for state in self._added:
            entry = entry_of(state.folder)
            self._seen[entry] = state
            self._index.finished.append(entry)
            if not is_reported(state):
                self._index.unreported.append(entry)
        self.active = [state for state in self.open if state.active]
        self.total = len(self.open) + len(self._index.finished)

    def finished(self) -> Iterator[TaskState]:
        """The finished tasks, latest ending first."""
        return filter(None, map(self._state, reversed(self._index.finished)))

    def unreported(self) -> Iterator[TaskState]:
        """Endings that no caller has been told of, latest first."""
        told = set()
        try:
            for entry in reversed(self._index.unreported):
                state = self._state(entry)
                if state is None or is_reported(state):
                    told.add(entry)
                elif state.final:
                    yield state
        finally:
            if told:
                self._index.unreported = [entry for entry in self._index.unreported if entry not in told]

    def everything(self) -> list[TaskState]:
        """All tasks, oldest first."""
        return sorted([*self.open, *self.finished()], key=started_at)

    def latest(self) -> TaskState:
        recent = list(islice(self.finished(), RECENT))
        if not self.open and not recent:
            raise Refusal("no_such_task", f"There are no tasks in {self._root}.", "Start one, or check --cwd.")
        return max([*self.open, *recent], key=started_at)

    def remember(self) -> None:
        """Saves what was learnt, if nobody else is writing. Nothing depends on it but speed."""
        if not self._index.is_changed():
            return
        try:
            with FolderLock(runs_folder(self._root), wait=False):
                # A task may have been resumed since it was read, and must not be written down as finished.
                if self._index.is_current() and all(_is_unchanged(state) for state in self._added):
                    self._index.save()
        except OSError:
            pass

    def _state(self, entry: str) -> TaskState | None:
        if entry not in self._seen:
            self._seen[entry] = observe(self._index.folder(entry))
        return self._seen[entry]


def is_reported(state: TaskState) -> bool:
    return ENDING in reported(state.attempt_folder)


def started_at(state: TaskState) -> float:
    if state.task is None:
        return 0.0
    return state.task.attempt.started_at


def finished_at(state: TaskState) -> float:
    if state.task is None:
        return 0.0
    return state.task.attempt.finished_at or 0.0


def _is_unchanged(state: TaskState) -> bool:
    now = read(state.folder)
    return now is not None and now.task == state.task
