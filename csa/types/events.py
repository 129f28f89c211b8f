"""What a worker does, in words that no provider owns."""

from csa.types.notes import Note
from csa.types.permission import PermissionRequest
from csa.types.record import Record
from csa.types.status import Reason


class Ready(Record):
    """The guards are in place, so the prompt may be sent."""


class TurnStarted(Record):
    """The worker took up a message. Any earlier `Report` is no longer its last word."""

    session_id: str
    model: str | None = None


class Restarted(Record):
    """csa started the worker's program again, in the same session. It marks that in the saved stream."""


class ModelChanged(Record):
    """Another model is answering from here on."""

    model: str


class Said(Record):
    """The worker wrote some prose."""

    text: str


class ToolStarted(Record):
    """The worker called a tool."""

    id: str
    title: str


class ToolFinished(Record):
    """A tool call has ended, or was refused."""

    id: str
    output: str = ""
    failed: bool = False


class Requested(Record):
    """The worker waits for a decision."""

    request: PermissionRequest
    # Whether the provider's own rules can settle an `ask`.
    provider_may_allow: bool = False


class Withdrawn(Record):
    """The worker no longer waits for a decision on this request."""

    id: str


class ProviderDecided(Record):
    """The provider's own rules settled a call."""

    request: PermissionRequest
    allowed: bool
    message: str = ""


class Readable(Record):
    """A folder of the session's own, which the worker is told to read."""

    path: str


class Retrying(Record):
    """A request to the model failed, and the provider will try it again."""

    detail: str


class Quiet(Record):
    """The worker is busy with something that shows nothing, for up to so many seconds."""

    seconds: float


class Warned(Record):
    """A warning for the record."""

    warning: Note


class Misread(Record):
    """The adapter raised on a message."""

    error: str
    # For the log.
    trace: str


class PaidBy(Record):
    """The kind of credential: `subscription`, `api_key`, or the name of a cloud."""

    kind: str


class Tokens(Record):
    """The tokens of one reply, or with `is_total` of the whole session."""

    # Without the cached ones.
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    is_total: bool = False


class Usage(Record):
    """One model reply, sent before its calls."""

    # What this attempt has spent so far, where that is known.
    cost_usd: float | None = None
    # False if this only brings a cost that was learnt later.
    is_reply: bool = True


class Report(Record):
    """The worker's account of a finished turn."""

    # None for a success.
    reason: Reason | None = None
    error: str | None = None
    text: str | None = None
    structured_output: object = None
    # A provider that sends `Usage` leaves these two out. The cost is the whole session's, earlier attempts included.
    num_turns: int | None = None
    cost_usd: float | None = None
    # When the usage limit that ended the turn lifts.
    resets_at: float | None = None


class Idle(Record):
    """Every message has been answered, so the worker can be dismissed."""


class Fault(Record):
    """The attempt cannot go on."""

    reason: Reason
    error: str
    # For a cause that the reason's own hint would not cure; see `csa.hints`.
    hint: Note | None = None
    resets_at: float | None = None


WorkerEvent = (
    Ready
    | TurnStarted
    | Restarted
    | ModelChanged
    | Said
    | ToolStarted
    | ToolFinished
    | Requested
    | Withdrawn
    | ProviderDecided
    | Readable
    | Retrying
    | Quiet
    | Warned
    | Misread
    | PaidBy
    | Tokens
    | Usage
    | Report
    | Idle
    | Fault
)
