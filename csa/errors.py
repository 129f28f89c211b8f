"""The errors that csa raises on purpose. Anything else that escapes is a bug."""


class Refusal(Exception):
    """csa will not do what was asked. `code` is for programs, `message` names the cause, and `hint` the fix."""

    def __init__(self, code: str, message: str, hint: str) -> None:
        super().__init__(code, message, hint)
        self.code = code
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return self.message

    def to_json(self) -> dict[str, object]:
        return {"error": self.message, "code": self.code, "hint": self.hint}


class CapabilityUnsupportedError(Refusal):
    """The chosen provider cannot honour the request."""

    def __init__(self, message: str, hint: str) -> None:
        super().__init__("capability_unsupported", message, hint)
