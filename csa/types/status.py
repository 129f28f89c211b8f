"""How an attempt stands or ended, in the words that csa prints."""

from csa.types.record import TextEnum


class Status(TextEnum):
    """Whether an attempt is running, or else how it ended."""

    RUNNING = "running"
    COMPLETE = "complete"
    FAILED = "failed"
    TIMEOUT = "timeout"
    CANCELLED = "cancelled"
    INTERRUPTED = "interrupted"
    SCOPE_VIOLATION = "scope-violation"
    UNKNOWN = "unknown"


class Reason(TextEnum):
    """Why an attempt did not complete."""

    MAX_TURNS = "max_turns"
    BUDGET = "budget"
    AUTH = "auth"
    RATE_LIMIT = "rate_limit"
    MODEL_NOT_FOUND = "model_not_found"
    REFUSED = "refused"
    BILLING = "billing"
    CONTEXT_FULL = "context_full"
    API_ERROR = "api_error"
    NO_RESULT = "no_result"
    NO_STRUCTURED_OUTPUT = "no_structured_output"
    SESSION_LOST = "session_lost"
    SPAWN_FAILED = "spawn_failed"
    SETUP_FAILED = "setup_failed"
    NOT_DONE = "not_done"
    NO_CHANGES = "no_changes"
    REVIEW_REJECTED = "review_rejected"
    VERIFY_FAILED = "verify_failed"
    VERIFY_CHANGED_WORK = "verify_changed_work"
    UNPROVEN = "unproven"
    SCOPE_CHECK_FAILED = "scope_check_failed"
    DISK_FULL = "disk_full"
    WORKER_ERROR = "worker_error"
    DEADLINE = "deadline"
    STALLED = "stalled"
    CANCELLED = "cancelled"
    LAUNCHER_LOST = "launcher_lost"
    LAUNCHER_SIGNALLED = "launcher_signalled"
    WORKER_DIED = "worker_died"
