"""pi's RPC stream as neutral events."""

import json
import os
import re
from collections.abc import Iterator, Mapping

from csa.providers.base import UNSEEN_WORK_SECONDS, Brief, Confined, Dialogue, Launch, Message
from csa.providers.calls import ToolCall
from csa.providers.failures import api_reason, unhonoured, without_consent
from csa.providers.pi import agent_folder
from csa.providers.pi.command import command
from csa.providers.pi.tools import input_to_run, to_request
from csa.providers.structured_output import ANSWER_TOOL, OutputChecker
from csa.types import events
from csa.types.events import WorkerEvent
from csa.types.permission import PermissionRequest
from csa.types.record import Record
from csa.types.status import Reason

OLDEST_NODE = (22, 19)


class PiCall(Record):
    """A tool call, from its start to its result."""

    request: PermissionRequest
    # The id of the gate extension's request, once it has asked.
    question: str | None = None
    denied: bool = False


class PiDialogue(Dialogue):
    vital_messages = ("response", "extension_ui_request", "agent_settled")

    def __init__(self, brief: Brief) -> None:
        super().__init__(brief)
        self._output_checker = OutputChecker(brief.schema)
        self._confined: Confined | None = None
        self._calls: dict[str, PiCall] = {}
        self._gate_loaded = False
        self._session = ""
        self._model = ""
        self._spent: float | None = None
        # The messages that were sent, and that pi has not taken yet.
        self._unacknowledged = 0
        self._last_reply: Message = {}
        self._output: object = None

    def launch(self, program: str, environment: dict[str, str], confined: Confined | None) -> Launch:
        self._confined = confined
        self.outbox.append({"type": "get_state"})
        return command(program, self.brief, environment)

    def skill_folders(self) -> list[str]:
        return [f"{agent_folder()}/skills", os.path.expanduser("~/.agents/skills")]

    def say(self, text: str) -> None:
        self._unacknowledged += 1
        if text.startswith("/"):
            # With a slash first, the text could run as a command.
            text = f" {text}"
        self.outbox.append({"type": "prompt", "message": text, "streamingBehavior": "steer"})

    def allow(self, call_id: str, updated_input: Mapping[str, object] | None) -> None:
        if call := self._calls.get(call_id):
            request = call.request
            if updated_input:
                request = self.rewrite(request, updated_input)
            self._answer(call.question, {"input": input_to_run(request, self.brief, self._confined)})

    def deny(self, call_id: str, message: str) -> None:
        if call := self._calls.get(call_id):
            call.denied = True
            self._answer(call.question, {"message": message})

    def rewrite(self, request: PermissionRequest, updated_input: Mapping[str, object]) -> PermissionRequest:
        return self._request(request.id, request.tool, updated_input)

    def interrupt(self) -> None:
        self.outbox.append({"type": "abort"})

    def explain_exit(self, stderr: str) -> events.Fault | None:
        if (node := re.search(r"Node\.js v(\d+)\.(\d+)", stderr)) and (int(node[1]), int(node[2])) < OLDEST_NODE:
            return events.Fault(Reason.SPAWN_FAILED, f"pi needs Node 22.19 or later, and PATH has {node[0]}.")
        reason = api_reason(stderr, otherwise=Reason.SPAWN_FAILED)
        if self._session or reason is Reason.SPAWN_FAILED:
            return None
        return events.Fault(reason, f"pi did not start: {stderr.strip()[-600:]}")

    def receive(self, message: Message) -> Iterator[WorkerEvent]:
        match message.get("type"):
            case "response":
                yield from self._response(message)
            case "extension_ui_request":
                yield from self._question(message)
            case "agent_start":
                self._last_reply = {}
                yield events.TurnStarted(self._session, self._model)
            case "message_end" if message["message"]["role"] == "user":
                self._output = None
            case "message_end" if message["message"]["role"] == "assistant":
                yield from self._reply(message["message"])
            case "tool_execution_start":
                request = self._request(message["toolCallId"], message["toolName"], message["args"])
                self._calls[request.id] = PiCall(request)
                self._output_checker.work_resumed()
                yield events.ToolStarted(request.id, request.title)
            case "tool_execution_end":
                yield from self._finished(message["toolCallId"], message["result"], failed=bool(message["isError"]))
            case "auto_retry_start":
                attempts = f"{message['attempt']} of {message['maxAttempts']}"
                yield events.Retrying(f"API retry {attempts}: {message['errorMessage']}")
                yield events.Quiet(float(message.get("delayMs") or 0) / 1000)
            case "compaction_start":
                yield events.Quiet(UNSEEN_WORK_SECONDS)
            case "compaction_end" if (message.get("result") or {}).get("usage"):
                yield from self._usage(message["result"]["usage"], is_reply=False)
            case "agent_settled":
                yield from self._settled(aborted=bool(message.get("aborted")))

    def receive_oversized(self, head: str) -> Iterator[WorkerEvent]:
        if found := re.match(r'{"type":"extension_ui_request","id":"([^"]+)"', head):
            self._answer(found[1], {"message": "The input is too large for csa to check."})
        elif found := re.match(r'{"type":"tool_execution_end","toolCallId":"([^"]+)"', head):
            yield from self._finished(found[1], {"content": [{"text": "(too large to show)"}]}, failed=False)

    def _request(self, call_id: str, tool: str, tool_input: object) -> PermissionRequest:
        given: Mapping[str, object] = {}
        if isinstance(tool_input, Mapping):
            given = tool_input
        return to_request(ToolCall(str(call_id), str(tool), given, self.brief.workdir))

    def _answer(self, question: str | None, answer: Message) -> None:
        self.outbox.append({"type": "extension_ui_response", "id": question, "value": json.dumps(answer)})

    def _response(self, response: Message) -> Iterator[WorkerEvent]:
        if response["command"] == "prompt":
            self._unacknowledged = max(0, self._unacknowledged - 1)
        if response["command"] != "abort" and not response["success"]:
            error = str(response.get("error"))
            yield events.Fault(api_reason(error, otherwise=Reason.WORKER_ERROR), f"pi refused the prompt: {error}")
        elif response["command"] == "get_state":
            yield self._confirm(response["data"])

    def _confirm(self, state: Message) -> WorkerEvent:
        model, options = state.get("model") or {}, self.brief.options
        self._session, self._model = str(state["sessionId"]), f"{model.get('provider')}/{model.get('id')}"
        priced = any((model.get("cost") or {}).values())
        if priced:
            self._spent = 0.0
        if not self._gate_loaded:
            return events.Fault(Reason.SPAWN_FAILED, "pi did not confirm csa's guards: the gate extension is silent.")
        # pi starts a new session under an id that it does not know.
        if self.brief.session_id is not None and not state["messageCount"]:
            return events.Fault(Reason.SESSION_LOST, f"pi no longer has the session {self.brief.session_id}.")
        has_effort = state.get("thinkingLevel") == options.effort
        return unhonoured(options, self._model, priced=priced, has_effort=has_effort) or events.Ready()

    def _question(self, message: Message) -> Iterator[WorkerEvent]:
        if message.get("message") == "csa:gate":
            self._gate_loaded = True
        elif str(message.get("message")).startswith("csa:paid_by:"):
            yield events.PaidBy(message["message"].rpartition(":")[2])
        elif message.get("title") == "csa:permission":
            asked = json.loads(message["placeholder"])
            request = self._request(asked["id"], asked["tool"], asked["input"])
            self._calls[request.id] = PiCall(request, message["id"])
            yield events.Requested(request)

    def _reply(self, reply: Message) -> Iterator[WorkerEvent]:
        self._last_reply = reply
        yield from self._usage(reply["usage"], is_reply=reply["stopReason"] not in ("error", "aborted"))
        if text := _text(reply):
            yield events.Said(text)

    def _usage(self, usage: Message, *, is_reply: bool) -> Iterator[WorkerEvent]:
        if self._spent is not None:
            self._spent += float(usage["cost"]["total"])
        yield events.Usage(self._spent, is_reply)
        cached = int(usage["cacheRead"]), int(usage["cacheWrite"])
        yield events.Tokens(int(usage["input"]), int(usage["output"]), *cached)

    def _finished(self, call_id: str, result: Message, *, failed: bool) -> Iterator[WorkerEvent]:
        call, output = self._calls.pop(call_id), _text(result)
        if not failed and (call.question is None or call.denied):
            yield without_consent("pi", call.request)
        elif call.question is None and re.fullmatch(r"Tool \S+ not found.*", output, re.DOTALL):
            yield events.ProviderDecided(call.request, False, output)
        elif call.request.tool == ANSWER_TOOL:
            self._output = None
            if not failed:
                self._output = _arguments(self._last_reply, call_id)
        elif saved_output := (result.get("details") or {}).get("fullOutputPath"):
            yield events.Readable(str(saved_output))
        yield events.ToolFinished(call_id, output, failed)

    def _settled(self, *, aborted: bool) -> Iterator[WorkerEvent]:
        """Ends a turn. One that failed settles like any other, so its last reply has to tell."""
        stop, error = self._last_reply.get("stopReason"), str(self._last_reply.get("errorMessage"))
        if aborted or stop == "aborted":
            report = events.Report(Reason.WORKER_DIED, "pi's turn was aborted.")
        elif self._last_reply.get("rawStopReason") == "refusal":
            report = events.Report(Reason.REFUSED, error)
        elif stop == "length":
            report = self._output_checker.cut_off(_text(self._last_reply))
        elif stop == "error":
            report = events.Report(api_reason(error), error)
        elif stop == "stop" or (stop == "toolUse" and self._output is not None):
            report = self._output_checker.report(_text(self._last_reply) or None, self._output)
        else:
            report = events.Report(Reason.WORKER_ERROR, f"pi stopped in mid-reply (stop reason: {stop}).")
        yield report
        if correction := self._output_checker.correction(report):
            self.say(correction)
        elif not self._unacknowledged:
            yield events.Idle()


def _arguments(reply: Message, call_id: str) -> object:
    """A call's arguments as the model gave them. Those that reach a tool are bent to its schema: a null becomes 0."""
    return next((part.get("arguments") for part in reply["content"] if part.get("id") == call_id), None)


def _text(message: Message) -> str:
    return "\n".join(str(part["text"]) for part in message.get("content") or () if "text" in part)
