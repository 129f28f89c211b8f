"""What an attempt's events add up to, whether they arrive live or from a saved stream."""

import time

from csa.launcher.child import Child
from csa.providers.base import Dialogue
from csa.sandbox.spec import NOT_CONFINED_MESSAGE
from csa.system.text import clip, is_nested_past
from csa.types import events
from csa.types.notes import Note, from_text, note
from csa.types.permission import Kind
from csa.types.status import Reason
from csa.types.task import Activity, Task
from csa.verdict import Facts

MAX_OUTPUT_NESTING = 128
MAX_WARNINGS = 20
EMPTY_ANSWER = note("empty_answer", "The worker ended with an empty answer.")
TOKEN_KINDS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


class Tracker:
    """Keeps the task's record and the verdict's facts in step with the worker."""

    def __init__(self, task: Task) -> None:
        self.facts = Facts(
            wants_schema=task.schema is not None,
            wants_verify=task.attempt.verify is not None,
            wants_review=task.attempt.reviewer is not None,
            delegated=task.delegated,
            wants_checks=len(task.attempt.verify_commands),
            has_worker=task.attempt.has_worker,
        )
        # The last reviewer's structured output, whether or not the work has changed since.
        self.last_review: object = None
        self.last_said: str | None = None
        self.open_calls: dict[str, Activity] = {}
        self.turns = 0
        self._task = task
        # What the session had cost, and the task had used, when this attempt began.
        self._spent_before = 0.0
        self._tokens: dict[str, int] = {}
        self._carry_over()
        # The session's cost when the worker's program was last started.
        self._spent_at_start = self._spent_before
        self._commands: set[str] = set()
        self._command_succeeded = False

    def _carry_over(self) -> None:
        """A provider counts by the session, so a new one starts from nothing."""
        attempt = self._task.attempt
        for earlier in self._task.attempts[:-1]:
            if earlier.cost_usd is not None:
                self._spent_before = earlier.cost_usd
            if earlier.usage is not None:
                self._tokens = earlier.usage
        if len(self._task.attempts) > 1 and not attempt.earlier_usage:
            attempt.earlier_usage = self._task.attempts[-2].earlier_usage
        if attempt.own_cost_usd is not None:
            # Its saved stream is being read again.
            self._spent_before = (attempt.cost_usd or 0.0) - attempt.own_cost_usd
        elif self._task.session_id is None:
            attempt.earlier_usage = self._tokens
            if self._spent_before:
                self._spent_before = 0.0
                self._note_cost(0.0)

    def _note_cost(self, of_session: float) -> None:
        attempt = self._task.attempt
        attempt.cost_usd = round(of_session, 6)
        attempt.own_cost_usd = round(max(0.0, of_session - self._spent_before), 6)

    @property
    def spent(self) -> float:
        """What this attempt has cost so far, its reviewers included."""
        attempt = self._task.attempt
        return (attempt.own_cost_usd or 0.0) + attempt.review_cost_usd

    def note_exit(self, child: Child, dialogue: Dialogue) -> None:
        facts = self.facts
        facts.exit_code, facts.dismissed = child.exit_code, child.signalled
        if facts.stop is None and facts.report is None and (facts.exit_code or 0) > 0:
            facts.stop = dialogue.explain_exit(facts.stderr)

    def add(self, event: events.WorkerEvent) -> None:
        attempt = self._task.attempt
        match event:
            case events.Ready():
                self.facts.ready = True
            case events.TurnStarted():
                self._task.session_id = event.session_id
                attempt.model_resolved = event.model or attempt.model_resolved
                self.facts.report = None
            case events.Restarted():
                self._restart()
            case events.ModelChanged():
                template = "The model {model} took over from {earlier}."
                self._warn(note("model_changed", template, model=event.model, earlier=attempt.model_resolved))
                attempt.model_resolved = event.model
            case events.Warned():
                self._warn(event.warning)
            case events.Misread():
                self.facts.misread = event.error
                self._warn(from_text(event.error, "misread"))
            case events.PaidBy():
                attempt.paid_by = event.kind
            case events.Tokens():
                self._count_tokens(event)
            case events.Requested() if attempt.sandbox and event.request.kind is Kind.SHELL:
                self._commands.add(event.request.id)
            case events.Said():
                self.last_said = event.text
                self._model_replied()
            case events.ToolStarted():
                self.open_calls[event.id] = Activity("tool", event.title, time.time())
                self._model_replied()
            case events.ToolFinished():
                self.open_calls.pop(event.id, None)
                self._note_confinement(event)
                self._model_replied()
            case events.Retrying():
                attempt.activity = Activity("retry", clip(event.detail, 200), time.time())
            case events.Usage():
                self._count(event)
            case events.Report():
                self._take(event)
            case events.Fault() if self.facts.stop is None:
                self.facts.stop = event
                attempt.resets_at = event.resets_at or attempt.resets_at

    def _restart(self) -> None:
        """Nothing that was known of the last round may count for the next."""
        facts = self.facts
        facts.ready = facts.dismissed = False
        facts.report = facts.exit_code = None
        facts.forget_checks()
        facts.stderr = ""
        self.open_calls.clear()
        self._spent_at_start = self._task.attempt.cost_usd or self._spent_before

    def _warn(self, warning: Note) -> None:
        """The worker's program chooses the values, and how many warnings there are."""
        values = {name: clip(str(value), 400) for name, value in warning.values.items()}
        if len(self._task.attempt.warnings) < MAX_WARNINGS:
            self._task.attempt.warn(warning.copy(values=values))

    def _note_confinement(self, call: events.ToolFinished) -> None:
        if call.id not in self._commands or self._command_succeeded:
            return
        if not call.failed:
            self._command_succeeded = True
            self.facts.never_confined = None
            return
        for line in call.output.splitlines():
            if line.startswith(NOT_CONFINED_MESSAGE):
                self.facts.never_confined = clip(line, 400)

    def _count_tokens(self, tokens: events.Tokens) -> None:
        before = self._task.attempt.earlier_usage if tokens.is_total else self._tokens
        self._tokens = {kind: before.get(kind, 0) + getattr(tokens, kind) for kind in TOKEN_KINDS}
        self._task.attempt.usage = self._tokens

    def _model_replied(self) -> None:
        self._task.attempt.answered = True
        self._task.attempt.activity = next(iter(self.open_calls.values()), None)

    def _count(self, usage: events.Usage) -> None:
        self.turns += usage.is_reply
        self._task.attempt.num_turns = self.turns
        if usage.cost_usd is not None:
            self._note_cost(self._spent_at_start + usage.cost_usd)
        elif "budget_usd" not in self._task.attempt.caps_not_in_force:
            self._task.attempt.caps_not_in_force.append("budget_usd")

    def _take(self, report: events.Report) -> None:
        attempt = self._task.attempt
        if is_nested_past(report.structured_output, MAX_OUTPUT_NESTING):
            error = f"The structured output is nested past the limit of {MAX_OUTPUT_NESTING} levels."
            report = report.copy(reason=Reason.NO_STRUCTURED_OUTPUT, error=error, structured_output=None)
        self.facts.report = report
        self.open_calls.clear()
        attempt.is_error = report.reason is not None
        attempt.resets_at = report.resets_at
        attempt.withdraw_warning(EMPTY_ANSWER.code)
        if report.reason is None and report.structured_output is None and not (report.text or "").strip():
            self._warn(EMPTY_ANSWER)
        if report.num_turns is not None:
            self.turns += report.num_turns
            attempt.num_turns = self.turns
        if report.cost_usd is not None:
            self._note_cost(report.cost_usd)
