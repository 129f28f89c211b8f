"""A foreground run's progress line and permission prompts, for a stderr that is a terminal."""

import os
import select
import sys
import termios
from contextlib import suppress
from typing import Any

from csa.cli.request_text import request_text
from csa.cli.status_text import doing
from csa.cli.style import cut_to, dollars, duration, terminal_columns
from csa.errors import Refusal
from csa.system.files import write_all
from csa.system.text import one_line
from csa.tasks.control import respond
from csa.tasks.describe import describe, describe_pending
from csa.tasks.reconcile import TaskState
from csa.types.permission import PermissionResponse

QUESTION = "Allow? [y]es, [a]lways in this task, [n]o (and why, if you like): "
CLEAR_LINE = "\r\x1b[K"
# Below this, the progress line leaves out the word "round".
NARROW = 60


class Terminal:
    def __init__(self) -> None:
        self._keyboard: int | None = None
        self._can_redraw = os.environ.get("TERM") != "dumb"
        # The id of the request whose question is on the screen.
        self._asking: str | None = None
        self._has_named_task = False
        self._last_stage = ""

    def __enter__(self) -> "Terminal":
        # Not stdin, which may have carried the prompt.
        with suppress(OSError):
            self._keyboard = os.open(os.ttyname(sys.stderr.fileno()), os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
        return self

    def __exit__(self, *_: object) -> None:
        self._clear_line()
        if self._keyboard is not None:
            os.close(self._keyboard)

    def listening_on(self) -> int | None:
        """The keyboard's descriptor, while a question awaits its answer."""
        if self._asking is None:
            return None
        return self._keyboard

    def update(self, state: TaskState) -> None:
        if state.active and not self._has_named_task:
            self._say(f"{state.folder.id} (Ctrl-C stops)\n")
            self._has_named_task = True
        pending = {request["id"]: request for request in describe_pending(state)}
        if self._asking is not None and self._asking not in pending:
            self._say("\nIt was settled elsewhere.\n")
            self._asking = None
        if self._asking is not None:
            self._listen(state, self._asking)
        elif pending and self._has_keyboard():
            self._ask(state, next(iter(pending.values())))
        elif state.active and state.task is not None:
            self._show_progress(describe(state), state.task.attempt.rounds)

    def _show_progress(self, task: dict[str, Any], most_rounds: int) -> None:
        columns = terminal_columns(2) or 80
        stage = str(task["phase"])
        if most_rounds > 1 and task["rounds"]:
            stage = f"{task['rounds']}/{most_rounds} {stage}"
            if columns >= NARROW:
                stage = f"round {stage}"
        parts = [stage, duration(task["elapsed_s"])]
        if task["cost_usd"] is not None:
            parts.append(dollars(task["cost_usd"]))
        line = cut_to(one_line("  ".join([*parts, doing(task)])), columns - 1)
        if self._can_redraw:
            self._say(CLEAR_LINE + line)
        elif stage != self._last_stage:
            self._say(f"{line}\n")
        self._last_stage = stage

    def _has_keyboard(self) -> bool:
        """A job in the background would be stopped for reading."""
        if self._keyboard is None:
            return False
        try:
            return os.tcgetpgrp(self._keyboard) == os.getpgrp()
        except OSError:
            # It is not the controlling terminal, so job control does not apply.
            return True

    def _ask(self, state: TaskState, request: dict[str, Any]) -> None:
        assert self._keyboard is not None
        text = request_text(state, request)
        # What was typed before the question was shown is no answer to it.
        with suppress(termios.error):
            termios.tcflush(self._keyboard, termios.TCIFLUSH)
        self._asking = request["id"]
        self._clear_line()
        self._say(f"{text}\n{QUESTION}")

    def _listen(self, state: TaskState, request_id: str) -> None:
        if self._keyboard is None or not select.select([self._keyboard], [], [], 0)[0]:
            return
        try:
            typed = os.read(self._keyboard, 4096).decode(errors="replace")
        except BlockingIOError:
            return
        except OSError:
            typed = ""
        # The end of the input, as from Ctrl-D, is a no.
        response = _parse_answer(typed or "no")
        if response is None:
            self._say(QUESTION)
            return
        self._asking = None
        try:
            respond(state, request_id, response, "terminal")
        except Refusal as refusal:
            self._say(f"{one_line(refusal.message)}\n")

    def _clear_line(self) -> None:
        if self._can_redraw:
            self._say(CLEAR_LINE)

    def _say(self, text: str) -> None:
        with suppress(OSError):
            write_all(sys.stderr.fileno(), text.encode())


def _parse_answer(typed: str) -> PermissionResponse | None:
    word, _, why = typed.strip().partition(" ")
    word = word.lower()
    if word in ("n", "no"):
        return PermissionResponse("deny", message=why.strip() or None)
    if word in ("y", "yes") and not why:
        return PermissionResponse("allow")
    if word in ("a", "always") and not why:
        return PermissionResponse("allow", "session")
    return None
