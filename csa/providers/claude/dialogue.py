"""Claude's stream as neutral events."""

import os
import re
from collections.abc import Iterator, Mapping

from csa import events
from csa.events import Event
from csa.model import PermissionRequest, Reason
from csa.providers.base import Brief, Confined, Dialogue, Launch, Message
from csa.providers.claude.command import command
from csa.providers.claude.control import Control
from csa.providers.claude.results import to_report
from csa.providers.claude.settings import settings, variables, write_prelude
from csa.providers.claude.tools import BROWSER_SERVER, to_request
from csa.providers.failures import without_consent

# One retry lets Claude refresh an expired login; ten would take three minutes to fail.
AUTH_RETRIES = 1
REFUSED = re.compile(r"No such tool available|denied by your permission settings|has been denied")


class ClaudeDialogue(Dialogue):
    def __init__(self, brief: Brief) -> None:
        super().__init__(brief)
        self._control = Control(self.outbox, inherits_rules=brief.options.inherit_settings)
        self._announced: dict[str, PermissionRequest] = {}
        self._queued: set[str] = set()
        self._prompted = False
        self._reported = False
        self._api_error: str | None = None
        self._resets_at: float | None = None
        self._saved_output = ""

    def launch(self, program: str, environment: dict[str, str], confined: Confined | None) -> Launch:
        chosen = settings(self.brief, confined)
        self._control.open(chosen)
        write_prelude(self.brief)
        argv = command(program, self.brief, chosen, confined)
        return Launch(argv, {**environment, **variables(self.brief, confined)})

    def say(self, text: str) -> None:
        uuid = "{}-{}-4{}-8{}-{}".format(*(os.urandom(6).hex()[:size] for size in (8, 4, 3, 3, 12)))
        if self._prompted:
            self._queued.add(uuid)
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

    def receive(self, message: Message) -> Iterator[Event]:
        match message.get("type"):
            case "control_response":
                yield from self._control.confirm(message["response"])
            case "control_request":
                yield from self._question(message["request_id"], message["request"])
            case "control_cancel_request":
                yield from self._control.withdrawn(message["request_id"])
            case "system":
                yield from self._system(message)
            case "assistant":
                yield from self._assistant(message)
            case "user":
                yield from self._tool_results(message["message"]["content"])
            case "rate_limit_event":
                self._resets_at = float(message["rate_limit_info"]["resetsAt"])
            case "command_lifecycle":
                yield from self._lifecycle(message["command_uuid"], message["state"])
            case "result":
                self._reported = True
                yield (report := to_report(message, self._api_error, self._resets_at))
                if not self._queued:
                    yield events.Idle()
                elif report.reason is not None:
                    # The queued message would start a turn whose success hides this failure, and has fresh caps.
                    yield events.Fault(report.reason, report.error or "")

    def explain_exit(self, stderr: str) -> events.Fault | None:
        if "--json-schema" not in stderr or "unknown option" in stderr:
            return None
        hint = "Use only draft-07 keywords in the schema, then run `{resume} --schema FILE -m Continue.`"
        return events.Fault(Reason.SPAWN_FAILED, f"Claude rejected the schema: {stderr.strip()}", hint)

    def receive_oversized(self, head: str) -> Iterator[Event]:
        if found := re.search(r'"type": ?"control_request", ?"request_id": ?"([^"]+)"', head):
            self._control.refuse(found[1], "The input is too large for csa to check.")
        elif re.search(r'"type": ?"result"|"total_cost_usd"', head):
            yield events.Fault(Reason.NO_RESULT, "Claude's result is too large to read; it is in stream.jsonl.")
        elif found := re.search(r'"tool_use_id": ?"([^"]+)"', head):
            yield from self._finished(found[1], "(too large to show)", failed=False)

    def _lifecycle(self, uuid: str, state: str) -> Iterator[Event]:
        """A message sent during the final reply starts another turn, so a result alone does not mean idle."""
        if state == "started":
            self._queued.discard(uuid)
        elif state != "queued" and uuid in self._queued:
            self._queued.remove(uuid)
            if self._reported and not self._queued:
                yield events.Idle()

    def _question(self, question: str, body: Message) -> Iterator[Event]:
        in_hook = body.get("subtype") == "hook_callback"
        try:
            call = body["input"] if in_hook else body
            tool_input = call["tool_input" if in_hook else "input"]
            cwd = str(call.get("cwd") or self.brief.workdir)
            request = to_request(str(body["tool_use_id"]), str(call["tool_name"]), tool_input, cwd)
        except (AttributeError, LookupError, TypeError, ValueError):
            self._control.refuse(question, "csa does not know this request.")
            return
        saved_output = str(call.get("transcript_path", "")).removesuffix(".jsonl")
        if saved_output and saved_output != self._saved_output:
            self._saved_output = saved_output
            yield events.Readable(f"{saved_output}/tool-results")
        yield from self._control.asked(question, request, in_hook=in_hook)

    def _system(self, message: Message) -> Iterator[Event]:
        match message.get("subtype"):
            case "init":
                self._reported = False
                yield events.TurnStarted(str(message["session_id"]), str(message.get("model") or "") or None)
                servers = {server["name"]: server["status"] for server in message.get("mcp_servers", [])}
                if self.brief.options.browser and servers.get(BROWSER_SERVER) in (None, "failed"):
                    yield events.Fault(Reason.SPAWN_FAILED, "The browser server did not start.")
            case "model_fallback":
                yield events.ModelChanged(str(message["fallback_model"]))
            case "api_retry":
                cause = f"HTTP {message['error_status']}" if message.get("error_status") else "no response"
                yield events.Retrying(f"API retry {message['attempt']} of {message['max_retries']}: {cause}")
                if message.get("error_status") == 401 and message["attempt"] > AUTH_RETRIES:
                    yield events.Fault(Reason.AUTH, "The API rejected Claude's credentials (HTTP 401).")

    def _assistant(self, message: Message) -> Iterator[Event]:
        self._api_error = str(message["error"]) if message.get("error") else None
        for block in message["message"]["content"]:
            if block["type"] == "text":
                yield events.Said(str(block["text"]))
            elif block["type"] == "tool_use":
                request = to_request(str(block["id"]), str(block["name"]), block["input"], self.brief.workdir)
                self._announced[request.id] = request
                yield events.ToolStarted(request.id, request.title)

    def _tool_results(self, content: object) -> Iterator[Event]:
        for block in content if isinstance(content, list) else []:
            if block["type"] == "tool_result":
                output = block.get("content") or ""
                text = output if isinstance(output, str) else "\n".join(part.get("text", "") for part in output)
                yield from self._finished(str(block["tool_use_id"]), text, failed=bool(block.get("is_error")))

    def _finished(self, call_id: str, output: str, *, failed: bool) -> Iterator[Event]:
        announced, call = self._announced.pop(call_id, None), self._control.calls.pop(call_id, None)
        request = call.request if call else announced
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
