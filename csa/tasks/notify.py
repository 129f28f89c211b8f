"""Telling others that an attempt has ended: `--wake` and `--on-finish`."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from typing import IO, Any

from csa.errors import Refusal
from csa.launcher.descendants import TERM_GRACE_SECONDS
from csa.providers.codex.wake import wake_command
from csa.providers.find_program import path_for
from csa.providers.shell import runner
from csa.store.layout import ON_FINISH_DUE, ON_FINISH_LOG, WAKE_DUE, TaskFolder
from csa.system.files import json_bytes, remove_tree, write_all
from csa.system.temporary import memory_file
from csa.tasks.describe import describe_result
from csa.tasks.reconcile import TaskState
from csa.types.task import Task

WAKE_SECONDS = 60


def notify(folder: TaskFolder, task: Task) -> None:
    """Call once the ending is stored and the task's lock is free, so that the command can use csa on the task.

    From here on, Ctrl-C and SIGTERM end the notice that is being given, and call off the rest.
    """
    state = TaskState(folder, task, active=False)
    with suppress(KeyboardInterrupt):
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.default_int_handler)
        # The thread first, since the user's command may take any time.
        if task.attempt.wake and task.attempt.thread is not None:
            _wake(state, task.attempt.thread)
        if task.attempt.on_finish is not None:
            _run_command(state, task, task.attempt.on_finish)
    for name in (WAKE_DUE, ON_FINISH_DUE):
        remove_tree(f"{state.attempt_folder}/{name}")


def _wake(state: TaskState, thread: str) -> None:
    with suppress(OSError), open(f"{state.attempt_folder}/wake.log", "ab") as log:
        try:
            argv = wake_command(
                thread, state.folder.id, state.status, has_tools=state.readable().attempt.thread_has_tools
            )
            environment = {**os.environ, "PATH": path_for(argv[0])}
            due = f"{state.attempt_folder}/{WAKE_DUE}"
            if code := _run_once(due, argv, log, WAKE_SECONDS, cwd="/", env=environment, stdin=subprocess.DEVNULL):
                raise subprocess.CalledProcessError(code, argv)
        except (Refusal, OSError, subprocess.SubprocessError) as error:
            log.write(f"csa: the thread could not be woken: {error}\n".encode())


def _run_command(state: TaskState, task: Task, command: str) -> None:
    folder = state.folder
    record = memory_file()
    write_all(record, json_bytes(describe_result(state)))
    os.lseek(record, 0, os.SEEK_SET)
    callers_folder = folder.callers_folder(task)
    cwd = callers_folder if os.path.isdir(callers_folder) else folder.root
    with suppress(OSError), open(f"{state.attempt_folder}/{ON_FINISH_LOG}", "ab") as log:
        due = f"{state.attempt_folder}/{ON_FINISH_DUE}"
        try:
            if code := _run_once(due, [*runner(None), command], log, None, cwd=cwd, stdin=record):
                log.write(f"csa: --on-finish exited with code {code}.\n".encode())
        except KeyboardInterrupt:
            log.write(b"csa: --on-finish was stopped by a signal.\n")
            raise


def _run_once(due: str, argv: list[str], log: IO[bytes], seconds: float | None, **options: Any) -> int | None:
    """Returns the exit code, or None if somebody else has given the notice.

    It is the new process that removes the file `due`, so that no death of this one can come between that and its start.
    """
    try:
        process = subprocess.Popen(
            argv, stdout=log, stderr=log, start_new_session=True, preexec_fn=lambda: os.unlink(due), **options
        )
    except subprocess.SubprocessError:
        return None
    try:
        return process.wait(seconds)
    except (KeyboardInterrupt, subprocess.TimeoutExpired):
        _end_group(process)
        raise


def _end_group(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGTERM)
        with suppress(KeyboardInterrupt, subprocess.TimeoutExpired):
            process.wait(TERM_GRACE_SECONDS)
        os.killpg(process.pid, signal.SIGKILL)


def main() -> None:
    root, provider, task_id = sys.argv[1:]
    task = Task.from_json(json.load(sys.stdin.buffer))
    if os.fork() == 0:
        notify(TaskFolder(root, provider, task_id), task)
