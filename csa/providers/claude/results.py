"""What Claude says of a turn: its replies, why it ended, what it used, and who pays."""

from collections.abc import Iterator

from csa.providers.base import Message
from csa.providers.failures import BY_STATUS, lasting_reason, with_reset
from csa.types.events import Fault, Report, Tokens, WorkerEvent
from csa.types.status import Reason

BY_SUBTYPE = {
    "error_max_turns": Reason.MAX_TURNS,
    "error_max_budget_usd": Reason.BUDGET,
    "error_max_structured_output_retries": Reason.NO_STRUCTURED_OUTPUT,
}
CONTEXT_ENDINGS = ("prompt_too_long", "blocking_limit", "rapid_refill_breaker")
BY_API_ERROR = {
    "authentication_failed": Reason.AUTH,
    "model_not_found": Reason.MODEL_NOT_FOUND,
    "rate_limit": Reason.RATE_LIMIT,
}


def to_report(result: Message, api_error: str | None, resets_at: float | None) -> Report:
    """The report of a turn. An HTTP error has the subtype `success` too, so only `is_error: false` means success."""
    report = Report(structured_output=result.get("structured_output"))
    if isinstance(result.get("result"), str):
        report.text = result["result"]
    if type(result.get("num_turns")) is int:
        report.num_turns = result["num_turns"]
    if type(result.get("total_cost_usd")) in (int, float):
        report.cost_usd = round(result["total_cost_usd"], 6)
    if result.get("subtype") != "success" or result.get("is_error") is not False:
        errors = "; ".join(map(str, result.get("errors") or []))
        report.error = errors or report.text or f"Claude ended with {result.get('subtype')}."
        report.reason = _reason(result, api_error, report.error)
        if report.reason is Reason.RATE_LIMIT:
            report.error, report.resets_at = with_reset(report.error, resets_at), resets_at
    elif result.get("stop_reason") == "refusal":
        report.reason, report.error = Reason.REFUSED, "The model refused to go on."
    return report


def to_tokens(by_model: Message) -> Tokens:
    def total(kind: str) -> int:
        return sum(int(usage.get(kind) or 0) for usage in by_model.values())

    cached = total("cacheReadInputTokens"), total("cacheCreationInputTokens")
    return Tokens(total("inputTokens"), total("outputTokens"), *cached, is_total=True)


def paid_by(account: Message) -> str | None:
    token = account.get("tokenSource", "none")
    if account.get("apiProvider", "firstParty") != "firstParty":
        return str(account["apiProvider"])
    if account.get("subscriptionType"):
        return "subscription"
    if account.get("apiKeySource", "none") != "none" or token in ("ANTHROPIC_AUTH_TOKEN", "apiKeyHelper"):
        return "api_key"
    if token != "none":
        return "subscription"
    return None


def _reason(result: Message, api_error: str | None, error: str) -> Reason:
    ending = str(result.get("terminal_reason"))
    if result.get("subtype") in BY_SUBTYPE:
        return BY_SUBTYPE[result["subtype"]]
    if result.get("stop_reason") == "refusal":
        return Reason.REFUSED
    if ending in CONTEXT_ENDINGS:
        return Reason.CONTEXT_FULL
    if api_error == "billing_error":
        return Reason.BILLING
    if ending == "api_error" or result.get("api_error_status"):
        if lasting := lasting_reason(error):
            return lasting
        return BY_STATUS.get(result.get("api_error_status") or 0) or BY_API_ERROR.get(api_error or "", Reason.API_ERROR)
    if ending.startswith("aborted"):
        return Reason.WORKER_DIED
    if "No conversation found" in error:
        return Reason.SESSION_LOST
    return Reason.WORKER_ERROR


class Replies:
    """The model's replies in one turn. Claude's result has only the last one's text, and does not count a fork's."""

    def __init__(self, max_turns: int) -> None:
        self._max_turns = max_turns
        self._ids: set[str] = set()
        self._forked = 0
        self._text = ""
        # The replies that were cut off, and that the last one continues.
        self._begun = ""

    def count(self, reply_id: str, *, is_forked: bool) -> Iterator[WorkerEvent]:
        """Counts a reply once, though each of its blocks comes as a message of its own."""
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
        """Adds to a report the text and the turns that Claude left out."""
        text = report.text or ""
        # Claude may also ask again from the start, with a higher limit.
        if report.structured_output is None and not text.startswith(self._begun):
            report.text = self._begun + text
        if report.num_turns is not None:
            report.num_turns += self._forked
