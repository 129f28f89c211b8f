"""An attempt as it is handed to a launcher."""

from csa.providers.base import Brief
from csa.store.layout import TaskFolder
from csa.types.record import Record
from csa.types.task import Task


class Job(Record):
    """All that a launcher is told."""

    root: str
    task: Task
    # The provider's program.
    program: str
    # What the caller wrote, and the first message that the worker is sent.
    prompt: str
    first_message: str
    # Open descriptors, of the task's lock and inbox.
    lock: int
    inbox: int
    # Whether the attempt stops when the process that started it dies.
    attached: bool
    # On the monotonic clock, which all processes share. It is set before the task's tree is made.
    deadline: float = 0.0
    # Whether its programs run in a view, which admission has found that they can.
    has_view: bool = False
    # Whether the worktree's origin was recorded only a moment ago, and so can serve as the baseline too.
    has_fresh_origin: bool = False

    @property
    def descriptors(self) -> tuple[int, ...]:
        return self.lock, self.inbox


def brief_for(folder: TaskFolder, task: Task, number: int) -> Brief:
    return Brief(
        options=task.attempts[number - 1],
        schema=task.schema,
        session_id=task.session_id,
        source=folder.source(task),
        tree=folder.tree(task),
        workdir=folder.workdir(task),
        task_folder=folder.path,
        attempt_folder=folder.attempt(number),
    )
