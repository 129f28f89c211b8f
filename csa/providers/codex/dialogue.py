"""Codex's JSON-RPC stream as neutral events."""

import os
import re
from collections.abc import Iterator, Mapping

from csa import __version__
from csa.providers.base import UNSEEN_WORK_SECONDS, Brief, Confined, Dialogue, Launch, Message
from csa.providers.codex import codex_home, settings
from csa.providers.codex.home import home_variables
from csa.providers.codex.items import GATED, UNGATED, explain, to_request
from csa.providers.failures import with_reset, without_consent
from csa.providers.line_filter import LineFilter
from csa.providers.structured_output import OutputChecker
from csa.types import events
from csa.types.events import WorkerEvent
from csa.types.permission import PermissionRequest
from csa.types.record import Record
from csa.types.status import Reason

# One retry lets Codex refresh an expired login.
AUTH_RETRIES = 1
PAID_BY = {"apiKey": "api_key", "chatgpt": "subscription", "amazonBedrock": "bedrock"}
QUESTIONS = {"item/commandExecution/requestApproval": GATED[0], "item/fileChange/requestApproval": GATED[1]}


class CodexCall(Record):
    """A command or a patch, from its start to its result."""

    request: PermissionRequest
    # The id of the server's request that awaits a reply.
    question: object = None
    asked: bool = False
    denied: bool = False


class CodexDialogue(Dialogue):
    """The client of one thread. A request's id starts with its method, so a saved stream can be read without it."""

    vital_messages = ("initialize", "thread/start ", "thread/resume ", "turn/start", "turn/completed", *QUESTIONS)

    def __init__(self, brief: Brief) -> None:
        super().__init__(brief)
        self._output_checker = OutputChecker(brief.schema)
        self._calls: dict[str, CodexCall] = {}
        self._thread_settings: Message = {}
        self._thread = ""
        self._model: str | None = None
        self._turn: str | None = None
        self._ended_turns: set[str] = set()
        self._requests_sent = 0
        # The messages that were sent, and that no turn has taken yet.
        self._unacknowledged = 0
        # What goes before the first prompt.
        self._first_texts: list[str] = []
        if brief.session_id is not None:
            # A resumed thread keeps its first instructions, with the old scopes in them.
            self._first_texts.append(settings.guidance(brief))
        # The messages since the last call or prompt, without the narration.
        self._answer: list[str] = []
        self._resets_at: float | None = None
        self._reply_counted = False
        self._tokens: object = None
        self._auth_failures = 0
        self._trace_filter = LineFilter(settings.TRACE_LINE)

    def launch(self, program: str, environment: dict[str, str], confined: Confined | None) -> Launch:
        self._thread_settings = settings.thread_settings(program, self.brief, environment)
        self._call("initialize", {"clientInfo": {"name": "csa", "version": __version__}})
        variables = {**environment, **home_variables(), "RUST_LOG": settings.TRACE}
        return Launch(settings.command(program, self.brief), variables)

    def errors_worth_saving(self, chunk: bytes) -> bytes:
        return self._trace_filter.feed(chunk)

    def skill_folders(self) -> list[str]:
        return [f"{codex_home()}/skills", os.path.expanduser("~/.agents/skills"), "/etc/codex/skills"]

    def say(self, text: str) -> None:
        """Sends a text with `turn/start`, which joins any running turn, so that none falls between two turns."""
        texts, self._first_texts = [*self._first_texts, text], []
        self._unacknowledged += 1
        self._call("turn/start", {**self._input(*texts), **settings.turn_settings(self.brief)})

    def allow(self, call_id: str, updated_input: Mapping[str, object] | None) -> None:
        self._decide(call_id, "accept")

    def deny(self, call_id: str, message: str) -> None:
        if call := self._calls.get(call_id):
            call.denied = True
            # A decision cannot carry a message.
            explanation = self._input(f"csa denied `{call.request.title}`: {message}")
            self._call("turn/steer", {**explanation, "expectedTurnId": self._turn})
            self._decide(call_id, "decline")

    def interrupt(self) -> None:
        if self._turn is not None:
            self._call("turn/interrupt", {"threadId": self._thread, "turnId": self._turn})

    def receive(self, message: Message) -> Iterator[WorkerEvent]:
        if "method" not in message:
            yield from self._response(str(message["id"]).partition(" ")[0], message)
        elif "id" in message:
            yield from self._question(message["id"], message["method"], message.get("params") or {})
        elif message["method"] == "account/rateLimits/updated":
            self._resets_at = _reset_time(message["params"]["rateLimits"])
        elif (message.get("params") or {}).get("threadId") == self._thread:
            yield from self._notification(message["method"], message["params"])

    def receive_oversized(self, head: str) -> Iterator[WorkerEvent]:
        if found := re.search(r'/requestApproval","id":(\d+)', head):
            self._refuse(int(found[1]))
        return iter(())

    def _call(self, method: str, params: Message) -> None:
        self._requests_sent += 1
        self.outbox.append({"id": f"{method} {self._requests_sent}", "method": method, "params": params})

    def _input(self, *texts: str) -> Message:
        return {"threadId": self._thread, "input": [{"type": "text", "text": text} for text in texts]}

    def _decide(self, call_id: str, decision: str) -> None:
        call = self._calls.get(call_id)
        if call is not None and call.question is not None:
            self.outbox.append({"id": call.question, "result": {"decision": decision}})
            call.question = None

    def _refuse(self, question: object) -> None:
        self.outbox.append({"id": question, "error": {"code": -32601, "message": "csa does not grant this request."}})

    def _response(self, method: str, message: Message) -> Iterator[WorkerEvent]:
        if method in ("turn/steer", "turn/interrupt"):
            return
        if method == "account/read":
            yield from _paid_by(message.get("result") or {})
        elif "error" in message:
            yield _refused(method, str(message["error"].get("message")))
        elif method == "initialize":
            self._open_thread()
        elif method in ("thread/start", "thread/resume"):
            yield self._confirm(message["result"])
        elif method == "turn/start":
            self._unacknowledged = max(0, self._unacknowledged - 1)
            if message["result"]["turn"]["id"] in self._ended_turns and self._turn is None and not self._unacknowledged:
                yield events.Idle()

    def _open_thread(self) -> None:
        self.outbox.append({"method": "initialized"})
        self._call("account/read", {})
        if self.brief.session_id is None:
            self._call("thread/start", self._thread_settings)
        else:
            resumed = {"threadId": self.brief.session_id, "excludeTurns": True}
            self._call("thread/resume", {**self._thread_settings, **resumed})

    def _confirm(self, result: Message) -> WorkerEvent:
        for key, wanted in settings.APPROVALS.items():
            if result.get(key) != wanted:
                return events.Fault(Reason.SPAWN_FAILED, f"Codex did not confirm csa's guards: {key} is not {wanted}.")
        self._thread, self._model = str(result["thread"]["id"]), result.get("model")
        return events.Ready()

    def _question(self, question: object, method: str, params: Message) -> Iterator[WorkerEvent]:
        call_id, kind = str(params.get("itemId")), QUESTIONS.get(method)
        call = self._calls.get(call_id)
        # Input for a running command, or access to a host, is more than the command that csa would judge.
        if call is None or kind is None or params.get("kind", "command") != "command":
            self._refuse(question)
            return
        if kind == "commandExecution":
            call.request = to_request({**params, "id": call_id, "type": kind}, self.brief.workdir)
        call.question, call.asked = question, True
        yield events.Requested(call.request)

    def _notification(self, method: str, params: Message) -> Iterator[WorkerEvent]:
        match method:
            case "turn/started":
                self._turn, self._answer, self._reply_counted = str(params["turn"]["id"]), [], False
                yield events.TurnStarted(self._thread, self._model)
            case "item/started":
                yield from self._item_started(params["item"])
            case "item/completed":
                yield from self._item_completed(params["item"])
            case "thread/tokenUsage/updated":
                before, self._tokens = self._tokens, params["tokenUsage"]["total"]
                if self._turn is not None and self._tokens != before:
                    yield from self._count_reply()
                    self._reply_counted, self._auth_failures = False, 0
                    yield _tokens(params["tokenUsage"]["total"])
            case "model/rerouted":
                yield events.ModelChanged(str(params["toModel"]))
            case "error" if params.get("willRetry"):
                yield from self._retry(*explain(params["error"]))
            case "turn/completed":
                yield from self._turn_completed(params["turn"])

    def _count_reply(self) -> Iterator[WorkerEvent]:
        """Counts a reply at its first item. Its tokens come after its calls have run, which is too late for the cap."""
        if not self._reply_counted:
            self._reply_counted = True
            yield events.Usage()

    def _item_started(self, item: Message) -> Iterator[WorkerEvent]:
        if item["type"] == "userMessage":
            self._answer = []
        if item["type"] == "contextCompaction":
            yield events.Quiet(UNSEEN_WORK_SECONDS)
        if item["type"] in ("agentMessage", *GATED):
            yield from self._count_reply()
        if item["type"] in (*GATED, *UNGATED) and item["id"] not in self._calls:
            request = to_request(item, self.brief.workdir)
            self._calls[request.id] = CodexCall(request)
            self._answer = []
            self._output_checker.work_resumed()
            yield events.ToolStarted(request.id, request.title)
            if item["type"] in UNGATED or item.get("processId"):
                yield without_consent("Codex", request)

    def _item_completed(self, item: Message) -> Iterator[WorkerEvent]:
        if item["type"] == "agentMessage":
            if item.get("phase") != "commentary":
                self._answer.append(str(item["text"]))
            yield events.Said(str(item["text"]))
        elif call := self._calls.pop(item["id"], None):
            status = item.get("status")
            ran = status == "completed" or item.get("processId") is not None
            if ran and (call.denied or not call.asked):
                yield without_consent("Codex", call.request)
            elif not call.asked:
                yield events.ProviderDecided(call.request, False, "Codex refused the call.")
            yield events.ToolFinished(
                call.request.id, str(item.get("aggregatedOutput") or status), status != "completed"
            )

    def _retry(self, reason: Reason, message: str) -> Iterator[WorkerEvent]:
        self._answer = []
        yield events.Retrying(f"API retry: {message}")
        # Codex waits for as long as the API asks, and does not say how long that is.
        yield events.Quiet(UNSEEN_WORK_SECONDS)
        self._auth_failures += reason is Reason.AUTH
        if self._auth_failures > AUTH_RETRIES:
            yield events.Fault(reason, message)

    def _turn_completed(self, turn: Message) -> Iterator[WorkerEvent]:
        self._turn = None
        self._ended_turns.add(turn["id"])
        if turn["status"] == "completed":
            report = self._output_checker.report_texts(self._answer)
        elif turn.get("error"):
            report = self._failure(turn["error"])
        else:
            report = events.Report(Reason.WORKER_DIED, f"Codex's turn ended as {turn['status']}.")
        yield report
        if correction := self._output_checker.correction(report):
            self.say(correction)
        elif not self._unacknowledged:
            yield events.Idle()

    def _failure(self, error: Message) -> events.Report:
        reason, message = explain(error)
        if "reason: max_output_tokens" in message:
            return self._output_checker.cut_off("\n".join(self._answer))
        if reason is Reason.RATE_LIMIT:
            return events.Report(reason, with_reset(message, self._resets_at), resets_at=self._resets_at)
        return events.Report(reason, message)


def _reset_time(limits: Message) -> float | None:
    """When every window that is used up has reset."""
    windows = [limits.get("primary") or {}, limits.get("secondary") or {}]
    used_up = [window for window in windows if window.get("resetsAt") and window["usedPercent"] >= 100]
    return max((float(window["resetsAt"]) for window in used_up), default=None)


def _paid_by(answer: Message) -> Iterator[WorkerEvent]:
    """Who pays, for Codex's own login. Of another model provider's credentials it says nothing."""
    if kind := PAID_BY.get(str((answer.get("account") or {}).get("type"))):
        yield events.PaidBy(kind)


def _tokens(total: Message) -> events.Tokens:
    read, written = int(total.get("cachedInputTokens") or 0), int(total.get("cacheWriteInputTokens") or 0)
    uncached = int(total["inputTokens"]) - read - written
    return events.Tokens(uncached, int(total["outputTokens"]), read, written, is_total=True)


def _refused(method: str, error: str) -> events.Fault:
    reason = Reason.SPAWN_FAILED
    if method == "turn/start":
        reason = Reason.WORKER_ERROR
    elif method == "thread/resume" and re.search(r"no rollout|not found|invalid (thread|session) id", error):
        reason = Reason.SESSION_LOST
    return events.Fault(reason, f"Codex refused {method}: {error}")
