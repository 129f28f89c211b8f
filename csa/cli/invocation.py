"""Commands that can be pasted back, in the form in which csa was called."""

import os
import sys

from csa.tasks.describe import describe_pending
from csa.tasks.reconcile import TaskState

MAX_FOREIGN = 10


def answerable(states: list[TaskState]) -> list[dict[str, object]]:
    """The pending requests, each with the command that allows it."""
    return [
        {**request, "respond": _respond_command(state, request["id"])}
        for state in states
        for request in describe_pending(state)
    ]


def foreign_json(states: list[TaskState]) -> dict[str, object]:
    """The field that names other programs' run folders, if there are any."""
    if not states:
        return {}
    named = [{"task": state.folder.id, "error": state.error} for state in states[:MAX_FOREIGN]]
    return {"foreign": named, "foreign_total": len(states)}


def _respond_command(state: TaskState, request_id: str) -> str:
    import shlex

    from csa.tasks.paths import is_on_windows_drive

    root = state.folder.root
    where = ["--cwd", root, *(["--allow-windows-fs"] if is_on_windows_drive(root) else [])]
    return shlex.join([*_program(), "respond", *where, "--task", state.folder.id, "--request", request_id, "allow"])


def _program() -> list[str]:
    script = os.path.abspath(sys.argv[0])
    if os.path.basename(script) == "csa.py":
        return ["python3", script]
    return [script] if os.path.basename(script) == "csa" else [sys.executable, "-m", "csa"]
