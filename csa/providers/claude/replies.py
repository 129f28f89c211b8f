"""The model's replies in one turn. Claude's result has only the last one's text, and does not count a fork's."""

from collections.abc import Iterator

from csa.types.events import Fault, Report, WorkerEvent
from csa.types.status import Reason


class Replies:
    def __init__(self, max_turns: int) -> None:
        self._max_turns = max_turns
        self._ids: set[str] = set()
        self._forked = 0
        self._text = ""
        # The replies that were cut off, and that the last one continues.
        self._begun = ""

    def count(self, reply_id: str, *, is_forked: bool) -> Iterator[WorkerEvent]:
        """Each block of a reply comes as a message of its own, under the reply's id."""
        if reply_id in self._ids:
            return
        self._ids.add(reply_id)
        self._text = ""
        self._forked += is_forked
        if self._forked and len(self._ids) > self._max_turns:
            yield Fault(Reason.MAX_TURNS, f"The worker and its skills went past the limit of {self._max_turns} turns.")

    def said(self, text: str) -> None:
        self._text += text

    def ended(self, stop_reason: object) -> None:
        if stop_reason in ("max_tokens", "model_context_window_exceeded"):
            self._begun += self._text
        elif stop_reason in ("tool_use", "refusal"):
            self._begun = ""
        self._text = ""

    def complete(self, report: Report) -> None:
        text = report.text or ""
        # Claude may also ask again from the start, with a higher limit.
        if report.structured_output is None and not text.startswith(self._begun):
            report.text = self._begun + text
        if report.num_turns is not None:
            report.num_turns += self._forked
