"""Claude's stream as neutral events."""

import os
import re
from collections.abc import Iterator, Mapping

from csa.providers.base import UNSEEN_WORK_SECONDS, Brief, Confined, Dialogue, Launch, Message
from csa.providers.claude import config_folder
from csa.providers.claude.command import command, write_prelude
from csa.providers.claude.control import AFTER_FILE_TOOL, Control
from csa.providers.claude.notes import Notes
from csa.providers.claude.results import Replies, to_report, to_tokens
from csa.providers.claude.sessions import claim_session, new_uuid
from csa.providers.claude.settings import guards, lost_protection, settings
from csa.providers.claude.tools import BROWSER_SERVER, to_request
from csa.providers.failures import without_consent
from csa.providers.json_schema import is_enforceable, violation
from csa.providers.line_filter import LineFilter
from csa.providers.structured_output import ANSWER_TOOL
from csa.types import events
from csa.types.events import WorkerEvent
from csa.types.notes import call, note
from csa.types.permission import PermissionRequest
from csa.types.status import Reason

OLDEST_VERSION = (2, 1, 260)
# Pieces of a reply that then arrives whole, and the handshake, whose answers hold the secrets in the user's `env`.
NOT_SAVED = re.compile(rb'{"type":"(stream_event"(?!,"event":{"type":"message_delta")|control_response")')
# One retry lets Claude refresh an expired login; ten would take three minutes to fail.
AUTH_RETRIES = 1
REFUSED = re.compile(r"No such tool available|denied by your permission settings|has been denied")


class ClaudeDialogue(Dialogue):
    vital_messages = ("control_request", "control_response", "result")

    def __init__(self, brief: Brief) -> None:
        super().__init__(brief)
        self._control = Control(self.outbox, brief.options)
        self._filter = LineFilter(NOT_SAVED)
        self._announced: dict[str, PermissionRequest] = {}
        self._queued: set[str] = set()
        self._prompted = False
        self._reported = False
        self._api_error: str | None = None
        self._resets_at: float | None = None
        self._saved_output = ""
        self._session_to_claim: str | None = None
        self._notes: Notes | None = None
        self._replies = Replies(brief.options.caps.max_turns)

    def launch(self, program: str, environment: dict[str, str], confined: Confined | None) -> Launch:
        required = guards(self.brief, confined)
        self._control.open(required)
        write_prelude(self.brief, confined)
        notes = []
        if not self.brief.options.inherit_settings:
            self._notes = Notes(self.brief)
            notes = self._notes.at_start()
        if warning := lost_protection(self.brief):
            self.warnings.append(warning)
        argv = command(program, self.brief, settings(self.brief, confined), notes, confined)
        if self.brief.session_id is None and self.brief.at_own_path().tree != self.brief.tree:
            self._session_to_claim = new_uuid()
            argv.append(f"--session-id={self._session_to_claim}")
        return Launch(argv, {**environment, **required["env"]})

    def skill_folders(self) -> list[str]:
        return [f"{config_folder()}/skills"]

    def worth_saving(self, chunk: bytes) -> bytes:
        return self._filter.feed(chunk)

    def say(self, text: str) -> None:
        uuid = new_uuid()
        if self._prompted:
            self._queued.add(uuid)
        elif self._session_to_claim:
            claim_session(self.brief, self._session_to_claim)
        self._prompted = True
        # `client_composed` keeps `/clear` from running as a command, and `@file` from being read past the gate.
        message = {"role": "user", "content": text}
        self.outbox.append({"type": "user", "uuid": uuid, "client_composed": True, "message": message})

    def allow(self, call_id: str, updated_input: Mapping[str, object] | None) -> None:
        self._control.decide(call_id, {"behavior": "allow", "updatedInput": dict(updated_input or {})})

    def deny(self, call_id: str, message: str) -> None:
        self._control.decide(call_id, {"behavior": "deny", "message": message})

    def defer(self, call_id: str) -> None:
        self._control.defer(call_id)

    def consult_provider(self, call_id: str) -> None:
        self._control.consult(call_id)

    def rewrite(self, request: PermissionRequest, updated_input: Mapping[str, object]) -> PermissionRequest:
        return to_request(request.id, request.tool, updated_input, request.cwd or self.brief.workdir)

    def receive(self, message: Message) -> Iterator[WorkerEvent]:
        match message.get("type"):
            case "control_response":
                yield from self._control.confirm(message["response"])
            case "control_request" if message["request"].get("callback_id") == AFTER_FILE_TOOL:
                self._file_touched(message["request_id"], message["request"]["input"])
            case "control_request":
                yield from self._question(message["request_id"], message["request"])
            case "control_cancel_request":
                yield from self._control.withdrawn(message["request_id"])
            case "system":
                yield from self._system(message)
            case "assistant":
                yield from self._assistant(message)
            case "stream_event" if message["event"]["type"] == "message_delta":
                self._replies.ended(message["event"]["delta"].get("stop_reason"))
            case "user":
                yield from self._tool_results(message["message"]["content"])
            case "rate_limit_event":
                self._note_limit(message["rate_limit_info"])
            case "command_lifecycle":
                yield from self._lifecycle(message["command_uuid"], message["state"])
            case "result":
                yield from self._result(message)

    def _result(self, result: Message) -> Iterator[WorkerEvent]:
        self._reported = True
        report = to_report(result, self._api_error, self._resets_at)
        self._replies.complete(report)
        self._replies = Replies(self.brief.options.caps.max_turns)
        if result.get("modelUsage"):
            yield to_tokens(result["modelUsage"])
        yield report
        if not self._queued:
            yield events.Idle()
        elif report.reason is not None:
            # The queued message would start a turn whose success hides this failure, and has fresh caps.
            yield events.Fault(report.reason, report.error or "")

    def _note_limit(self, limit: Message) -> None:
        """Keeps the reset time of a limit that was hit. Ordinary replies tell when the current window resets, too."""
        self._resets_at = None
        if limit.get("status") == "rejected" and limit.get("resetsAt"):
            self._resets_at = float(limit["resetsAt"])

    def explain_exit(self, stderr: str) -> events.Fault | None:
        task = os.path.basename(self.brief.task_folder)
        if "unknown option" in stderr or "is invalid. Allowed choices" in stderr:
            oldest = ".".join(map(str, OLDEST_VERSION))
            error = f"csa needs Claude Code {oldest} or later, and this one said: {stderr.strip()[-300:]}"
            resume = call("resume", "--task", task, "-m", "Continue.")
            return events.Fault(Reason.SPAWN_FAILED, error, note("old_agent", "Run `claude update`, then {0}", resume))
        if "--json-schema" not in stderr:
            return None
        resume = call("resume", "--task", task, "--schema", "FILE", "-m", "Continue.")
        hint = note("schema_rejected", "Use only draft-07 keywords in the schema, then run {0}", resume)
        return events.Fault(Reason.SPAWN_FAILED, f"Claude rejected the schema: {stderr.strip()}", hint)

    def receive_oversized(self, head: str) -> Iterator[WorkerEvent]:
        if found := re.search(r'"type": ?"control_request", ?"request_id": ?"([^"]+)"', head):
            self._control.refuse(found[1], "The input is too large for csa to check.")
        elif re.search(r'"type": ?"result"|"total_cost_usd"', head):
            yield events.Fault(Reason.NO_RESULT, "Claude's result is too large to read; it is in stream.jsonl.")
        elif found := re.search(r'"tool_use_id": ?"([^"]+)"', head):
            yield from self._finished(found[1], "(too large to show)", failed=False)

    def _lifecycle(self, uuid: str, state: str) -> Iterator[WorkerEvent]:
        """Follows a queued message. One sent during the final reply starts another turn, so a result is not the end."""
        if state == "started":
            self._queued.discard(uuid)
        elif state != "queued" and uuid in self._queued:
            self._queued.remove(uuid)
            if self._reported and not self._queued:
                yield events.Idle()

    def _question(self, question: str, body: Message) -> Iterator[WorkerEvent]:
        in_hook = body.get("subtype") == "hook_callback"
        try:
            if in_hook:
                call, tool_input = body["input"], body["input"]["tool_input"]
            else:
                call, tool_input = body, body["input"]
            cwd = str(call.get("cwd") or self.brief.workdir)
            request = to_request(str(body["tool_use_id"]), str(call["tool_name"]), tool_input, cwd)
        except (AttributeError, LookupError, TypeError, ValueError):
            self._control.refuse(question, "csa does not know this request.")
            return
        saved_output = str(call.get("transcript_path", "")).removesuffix(".jsonl")
        if saved_output and saved_output != self._saved_output:
            self._saved_output = saved_output
            yield events.Readable(f"{saved_output}/tool-results")
        if call.get("agent_id") and request.id not in self._announced:
            # The replies of a fork within a fork are not shown, so each of its calls counts as one.
            yield from self._replies.count(request.id, is_forked=True)
        if in_hook and request.tool == ANSWER_TOOL and (problem := self._flaw_in(tool_input)):
            self._control.turn_down(question, f"The structured output breaks the schema: {problem}.")
            return
        yield from self._control.asked(question, request, in_hook=in_hook)

    def _flaw_in(self, output: object) -> str | None:
        """How the output breaks the schema. Claude checks it only against the looser one that it was given."""
        schema = self.brief.schema
        if schema is None or not is_enforceable(schema):
            return None
        return violation(output, schema)

    def _file_touched(self, question: str, call: Message) -> None:
        path = call["tool_input"].get("file_path") or call["tool_input"].get("notebook_path")
        notes = []
        if self._notes:
            notes = self._notes.for_file(str(path))
        self._control.add_context(question, "\n\n".join(notes))

    def _system(self, message: Message) -> Iterator[WorkerEvent]:
        match message.get("subtype"):
            case "init":
                self._reported = False
                yield events.TurnStarted(str(message["session_id"]), str(message.get("model") or "") or None)
                servers = {server["name"]: server["status"] for server in message.get("mcp_servers", [])}
                if self.brief.options.browser and servers.get(BROWSER_SERVER) in (None, "failed"):
                    yield events.Fault(Reason.SPAWN_FAILED, "The browser server did not start.")
                for plugin in message.get("plugins") or []:
                    if plugin.get("path") != "builtin":
                        template = "csa could not switch off the plugin {name}."
                        yield events.Warned(note("plugin_on", template, name=str(plugin.get("name"))))
            case "task_notification" if self._is_skill(message.get("tool_use_id")):
                # A fork's last reply is not shown.
                yield from self._replies.count(str(message["task_id"]), is_forked=True)
            case "status" if message.get("status") == "compacting":
                yield events.Quiet(UNSEEN_WORK_SECONDS)
            case "model_fallback" | "model_refusal_fallback":
                yield events.ModelChanged(str(message["fallback_model"]))
            case "api_retry":
                cause = "no response"
                if message.get("error_status"):
                    cause = f"HTTP {message['error_status']}"
                yield events.Retrying(f"API retry {message['attempt']} of {message['max_retries']}: {cause}")
                yield events.Quiet(float(message.get("retry_delay_ms") or 0) / 1000)
                if message.get("error_status") == 401 and message["attempt"] > AUTH_RETRIES:
                    yield events.Fault(Reason.AUTH, "The API rejected Claude's credentials (HTTP 401).")

    def _is_skill(self, call_id: object) -> bool:
        request = self._announced.get(str(call_id))
        return request is not None and request.tool == "Skill"

    def _assistant(self, message: Message) -> Iterator[WorkerEvent]:
        self._api_error = str(message.get("error") or "") or None
        reply_id = message["message"].get("id") or os.urandom(8).hex()
        yield from self._replies.count(str(reply_id), is_forked=bool(message.get("parent_tool_use_id")))
        for block in message["message"]["content"]:
            if block["type"] == "text":
                self._replies.said(str(block["text"]))
                yield events.Said(str(block["text"]))
            elif block["type"] == "tool_use":
                request = to_request(str(block["id"]), str(block["name"]), block["input"], self.brief.workdir)
                self._announced[request.id] = request
                yield events.ToolStarted(request.id, request.title)

    def _tool_results(self, content: object) -> Iterator[WorkerEvent]:
        if not isinstance(content, list):
            return
        for block in content:
            if block["type"] == "tool_result":
                output = block.get("content") or ""
                if not isinstance(output, str):
                    output = "\n".join(part.get("text", "") for part in output)
                yield from self._finished(str(block["tool_use_id"]), output, failed=bool(block.get("is_error")))

    def _finished(self, call_id: str, output: str, *, failed: bool) -> Iterator[WorkerEvent]:
        request = self._announced.pop(call_id, None)
        call = self._control.calls.pop(call_id, None)
        if call:
            request = call.request
        denied_here = call is not None and call.decision is not None and call.decision["behavior"] == "deny"
        # A command's own output starts with its exit code, and may say anything after that.
        refused = failed and not output.startswith("Exit code") and REFUSED.search(output[:1000]) is not None
        if request is not None and refused and not denied_here:
            yield events.ProviderDecided(request, False, re.sub(r"</?tool_use_error>", "", output))
        elif call is not None and call.consulting:
            yield events.ProviderDecided(call.request, True)
        elif request is not None and not failed and (call is None or denied_here):
            yield without_consent("Claude", request)
        yield events.ToolFinished(call_id, output, failed)
