"""Questions for the person behind the lead, put through MCP's elicitation. The lead sees none of them.

Codex accepts a form with no fields by itself in some sessions, and declines any other without asking. So every form has
a required field, only that field's value counts, and no other reply is taken for a no.
"""

import json
from concurrent.futures import wait
from typing import Any

from csa.errors import Refusal
from csa.mcp.call import McpCall
from csa.mcp.connection import Message
from csa.system.text import harmless, one_line
from csa.tasks.control import respond
from csa.tasks.describe import describe_pending
from csa.tasks.reconcile import TaskState
from csa.types.permission import PermissionResponse

# Denial comes first, in case a client selects the first choice.
DENY, ALLOW, ALLOW_FOR_TASK = "deny", "allow", "allow for the rest of the task"
STOP_CHECK_SECONDS = 0.2
# These change files, or start or steer a worker that may.
WRITING_TOOLS = ("delegate", "resume", "apply", "clean", "respond", "send")


class Form:
    """One question that has been sent, with a choice of `decisions`."""

    def __init__(self, call: McpCall, question: str, decisions: list[str], more_fields: Message) -> None:
        fields = {"decision": {"type": "string", "title": "Decision", "enum": decisions}, **more_fields}
        schema = {"type": "object", "properties": fields, "required": ["decision"]}
        params = {"message": question, "requestedSchema": schema}
        self._connection = call.connection
        self._id, self.reply = call.connection.ask("elicitation/create", params)

    def value(self, field: str) -> object:
        """What the person put in a field. None if there is no reply yet, or it may not be a person's."""
        if not self.reply.done():
            return None
        reply = self.reply.result()
        content = reply.get("content")
        if reply.get("action") != "accept" or not isinstance(content, dict):
            return None
        return content.get(field)

    def withdraw(self) -> None:
        self._connection.withdraw(self._id)


def require_consent(call: McpCall, tool: str) -> None:
    """Refuses a call that would take the lead past its own sandbox, unless the person allows it.

    The server runs outside that sandbox, and the user may have approved a tool for good in some other session.
    """
    if call.lead.is_read_only and tool in WRITING_TOOLS and call.arguments.get("behavior") != DENY:
        code = "read_only_session"
        why = "This session is read-only."
        hint = "Ask the user to allow it, or to let the session write. review, wait, list, diff and cancel still work."
    elif tool == "review" and call.lead.is_sandboxed and not call.lead.is_read_only and not call.is_in_own_repository():
        # A lead can make a repository whose git config names commands. Codex keeps it from changing its own.
        code = "other_repository"
        why = "This is not the session's own repository, and its git config could run commands."
        hint = "Ask the user to allow it, or to start a session in that repository."
    else:
        return
    if not _is_confirmed(call, tool, why):
        raise Refusal(code, f"{why} The user has not allowed this {tool}.", hint)


def _is_confirmed(call: McpCall, tool: str, why: str) -> bool:
    """Asks whether a call may go ahead, and waits for the answer."""
    if not call.can_ask:
        return False
    lines = [f"{why} Let csa's {tool} run in {one_line(call.location.cwd)}, outside the sandbox?"]
    for name, value in call.arguments.items():
        lines.append(_quoted(name, value))
    form = Form(call, "\n".join(lines), [DENY, ALLOW], {})
    while not form.reply.done() and not call.stopped.is_set():
        wait([form.reply], STOP_CHECK_SECONDS)
    form.withdraw()
    return form.value("decision") == ALLOW and not call.is_cancelled


class RequestRelay:
    """Puts a task's pending requests to the person, one at a time, and passes the answers on."""

    def __init__(self, call: McpCall) -> None:
        self._call = call
        self._form: Form | None = None
        self._request_id = ""
        self._answered: set[str] = set()

    def __enter__(self) -> "RequestRelay":
        return self

    def __exit__(self, *_: object) -> None:
        self._close_form()

    def update(self, state: TaskState) -> bool:
        """Call whenever the task may have changed. Returns False if a request waits that nobody here will answer."""
        pending = {}
        for request in describe_pending(state):
            if request["id"] not in self._answered:
                pending[request["id"]] = request
        if self._request_id not in pending:
            # It was settled elsewhere, or the task has ended.
            self._close_form()
        if not pending:
            return True
        if not self._call.can_ask:
            return False
        if self._form is None:
            self._ask(next(iter(pending.values())))
            return True
        if not self._form.reply.done():
            return True
        response = _response_of(self._form)
        if response is None:
            return False
        try:
            respond(state, self._request_id, response, "elicitation")
        except Refusal as refusal:
            # Somebody else may have answered first, or the task may have ended.
            if refusal.code not in ("not_pending", "not_running"):
                raise
        self._answered.add(self._request_id)
        self._close_form()
        return True

    def _ask(self, request: dict[str, Any]) -> None:
        lines = [f"The worker of the csa task {request['task']} asks to use {one_line(request['tool'])}."]
        if request["command"]:
            lines.append(_quoted("command", request["command"]))
        else:
            lines.append(_quoted("what", request["title"]))
            lines.append(_quoted("input", request["raw"]))
        lines.append(_quoted("why it has to ask", request["why"]))
        reason = {"message": {"type": "string", "title": "If you deny it, what to tell the worker"}}
        self._form = Form(self._call, "\n".join(lines), [DENY, ALLOW, ALLOW_FOR_TASK], reason)
        self._request_id = request["id"]

    def _close_form(self) -> None:
        if self._form is not None:
            self._form.withdraw()
        self._form = None


def _response_of(form: Form) -> PermissionResponse | None:
    decision = form.value("decision")
    if decision == ALLOW:
        return PermissionResponse("allow")
    if decision == ALLOW_FOR_TASK:
        return PermissionResponse("allow", "session")
    if decision != DENY:
        return None
    message = form.value("message")
    if isinstance(message, str) and message.strip():
        return PermissionResponse("deny", message=message)
    return PermissionResponse("deny")


def _quoted(label: str, value: object) -> str:
    """Somebody else's text, whole, with its line breaks marked so that none of it can pose as csa's own words."""
    if not isinstance(value, str):
        value = json.dumps(value, ensure_ascii=False)
    return f"  {label}: " + harmless(value).replace("\n", "\n    | ")
