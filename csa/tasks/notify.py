"""Telling others that an attempt has ended: `--wake` and `--on-finish`."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from typing import Any

from csa.errors import Refusal
from csa.providers.find_program import path_for
from csa.providers.shell import runner
from csa.store.layout import ON_FINISH_LOG, TaskFolder
from csa.system.files import json_bytes, write_all, write_atomically
from csa.system.process import python_main
from csa.system.temporary import memory_file
from csa.tasks.config import standing_config
from csa.tasks.describe import describe_result
from csa.tasks.reconcile import TaskState
from csa.types.task import Task

NOT_RUN = b"csa: --on-finish was not run. The launcher was lost, and the MCP server takes no command from a record.\n"
WAKE_SECONDS = 60
# The `--on-finish` commands that this process was given itself. None where any that a record names may run.
_trusted_commands: set[str] | None = None


def distrust_stored_commands() -> None:
    """For a process that serves a sandboxed caller. That caller can write a record, and must not gain a command by it.

    It matters only for an attempt whose launcher was lost, since a launcher has its command in memory.
    """
    global _trusted_commands
    _trusted_commands = set()


def trust_command(command: str) -> None:
    if _trusted_commands is not None:
        _trusted_commands.add(command)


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
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            subprocess.run(argv, cwd="/", env=environment, timeout=WAKE_SECONDS, check=True, **streams)
        except (Refusal, OSError, subprocess.SubprocessError) as error:
            log.write(f"csa: the thread could not be woken: {error}\n".encode())


def _run_command(state: TaskState, task: Task, command: str) -> None:
    folder = state.folder
    record = memory_file()
    write_all(record, json_bytes(describe_result(state)))
    os.lseek(record, 0, os.SEEK_SET)
    callers_folder = folder.callers_folder(task)
    cwd = callers_folder if os.path.isdir(callers_folder) else folder.root
    with suppress(OSError), open(f"{state.attempt_folder}/{ON_FINISH_LOG}", "wb") as log:
        done = subprocess.run([*runner(None), command], cwd=cwd, stdin=record, stdout=log, stderr=log)
        if done.returncode != 0:
            log.write(f"csa: --on-finish exited with code {done.returncode}.\n".encode())


def notify_in_background(folder: TaskFolder, task: Task) -> None:
    """For a verb that has just ended a lost attempt, and should not wait for somebody else's command."""
    command = task.attempt.on_finish
    if command is not None and not _is_trusted(command, folder.root):
        with suppress(OSError):
            write_atomically(f"{folder.attempt(task.attempt.number)}/{ON_FINISH_LOG}", NOT_RUN, durable=False)
        task = task.copy(attempts=[*task.attempts[:-1], task.attempt.copy(on_finish=None)])
    argv = [*python_main("csa.tasks.notify"), folder.root, folder.provider, folder.id]
    quiet = subprocess.DEVNULL
    with suppress(OSError):
        # The record goes along, since the one on disk may have been resumed or rewritten by the time it is read.
        subprocess.run(
            argv, cwd="/", input=json_bytes(task.to_json()), stdout=quiet, stderr=quiet, start_new_session=True
        )


def _is_trusted(command: str, root: str) -> bool:
    if _trusted_commands is None or command in _trusted_commands:
        return True
    try:
        return command == standing_config(root, {}, []).get("on_finish")
    except Refusal:
        return False


def main() -> None:
    root, provider, task_id = sys.argv[1:]
    task = Task.from_json(json.load(sys.stdin.buffer))
    if os.fork() == 0:
        notify(TaskFolder(root, provider, task_id), task)
