"""Claude's control channel: the handshake, and its two ways of asking about a tool call.

The PreToolUse hook sees every call but expires, so it is answered at once. A call that has to wait is answered
"ask" there, which makes Claude ask again through `can_use_tool`, where it waits without limit. Claude also asks
that second time for some calls that the hook allowed; it then gets the same decision.
"""

from collections.abc import Iterator, Mapping

from csa.providers.base import Message
from csa.providers.claude.results import paid_by
from csa.providers.claude.tools import could_allow
from csa.types.events import Fault, PaidBy, Ready, Requested, Warned, Withdrawn, WorkerEvent
from csa.types.notes import note
from csa.types.options import Options
from csa.types.permission import PermissionRequest
from csa.types.record import Record
from csa.types.status import Reason

AFTER_FILE_TOOL = "touched"
HOOKS = {
    "PreToolUse": [{"hookCallbackIds": ["csa"], "onFailure": "block", "timeout": 600}],
    "PostToolUse": [{"hookCallbackIds": [AFTER_FILE_TOOL], "matcher": "Read|Edit|Write|NotebookEdit"}],
}


class ClaudeCall(Record):
    """A tool call, from its first question to its result."""

    request: PermissionRequest
    # The id of the control request that awaits a reply, and whether that came through the hook.
    question: str | None = None
    in_hook: bool = False
    # Whether Claude's own rules have been left to decide.
    consulting: bool = False
    decision: Message | None = None


class Control:
    """csa's end of the channel. What it has to say goes to `outbox`."""

    def __init__(self, outbox: list[Message], options: Options) -> None:
        self.calls: dict[str, ClaudeCall] = {}
        self._outbox = outbox
        self._options = options
        self._allow_rules: list[str] = []
        self._settings: Mapping[str, object] = {}
        self._unconfirmed: set[str] = set()

    def open(self, settings: Mapping[str, object]) -> None:
        self._settings = settings
        for request in ({"subtype": "initialize", "hooks": HOOKS}, {"subtype": "get_settings"}):
            self._unconfirmed.add(str(request["subtype"]))
            self._outbox.append({"type": "control_request", "request_id": request["subtype"], "request": request})

    def confirm(self, response: Message) -> Iterator[WorkerEvent]:
        """Checks an answer of the handshake, since Claude drops bad settings and skips hooks in silence."""
        step = response["request_id"]
        if step not in self._unconfirmed:
            return
        problem = response.get("error") or self._problem(step, response.get("response") or {})
        if problem:
            yield Fault(Reason.SPAWN_FAILED, f"Claude did not confirm csa's guards: {problem}")
            return
        self._unconfirmed.remove(step)
        yield from self._remarks(response.get("response") or {})
        if not self._unconfirmed:
            yield Ready()

    def _remarks(self, answer: Message) -> Iterator[WorkerEvent]:
        if kind := paid_by(answer.get("account") or {}):
            yield PaidBy(kind)
        if _has_own_sandbox(answer):
            text = "Your organisation turns on Claude's own sandbox, which puts empty files in the tree as it runs."
            yield Warned(note("agent_sandbox_on", text))
        applied, effort = answer.get("applied") or {}, self._options.effort
        if effort and applied.get("effort", effort) != effort:
            instead = applied["effort"] or "no effort level"
            template = "--effort {effort} did not take hold: {model} runs with {instead}."
            yield Warned(note("effort_not_taken", template, effort=effort, model=applied.get("model"), instead=instead))

    def _problem(self, step: str, answer: Message) -> str | None:
        if step == "initialize":
            if answer.get("hooks_applied") is False:
                return "it did not register the permission hook."
            return None
        effective = answer.get("effective") or {}
        if self._options.inherit_settings:
            self._allow_rules = [str(rule) for rule in effective.get("permissions", {}).get("allow", [])]
        if self._options.sandbox and _has_own_sandbox(answer):
            return "your organisation turns on Claude's own sandbox, inside which --sandbox cannot work."
        if key := _first_missing(self._settings, effective):
            return f"the setting {key} did not take hold. A wrapper or your organisation's settings may overrule it."
        return None

    def asked(self, question: str, request: PermissionRequest, *, in_hook: bool) -> Iterator[WorkerEvent]:
        known = None
        if not in_hook:
            known = self.calls.get(request.id)
        call = self.calls[request.id] = known or ClaudeCall(request)
        call.question, call.in_hook = question, in_hook
        if known is None or call.consulting:
            call.consulting = False
            yield Requested(request, provider_may_allow=in_hook and could_allow(self._allow_rules, request))
        elif call.decision is not None:
            self._reply(call, call.decision)

    def withdrawn(self, question: str) -> Iterator[WorkerEvent]:
        for call_id, call in list(self.calls.items()):
            if call.question == question:
                call.question = None
                yield Withdrawn(call_id)

    def decide(self, call_id: str, decision: Message) -> None:
        call = self.calls.get(call_id)
        if call is None:
            return
        call.decision = decision
        if call.in_hook:
            self._reply(call, _hook_output(decision["behavior"], decision.get("message")))
        else:
            self._reply(call, decision)

    def defer(self, call_id: str) -> None:
        if self.calls[call_id].in_hook:
            self._reply(self.calls[call_id], _hook_output("ask", None))

    def consult(self, call_id: str) -> None:
        self.calls[call_id].consulting = True
        self._reply(self.calls[call_id], {})

    def turn_down(self, question: str, message: str) -> None:
        """Denies, in the hook, a call that is no matter for the gate."""
        self._respond({"subtype": "success", "request_id": question, "response": _hook_output("deny", message)})

    def add_context(self, question: str, text: str) -> None:
        """Answers the hook that follows a call."""
        answer = {}
        if text:
            answer["hookSpecificOutput"] = {"hookEventName": "PostToolUse", "additionalContext": text}
        self._respond({"subtype": "success", "request_id": question, "response": answer})

    def refuse(self, question: str, error: str) -> None:
        self._respond({"subtype": "error", "request_id": question, "error": error})

    def _reply(self, call: ClaudeCall, answer: Message) -> None:
        if call.question is not None:
            self._respond({"subtype": "success", "request_id": call.question, "response": answer})
        call.question, call.in_hook = None, False

    def _respond(self, response: Message) -> None:
        self._outbox.append({"type": "control_response", "response": response})


def _has_own_sandbox(answer: Message) -> bool:
    return bool(((answer.get("effective") or {}).get("sandbox") or {}).get("enabled"))


def _first_missing(wanted: Mapping[str, object], effective: Message) -> str | None:
    """The first setting that did not take hold. Claude merges lists and objects, so they may hold more."""
    for key, value in wanted.items():
        found = effective.get(key)
        if isinstance(value, dict):
            if inner := _first_missing(value, found or {}):
                return f"{key}.{inner}"
        elif isinstance(value, list):
            if any(item not in (found or []) for item in value):
                return key
        elif found != value:
            return key
    return None


def _hook_output(decision: str, reason: str | None) -> Message:
    output = {
        "hookEventName": "PreToolUse",
        "permissionDecision": decision,
        "permissionDecisionReason": reason or "csa",
    }
    return {"hookSpecificOutput": output}
