"""The gate: one decision for each tool call, and a record of it."""

import time
from collections.abc import Callable, Mapping

from csa.errors import Refusal
from csa.launcher.on_permission import PermissionCommand
from csa.launcher.run_files import Recorder
from csa.permissions import advice
from csa.permissions.judgement import NO_RULE, Judgement
from csa.permissions.modes import settle
from csa.providers.base import Dialogue
from csa.store.layout import PERMISSIONS_LOG
from csa.system.files import json_bytes
from csa.system.text import clip, clip_all
from csa.types.events import ProviderDecided, Requested
from csa.types.notes import Call, as_command
from csa.types.permission import BY_RULE, Kind, PermissionMode, PermissionRequest, PermissionResponse, PolicyResult
from csa.types.record import Record
from csa.types.task import Denial, Pending, Place

MAX_DENIALS_KEPT = 100
MAX_TEXT_SHOWN = 2000
UNANSWERED = "The run ended before anyone answered."


class GatedCall(Record):
    """A tool call at the gate."""

    # The provider's id for it. `request.id` is csa's own, which is short.
    native_id: str
    request: PermissionRequest
    judgement: Judgement
    why: str = ""


class Gate:
    """Decides the calls of one attempt, over all its rounds. Call `open` for each start of the worker's program."""

    _dialogue: Dialogue

    def __init__(
        self,
        run_files: Recorder,
        judge: Callable[[PermissionRequest], Judgement],
        handler: PermissionCommand | None,
        before_allow: Callable[[str, Judgement], None] | None = None,
    ) -> None:
        """`before_allow` gets the provider's id for a call and its judgement, just before the call may run."""
        self.denials: list[Denial] = []
        self.waiting: dict[str, GatedCall] = {}
        self._run_files = run_files
        self._task = run_files.task
        self._judge = judge
        self._handler = handler
        self._before_allow = before_allow
        self._ids: dict[str, str] = {}
        self._calls_seen = 0
        self._closed_by: str | None = None

    def open(self, dialogue: Dialogue) -> None:
        self._dialogue = dialogue
        self._closed_by = None
        self._ids.clear()

    def consider(self, event: Requested) -> None:
        call = self._call(event.request)
        if self._closed_by is not None:
            self._deny(call, self._closed_by, "The run is ending.")
        elif event.provider_may_allow and self._provider_has_a_say(call.judgement):
            self._announce(call.native_id, call.judgement)
            self._dialogue.consult_provider(call.native_id)
        elif not self._settle(call):
            self._hold(call)

    def record(self, event: ProviderDecided) -> None:
        call = self._call(event.request)
        if event.allowed:
            self._resolve(call, "allow", "provider", event.message or None)
            return
        self._resolve(call, "deny", "provider", event.message or None)
        why = call.judgement.why
        if call.judgement.result is PolicyResult.ALLOW:
            why = event.message
        self._count_denial(call, "provider", why, call.judgement.flags)

    def answer(self, request_id: str, response: PermissionResponse, by: str) -> dict[str, object]:
        """Settles a pending request. A refusal leaves it pending."""
        call = self.waiting.get(request_id)
        if call is None:
            hint = f"The first answer wins. See `csa permissions --task {self._task.task}`."
            raise Refusal("not_pending", f"No request {clip(request_id, 40)} is pending.", hint)
        if response.behavior == "deny":
            self._deny(call, by, response.message or "The caller denied this.")
            return {"request": request_id, "behavior": "deny"}
        # Judged again even if it is unchanged, because a link may have moved while it waited.
        rewritten = response.updated_input or None
        request = call.request
        if rewritten is not None:
            request = self._dialogue.rewrite(request, rewritten)
        judgement = self._judge(request)
        if judgement.result is PolicyResult.BLOCK:
            call.judgement = judgement
            self._deny(call, "policy", judgement.why, rewritten)
            return {"request": request_id, "behavior": "deny", "message": clip(judgement.why, 300)}
        if response.scope == "session":
            self._task.grants += [grant for grant in judgement.grants if grant not in self._task.grants]
        self._announce(call.native_id, judgement)
        self._dialogue.allow(call.native_id, rewritten)
        self._resolve(call, "allow", by, None, rewritten, response.scope)
        self._settle_waiting()
        return {"request": request_id, "behavior": "allow"}

    def set_mode(self, mode: PermissionMode) -> None:
        self._task.attempt.permission_mode = mode
        self._settle_waiting()
        self._run_files.save()

    def withdraw(self, native_id: str) -> None:
        if call := self.waiting.get(self._ids.get(native_id, "")):
            self._resolve(call, "deny", "provider", "The worker withdrew the request.")

    def forget(self, native_id: str) -> None:
        self.withdraw(native_id)
        self._ids.pop(native_id, None)

    def close(self, by: str) -> None:
        self._closed_by = self._closed_by or by
        for call in list(self.waiting.values()):
            self._deny(call, by, UNANSWERED)

    def _call(self, request: PermissionRequest) -> GatedCall:
        if request.id not in self._ids:
            self._calls_seen += 1
            self._ids[request.id] = f"r{self._task.attempt.number}-{self._calls_seen}"
        return GatedCall(request.id, request.copy(id=self._ids[request.id]), self._judge(request))

    def _announce(self, native_id: str, judgement: Judgement) -> None:
        if self._before_allow is not None:
            self._before_allow(native_id, judgement)

    def _provider_has_a_say(self, judgement: Judgement) -> bool:
        mode = self._task.attempt.permission_mode
        unruled = judgement.result is PolicyResult.ASK and not judgement.by_user_rule
        return (
            unruled
            and mode is not PermissionMode.READ_ONLY
            and settle(judgement, mode, self._task.grants).action != "allow"
        )

    def _settle(self, call: GatedCall) -> bool:
        mode = self._task.attempt.permission_mode
        settlement = settle(call.judgement, mode, self._task.grants)
        if settlement.action == "allow":
            self._announce(call.native_id, call.judgement)
            self._dialogue.allow(call.native_id, None)
            self._resolve(call, "allow", settlement.by, None)
        elif settlement.action == "deny":
            self._deny(call, settlement.by, settlement.why)
        call.why = settlement.why
        return settlement.action != "pending"

    def _settle_waiting(self) -> None:
        for call in list(self.waiting.values()):
            call.judgement = self._judge(call.request)
            self._settle(call)

    def _hold(self, call: GatedCall) -> None:
        request = call.request
        self.waiting[request.id] = call
        self._dialogue.defer(call.native_id)
        self._log("permission.requested", call, {})
        self._publish_pending()
        if self._handler is not None:
            described = {**request.to_json(), "task": self._task.task}
            self._handler.ask(request.id, described, lambda response: self._handler_answered(call, response))

    def _handler_answered(self, call: GatedCall, response: PermissionResponse) -> None:
        try:
            self.answer(call.request.id, response, "handler")
        except Refusal as refusal:
            self._deny(call, "handler", refusal.message)

    def _deny(self, call: GatedCall, by: str, message: str, rewritten: dict[str, object] | None = None) -> None:
        self._dialogue.deny(call.native_id, f"{message} {self._advice(call, by)}".rstrip())
        self._count_denial(call, by, message, self._flags(call))
        self._resolve(call, "deny", by, message, rewritten)

    def _advice(self, call: GatedCall, by: str) -> str:
        """What follows the reason for a denial. Whoever answers for the caller has the last word."""
        if self._closed_by is not None:
            return ""
        if by not in ("policy", "mode"):
            return advice.REFUSED
        if by == "mode" and self._task.attempt.permission_mode is PermissionMode.READ_ONLY:
            return f"{advice.READS} Nothing else runs. {advice.CARRY_ON}"
        return call.judgement.advice

    def _flags(self, call: GatedCall) -> tuple[str, ...]:
        """The arguments to `resume` under which the call would run."""
        judgement, mode = call.judgement, self._task.attempt.permission_mode
        if judgement.result is not PolicyResult.ALLOW and not judgement.flags:
            return ()
        if mode is PermissionMode.READ_ONLY and not judgement.only_reads:
            return (*judgement.flags, "--permission-mode", PermissionMode.DONT_ASK.value)
        return judgement.flags

    def _count_denial(self, call: GatedCall, by: str, why: str, flags: tuple[str, ...]) -> None:
        self._task.attempt.denials += 1
        if len(self.denials) >= MAX_DENIALS_KEPT:
            return
        # A snapshot is thrown away, so `resume` will not let it be written.
        is_refused = self._task.place is Place.SNAPSHOT and "--scope" in flags
        is_somebodys = by not in BY_RULE
        if is_refused or is_somebodys or sum(map(len, flags)) > MAX_TEXT_SHOWN:
            flags = ()
        hint = clip(why, 400).rstrip(".") + "."
        if flags:
            hint += f" To allow it: {as_command(Call('resume', ['--task', self._task.task, *flags]))}."
        elif not is_somebodys and _needs_full_auto(call):
            hint += " No prefix suits it. `--permission-mode full-auto` runs such commands; add `--sandbox`."
        self.denials.append(Denial(call.request.tool, clip_all(call.request.raw, 300), hint, list(flags), by))

    def _resolve(
        self,
        call: GatedCall,
        behavior: str,
        by: str,
        message: str | None,
        rewritten: dict[str, object] | None = None,
        scope: str = "once",
    ) -> None:
        outcome = {"behavior": behavior, "by": by, "scope": scope, "message": message, "updatedInput": rewritten}
        self._log("permission.resolved", call, outcome)
        if self.waiting.pop(call.request.id, None):
            self._publish_pending()
            if self._handler is not None:
                self._handler.drop(call.request.id)

    def _log(self, event: str, call: GatedCall, outcome: Mapping[str, object]) -> None:
        entry = {
            "event": event,
            "request": call.request.to_json(),
            "policy": call.judgement.result,
            "rule": call.judgement.rule,
            "mode": self._task.attempt.permission_mode,
        }
        self._run_files.append(PERMISSIONS_LOG, json_bytes({**entry, **outcome, "at": round(time.time(), 3)}))

    def _publish_pending(self) -> None:
        self._task.attempt.pending = [Pending(_shortened(c.request), c.why) for c in self.waiting.values()]
        self._run_files.save()


def _needs_full_auto(call: GatedCall) -> bool:
    judgement = call.judgement
    is_unruled = judgement.rule == NO_RULE and not judgement.by_user_rule
    return call.request.kind is Kind.SHELL and is_unruled and advice.LEAVE_CHANGES not in judgement.advice


def _shortened(request: PermissionRequest) -> PermissionRequest:
    """The command stays whole: nobody should approve one whose end they cannot see."""
    return request.copy(raw=clip_all(request.raw, MAX_TEXT_SHOWN))
