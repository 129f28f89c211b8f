"""A permission request, the rules that decide it, and its answer."""

from csa.errors import Refusal
from csa.types.record import MalformedRecord, Record, TextEnum

# The values of a decision's `by` that are nobody's own decision. Any other is a person's or their handler's.
BY_RULE = ("policy", "mode", "provider", "stop", "cancel", "timeout")


class PermissionMode(TextEnum):
    """How a run settles the calls that no rule decides outright. See `csa.permissions.modes`."""

    READ_ONLY = "read-only"
    DONT_ASK = "dont-ask"
    ASK = "ask"
    ACCEPT_EDITS = "accept-edits"
    AUTO = "auto"
    FULL_AUTO = "full-auto"


class Kind(TextEnum):
    """What sort of thing a tool call does."""

    SHELL = "shell"
    FILE_EDIT = "file_edit"
    FILE_READ = "file_read"
    NETWORK = "network"
    MCP = "mcp"
    OTHER = "other"


class PolicyResult(TextEnum):
    """What the rules say of a call, before the mode settles it."""

    ALLOW = "allow"
    ASK = "ask"
    DENY = "deny"
    BLOCK = "block"


class Rule(Record):
    """A user's rule."""

    result: PolicyResult
    kind: Kind
    # A command prefix, a path glob or a tool name, by `kind`. None matches all.
    match: str | None = None
    coverable: bool = False
    source: str = ""


class Grant(Record):
    """A remembered answer."""

    kind: Kind
    # A real path, an exact command or a tool name, by `kind`.
    target: str


class FileChange(Record):
    """One file that an edit would touch."""

    path: str
    # `write` or `delete`.
    action: str = "write"


class PermissionRequest(Record):
    """One tool call. Its paths are as the worker gave them."""

    id: str
    kind: Kind
    title: str
    tool: str = ""
    command: str | None = None
    cwd: str | None = None
    # What a `file_edit` touches.
    changes: list[FileChange] | None = None
    # What a `file_read` reads.
    paths: list[str] | None = None
    # The tool's own input, which a response's `updated_input` replaces.
    raw: object = None


class PermissionResponse(Record):
    """The answer to a `PermissionRequest`."""

    # `allow` or `deny`.
    behavior: str
    # `once` or `session`.
    scope: str = "once"
    message: str | None = None
    updated_input: dict[str, object] | None = None


_KEYS = {"behavior": "behavior", "scope": "scope", "message": "message", "updatedInput": "updated_input"}
_SHAPE = 'An answer is {"behavior": "allow" or "deny", "scope"?: "once" or "session", "message"?, "updatedInput"?}.'


def response_from_json(data: object) -> PermissionResponse:
    # A misspelt `updatedInput` would let the original input run, so unknown keys are refused.
    if not isinstance(data, dict) or not data.keys() <= _KEYS.keys():
        raise Refusal("bad_response", f"The answer must be an object with keys from {', '.join(_KEYS)}.", _SHAPE)
    fields = {_KEYS[key]: value for key, value in data.items() if value is not None}
    return checked(PermissionResponse("").copy(**fields))


def checked(response: object) -> PermissionResponse:
    """Returns a well-formed answer, and refuses anything else."""
    if not isinstance(response, PermissionResponse):
        raise Refusal("bad_response", f"The answer is a {type(response).__name__}, not a PermissionResponse.", _SHAPE)
    try:
        PermissionResponse.from_json(response.to_json())
    except MalformedRecord as error:
        raise Refusal("bad_response", f"The answer is malformed ({error}).", _SHAPE) from None
    if response.behavior not in ("allow", "deny") or response.scope not in ("once", "session"):
        raise Refusal("bad_response", f"{response.behavior!r} for {response.scope!r} is not an answer.", _SHAPE)
    if response.behavior == "deny" and (response.scope == "session" or response.updated_input):
        hint = "To refuse every such call, add a `block` rule."
        raise Refusal("bad_response", "Only `allow` can last for the session or rewrite the input.", hint)
    return response
