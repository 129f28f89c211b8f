"""Handing an attempt to a new launcher process."""

import os
import subprocess
from contextlib import suppress

from csa.borrowing.view import View
from csa.providers.base import Brief
from csa.store.layout import TaskFolder
from csa.system.files import json_bytes, write_all
from csa.system.process import python_main
from csa.types.record import Record
from csa.types.task import Task


class Job(Record):
    """`prompt` is the caller's, and `opening` what the worker is sent. `lock` and `inbox` are open descriptors.

    An `attached` attempt is stopped when the process that started it dies.
    """

    root: str
    task: Task
    program: str
    prompt: str
    opening: str
    lock: int
    inbox: int
    attached: bool
    # On the monotonic clock, which all processes share. It is set before the task's tree is made.
    deadline: float = 0.0
    view: View | None = None

    @property
    def descriptors(self) -> tuple[int, ...]:
        return self.lock, self.inbox, *(self.view.descriptors if self.view else ())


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


def start_launcher(folder: TaskFolder, job: Job) -> subprocess.Popen[bytes]:
    """Returns once `--setup` or the worker has been spawned, or the attempt has ended without either."""
    try:
        with open(f"{folder.attempt(job.task.attempt.number)}/launcher.log", "ab") as log:
            launcher = subprocess.Popen(
                [*python_main("csa.tasks.launcher_main"), folder.id],
                cwd="/",
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                pass_fds=job.descriptors,
                start_new_session=True,
            )
    finally:
        for descriptor in job.descriptors:
            os.close(descriptor)
    assert launcher.stdin is not None and launcher.stdout is not None
    with suppress(BrokenPipeError):
        write_all(launcher.stdin.fileno(), json_bytes(job.to_json()))
    if not job.attached:
        launcher.stdin.close()
    with launcher.stdout:
        launcher.stdout.read()
    return launcher
