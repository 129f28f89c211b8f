"""Where a task really is. The record says what was last written; the lock says whether a launcher lives."""

import os

from csa.errors import Refusal
from csa.store.index import Index
from csa.store.layout import ON_FINISH_DUE, WAKE_DUE, TaskFolder, find_task
from csa.store.locks import FolderLock, is_held
from csa.store.records import DamagedRecord, ForeignRecord, load_task
from csa.system.process import can_see, is_alive
from csa.system.text import some
from csa.types.notes import call, note, text_of
from csa.types.status import Reason, Status
from csa.types.task import Task


class TaskState:
    """A task as it was just read: its record, and whether a launcher is at work on it."""

    def __init__(self, folder: TaskFolder, task: Task | None, *, active: bool, error: str | None = None) -> None:
        self.folder = folder
        # None when the record is damaged.
        self.task = task
        self.active = active
        self.error = error
        # Whether its ending has been written down.
        self.final = task is not None and not active
        # Another program made the folder, and csa leaves it alone.
        self.foreign = False
        # Whether the reader saw it running a moment ago.
        self.has_just_ended = False

    @property
    def status(self) -> Status:
        if self.task is None:
            return Status.UNKNOWN
        return self.task.attempt.status

    @property
    def attempt_folder(self) -> str:
        return self.folder.attempt(self.number or 1)

    @property
    def number(self) -> int | None:
        """That of the latest attempt."""
        if self.task is None:
            return None
        return self.task.attempt.number

    def readable(self) -> Task:
        if self.task is None:
            raise Refusal("damaged_record", self.error or "The record is damaged.", damaged_hint(self))
        return self.task


def damaged_hint(state: TaskState) -> str:
    if state.foreign:
        return "csa leaves it alone. Use the program that made it, and another id for a new task."
    if state.active:
        return f"Its launcher is alive: wait, or run `csa cancel --task {state.folder.id}`."
    return f"Use a new task id, or free this one with `csa clean --task {state.folder.id} --discard`."


def observe(folder: TaskFolder, *, insist: bool = False) -> TaskState | None:
    """Reads a task, and finishes it if its launcher has died. None if the task is gone.

    `insist` is for verbs that act on the task: they finish it even from another PID namespace.
    """
    state = read(folder)
    if state is not None and _is_lost(state):
        try:
            # Whoever resumes or finishes a task holds this lock, so what is read under it is settled.
            with FolderLock(folder.path):
                state = read(folder)
                if state is not None and _is_lost(state):
                    state = _finish(state, insist)
        except FileNotFoundError:
            return None
    if state is not None and _owes_notice(state, insist):
        from csa.tasks.late_notices import notify_in_background  # `status` does without `subprocess`.

        notify_in_background(folder, state.readable())
    return state


def require(root: str, task_id: str, *, insist: bool = False, foreign: bool = False) -> TaskState:
    """`observe`, for a task that has to exist. `foreign` accepts a folder that another program made."""
    folder = find_task(root, task_id)
    state = observe(folder, insist=insist) if folder else None
    if state is None:
        raise Refusal("no_such_task", f"There is no task {task_id} in {root}.", _existing_tasks(root))
    if state.foreign and not foreign:
        raise Refusal("foreign_run", state.error or "", damaged_hint(state))
    return state


def _existing_tasks(root: str) -> str:
    index = Index(root)
    # With no ending in the index, a task is recent or still runs.
    folders = [*index.align(), *map(index.folder, reversed(index.finished))]
    hint = "See `csa list`, and check --cwd."
    if not folders:
        return hint
    return f"The tasks are {some([folder.id for folder in folders], limit=10)}. {hint}"


def read(folder: TaskFolder) -> TaskState | None:
    """The state as it stands, with nothing finished."""
    try:
        task = load_task(folder)
        held = is_held(folder.lock)
        if held != (task.attempt.status is Status.RUNNING):
            task = load_task(folder)
            held = is_held(folder.lock)
        if not held and task.attempt.apply:
            # With --apply the ending is stored more than once, so what was read before the lock came free may be old.
            task = load_task(folder)
    except DamagedRecord as error:
        if not os.path.isdir(folder.path):
            return None
        state = TaskState(folder, None, active=is_held(folder.lock), error=str(error))
        # A held lock with no record is a task of ours whose launcher is about to put its files back.
        if isinstance(error, ForeignRecord) and (not state.active or os.path.exists(folder.record)):
            state.foreign, state.active = True, False
        return state
    if held:
        # Whatever the file says: a worker's command could have written it.
        task.attempt.status = Status.RUNNING
    # The launcher outlives its lock when a command deletes the lock file.
    is_at_work = task.attempt.status is Status.RUNNING and is_alive(task.attempt.launcher)
    return TaskState(folder, task, active=held or is_at_work)


def _is_lost(state: TaskState) -> bool:
    return state.status is Status.RUNNING and not state.active


def _owes_notice(state: TaskState, insist: bool) -> bool:
    """Whether the launcher died before it had told others of the ending, and this process can."""
    if state.task is None or not state.final or not state.task.attempt.notifies:
        return False
    is_due = any(os.path.exists(f"{state.attempt_folder}/{name}") for name in (WAKE_DUE, ON_FINISH_DUE))
    return is_due and not is_alive(state.task.attempt.launcher) and _can_finish(state, insist)


def _can_finish(state: TaskState, insist: bool) -> bool:
    return os.access(state.folder.path, os.W_OK) and (insist or can_see(state.readable().attempt.launcher))


def _finish(state: TaskState, insist: bool) -> TaskState:
    folder, task = state.folder, state.readable()
    obstacle = "this process cannot write to the repository, or cannot see the run's processes"
    if _can_finish(state, insist):
        from csa.launcher.finish import finish_lost  # `status` does without the launcher.

        try:
            finish_lost(folder, task)
            return state
        except OSError as error:
            obstacle = f"the record cannot be written ({error.strerror})"
        except Exception as error:
            # One task that cannot be finished must not take every verb down with it.
            return TaskState(
                folder, None, active=False, error=f"Its launcher is gone, and it cannot be finished: {error}"
            )
    attempt = task.attempt
    attempt.status = Status.INTERRUPTED
    attempt.reason = Reason.LAUNCHER_LOST
    attempt.launcher_lost = True
    attempt.error = f"The launcher is gone. This status is provisional, because {obstacle}."
    template = "Run {0} where the task was started, or settle it with {1}."
    attempt.hint_notes = [note("provisional", template, call("status"), call("cancel", "--task", folder.id))]
    attempt.hint = text_of(attempt.hint_notes)
    state.final = False
    return state
