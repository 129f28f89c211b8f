"""The faults that several providers share, and reading a reason from an API's error."""

import re
import time

from csa.types.events import Fault
from csa.types.options import Caps, Options
from csa.types.permission import PermissionRequest
from csa.types.status import Reason

BY_STATUS = {
    401: Reason.AUTH,
    402: Reason.BILLING,
    403: Reason.AUTH,
    404: Reason.MODEL_NOT_FOUND,
    413: Reason.CONTEXT_FULL,
    429: Reason.RATE_LIMIT,
}
_STATUS = re.compile(r"(?:^|status:? |HTTP |error \()([45]\d\d)\b")
# Waiting cures none of these, and their statuses are shared with failures that it does cure.
_LASTING = (
    (
        Reason.BILLING,
        r"credit balance|insufficient[ _](quota|credit|funds|balance)|out of credits|billing[ _](details|error|hard)"
        r"|spend(ing)? (limit|cap)|specified (workspace )?API usage limit|out of extra usage\. Add more"
        r"|budget has been exceeded|key limit exceeded",
    ),
    (
        Reason.CONTEXT_FULL,
        r"(prompt|input) is too long|context[ _]length[ _]exceeded|maximum (context|prompt) length"
        r"|exceeds? (the )?(model's |available )?context (window|limit|size)|exceeds the maximum number of tokens"
        r"|request_too_large",
    ),
    (Reason.AUTH, r"organization has been disabled|disabled organization"),
    (Reason.REFUSED, r"content[ _](filter|policy)|usage polic|(cyber|bio)[ _]policy|model refused|safeguards flagged"),
)
_BY_WORDS = (
    (Reason.AUTH, r"api[ _-]?key|authenticat|unauthori[sz]ed|not logged in"),
    (Reason.RATE_LIMIT, r"rate[ _-]?limit|usage[ _-]?limit|too many requests|quota"),
    (
        Reason.MODEL_NOT_FOUND,
        r"model.{0,80}(not[ _]?found|does not exist|not supported)|(unknown|cannot use this) model",
    ),
)


def lasting_reason(message: str) -> Reason | None:
    """The reason, if an error's words tell of a failure that waiting will not cure."""
    for reason, words in _LASTING:
        if re.search(words, message, re.IGNORECASE):
            return reason
    return None


def with_reset(error: str, resets_at: float | None) -> str:
    if resets_at is None:
        return error
    return error + time.strftime(" The limit resets at %Y-%m-%dT%H:%M:%SZ.", time.gmtime(resets_at))


def api_reason(message: str, status: object = None, otherwise: Reason = Reason.API_ERROR) -> Reason:
    """The reason for an API's error: a lasting one, or else by its HTTP status, given or quoted, or by its words."""
    if lasting := lasting_reason(message):
        return lasting
    code = 0
    if isinstance(status, int):
        code = status
    elif quoted := _STATUS.search(message):
        code = int(quoted[1])
    if code in BY_STATUS or code >= 500:
        return BY_STATUS.get(code, Reason.API_ERROR)
    for reason, words in _BY_WORDS:
        if re.search(words, message, re.IGNORECASE):
            return reason
    return otherwise


def without_consent(provider: str, request: PermissionRequest) -> Fault:
    return Fault(Reason.WORKER_ERROR, f"{provider} ran a call without csa's consent: {request.title}")


def unhonoured(options: Options, model: str, *, priced: bool, has_effort: bool) -> Fault | None:
    """A fault if the model cannot honour a flag. Which model it is shows only once the worker has started."""
    if options.effort and not has_effort:
        return Fault(Reason.SPAWN_FAILED, f"The model {model} cannot honour --effort {options.effort}.")
    if not priced and options.caps.budget_usd != Caps().budget_usd:
        return Fault(Reason.SPAWN_FAILED, f"The model {model} has no known price, so it cannot honour --budget-usd.")
    return None
