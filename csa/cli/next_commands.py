"""Commands for the caller to paste: answering a request, and taking a session over."""

import os
import sys

from csa.tasks.describe import describe_pending
from csa.tasks.reconcile import TaskState


def answerable(states: list[TaskState]) -> list[dict[str, object]]:
    """The pending requests, each with the command that allows it."""
    requests = []
    for state in states:
        for request in describe_pending(state):
            requests.append({**request, "respond": _respond_command(state, request["id"])})
    return requests


def take_over_command(state: TaskState) -> str | None:
    """The command that opens a finished task's session in the provider's own CLI, if it has one to open."""
    task = state.task
    if task is None or task.session_id is None or state.active:
        return None
    workdir = state.folder.workdir(task)
    if not os.path.isdir(workdir) or not any(attempt.answered for attempt in task.attempts):
        return None
    import shlex

    from csa.providers import load_provider

    words = load_provider(task.provider).take_over(task.session_id, state.folder.path)
    return f"cd {shlex.quote(workdir)} && {shlex.join(words)}"


def _respond_command(state: TaskState, request_id: str) -> str:
    import shlex

    from csa.tasks.paths import is_on_windows_drive

    words = [*_program(), "respond", "--cwd", state.folder.root]
    if is_on_windows_drive(state.folder.root):
        words.append("--allow-windows-fs")
    return shlex.join([*words, "--task", state.folder.id, "--request", request_id, "allow"])


def _program() -> list[str]:
    """csa, in the form in which it was called."""
    script = os.path.abspath(sys.argv[0])
    if os.path.basename(script) == "csa.py":
        return ["python3", script]
    if os.path.basename(script) == "csa":
        return [script]
    return [sys.executable, "-m", "csa"]
