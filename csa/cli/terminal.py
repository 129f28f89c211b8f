"""A foreground run's progress line and permission prompts. Without a terminal it does nothing."""

import os
import select
import sys
import termios
from contextlib import suppress

from csa.cli.status_text import doing, request_text
from csa.cli.style import cut_to, duration, terminal_columns
from csa.errors import Refusal
from csa.system.text import harmless, one_line
from csa.tasks.control import respond
from csa.tasks.describe import describe, describe_pending
from csa.tasks.reconcile import TaskState
from csa.types.permission import PermissionResponse

QUESTION = "Allow? [y]es, [a]lways in this task, [n]o (and why, if you like): "
CLEAR_LINE = "\r\x1b[K"
PREVIEW_LINES = 12


class Terminal:
    def __init__(self) -> None:
        self._keyboard: int | None = None
        self._shown = sys.stderr.isatty()
        self._draws = self._shown and os.environ.get("TERM") != "dumb"
        self._asking: str | None = None

    def __enter__(self) -> "Terminal":
        if self._shown:
            # Not stdin, which may have carried the prompt.
            with suppress(OSError):
                self._keyboard = os.open(os.ttyname(sys.stderr.fileno()), os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
        return self

    def __exit__(self, *_: object) -> None:
        if self._draws:
            self._say(CLEAR_LINE)
        if self._keyboard is not None:
            os.close(self._keyboard)

    def listening_on(self) -> int | None:
        return self._keyboard if self._asking is not None else None

    def update(self, state: TaskState) -> None:
        if not self._shown:
            return
        task = describe(state)
        pending = {request["id"]: request for request in describe_pending(state)}
        if self._asking is not None and self._asking not in pending:
            self._say("\nIt was settled elsewhere.\n")
            self._asking = None
        if self._asking is not None:
            self._listen(state, self._asking)
        elif pending and self._has_keyboard():
            self._ask(next(iter(pending.values())))
        elif self._draws and state.active:
            line = one_line(f"{task['task']}  {duration(task['elapsed_s'])}  {doing(task)}")
            self._say(CLEAR_LINE + cut_to(line, (terminal_columns(2) or 80) - 1))

    def _has_keyboard(self) -> bool:
        """A job in the background would be stopped for reading."""
        try:
            return self._keyboard is not None and os.tcgetpgrp(self._keyboard) == os.getpgrp()
        except OSError:
            return self._keyboard is not None

    def _ask(self, request: dict[str, object]) -> None:
        assert self._keyboard is not None
        # What was typed before the question was shown is no answer to it.
        with suppress(termios.error):
            termios.tcflush(self._keyboard, termios.TCIFLUSH)
        self._asking = str(request["id"])
        self._say(f"{CLEAR_LINE if self._draws else ''}{request_text(request)}\n{_preview(request)}{QUESTION}")

    def _listen(self, state: TaskState, request_id: str) -> None:
        if self._keyboard is None or not select.select([self._keyboard], [], [], 0)[0]:
            return
        try:
            typed = os.read(self._keyboard, 4096).decode(errors="replace")
        except BlockingIOError:
            return
        except OSError:
            typed = ""
        response = _parse(typed or "no")
        if response is None:
            self._say(QUESTION)
            return
        self._asking = None
        try:
            respond(state, request_id, response, "terminal")
        except Refusal as refusal:
            self._say(f"{one_line(refusal.message)}\n")

    def _say(self, text: str) -> None:
        with suppress(OSError):
            os.write(sys.stderr.fileno(), text.encode())


def _parse(typed: str) -> PermissionResponse | None:
    word, _, why = typed.strip().partition(" ")
    if word.lower() in ("n", "no"):
        return PermissionResponse("deny", message=why.strip() or None)
    scope = {"y": "once", "yes": "once", "a": "session", "always": "session"}.get(typed.strip().lower())
    return PermissionResponse("allow", scope) if scope else None


def _preview(request: dict[str, object]) -> str:
    """The input of a call that is not a command, such as the text that an edit would write."""
    raw = request["raw"]
    if request["command"] or not isinstance(raw, dict):
        return ""
    blocks = []
    for key, value in raw.items():
        lines = harmless(str(value)).split("\n")
        shown = [*lines[:PREVIEW_LINES], *(["..."] if len(lines) > PREVIEW_LINES else [])]
        blocks.append(f"  {one_line(key)}: " + "\n    | ".join(shown) + "\n")
    return "".join(blocks)
