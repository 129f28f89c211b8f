"""The bridge's stream as neutral events."""

import json
import time
from collections.abc import Iterator, Mapping
from urllib.parse import quote

from csa.providers.base import START_UP_SECONDS, Brief, Confined, Dialogue, Launch, Message, launch_at_own_path
from csa.providers.failures import api_reason, lasting_reason, unhonoured, with_reset
from csa.providers.opencode.approvals import Approvals
from csa.providers.opencode.session import prompt_settings, rules
from csa.providers.shell import exports, runner_for
from csa.providers.structured_output import OutputChecker
from csa.system.process import python_main
from csa.system.text import clip
from csa.types import events
from csa.types.events import WorkerEvent
from csa.types.status import Reason

# opencode waits for as long as an API tells it to, which for a used-up plan is hours.
LONGEST_RETRY_WAIT_MS = 300_000
BY_ERROR = {
    "ProviderAuthError": Reason.AUTH,
    "MessageAbortedError": Reason.WORKER_DIED,
    "ContentFilterError": Reason.REFUSED,
    "ContextOverflowError": Reason.CONTEXT_FULL,
}
# opencode's own prompt to go on lacks csa's instructions.
AFTER_COMPACTION = "The conversation was compacted. Finish the task, then give your final answer in full."


class OpencodeDialogue(Dialogue):
    vital_messages = ("csa.response", "permission.asked", "session.status")

    def __init__(self, brief: Brief) -> None:
        super().__init__(brief)
        self._approvals = Approvals(self.outbox, brief)
        self._output_checker = OutputChecker(brief.schema)
        self._prompt_settings: Message = {}
        self._models: Message = {}
        self._session = ""
        # The prompts that the server has not stored yet. Only the first has been sent.
        self._unseen: list[str] = []
        self._messages: set[str] = set()
        self._counted: set[str] = set()
        self._last_prompt = ""
        self._prompts_without_text: set[str] = set()
        self._answer_before_compaction: list[str] = []
        self._reply: Message = {}
        self._texts: dict[str, str] = {}
        self._error: Message | None = None
        self._busy = False
        self._overflowed = False
        self._priced = False
        self._spent = 0.0

    def launch(self, program: str, environment: dict[str, str], confined: Confined | None) -> Launch:
        self._prompt_settings = prompt_settings(self.brief)
        bridge = python_main("csa.providers.opencode.bridge")
        words = runner_for(confined)
        argv = [*bridge, program, exports(self.brief.shell_variables), *words]
        return launch_at_own_path(self.brief, argv, environment)

    def say(self, text: str) -> None:
        self._unseen.append(text)
        if len(self._unseen) == 1:
            self._send_next_prompt()

    def allow(self, call_id: str, updated_input: Mapping[str, object] | None) -> None:
        self._approvals.allow(call_id)

    def deny(self, call_id: str, message: str) -> None:
        self._approvals.deny(call_id, message)

    def receive(self, message: Message) -> Iterator[WorkerEvent]:
        details = message.get("properties") or {}
        match message["type"]:
            case "server.connected":
                self._send("models", "GET", "/config/providers", None)
            case "csa.response":
                yield from self._response(message["id"], message["status"], message["body"])
            case "permission.asked":
                yield from self._approvals.asked(details)
            case "permission.replied":
                yield from self._approvals.replied(details["requestID"])
            case "message.updated" if details["info"]["sessionID"] == self._session:
                yield from self._message(details["info"])
            case "message.part.updated" if details["part"]["messageID"] in self._messages:
                yield from self._part(details["part"])
            case "session.error" if details.get("sessionID") == self._session:
                yield from self._failed(details["error"])
            case "session.status" if details["sessionID"] == self._session:
                yield from self._status(details["status"])

    def _send(self, purpose: str, method: str, path: str, body: object) -> None:
        self.outbox.append({"id": purpose, "method": method, "path": path, "body": body})

    def _send_next_prompt(self) -> None:
        """Sends one prompt only, since prompts that are on their way together overtake each other."""
        for text in self._unseen[:1]:
            body = {**self._prompt_settings, "parts": [{"type": "text", "text": text}]}
            self._send("prompt", "POST", f"/session/{self._session}/prompt_async", body)

    def _response(self, purpose: str, status: int, body: Message) -> Iterator[WorkerEvent]:
        if purpose == "lull":
            self._approvals.lull()
        elif status == 404 and purpose == "session":
            yield events.Fault(Reason.SESSION_LOST, f"opencode no longer has the session {self.brief.session_id}.")
        elif status >= 300 and (purpose, status) != ("reply", 404):
            reason = Reason.SPAWN_FAILED
            if self._session:
                reason = Reason.WORKER_ERROR
            yield events.Fault(reason, f"opencode answered HTTP {status} ({purpose}): {clip(json.dumps(body), 600)}")
        elif purpose == "models":
            self._models = body
            yield from self._open_session()
        elif purpose == "session":
            yield self._confirm(body)

    def _open_session(self) -> Iterator[WorkerEvent]:
        model, session = self.brief.options.model, self.brief.session_id
        if model is not None and model not in self._models:
            known = clip(", ".join(self._models), 400)
            yield events.Fault(Reason.MODEL_NOT_FOUND, f"opencode has no model {model}. It has: {known}")
        elif session is None:
            # With a title, no model is asked for one.
            self._send("session", "POST", "/session", {"title": "csa task", "permission": rules(self.brief)})
        else:
            self._send("session", "PATCH", f"/session/{quote(session, safe='')}", {"permission": rules(self.brief)})

    def _confirm(self, session: Message) -> WorkerEvent:
        wanted = rules(self.brief)
        if (session.get("permission") or [])[-len(wanted) :] != wanted:
            return events.Fault(Reason.SPAWN_FAILED, "opencode did not confirm csa's guards: its rules did not hold.")
        self._session = str(session["id"])
        return events.Ready()

    def _message(self, info: Message) -> Iterator[WorkerEvent]:
        """Follows a message, which is sent again each time that it changes."""
        if info["id"] not in self._messages and info["role"] == "user":
            self._messages.add(info["id"])
            self._last_prompt = info["id"]
            self._prompts_without_text.add(info["id"])
            yield from self._prompted(f"{info['model']['providerID']}/{info['model']['modelID']}")
        elif info["id"] not in self._messages:
            self._messages.add(info["id"])
            self._reply, self._texts, self._error = info, {}, None
        elif info["id"] == self._reply.get("id"):
            self._reply = info

    def _prompted(self, model: str) -> Iterator[WorkerEvent]:
        yield events.TurnStarted(self._session, model)
        if not self._counted:
            # The server loads most of itself only now.
            yield events.Quiet(START_UP_SECONDS)
        if (facts := self._models.get(model)) is not None:
            self._priced, has_effort = facts["priced"], self.brief.options.effort in facts["variants"]
            if facts.get("paid_by"):
                yield events.PaidBy(facts["paid_by"])
            if fault := unhonoured(self.brief.options, model, priced=self._priced, has_effort=has_effort):
                yield fault

    def _part(self, part: Message) -> Iterator[WorkerEvent]:
        match part["type"]:
            case "tool":
                self._output_checker.work_resumed()
                yield from self._approvals.updated(part)
            case "step-start" if part["messageID"] not in self._counted:
                self._counted.add(part["messageID"])
                yield self._reply_started()
            case "step-finish":
                yield from self._step_finished(part)
            case "compaction" if part["messageID"] == self._last_prompt and self._reply.get("finish") == "stop":
                if not self._reply.get("summary"):
                    self._answer_before_compaction += self._texts.values()
            case "text" if part["messageID"] != self._reply.get("id"):
                self._prompt_arrived(part)
            case "text" if part.get("time", {}).get("end") and part["id"] not in self._texts:
                self._texts[part["id"]] = str(part["text"])
                yield events.Said(str(part["text"]))

    def _reply_started(self) -> events.Usage:
        if self._priced:
            return events.Usage(self._spent)
        return events.Usage()

    def _step_finished(self, part: Message) -> Iterator[WorkerEvent]:
        if not self._reply.get("summary"):
            self._overflowed = False
        if self._priced:
            self._spent += float(part["cost"])
            yield events.Usage(self._spent, is_reply=False)
        tokens, cache = part["tokens"], part["tokens"]["cache"]
        output = int(tokens["output"]) + int(tokens["reasoning"])
        yield events.Tokens(int(tokens["input"]), output, int(cache["read"]), int(cache["write"]))

    def _prompt_arrived(self, part: Message) -> None:
        if part["messageID"] not in self._prompts_without_text:
            return
        if not part.get("synthetic"):
            self._prompts_without_text.remove(part["messageID"])
            self._answer_before_compaction = []
            del self._unseen[:1]
            self._send_next_prompt()
        elif (part.get("metadata") or {}).get("compaction_continue") and not self._answer_before_compaction:
            self.say(AFTER_COMPACTION)

    def _failed(self, error: Message) -> Iterator[WorkerEvent]:
        self._error = self._error or error
        # A prompt that fails before its turn begins is followed by no status.
        if not self._busy and not self._reply:
            yield events.Fault(*_explain(error))
        elif error["name"] == "ContextOverflowError":
            # opencode would compact and try again for ever.
            if self._overflowed:
                yield events.Fault(*_explain(error))
            self._overflowed = True

    def _status(self, status: Message) -> Iterator[WorkerEvent]:
        was_busy, self._busy = self._busy, status["type"] != "idle"
        if status["type"] == "retry":
            yield from self._retrying(status)
        elif was_busy and not self._busy:
            yield from self._turn_ended()

    def _retrying(self, status: Message) -> Iterator[WorkerEvent]:
        message, next_try = str(status["message"]), status["next"] / 1000
        self._approvals.retrying()
        yield events.Retrying(f"API retry {status['attempt']}: {message}")
        yield events.Quiet(next_try - time.time())
        if lasting_reason(message) is Reason.BILLING:
            yield events.Fault(Reason.BILLING, message)
        elif status["next"] - self._reply["time"]["created"] > LONGEST_RETRY_WAIT_MS * status["attempt"]:
            reason = api_reason(message, otherwise=Reason.RATE_LIMIT)
            resets_at = None
            if reason is Reason.RATE_LIMIT:
                resets_at = next_try
            yield events.Fault(reason, with_reset(message, resets_at), resets_at=resets_at)

    def _turn_ended(self) -> Iterator[WorkerEvent]:
        report = self._report()
        failed = report.reason not in (None, Reason.NO_STRUCTURED_OUTPUT)
        if not failed and self._unseen:
            return
        if not failed and self._reply.get("parentID") != self._last_prompt:
            # A message that comes just as the turn ends is stored, and never answered.
            self.say("A message came while you were answering. Act on it, then give your final answer again.")
            return
        yield report
        if correction := self._output_checker.correction(report):
            self.say(correction)
        else:
            yield events.Idle()

    def _report(self) -> events.Report:
        error = self._reply.get("error") or self._error
        if error:
            return events.Report(*_explain(error))
        if self._reply.get("finish") == "length":
            return self._output_checker.cut_off("\n".join(self._texts.values()))
        if self._reply.get("finish") != "stop":
            return events.Report(Reason.WORKER_ERROR, f"opencode stopped in mid-reply ({self._reply.get('finish')}).")
        return self._output_checker.report_texts([*self._answer_before_compaction, *self._texts.values()])


def _explain(error: Message) -> tuple[Reason, str]:
    details = error.get("data") or {}
    message = str(details.get("message") or error["name"]).partition("\n    at ")[0]
    otherwise = Reason.WORKER_ERROR
    if error["name"] == "APIError":
        otherwise = Reason.API_ERROR
    return BY_ERROR.get(error["name"]) or api_reason(message, details.get("statusCode"), otherwise), message
