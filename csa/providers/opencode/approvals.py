"""opencode's tool calls, from their first sign to their result, and its questions about them.

A rejection also rejects every other question that is open in the session. So denials are held until no other call
of the reply is undecided, and then go out as one.
"""

from collections.abc import Iterator

from csa.providers.base import UNSEEN_WORK_SECONDS, Brief, Message
from csa.providers.calls import ToolCall
from csa.providers.failures import without_consent
from csa.providers.opencode.session import OUTSIDE, to_request
from csa.providers.opencode.shell import REFUSAL
from csa.types import events
from csa.types.events import WorkerEvent
from csa.types.permission import Kind, PermissionRequest
from csa.types.record import Record


class OpencodeCall(Record):
    """A tool call, from its first sign to its result."""

    # Set once its input has arrived.
    tool: ToolCall | None = None
    # opencode's question that awaits a reply.
    question: Message | None = None
    # What the gate was last asked.
    asked: PermissionRequest | None = None
    allowed: bool = False
    denial: str | None = None
    # Whether no further question is to come.
    cleared: bool = False


class Approvals:
    def __init__(self, outbox: list[Message], brief: Brief) -> None:
        self._outbox = outbox
        self._brief = brief
        self._calls: dict[str, OpencodeCall] = {}
        self._finished: set[str] = set()

    def updated(self, part: Message) -> Iterator[WorkerEvent]:
        call_id, state = str(part["callID"]), part["state"]
        if part["id"] in self._finished:
            return
        call = self._calls.setdefault(call_id, OpencodeCall())
        if state["status"] == "pending":
            # Nothing more is heard until the call's whole input has arrived.
            yield events.Quiet(UNSEEN_WORK_SECONDS)
        elif call.tool is None:
            call.tool = ToolCall(call_id, str(part["tool"]), state["input"], self._brief.at_own_path().workdir)
            yield events.ToolStarted(call_id, to_request(call.tool, {}, self._brief).title)
            yield from self._put(call)
        if state["status"] in ("completed", "error") and call.tool is not None:
            self._finished.add(part["id"])
            del self._calls[call_id]
            yield from _outcome(call, call.asked or to_request(call.tool, {}, self._brief), state)
            self._await_lull()

    def asked(self, question: Message) -> Iterator[WorkerEvent]:
        if not question.get("tool"):
            self._reply(question, {"reply": "reject", "message": "csa does not know this request."})
            return
        call = self._calls.setdefault(str(question["tool"]["callID"]), OpencodeCall())
        call.question = question
        yield from self._put(call)

    def replied(self, question_id: str) -> Iterator[WorkerEvent]:
        for call_id, call in self._calls.items():
            if call.question is not None and call.question["id"] == question_id:
                call.question, call.cleared = None, True
                yield events.Withdrawn(call_id)

    def allow(self, call_id: str) -> None:
        if (call := self._calls.get(call_id)) and call.question is not None and call.asked is not None:
            request, question = call.asked, call.question
            permit = {}
            if request.kind is Kind.SHELL and not call.allowed:
                permit["permit"] = [request.cwd, request.command]
            call.allowed, call.question = True, None
            call.cleared = question["permission"] != OUTSIDE
            self._reply(question, {"reply": "once"}, permit)
            self._await_lull()

    def deny(self, call_id: str, message: str) -> None:
        if (call := self._calls.get(call_id)) and call.asked is not None:
            call.denial, call.cleared = f"csa denied `{call.asked.title}`: {message}", True
            self._await_lull()

    def retrying(self) -> None:
        """Forgets the calls whose input was cut off by an error, which would stay pending for good."""
        self._calls = {name: call for name, call in self._calls.items() if call.tool or call.question}
        self._await_lull()

    def lull(self) -> None:
        """Sends the held denials. No event has come for a moment, so no call is on its way to be rejected too."""
        if held := self._releasable():
            message = "\n".join(str(call.denial) for call in held)
            self._reply(held[0].question or {}, {"reply": "reject", "message": message})
            for call in held:
                call.question = None

    def _put(self, call: OpencodeCall) -> Iterator[WorkerEvent]:
        """Puts a call to the gate once both its input and a question are here. One call can ask twice."""
        if call.tool is None or call.question is None:
            return
        request = to_request(call.tool, call.question.get("metadata") or {}, self._brief)
        if call.allowed and request == call.asked:
            self.allow(request.id)
        else:
            call.asked, call.allowed, call.cleared = request, False, False
            yield events.Requested(request)

    def _releasable(self) -> list[OpencodeCall]:
        if not all(call.cleared for call in self._calls.values()):
            return []
        return [call for call in self._calls.values() if call.denial is not None and call.question is not None]

    def _await_lull(self) -> None:
        if self._releasable():
            self._outbox.append({"id": "lull"})

    def _reply(self, question: Message, body: Message, more: Message | None = None) -> None:
        path = f"/permission/{question['id']}/reply"
        self._outbox.append({"id": "reply", "method": "POST", "path": path, "body": body, **(more or {})})


def _outcome(call: OpencodeCall, request: PermissionRequest, state: Message) -> Iterator[WorkerEvent]:
    metadata, ran = state.get("metadata") or {}, state["status"] == "completed"
    output = str(state.get("error"))
    if ran:
        output = str(state.get("output"))
    stopped_by_shell = ran and request.kind is Kind.SHELL and output.strip() == REFUSAL
    unavailable = request.tool == "invalid" or (not ran and "unavailable tool" in output)
    if call.asked is None and (stopped_by_shell or unavailable):
        yield events.ProviderDecided(request, False, output.strip())
    elif ran and (call.asked is None or call.denial is not None):
        yield without_consent("opencode", request)
    if metadata.get("outputPath"):
        yield events.Readable(str(metadata["outputPath"]))
    yield events.ToolFinished(request.id, output, not ran or unavailable or bool(metadata.get("exit")))
