"""Why Claude's turn ended."""

import time

from csa.events import Report
from csa.model import Reason
from csa.providers.base import Message
from csa.providers.failures import BY_STATUS

BY_SUBTYPE = {
    "error_max_turns": Reason.MAX_TURNS,
    "error_max_budget_usd": Reason.BUDGET,
    "error_max_structured_output_retries": Reason.NO_STRUCTURED_OUTPUT,
}
BY_API_ERROR = {
    "authentication_failed": Reason.AUTH,
    "model_not_found": Reason.MODEL_NOT_FOUND,
    "rate_limit": Reason.RATE_LIMIT,
}


def to_report(result: Message, api_error: str | None, resets_at: float | None) -> Report:
    """An HTTP error arrives with the subtype `success`, so only `is_error: false` makes that a success."""
    text, turns, cost = result.get("result"), result.get("num_turns"), result.get("total_cost_usd")
    report = Report(
        text=text if isinstance(text, str) else None,
        structured_output=result.get("structured_output"),
        num_turns=turns if type(turns) is int else None,
        cost_usd=round(cost, 6) if type(cost) in (int, float) and cost is not None else None,
    )
    if result.get("subtype") != "success" or result.get("is_error") is not False:
        errors = "; ".join(map(str, result.get("errors") or []))
        report.error = errors or report.text or f"Claude ended with {result.get('subtype')}."
        report.reason = _reason(result, api_error, report.error)
        if report.reason is Reason.RATE_LIMIT and resets_at:
            report.error += time.strftime(" The limit resets at %Y-%m-%dT%H:%M:%SZ.", time.gmtime(resets_at))
    return report


def _reason(result: Message, api_error: str | None, error: str) -> Reason:
    ending = str(result.get("terminal_reason"))
    if result.get("subtype") in BY_SUBTYPE:
        return BY_SUBTYPE[result["subtype"]]
    if ending == "api_error" or result.get("api_error_status"):
        return BY_STATUS.get(result.get("api_error_status") or 0) or BY_API_ERROR.get(api_error or "", Reason.API_ERROR)
    if ending.startswith("aborted"):
        return Reason.WORKER_DIED
    return Reason.SESSION_LOST if "No conversation found" in error else Reason.WORKER_ERROR
