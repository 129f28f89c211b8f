"""Waking the Codex thread that started a task."""

import os

from csa.errors import Refusal
from csa.providers.codex.provider import PROVIDER
from csa.providers.find_program import require_program


def calling_thread() -> str | None:
    """The thread whose shell call this is, if it is one."""
    return os.environ.get("CODEX_THREAD_ID") or None


def require_wakeable(thread: str | None) -> None:
    if thread is None:
        message = "--wake needs the Codex thread that is calling, and CODEX_THREAD_ID is not set."
        raise Refusal("bad_option", message, "Pass --no-wake, and wait with `csa result --wait` or use --on-finish.")
    require_program(PROVIDER)


def wake_command(thread: str, task_id: str, status: str, *, has_tools: bool) -> list[str]:
    # The text arrives as if the user had typed it, so it holds nothing that a worker wrote.
    how = f"`csa result --task {task_id}`"
    if has_tools:
        how = "csa's `wait` tool"
    message = f"The csa task {task_id} has ended: {status}. Read it with {how}."
    return [require_program(PROVIDER), "queue", f"--thread={thread}", f"--message={message}"]
