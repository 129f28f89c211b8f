"""Ending a turn for providers whose structured output csa checks itself."""

import json
import math
import re

from csa.events import Report
from csa.model import Reason
from csa.providers.schema import violation

ANSWER_TOOL = "StructuredOutput"
CORRECTIONS = 2


class Examiner:
    def __init__(self, schema: dict[str, object] | None) -> None:
        self._schema = schema
        self._corrections_left = CORRECTIONS

    def report(self, text: str | None, output: object) -> Report:
        """For a turn that the provider says went well."""
        if self._schema is None:
            return Report(text=text or "")
        if not isinstance(output, dict):
            return Report(Reason.NO_STRUCTURED_OUTPUT, "The worker gave no structured output.", text)
        if problem := violation(output, self._schema):
            return Report(Reason.NO_STRUCTURED_OUTPUT, f"The structured output breaks the schema: {problem}.", text)
        return Report(text=text or json.dumps(output), structured_output=output)

    def correction(self, report: Report) -> str | None:
        """What to tell the worker, if it deserves another try."""
        if report.reason is not Reason.NO_STRUCTURED_OUTPUT or not self._corrections_left:
            return None
        self._corrections_left -= 1
        return f"{report.error} Give your answer again, as structured output that satisfies the schema."


def ask_for_json(schema: dict[str, object]) -> str:
    """For a provider that takes the structured output from the final message."""
    return f"Give it as your final message: one JSON object and nothing else, to this schema: {json.dumps(schema)}"


def json_in(text: str | None) -> object:
    """The final message as JSON, or the one fenced block in it. None if it is neither."""
    blocks = re.findall(r"^```(?:json)?\n(.*?)^```$", text or "", re.DOTALL | re.MULTILINE)
    try:
        return json.loads(blocks[0] if len(blocks) == 1 else text or "", parse_constant=_finite, parse_float=_finite)
    except (ValueError, RecursionError):
        return None


def _finite(number: str) -> float:
    if not math.isfinite(float(number)):
        raise ValueError(f"{number} is not a JSON number")
    return float(number)
