"""Running the attempt's agents: the worker behind its gate, and the reviewer."""

import time
from collections.abc import Callable
from importlib import import_module

from csa import prompts
from csa.changes.baseline import Baseline
from csa.changes.byproducts import byproduct_test
from csa.launcher.context import LaunchContext
from csa.launcher.gate import Gate
from csa.launcher.gate_context import GateContext
from csa.launcher.on_permission import PermissionCommand
from csa.launcher.progress import Tracker
from csa.launcher.scope_check import ScopeCheck
from csa.launcher.supervisor import Supervisor
from csa.launcher.worker import Worker
from csa.launcher.workspace import Workspace
from csa.permissions.judgement import Judgement
from csa.providers.base import RESTART_MARK, Brief, Confined
from csa.store.layout import STREAM
from csa.store.records import load_answer, request_of
from csa.system.process import identify
from csa.types.events import Fault, Readable, Requested, Restarted, ToolFinished, WorkerEvent
from csa.types.permission import PermissionRequest
from csa.types.status import Reason
from csa.types.task import Answer, Phase
from csa.verdict import decide

TYPE_CHECKING = False
if TYPE_CHECKING:
    from csa.worktrees.work import Work

# A limit that is met again and again is not one that waiting cures.
MAX_WAITS_FOR_RESET = 5
SECONDS_PAST_RESET = 1
# Loaded while the worker starts up, so that neither its start nor its first call waits for them.
LOADED_LATE = ("csa.permissions.policy", "csa.launcher.written", "csa.changes.patch", "csa.launcher.finish")
LOADED_LATE_FOR = {
    "verify": ("csa.launcher.command", "csa.launcher.evidence"),
    "apply": ("csa.launcher.landing", "csa.tasks.applying"),
}


class Agents:
    """One gate, one budget and one session serve all of an attempt's rounds."""

    def __init__(
        self,
        context: LaunchContext,
        supervisor: Supervisor,
        tracker: Tracker,
        workspace: Workspace,
        scope_check: ScopeCheck,
        baseline: Baseline,
    ) -> None:
        self._context = context
        self._attempt = context.task.attempt
        self._supervisor = supervisor
        self._tracker = tracker
        self._workspace = workspace
        self._scope_check = scope_check
        self._baseline = baseline
        self.policy = GateContext(context, context.brief, context.provider, baseline, workspace.search_path.stand_ins)
        self.gate = Gate(context.run_files, self.policy.judge, self._handler(), self._before_allow)
        # The files and folders that the worker has named as the target of a write.
        self.written: set[str] = set()
        self._requests: dict[str, PermissionRequest] = {}
        # The calls under way that run programs whose effects csa does not know.
        self._open_commands: set[str] = set()
        # What the reviewer is told was asked, and last found. Both are read before a worker can touch their files.
        self._request = ""
        self._earlier_review: object = None
        if self._attempt.reviewer is not None:
            self._request = request_of(context.folder, context.task)
            self._earlier_review = (load_answer(context.folder.attempt(self._attempt.number - 1)) or Answer()).review

    def has_caps_left(self) -> bool:
        caps = self._attempt.caps
        if self._tracker.turns >= caps.max_turns:
            self._supervisor.stop(Fault(Reason.MAX_TURNS, f"The rounds used up their {caps.max_turns} turns."))
        return self._has_budget_left()

    def work(self, texts: list[str]) -> None:
        """Runs the worker until it has answered."""

        def run(is_again: bool) -> None:
            if is_again and not self.has_caps_left():
                return
            with self._workspace.step() as confined:
                # The message that met a limit may not have been kept in the session, so it is sent again.
                self._run_worker([*texts, prompts.CONTINUE] if is_again else texts, confined)
            self.gate.close("stop")

        self._through_limits(run)

    def review(self, work: "Work") -> None:
        from csa.launcher.reviewer import Reviewer, Told

        tracker, facts = self._tracker, self._tracker.facts
        told = Told(facts.checks, tracker.last_review or self._earlier_review, facts.report)

        def run(_is_again: bool) -> None:
            if not self._supervisor.may_go_on() or not self._has_budget_left():
                return
            self._context.enter(Phase.REVIEW)
            self._attempt.resets_at = None
            self._context.run_files.save()
            reviewer = Reviewer(self._context, self._supervisor, self._attempt.caps.budget_usd - tracker.spent)
            facts.review = tracker.last_review = reviewer.review(work, self._request, self._baseline, told=told)

        self._through_limits(run)

    def _has_budget_left(self) -> bool:
        budget = self._attempt.caps.budget_usd
        if self._tracker.spent >= budget:
            self._supervisor.stop(Fault(Reason.BUDGET, f"The rounds used up their budget of ${budget:g}."))
        return not self._supervisor.has_stopped

    def _through_limits(self, run: Callable[[bool], None]) -> None:
        """Runs an agent again after each usage limit that it is to wait out. `run` is told whether it is again."""
        run(False)
        for _ in range(MAX_WAITS_FOR_RESET):
            resets_at = self._attempt.resets_at
            is_limited = decide(self._tracker.facts).reason is Reason.RATE_LIMIT
            if not (self._attempt.wait_for_reset and is_limited) or resets_at is None:
                return
            self._wait_until(resets_at + SECONDS_PAST_RESET)
            run(True)

    def _wait_until(self, moment: float) -> None:
        self._supervisor.withdraw_stop()
        self._supervisor.has_next_round = True
        self._context.enter(Phase.LIMIT)
        self._context.run_files.save()
        self._supervisor.pause_until(lambda: time.time() >= moment)

    def _run_worker(self, texts: list[str], confined: Confined | None) -> None:
        context, attempt, supervisor = self._context, self._attempt, self._supervisor
        if attempt.prompted:
            context.run_files.append(STREAM, RESTART_MARK)
            self._tracker.add(Restarted())
        first_message = "\n\n".join(filter(None, (*texts, *supervisor.held_messages)))
        self._request = "\n\n".join((self._request, *supervisor.held_messages))
        supervisor.held_messages.clear()
        supervisor.has_next_round = attempt.round < attempt.rounds
        dialogue = context.provider.dialogue(self._brief_now())
        environment = context.environment({"PATH": self._workspace.search_path.for_agent()})
        launch = dialogue.launch(context.job.program, environment, confined)
        self.gate.open(dialogue)
        context.enter(Phase.WORK)
        attempt.prompted, attempt.resets_at = True, None
        context.run_files.save()
        child = context.start(launch.argv, launch.environment, cwd=launch.cwd)
        attempt.worker = identify(child.pid)
        context.release_caller()
        worker = Worker(
            child,
            context.run_files,
            context.provider,
            dialogue,
            first_message,
            self.gate,
            self._tracker,
            supervisor.stop,
            self._observe,
        )
        for module in LOADED_LATE:
            import_module(module)
        for option, modules in LOADED_LATE_FOR.items():
            for module in modules if getattr(attempt, option) else ():
                import_module(module)
        supervisor.run(worker)
        self._request = "\n\n".join((self._request, *worker.messages))
        self._tracker.note_exit(child, dialogue)
        self._open_commands.clear()
        self._scope_check.commands_ended()

    def _brief_now(self) -> Brief:
        """With the session so far, and for a provider that enforces the caps itself, with what is left of them."""
        brief, caps = self._context.brief, self._attempt.caps
        brief.session_id = self._context.task.session_id
        if self._context.provider.capabilities.enforces_caps:
            left = caps.copy(
                max_turns=caps.max_turns - self._tracker.turns,
                budget_usd=max(round(caps.budget_usd - self._tracker.spent, 6), 1e-6),
            )
            brief.options = self._attempt.copy(caps=left)
        return brief

    def _before_allow(self, call_id: str, judgement: Judgement) -> None:
        if self._context.view is not None:
            self._context.view.keep_fresh()
        if request := self._requests.pop(call_id, None):
            self._note_written(request)
        if judgement.runs_command:
            self._open_commands.add(call_id)
            self._scope_check.command_starts()

    def _note_written(self, request: PermissionRequest) -> None:
        from csa.launcher.written import written_by

        paths = written_by(request, self._context.brief) - self.written
        if paths:
            self.written |= paths
            self._attempt.written += sorted(filter(byproduct_test(self._attempt.byproducts), paths))

    def _observe(self, event: WorkerEvent) -> None:
        if isinstance(event, Requested):
            self._requests[event.request.id] = event.request
        if isinstance(event, Readable):
            self.policy.let_read(event.path)
        if isinstance(event, ToolFinished):
            self._requests.pop(event.id, None)
        if isinstance(event, ToolFinished) and event.id in self._open_commands:
            self._open_commands.remove(event.id)
            if not self._open_commands and not self._context.loop.has_orphans():
                self._scope_check.commands_ended()
        if self._workspace.sandboxing is not None:
            self._workspace.sandboxing.observe(event)

    def _handler(self) -> PermissionCommand | None:
        context, attempt = self._context, self._attempt
        if attempt.on_permission is None:
            return None
        callers_folder = context.folder.callers_folder(context.task)
        return PermissionCommand(context.loop, attempt.on_permission, callers_folder, attempt.nonce)
