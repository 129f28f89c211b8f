"""Giving the notices that a lost launcher owed, in a process of their own: a verb should not wait for them."""

import os
import subprocess
from contextlib import suppress

from csa.errors import Refusal
from csa.store.layout import ON_FINISH_DUE, ON_FINISH_LOG, TaskFolder
from csa.system.files import json_bytes, write_atomically
from csa.system.process import python_main
from csa.tasks.config import standing_config
from csa.types.task import Task

NOT_RUN = b"csa: --on-finish was not run. The launcher was lost, and the MCP server takes no command from a record.\n"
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


def notify_in_background(folder: TaskFolder, task: Task) -> None:
    command, path = task.attempt.on_finish, folder.attempt(task.attempt.number)
    if command is not None and not _is_trusted(command, folder.root):
        with suppress(OSError):
            os.unlink(f"{path}/{ON_FINISH_DUE}")
            write_atomically(f"{path}/{ON_FINISH_LOG}", NOT_RUN, durable=False)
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
