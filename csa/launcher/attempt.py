"""An attempt from its place in the queue to its verdict, in order.

A round is: the worker, the scope check, `--verify`, the reviewer. Each step runs only if all before it have passed. The
rounds share one baseline, one gate, one budget and one deadline, and the verdict is that of the last.
"""

import os
import time
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module

from csa import prompts
from csa.changes.baseline import Baseline, discard_baseline
from csa.launcher.command import Command
from csa.launcher.context import LaunchContext
from csa.launcher.finish import conclude
from csa.launcher.gate import Gate
from csa.launcher.gate_context import GateContext
from csa.launcher.on_permission import PermissionCommand
from csa.launcher.progress import Tracker
from csa.launcher.scope_check import ScopeCheck
from csa.launcher.search_path import SearchPath, missing_program
from csa.launcher.setup import check_setup, run_setup
from csa.launcher.supervisor import Supervisor
from csa.launcher.worker import Worker
from csa.permissions.judgement import Judgement
from csa.providers.base import RESTART_MARK, Brief, Confined
from csa.sandbox import private_folder
from csa.scope import contains
from csa.store.layout import STREAM
from csa.store.records import request_of
from csa.system.process import identify
from csa.system.text import some
from csa.types.events import Fault, Readable, Restarted, ToolFinished, WorkerEvent
from csa.types.findings import findings_of
from csa.types.status import Reason
from csa.types.task import Phase
from csa.verdict import decide, is_ready_for_review, is_ready_for_verify

TYPE_CHECKING = False
if TYPE_CHECKING:
    from csa.launcher.sandboxing import Sandboxing

# A limit that is met again and again is not one that waiting cures.
MAX_WAITS_FOR_RESET = 5
SECONDS_PAST_RESET = 1
# Loaded while the worker starts up, so that neither its start nor its first call waits for them.
LOADED_LATE = ("csa.permissions.policy", "csa.launcher.written")


class Launcher:
    """The steps of one attempt.

    `run` puts the verdict in the task. The caller then closes the run files, which stores it.
    """

    _baseline: Baseline
    _policy: GateContext

    def __init__(self, context: LaunchContext, supervisor: Supervisor, tracker: Tracker) -> None:
        self._context = context
        self._task = context.task
        self._attempt = context.task.attempt
        self._run_files = context.run_files
        self._supervisor = supervisor
        self._tracker = tracker
        self._facts = tracker.facts
        self._scope_check = ScopeCheck(context.folder, context.task, self._facts)
        self._sandboxing: Sandboxing | None = None
        self._gate: Gate | None = None
        # The calls under way that run programs whose effects csa does not know.
        self._open_commands: set[str] = set()
        # The work and the request that the last review saw.
        self._reviewed: tuple[dict[str, str], str] | None = None
        # What the reviewer is told was asked. It is read before any worker can touch the files that hold it.
        self._request = ""
        if self._attempt.reviewer is not None:
            self._request = request_of(context.folder, context.task)
        context.run_files.on_move = self._follow_move

    def run(self) -> None:
        context, facts, run_files = self._context, self._facts, self._run_files
        with context.cleanup:
            facts.stop = context.guarded(self._set_up) or facts.stop
            if facts.stop is None:
                facts.stop = context.guarded(self._run_rounds) or facts.stop
            if not self._attempt.checked:
                facts.stop = context.guarded(self._tidy) or facts.stop
                self._scope_check.conclude()
        if self._attempt.checked:
            # Until the record says that the check is done, whoever finds this launcher dead needs the baseline.
            run_files.save()
            discard_baseline(run_files.path)
        facts.disk_full = run_files.disk_full
        denials = self._gate.denials if self._gate else []
        sandbox_hint = self._sandboxing.hint if self._sandboxing else None
        conclude(context.folder, self._task, self._tracker, denials, sandbox_hint)

    def _confinement(self) -> AbstractContextManager[Confined | None]:
        return self._sandboxing.step() if self._sandboxing else nullcontext()

    def _set_up(self) -> None:
        context, supervisor = self._context, self._supervisor
        if not supervisor.may_go_on():
            return
        context.enter(Phase.SETUP)
        self._search_path = SearchPath(context, context.job.program)
        context.brief.scratch = context.cleanup.enter_context(private_folder.scratch_folder(self._attempt.nonce))
        run_setup(context, supervisor, self._scope_check, self._search_path)
        if not supervisor.may_go_on():
            return
        context.provider.check_project(context.brief)
        # Nothing of the worker's runs before this is whole: even a wrapper around its program could edit the tree.
        if fault := self._scope_check.begin(from_origin=context.job.has_fresh_origin):
            supervisor.stop(fault)
        if supervisor.may_go_on() and self._scope_check.baseline is not None:
            self._baseline = self._scope_check.baseline
            self._prepare_commands()

    def _prepare_commands(self) -> None:
        context, attempt = self._context, self._attempt
        context.brief.shell_variables = self._search_path.for_commands(self._baseline)
        if fault := check_setup(context):
            self._supervisor.stop(fault)
            return
        if attempt.verify and (program := missing_program(context, attempt.verify)):
            context.warn(f"--verify runs {program}, which is not there now. It fails unless that changes.")
        if attempt.environment.how == "borrowed":
            context.brief.notices.append(
                f"The project's dependencies are installed. A path under {context.folder.root} in a command's output "
                f"means the same file under {context.brief.tree}; use only the latter."
            )
        if attempt.sandbox:
            from csa.launcher.sandboxing import Sandboxing

            sandboxing = Sandboxing(context, self._search_path.pins, self._scope_check.harmless_among)
            self._sandboxing = context.cleanup.enter_context(sandboxing)
        self._policy = GateContext(
            context, context.brief, context.provider, self._baseline, self._search_path.stand_ins
        )
        self._gate = Gate(context.run_files, self._policy.judge, self._handler(), self._before_allow)

    def _run_rounds(self) -> None:
        attempt, scope_check = self._attempt, self._scope_check
        feedback = [self._context.job.first_message]
        while feedback and self._supervisor.may_go_on() and self._has_caps_left():
            attempt.round += 1
            if attempt.round > 1:
                scope_check.reopen()
            before = scope_check.steps
            self._work(feedback)
            self._check()
            has_progressed = attempt.round == 1 or scope_check.steps != before
            if is_ready_for_verify(self._facts):
                self._verify()
            if is_ready_for_review(self._facts):
                self._review()
            feedback = self._feedback(has_progressed=has_progressed)

    def _feedback(self, *, has_progressed: bool) -> list[str]:
        """What the next round starts with. Nothing, if there should be none."""
        facts, verdict = self._facts, decide(self._facts)
        if self._attempt.round >= self._attempt.rounds or facts.stop is not None or facts.out_of_scope:
            return []
        found = None
        if verdict.reason is Reason.VERIFY_FAILED and facts.verification is not None:
            found = prompts.verify_feedback(facts.verification)
        elif verdict.reason is Reason.REVIEW_REJECTED and findings_of(facts.review):
            found = prompts.review_feedback(facts.review)
        elif verdict.reason not in (None, Reason.NOT_DONE, Reason.NO_CHANGES, Reason.REVIEW_REJECTED):
            return []
        if self._supervisor.held_messages:
            return [found or ""]
        if found and has_progressed:
            return [found]
        return []

    def _has_caps_left(self) -> bool:
        caps, tracker = self._attempt.caps, self._tracker
        if tracker.turns >= caps.max_turns:
            self._supervisor.stop(Fault(Reason.MAX_TURNS, f"The rounds used up their {caps.max_turns} turns."))
        return self._has_budget_left()

    def _has_budget_left(self) -> bool:
        budget = self._attempt.caps.budget_usd
        if self._tracker.spent >= budget:
            self._supervisor.stop(Fault(Reason.BUDGET, f"The rounds used up their budget of ${budget:g}."))
        return self._facts.stop is None

    def _work(self, texts: list[str]) -> None:
        """Runs the worker until it has answered, through any usage limits that it is to wait out."""
        for waits in range(MAX_WAITS_FOR_RESET + 1):
            with self._confinement() as confined:
                self._run_worker(texts, confined)
            resets_at = self._attempt.resets_at
            is_limited = decide(self._facts).reason is Reason.RATE_LIMIT and resets_at is not None
            if not (self._attempt.wait_for_reset and is_limited) or waits == MAX_WAITS_FOR_RESET:
                return
            self._wait_for_reset((resets_at or 0) + SECONDS_PAST_RESET)
            if not self._has_caps_left():
                return
            if waits == 0:
                # The message that met the limit may not have been kept in the session, so it is sent again.
                texts = [*texts, prompts.CONTINUE]

    def _wait_for_reset(self, moment: float) -> None:
        self._supervisor.withdraw_stop()
        self._supervisor.has_next_round = True
        self._context.enter(Phase.LIMIT)
        self._run_files.save()
        self._supervisor.pause_until(lambda: time.time() >= moment)

    def _run_worker(self, texts: list[str], confined: Confined | None) -> None:
        context, attempt, supervisor, gate = self._context, self._attempt, self._supervisor, self._gate
        assert gate is not None
        if attempt.prompted:
            self._run_files.append(STREAM, RESTART_MARK)
            self._tracker.add(Restarted())
        first_message = "\n\n".join(filter(None, (*texts, *supervisor.held_messages)))
        self._request = "\n\n".join((self._request, *supervisor.held_messages))
        supervisor.held_messages.clear()
        supervisor.has_next_round = attempt.round < attempt.rounds
        dialogue = context.provider.dialogue(self._brief_now())
        environment = context.environment({"PATH": self._search_path.for_agent()})
        launch = dialogue.launch(context.job.program, environment, confined)
        gate.open(dialogue)
        context.enter(Phase.WORK)
        attempt.prompted, attempt.resets_at = True, None
        self._run_files.save()
        child = context.start(launch.argv, launch.environment)
        attempt.worker = identify(child.pid)
        context.release_caller()
        worker = Worker(
            child,
            self._run_files,
            context.provider,
            dialogue,
            first_message,
            gate,
            self._tracker,
            supervisor.stop,
            self._observe,
        )
        for module in LOADED_LATE:
            import_module(module)
        supervisor.run(worker)
        self._request = "\n\n".join((self._request, *worker.messages))
        self._tracker.note_exit(child, dialogue)
        self._open_commands.clear()
        self._scope_check.commands_ended()

    def _brief_now(self) -> Brief:
        """With the session so far, and for a provider that enforces the caps itself, with what is left of them."""
        brief, caps = self._context.brief, self._attempt.caps
        brief.session_id = self._task.session_id
        if self._context.provider.capabilities.enforces_caps:
            left = caps.copy(
                max_turns=caps.max_turns - self._tracker.turns,
                budget_usd=max(round(caps.budget_usd - self._tracker.spent, 6), 1e-6),
            )
            brief.options = self._attempt.copy(caps=left)
        return brief

    def _check(self) -> None:
        self._tidy()
        self._scope_check.conclude()
        self._facts.disk_full = self._run_files.disk_full

    def _verify(self) -> None:
        context = self._context
        context.enter(Phase.VERIFY)
        environment = context.environment(context.brief.shell_variables)
        self._scope_check.outdate_builds()
        with self._scope_check.noting_leftovers():
            self._scope_check.command_starts()
            with self._confinement() as confined:
                command = Command(context, "verify", self._attempt.verify or "", environment, confined)
                self._supervisor.run(command)
            verification = self._facts.verification = command.outcome()
            self._tidy()
            if self._sandboxing is not None and not verification.ok:
                verification.hint = self._sandboxing.explain(verification.output)
        verification.work = self._scope_check.work_digest
        if verification.ok and (rewritten := self._scope_check.rewritten_earlier):
            context.warn(
                f"The pass may rest on what an earlier --verify changed in {some(rewritten)}, which is not the task's "
                "work and is not applied. Run the command in your own tree after applying."
            )
        self._scope_check.conclude_verify()

    def _review(self) -> None:
        from csa.launcher.reviewer import Reviewer

        scope_check, tracker = self._scope_check, self._tracker
        if not self._supervisor.may_go_on() or not self._has_budget_left():
            return
        scope_check.reopen()
        seen = scope_check.steps
        if (seen, self._request) != self._reviewed:
            self._context.enter(Phase.REVIEW)
            self._run_files.save()
            reviewer = Reviewer(self._context, self._supervisor, self._attempt.caps.budget_usd - tracker.spent)
            tracker.last_review = reviewer.review(scope_check.work(), self._request, self._baseline)
            self._reviewed = seen, self._request
        self._facts.review = tracker.last_review
        # The verdict is about the tree as it is after the last program has ended.
        self._check()
        if scope_check.steps != seen:
            self._supervisor.stop(Fault(Reason.SCOPE_CHECK_FAILED, "The worktree changed while it was being reviewed."))

    def _tidy(self) -> None:
        """After a child has run: closes the gate, and puts back any deleted records."""
        if self._gate is not None:
            self._gate.close("stop")
        self._run_files.keep_intact()

    def _follow_move(self, old_root: str) -> None:
        folder, brief = self._context.folder, self._context.brief

        def moved(path: str) -> str:
            if contains(old_root, path):
                return folder.root + path.removeprefix(old_root)
            return path

        for name in ("source", "tree", "workdir", "task_folder", "attempt_folder"):
            setattr(brief, name, moved(getattr(brief, name)))
        if "PATH" in brief.shell_variables:
            brief.shell_variables["PATH"] = os.pathsep.join(map(moved, brief.shell_variables["PATH"].split(os.pathsep)))
        self._scope_check.follow_move()
        if self._gate is not None:
            self._policy.follow_move(moved)
        self._task.attempt.warnings.append(f"The repository moved from {old_root} during the run.")

    def _before_allow(self, call_id: str, judgement: Judgement) -> None:
        if judgement.runs_command:
            self._open_commands.add(call_id)
            self._scope_check.command_starts()

    def _observe(self, event: WorkerEvent) -> None:
        if isinstance(event, Readable):
            self._policy.let_read(event.path)
        if isinstance(event, ToolFinished) and event.id in self._open_commands:
            self._open_commands.remove(event.id)
            if not self._open_commands and not self._context.loop.has_orphans():
                self._scope_check.commands_ended()
        if self._sandboxing is not None:
            self._sandboxing.observe(event)

    def _handler(self) -> PermissionCommand | None:
        attempt = self._task.attempt
        if attempt.on_permission is None:
            return None
        callers_folder = self._context.folder.callers_folder(self._task)
        return PermissionCommand(self._context.loop, attempt.on_permission, callers_folder, attempt.nonce)
