"""Checking an answer to a permission request, wherever it comes from."""

from csa.errors import Refusal
from csa.model import PermissionResponse
from csa.record import MalformedRecord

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
