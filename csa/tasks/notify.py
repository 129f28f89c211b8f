"""Telling others that an attempt has ended: `--wake` and `--on-finish`."""

import os
import subprocess
import sys
from contextlib import suppress

from csa.errors import Refusal
from csa.providers.find_program import path_for
from csa.providers.shell import runner
from csa.store.layout import TaskFolder
from csa.store.records import load_task
from csa.system.files import json_bytes, write_all
from csa.system.process import python_main
from csa.system.temporary import memory_file
from csa.tasks.describe import describe_result
from csa.tasks.reconcile import TaskState
from csa.types.task import Task

LOG_NAME = "on-finish.log"
WAKE_SECONDS = 60


def notify(folder: TaskFolder, task: Task) -> None:
    """Call once the ending is stored and the task's lock is free, so that the command can use csa on the task."""
    state = TaskState(folder, task, active=False)
    # The thread first, since the user's command may take any time.
    if task.attempt.wake and task.attempt.thread is not None:
        _wake(state, task.attempt.thread)
    if task.attempt.on_finish is not None:
        _run_command(state, task, task.attempt.on_finish)


def _wake(state: TaskState, thread: str) -> None:
    from csa.providers.codex.wake import wake_command

    with suppress(OSError), open(f"{state.attempt_folder}/wake.log", "wb") as log:
        try:
            argv = wake_command(thread, state.folder.id, state.status)
            environment = {**os.environ, "PATH": path_for(argv[0])}
            subprocess.run(
                argv, cwd="/", env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log, timeout=WAKE_SECONDS
            )
        except (Refusal, OSError, subprocess.TimeoutExpired) as error:
            log.write(f"csa: the thread could not be woken: {error}\n".encode())


def _run_command(state: TaskState, task: Task, command: str) -> None:
    folder = state.folder
    record = memory_file()
    write_all(record, json_bytes(describe_result(state)))
    os.lseek(record, 0, os.SEEK_SET)
    callers_folder = os.path.normpath(f"{folder.source(task)}/{task.subdir}")
    cwd = callers_folder if os.path.isdir(callers_folder) else folder.root
    with suppress(OSError), open(f"{state.attempt_folder}/{LOG_NAME}", "wb") as log:
        done = subprocess.run([*runner(None), command], cwd=cwd, stdin=record, stdout=log, stderr=log)
        if done.returncode != 0:
            log.write(f"csa: --on-finish exited with code {done.returncode}.\n".encode())


def notify_in_background(folder: TaskFolder, task: Task) -> None:
    """For a verb that has just ended a lost attempt, and should not wait for somebody else's command."""
    argv = [*python_main("csa.tasks.notify"), folder.root, folder.provider, folder.id, str(task.attempt.number)]
    quiet = subprocess.DEVNULL
    with suppress(OSError):
        subprocess.run(argv, cwd="/", stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)


def main() -> None:
    root, provider, task_id, number = sys.argv[1:]
    folder = TaskFolder(root, provider, task_id)
    task = load_task(folder)
    if os.fork() == 0:
        notify(folder, task.copy(attempts=task.attempts[: int(number)]))
