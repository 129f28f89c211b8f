"""Cursor's stream as neutral events. Nothing can be said to it once it runs."""

import json
import re
from collections.abc import Iterator, Mapping

from csa.providers.base import Brief, Confined, Dialogue, Launch, Message
from csa.providers.calls import ToolCall
from csa.providers.failures import api_reason
from csa.providers.instructions import instructions
from csa.providers.structured_output import OutputChecker, ask_for_json
from csa.system.process import python_main
from csa.types import events
from csa.types.events import WorkerEvent
from csa.types.options import Mode
from csa.types.permission import FileChange, PermissionMode, PermissionRequest
from csa.types.status import Reason

REFUSALS = ("rejected", "permissionDenied")
PAID_BY = {"env": "api_key", "flag": "api_key", "login": "subscription"}
_SESSION_LOST = re.compile(r"(chat|session|conversation).{0,80}not found|no such (chat|session)", re.IGNORECASE)


class CursorDialogue(Dialogue):
    vital_messages = ("result",)

    def __init__(self, brief: Brief) -> None:
        super().__init__(brief)
        self._open_calls: dict[str, PermissionRequest] = {}
        self._texts: list[str] = []

    def launch(self, program: str, environment: dict[str, str], confined: Confined | None) -> Launch:
        # Nothing gates Cursor's commands, so there is nothing to gain by keeping their variables from it.
        argv = [*python_main("csa.providers.cursor.handover"), *_command(program, self.brief)]
        return Launch(argv, {**environment, **self.brief.shell_variables})

    def say(self, text: str) -> None:
        """Sends the prompt after the instructions, which have no flag. They also keep a leading slash plain text."""
        guidance = instructions(self.brief) + ask_for_json(self.brief.schema)
        self.outbox.append({"prompt": f"{guidance}\n\nThe task:\n\n{text}"})

    def allow(self, call_id: str, updated_input: Mapping[str, object] | None) -> None:
        raise LookupError("Cursor makes no requests.")

    def deny(self, call_id: str, message: str) -> None:
        raise LookupError("Cursor makes no requests.")

    def explain_exit(self, stderr: str) -> events.Fault | None:
        reason = self._reason(stderr)
        if reason is Reason.WORKER_ERROR:
            return None
        return events.Fault(reason, stderr.strip()[-600:])

    def receive(self, message: Message) -> Iterator[WorkerEvent]:
        match message.get("type"), message.get("subtype"):
            case "csa.ready", _:
                yield events.Ready()
            case "system", "init":
                yield self._started(str(message["session_id"]), message.get("model"))
                if paid_by := PAID_BY.get(str(message.get("apiKeySource"))):
                    yield events.PaidBy(paid_by)
            case "assistant", _:
                self._texts.append("".join(part.get("text", "") for part in message["message"]["content"]))
                yield events.Said(self._texts[-1])
            case "tool_call", "started":
                request = self._open_calls[message["call_id"]] = self._request(message)
                self._texts = []
                yield events.ToolStarted(request.id, request.title)
            case "tool_call", "completed":
                yield from self._finished(message)
            case "result", _:
                yield self._report(message)
                yield events.Idle()

    def _started(self, session: str, model: object) -> WorkerEvent:
        if self.brief.session_id not in (None, session):
            return events.Fault(Reason.SESSION_LOST, f"Cursor began a new session in place of {self.brief.session_id}.")
        return events.TurnStarted(session, str(model or "") or None)

    def _request(self, message: Message) -> PermissionRequest:
        name, body = _tool_of(message)
        call = ToolCall(str(message["call_id"]), name, body.get("args") or body, self.brief.workdir)
        match name:
            case "shell":
                return call.as_command(call.text("command")).copy(cwd=call.text("workingDirectory") or call.cwd)
            case "write" | "edit":
                return call.as_edit([FileChange(call.text("path"))])
            case "delete":
                return call.as_edit([FileChange(call.text("path"), "delete")])
            case "read" | "ls" | "grep":
                return call.as_read(call.text("path") or call.cwd)
        return call.as_other()

    def _finished(self, message: Message) -> Iterator[WorkerEvent]:
        """The events that end a call, and have it logged with what csa's policy would have said of it."""
        request = self._open_calls.pop(message["call_id"], None) or self._request(message)
        result = _tool_of(message)[1].get("result") or {}
        output = json.dumps(result)
        if any(word in result for word in REFUSALS):
            yield events.ProviderDecided(request, False, output)
        else:
            yield events.ProviderDecided(request, True)
        yield events.ToolFinished(request.id, output, "success" not in result)

    def _report(self, result: Message) -> events.Report:
        """The report of the turn. `result` joins all that was said, so only the messages since the last call count."""
        if result.get("subtype") != "success" or result.get("is_error") is not False:
            error = str(result.get("result") or f"Cursor ended with {result.get('subtype')}.")
            return events.Report(self._reason(error), error)
        return OutputChecker(self.brief.schema).report_texts(self._texts)

    def _reason(self, error: str) -> Reason:
        if self.brief.session_id is not None and _SESSION_LOST.search(error):
            return Reason.SESSION_LOST
        return api_reason(error, otherwise=Reason.WORKER_ERROR)


def _command(program: str, brief: Brief) -> list[str]:
    options = brief.options
    argv = [program, "--print", "--output-format=stream-json", "--trust"]
    if options.mode is Mode.WRITE and options.permission_mode is not PermissionMode.READ_ONLY:
        argv.append("--force")
    else:
        argv.append("--mode=ask")
    values = {"--workspace": brief.workdir, "--model": options.model, "--resume": brief.session_id}
    return argv + [f"{flag}={value}" for flag, value in values.items() if value is not None]


def _tool_of(message: Message) -> tuple[str, Message]:
    """The name of the tool that a message is about, and its arguments and result."""
    for name, body in message["tool_call"].items():
        if isinstance(body, dict):
            return str(body.get("name") or name.removesuffix("ToolCall")), body
    return "", {}
