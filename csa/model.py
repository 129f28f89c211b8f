"""The shared vocabulary: statuses, modes, and the parts of a permission decision."""

from csa.record import Record, Word

PROVIDERS = ("claude", "codex", "opencode", "pi", "cursor")
DEFAULT_PROVIDER = PROVIDERS[0]


class Status(Word):
    RUNNING = "running"
    COMPLETE = "complete"
    FAILED = "failed"
    TIMEOUT = "timeout"
    CANCELLED = "cancelled"
    INTERRUPTED = "interrupted"
    SCOPE_VIOLATION = "scope-violation"
    UNKNOWN = "unknown"


class Reason(Word):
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
    SCOPE_CHECK_FAILED = "scope_check_failed"
    DISK_FULL = "disk_full"
    WORKER_ERROR = "worker_error"
    DEADLINE = "deadline"
    STALLED = "stalled"
    CANCELLED = "cancelled"
    LAUNCHER_LOST = "launcher_lost"
    LAUNCHER_SIGNALLED = "launcher_signalled"
    WORKER_DIED = "worker_died"


class Mode(Word):
    REVIEW = "review"
    WRITE = "write"


class PermissionMode(Word):
    READ_ONLY = "read-only"
    DONT_ASK = "dont-ask"
    ASK = "ask"
    ACCEPT_EDITS = "accept-edits"
    AUTO = "auto"
    FULL_AUTO = "full-auto"


class Kind(Word):
    SHELL = "shell"
    FILE_EDIT = "file_edit"
    FILE_READ = "file_read"
    NETWORK = "network"
    MCP = "mcp"
    OTHER = "other"


class PolicyResult(Word):
    ALLOW = "allow"
    ASK = "ask"
    DENY = "deny"
    BLOCK = "block"


class Rule(Record):
    """A user's rule. `match` is a command prefix, a path glob or a tool name, by `kind`; None matches all."""

    result: PolicyResult
    kind: Kind
    match: str | None = None
    coverable: bool = False
    source: str = ""


class Grant(Record):
    """A remembered answer. `target` is a real path, an exact command or a tool name, by `kind`."""

    kind: Kind
    target: str


class FileChange(Record):
    """One file that an edit would touch. `action` is `write` or `delete`."""

    path: str
    action: str = "write"


class PermissionRequest(Record):
    """One tool call. `raw` is the tool's own input, which a response's `updated_input` replaces.

    Paths are as the worker gave them. `paths` is what a `file_read` reads, and `changes` what a `file_edit` touches.
    """

    id: str
    kind: Kind
    title: str
    tool: str = ""
    command: str | None = None
    cwd: str | None = None
    changes: list[FileChange] | None = None
    paths: list[str] | None = None
    raw: object = None


class PermissionResponse(Record):
    """An answer: `behavior` is `allow` or `deny`, and `scope` is `once` or `session`."""

    behavior: str
    scope: str = "once"
    message: str | None = None
    updated_input: dict[str, object] | None = None


class Confinement(Record):
    """What the kernel enforced on an attempt's shell commands. Paths are absolute."""

    landlock_abi: int
    writable: list[str]
    read_only: list[str]
    hidden: list[str]
    network: bool
