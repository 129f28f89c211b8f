"""A permission request, the rules that decide it, and its answer."""

from csa.errors import Refusal
from csa.types.record import MalformedRecord, Record, TextEnum


class PermissionMode(TextEnum):
    READ_ONLY = "read-only"
    DONT_ASK = "dont-ask"
    ASK = "ask"
    ACCEPT_EDITS = "accept-edits"
    AUTO = "auto"
    FULL_AUTO = "full-auto"


class Kind(TextEnum):
    SHELL = "shell"
    FILE_EDIT = "file_edit"
    FILE_READ = "file_read"
    NETWORK = "network"
    MCP = "mcp"
    OTHER = "other"


class PolicyResult(TextEnum):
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


_KEYS = {"behavior": "behavior", "scope": "scope", "message": "message", "updatedInput": "updated_input"}
_SHAPE = 'An answer is {"behavior": "allow" or "deny", "scope"?: "once" or "session", "message"?, "updatedInput"?}.'


def response_from_json(data: object) -> PermissionResponse:
    # A misspelt `updatedInput` would let the original input run, so unknown keys are refused.
    if not isinstance(data, dict) or not data.keys() <= _KEYS.keys():
        raise Refusal("bad_response", f"The answer must be an object with keys from {', '.join(_KEYS)}.", _SHAPE)
    return checked(PermissionResponse("").copy(**{_KEYS[key]: v for key, v in data.items() if v is not None}))


def checked(response: object) -> PermissionResponse:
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
