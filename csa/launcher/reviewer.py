"""`--reviewer`: a fresh, read-only session that judges the task's work against the request.

It runs in the task's worktree, under the task's deadline and what is left of its budget. It has a record of its own,
which is never stored, and its logs go to a folder inside the attempt's.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from csa import prompts
from csa.changes.baseline import Baseline
from csa.changes.patch import show_changes
from csa.launcher.context import Spawn
from csa.launcher.forbidden import forbidden_test
from csa.launcher.gate import Gate
from csa.launcher.gate_context import Policy
from csa.launcher.progress import Tally
from csa.launcher.run_files import Journal
from csa.launcher.search_path import SearchPath
from csa.launcher.supervisor import Occupant, Supervisor
from csa.launcher.worker import Worker
from csa.providers import load_provider
from csa.providers.base import Brief
from csa.providers.find_program import require_program
from csa.store.inbox import Letter
from csa.system.files import make_private_folder
from csa.system.text import some
from csa.types.events import Event, Fault, Readable
from csa.types.findings import PRESET, mark_located
from csa.types.options import Caps
from csa.types.permission import PermissionMode, PolicyResult
from csa.types.status import Reason
from csa.types.task import Attempt, Place, Task
from csa.verdict import decide
from csa.worktrees.review_snapshot import DIFF_NAME
from csa.worktrees.work import Work

MAX_SUMMARY_BYTES = 8000


class _ReviewJournal:
    """Stands in for the journal: the reviewer's logs go to its own folder, and its activity into the task's record."""

    def __init__(self, journal: Journal, task: Task, name: str) -> None:
        self.task = task
        self._journal = journal
        self._name = name

    def append(self, name: str, data: bytes) -> None:
        self._journal.append(f"{self._name}/{name}", data)

    def save(self) -> None:
        self._journal.task.attempt.activity = self.task.attempt.activity
        self._journal.save()

    def keep_intact(self) -> None:
        self._journal.keep_intact()

    @contextmanager
    def tolerating_full_disk(self) -> Iterator[None]:
        with self._journal.tolerating_full_disk():
            yield


class _ReviewWorker(Worker):
    def receive(self, letter: Letter) -> dict[str, object]:
        """A message or an answer is for the task's worker, and never for its reviewer."""
        return Occupant.receive(self, letter)


class Reviewer:
    def __init__(self, spawn: Spawn, supervisor: Supervisor, budget_usd: float) -> None:
        asked = spawn.task.attempt
        self._spawn = spawn
        self._supervisor = supervisor
        self._provider = load_provider(asked.reviewer or "")
        self._name = f"review-{asked.round}"
        self._attempt = Attempt(
            number=asked.number,
            permission_mode=PermissionMode.READ_ONLY,
            caps=Caps(budget_usd=budget_usd, idle_min=asked.caps.idle_min),
            config_rules=[
                rule for rule in (*asked.rules, *asked.config_rules) if rule.result is not PolicyResult.ALLOW
            ],
        )
        self._task = Task(0, spawn.task.task, self._provider.name, [self._attempt], Place.SNAPSHOT, schema=PRESET)

    def review(self, work: Work, request: str, baseline: Baseline) -> object:
        """The review's structured output. If there is none, the attempt has been stopped, with the cause."""
        spawn, provider = self._spawn, self._provider
        brief = self._brief()
        provider.check_project(brief)
        prompt = self._write_prompt(brief, work, request)
        program = require_program(provider)
        dialogue = provider.dialogue(brief)
        environment = spawn.environment({"PATH": SearchPath(spawn, program).for_agent(), "PWD": brief.workdir})
        launch = dialogue.launch(program, environment, None)
        journal = _ReviewJournal(spawn.journal, self._task, self._name)
        policy = Policy(spawn, brief, provider, baseline)
        tally = Tally(self._task)

        def observe(event: Event) -> None:
            if isinstance(event, Readable):
                policy.let_read(event.path)

        child = spawn.start(launch.argv, launch.environment, cwd=brief.workdir)
        gate = Gate(journal, policy.judge, None)
        gate.open(dialogue)
        self._supervisor.run(
            _ReviewWorker(child, journal, provider, dialogue, prompt, gate, tally, self._stop, observe)
        )
        spawn.task.attempt.review_cost_usd += self._attempt.cost_usd or 0.0
        for warning in self._attempt.warnings:
            spawn.warn(f"The reviewer: {warning}")
        tally.note_exit(child, dialogue)
        verdict = decide(tally.facts)
        if verdict.reason is not None or tally.facts.report is None:
            self._stop(Fault(verdict.reason or Reason.NO_RESULT, verdict.error or ""))
            return None
        mark_located(tally.facts.report.structured_output, brief.workdir)
        return tally.facts.report.structured_output

    def _brief(self) -> Brief:
        folder = f"{self._spawn.journal.path}/{self._name}"
        make_private_folder(f"{folder}/review")
        worker = self._spawn.brief
        options = self._attempt
        if not self._provider.capabilities.enforces_caps:
            # csa enforces the budget itself, and a model with no price would refuse one that is not the default.
            options = options.copy(caps=Caps())
        # The diff's paths start at the top of the tree, so the reviewer does too.
        brief = Brief(options, PRESET, None, worker.source, worker.tree, worker.tree, folder, folder)
        return brief.copy(shell_variables=worker.shell_variables)

    def _write_prompt(self, brief: Brief, work: Work, request: str) -> str:
        tests = [forbidden_test(brief, provider) for provider in (self._provider, self._spawn.provider)]
        withheld = [change.path for change in work.files if any(is_forbidden(change.path) for is_forbidden in tests)]
        if withheld:
            self._spawn.warn(f"The reviewer was not shown the changes to {some(withheld)}, which it may not read.")
        shown = [(change, work.vault, work.vault) for change in work.files if change.path not in withheld]
        home = f"{brief.task_folder}/review"
        with open(f"{home}/{DIFF_NAME}", "wb") as diff:
            diff.writelines(show_changes(shown, stat=False))
        summary = b"".join(show_changes(shown, stat=True))[-MAX_SUMMARY_BYTES:].decode(errors="replace")
        context = [prompts.review_request(request)]
        return prompts.review_prompt("this change", context, summary, withheld, f"{home}/{DIFF_NAME}", home)

    def _stop(self, fault: Fault) -> None:
        hint = None
        if fault.reason not in (Reason.BUDGET, Reason.STALLED):
            doctor = f"csa doctor --provider {self._provider.name}"
            hint = (
                f"Run `{doctor}` and fix what it finds, then `{{resume}}`. Or go without: `{{resume}} --no-reviewer`."
            )
        self._supervisor.stop(Fault(fault.reason, f"The reviewer ({self._provider.name}) failed: {fault.error}", hint))
