"""`--reviewer`: a fresh, read-only session that judges the task's work against the request.

It runs in the task's worktree, under the task's deadline and what is left of its budget. It has a record of its own,
which is never stored, and its logs go to a folder inside the attempt's.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager

from csa import prompts
from csa.changes.baseline import Baseline
from csa.changes.patch import show_changes
from csa.changes.snapshot import Snapshot
from csa.launcher.context import LaunchContext
from csa.launcher.forbidden import forbidden_test
from csa.launcher.gate import Gate
from csa.launcher.gate_context import GateContext
from csa.launcher.progress import Tracker
from csa.launcher.run_files import RunFiles
from csa.launcher.search_path import SearchPath
from csa.launcher.supervisor import Supervised, Supervisor
from csa.launcher.worker import Worker
from csa.providers import load_provider
from csa.providers.base import Brief
from csa.providers.find_program import require_program
from csa.store.inbox import InboxMessage
from csa.system.files import make_private_folder
from csa.system.text import some
from csa.types.events import Fault, Readable, Report, WorkerEvent
from csa.types.findings import PRESET, findings_of, mark_located
from csa.types.notes import call, note
from csa.types.options import Caps
from csa.types.permission import PermissionMode, PolicyResult
from csa.types.record import Record
from csa.types.status import Reason
from csa.types.task import Attempt, Place, Task, Verification
from csa.verdict import decide
from csa.worktrees.review_snapshot import DIFF_NAME

MAX_SUMMARY_BYTES = 8000
NOTES_FILES = ("AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "CLAUDE.local.md", "CONTEXT.md")


class Told(Record):
    """What a reviewer hears of the rounds so far."""

    checks: list[Verification] = []
    # The last review's structured output, and the worker's report since.
    earlier: object = None
    report: Report | None = None


class _ReviewFiles:
    """Stands in for the run's files: the logs go to the reviewer's folder, and its activity into the task's record."""

    def __init__(self, run_files: RunFiles, task: Task, name: str) -> None:
        self.task = task
        self._run_files = run_files
        self._name = name

    def append(self, name: str, data: bytes) -> None:
        self._run_files.append(f"{self._name}/{name}", data)

    def save(self) -> None:
        self._run_files.task.attempt.activity = self.task.attempt.activity
        self._run_files.save()

    def keep_intact(self) -> None:
        self._run_files.keep_intact()

    @contextmanager
    def tolerating_full_disk(self) -> Iterator[None]:
        with self._run_files.tolerating_full_disk():
            yield


class _ReviewWorker(Worker):
    """The reviewer's running agent."""

    def receive(self, message: InboxMessage) -> dict[str, object]:
        """A message or an answer is for the task's worker, and never for its reviewer."""
        return Supervised.receive(self, message)


class Reviewer:
    """One review of a task's work."""

    def __init__(self, context: LaunchContext, supervisor: Supervisor, budget_usd: float) -> None:
        asked = context.task.attempt
        self._context = context
        self._supervisor = supervisor
        self._provider = load_provider(asked.reviewer or "")
        self._name = f"review-{asked.round}"
        forbidding = [rule for rule in (*asked.rules, *asked.config_rules) if rule.result is not PolicyResult.ALLOW]
        if self._provider is not context.provider:
            # What the worker's own settings keep from one model must not reach another.
            forbidding += context.provider.read_rules(context.brief.at_own_path())
        self._attempt = Attempt(
            number=asked.number,
            permission_mode=PermissionMode.READ_ONLY,
            caps=Caps(budget_usd=budget_usd, idle_min=asked.caps.idle_min),
            config_rules=forbidding,
        )
        self._task = Task(0, context.task.task, self._provider.name, [self._attempt], Place.SNAPSHOT, schema=PRESET)

    def review(self, work: Snapshot, request: str, baseline: Baseline, *, told: Told | None = None) -> object:
        """The review's structured output. If there is none, the attempt has been stopped, with the cause.

        After a usage limit, the attempt's `resets_at` says when it lifts, as it does for the worker's.
        """
        context, provider = self._context, self._provider
        brief = self._brief()
        provider.check_project(brief)
        self._disown_changed_notes(brief, work)
        prompt = self._write_prompt(brief, work, self._background(request, told or Told()))
        program = require_program(provider)
        dialogue = provider.dialogue(brief)
        environment = context.environment({"PATH": SearchPath(context, program).for_agent(), "PWD": brief.workdir})
        launch = dialogue.launch(program, environment, None)
        run_files = _ReviewFiles(context.run_files, self._task, self._name)
        policy = GateContext(context, brief, provider, baseline)
        tracker = Tracker(self._task)

        def observe(event: WorkerEvent) -> None:
            if isinstance(event, Readable):
                policy.let_read(event.path)

        child = context.start(launch.argv, launch.environment, cwd=brief.workdir)
        gate = Gate(run_files, policy.judge, None)
        gate.open(dialogue)
        self._supervisor.run(
            _ReviewWorker(child, run_files, provider, dialogue, prompt, gate, tracker, self._stop, observe)
        )
        context.task.attempt.review_cost_usd += self._attempt.cost_usd or 0.0
        for warning in self._attempt.warnings:
            context.warn(note("reviewer_warned", "The reviewer: {warning}", warning=warning))
        tracker.note_exit(child, dialogue)
        verdict = decide(tracker.facts)
        if verdict.reason is not None or tracker.facts.report is None:
            context.task.attempt.resets_at = self._attempt.resets_at
            self._stop(Fault(verdict.reason or Reason.NO_RESULT, verdict.error or ""))
            return None
        mark_located(tracker.facts.report.structured_output, brief.workdir)
        return tracker.facts.report.structured_output

    def _brief(self) -> Brief:
        folder = f"{self._context.run_files.path}/{self._name}"
        make_private_folder(f"{folder}/review")
        worker = self._context.brief.at_own_path()
        options = self._attempt
        if not self._provider.capabilities.enforces_caps:
            # csa enforces the budget itself, and a model with no price would refuse one that is not the default.
            options = options.copy(caps=Caps())
        # The diff's paths start at the top of the tree, so the reviewer does too. It has no view, and so no alias: at
        # the user's path it would find the user's files.
        brief = Brief(options, PRESET, None, worker.source, worker.tree, worker.tree, folder, folder)
        return brief.copy(shell_variables=worker.shell_variables)

    def _disown_changed_notes(self, brief: Brief, work: Snapshot) -> None:
        """An agent loads the tree's notes as instructions, so a worker that edits them could steer its reviewer."""
        changed = [change.path for change in work.files if os.path.basename(change.path) in NOTES_FILES]
        if changed:
            brief.notices.append(prompts.CHANGED_NOTES)
            text = "The task changed {paths}, which its reviewer loads. Read that change yourself."
            self._context.warn(note("reviewer_notes_changed", text, paths=some(changed)))

    def _background(self, request: str, told: Told) -> list[str]:
        paragraphs = [prompts.review_request(request)]
        if told.checks:
            paragraphs.append(prompts.review_checks(told.checks, self._context.task.attempt.evidence))
        if findings_of(told.earlier):
            paragraphs.append(prompts.review_answer(told.earlier, _answer_in(told.report)))
        return paragraphs

    def _write_prompt(self, brief: Brief, work: Snapshot, background: list[str]) -> str:
        tests = [forbidden_test(brief, provider) for provider in (self._provider, self._context.provider)]
        withheld = [change.path for change in work.files if any(is_forbidden(change.path) for is_forbidden in tests)]
        if withheld:
            text = "The reviewer was not shown the changes to {paths}, which it may not read."
            self._context.warn(note("withheld_from_reviewer", text, paths=some(withheld)))
        shown = work.without(withheld)
        home = f"{brief.task_folder}/review"
        with open(f"{home}/{DIFF_NAME}", "wb") as diff:
            diff.writelines(show_changes(shown, stat=False))
        summary = b"".join(show_changes(shown, stat=True))[-MAX_SUMMARY_BYTES:].decode(errors="replace")
        return prompts.review_prompt("this change", background, summary, withheld, f"{home}/{DIFF_NAME}", home)

    def _stop(self, fault: Fault) -> None:
        hint = None
        if fault.reason not in (Reason.BUDGET, Reason.STALLED):
            name = self._context.task.task
            hint = note(
                "reviewer_failed",
                "Run {0} and fix what it finds, then {1}. Or go without: {2}.",
                call("doctor", "--provider", self._provider.name),
                call("resume", "--task", name),
                call("resume", "--task", name, "--no-reviewer"),
            )
        self._supervisor.stop(Fault(fault.reason, f"The reviewer ({self._provider.name}) failed: {fault.error}", hint))


def _answer_in(report: Report | None) -> str:
    """All that the worker said at its end. A rebuttal may be in its text or in its structured output."""
    if report is None:
        return ""
    parts = [report.text or ""]
    if report.structured_output is not None:
        parts.append(json.dumps(report.structured_output, ensure_ascii=False))
    return "\n".join(parts).strip()
