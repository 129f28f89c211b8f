"""What Claude says of a turn: why it ended, what it used, and who pays."""

from csa.providers.base import Message
from csa.providers.failures import BY_STATUS, lasting_reason, with_reset
from csa.types.events import Report, Tokens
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
    return Reason.SESSION_LOST if "No conversation found" in error else Reason.WORKER_ERROR
