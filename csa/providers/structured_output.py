"""Ending a turn for providers whose structured output csa checks itself."""

import json
import math
import re

from csa.providers.json_schema import violation
from csa.types.events import Report
from csa.types.status import Reason

ANSWER_TOOL = "StructuredOutput"
CORRECTIONS = 2
CONTINUATIONS = 3
CUT_OFF = "The worker's reply was cut off at the model's output limit."


class OutputChecker:
    """Makes the report of a turn, and says what to tell a worker whose answer is wrong or unfinished."""

    def __init__(self, schema: dict[str, object] | None) -> None:
        self._schema = schema
        self._corrections_left = CORRECTIONS
        self._continuations_left = CONTINUATIONS
        self._begun = ""

    def cut_off(self, text: str) -> Report:
        """The report of a turn that ended at the output limit. The text is kept as the start of the answer."""
        self._begun += text
        return Report(Reason.WORKER_ERROR, CUT_OFF, self._begun)

    def work_resumed(self) -> None:
        """Forgets the answer so far, since what comes before a tool call is not the answer."""
        self._begun = ""

    def report_texts(self, texts: list[str]) -> Report:
        """The report of a turn that went well, and whose structured output is in its last messages."""
        whole = "\n".join(texts)
        for text in (self._begun + whole, *reversed(texts)):
            output = json_in(text)
            if output is not None:
                return self.report(whole, output)
        return self.report(whole, None)

    def report(self, text: str | None, output: object) -> Report:
        """The report of a turn that the provider says went well."""
        text = (self._begun + (text or "")) or None
        self._begun = ""
        if self._schema is None:
            return Report(text=text or "")
        if not isinstance(output, dict):
            return Report(Reason.NO_STRUCTURED_OUTPUT, "The worker gave no structured output.", text)
        if problem := violation(output, self._schema):
            return Report(Reason.NO_STRUCTURED_OUTPUT, f"The structured output breaks the schema: {problem}.", text)
        return Report(text=text or json.dumps(output), structured_output=output)

    def correction(self, report: Report) -> str | None:
        """What to tell the worker, if it deserves another try."""
        if report.error == CUT_OFF and self._continuations_left:
            self._continuations_left -= 1
            # Some CLIs drop the unfinished reply from the conversation, so it is quoted.
            return f"Your reply was cut off at the output limit. Go on from where it stops:\n\n{self._begun}"
        if report.reason is not Reason.NO_STRUCTURED_OUTPUT or not self._corrections_left:
            return None
        self._corrections_left -= 1
        return f"{report.error} Give your answer again, as structured output that satisfies the schema."


def ask_for_json(schema: dict[str, object] | None) -> str:
    """What to add to the instructions where the structured output is taken from the final message."""
    if schema is None:
        return ""
    return f" Give it as your final message: one JSON object and nothing else, to this schema: {json.dumps(schema)}"


def json_in(text: str | None) -> object:
    """The final message as JSON, or the one fenced block in it. None if it is neither."""
    text = text or ""
    blocks = re.findall(r"^```(?:json)?\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)
    if len(blocks) == 1:
        text = blocks[0]
    try:
        return json.loads(text, parse_constant=_finite, parse_float=_finite)
    except (ValueError, RecursionError):
        return None


def _finite(number: str) -> float:
    if not math.isfinite(float(number)):
        raise ValueError(f"{number} is not a JSON number")
    return float(number)
