"""A round is: the worker, the scope check, `--verify`, the reviewer. Each runs only if all before it have passed."""

import time
from functools import cached_property

from csa import prompts
from csa.changes.byproducts import byproduct_test
from csa.launcher.agents import Agents
from csa.launcher.context import LaunchContext
from csa.launcher.scope_check import ScopeCheck
from csa.launcher.supervisor import Supervisor
from csa.launcher.workspace import Workspace
from csa.system.text import some
from csa.types.events import Fault
from csa.types.findings import findings_of
from csa.types.notes import note
from csa.types.status import Reason
from csa.types.task import Phase, Place
from csa.verdict import Facts, decide, is_ready_for_review, is_ready_for_verify

TYPE_CHECKING = False
if TYPE_CHECKING:
    from csa.launcher.evidence import Witness
    from csa.launcher.keeper import WorkKeeper

# A verify is run again if files of the user's came into sight while it ran.
MAX_RUNS_OF_VERIFY = 3
# Where a worker sends output that it wants to read, and that no test depends on.
OUTPUT_FILES = ("*.log", "*.out")
EMPTY_FOLDERS = "An empty folder is not applied, so the check ran without {names}. If one is needed, put a file in it."


class Rounds:
    """The rounds of one attempt. The verdict is that of the last."""

    def __init__(
        self,
        context: LaunchContext,
        supervisor: Supervisor,
        facts: Facts,
        workspace: Workspace,
        scope_check: ScopeCheck,
        agents: Agents,
    ) -> None:
        self._context = context
        self._task = context.task
        self._attempt = context.task.attempt
        self._supervisor = supervisor
        self._facts = facts
        self._workspace = workspace
        self._scope_check = scope_check
        self._agents = agents
        # The digest of the work as the last round left it.
        self._last_work: str | None = None
        # What the evidence adds to the feedback on a failed verify.
        self._remark: str | None = None
        # The new folders that the last verify had to do without.
        self._empty_folders: list[str] = []
        # What the worker has changed that a pass may rest on, and that `apply` leaves behind.
        self.unapplied_support: list[str] = []

    @cached_property
    def witness(self) -> "Witness":
        from csa.launcher.evidence import Witness

        return Witness(self._context, self._workspace.trial, self._supervisor.seconds_left)

    @property
    def is_one_left(self) -> bool:
        return self._attempt.has_worker and self._attempt.round < self._attempt.rounds

    def run(self, message: str) -> None:
        """Runs rounds until one passes or no more should be tried. The first starts with `message`."""
        keeper = self._workspace.keeper
        feedback = [message]
        while feedback and self._supervisor.may_go_on() and self._agents.has_caps_left():
            self._begin_round()
            if self._attempt.has_worker:
                self._agents.work(feedback)
            else:
                self._context.release_caller()
            self._check()
            has_progressed = keeper is None or keeper.work.digest != self._last_work
            if keeper is not None and is_ready_for_verify(self._facts):
                self._verify_with_evidence(keeper, is_last_try=not (self.is_one_left and has_progressed))
            if keeper is not None and is_ready_for_review(self._facts):
                self._review(keeper)
            if keeper is not None:
                self._last_work = keeper.work.digest
            feedback = self._feedback(has_progressed=has_progressed)

    def verify(self, keeper: "WorkKeeper", *, is_last_try: bool) -> None:
        """Runs the verify commands on the work, and leaves it as it was but for what a formatter made of it."""
        from csa.worktrees.checkpoint import COMMAND

        facts, workspace = self._facts, self._workspace
        self._context.enter(Phase.VERIFY)
        before = keeper.work.digest
        for _ in range(MAX_RUNS_OF_VERIFY):
            keeper.sweep()
            self._empty_folders = keeper.remove_empty_folders()
            with keeper.holding(COMMAND) as checkpoint:
                self._scope_check.command_starts()
                facts.checks = workspace.verify(None if is_last_try else self._attempt.caps.idle_min)
                self._context.run_files.keep_intact()
                has_ended = not self._supervisor.has_stopped and not facts.checks[-1].stopped
                facts.verify_changed_work = keeper.settle(checkpoint, may_rewrite=has_ended)
            if not workspace.was_disturbed or not has_ended:
                break
        for check in facts.checks:
            check.work = keeper.work.digest if self._task.place is Place.WORKTREE else None
        if keeper.work.digest != before:
            self._scope_check.record(keeper.work.since(keeper.at_start))
        self._scope_check.conclude_verify()

    def _begin_round(self) -> None:
        self._attempt.round += 1
        self._facts.forget_checks()
        if self._facts.wants_verify and self._attempt.round > 1:
            self.witness.forget_work()
        if self._workspace.keeper is not None and self._attempt.round > 1:
            self._workspace.keeper.sweep()
        self._attempt.checked = False

    def _check(self) -> None:
        """The scope check, at which the work is fixed."""
        facts, keeper = self._facts, self._workspace.keeper
        self._context.run_files.keep_intact()
        comparison = self._scope_check.conclude(keeper.leftovers if keeper else {})
        if keeper is not None and comparison is not None:
            keeper.fix(comparison if comparison.baseline is keeper.base else None)
        if keeper is not None and self._task.place is Place.WORKTREE:
            facts.has_work = bool(keeper.work.files)
            facts.conflicts = keeper.still_marked()
            self._note_unapplied_support(keeper)
        facts.disk_full = self._context.run_files.disk_full

    def _note_unapplied_support(self, keeper: "WorkKeeper") -> None:
        views, is_cache = self._workspace.views, byproduct_test([*self._attempt.byproducts, *OUTPUT_FILES])
        earlier = {path for attempt in self._task.attempts for path in attempt.written}
        named = earlier | self._agents.written
        written = [path for path in keeper.work.left_behind if path in named and not is_cache(path)]
        # A later attempt's pass rests on them as well.
        self._attempt.written += [path for path in written if path not in earlier]
        self.unapplied_support = [*written, *(views.changed_folders(keeper) if views else ())]
        self._attempt.withdraw_warning("wrote_ignored")
        if written and self._facts.wants_verify:
            text = "The worker wrote {names}, which git ignores. --verify sees that, but it is not applied."
            self._attempt.warn(note("wrote_ignored", text, names=some(written)))

    def _verify_with_evidence(self, keeper: "WorkKeeper", *, is_last_try: bool) -> None:
        facts, began = self._facts, time.monotonic()
        self.verify(keeper, is_last_try=is_last_try)
        if facts.stop is not None or facts.verify_changed_work or facts.out_of_scope:
            return
        seconds = time.monotonic() - began
        if all(check.ok for check in facts.checks):
            facts.unproven = self.witness.after_pass(keeper.work, facts.checks, seconds)
        else:
            self._remark = self.witness.after_failure(keeper.work, facts.checks, seconds)

    def _review(self, keeper: "WorkKeeper") -> None:
        self._agents.review(keeper.work)
        self._context.run_files.keep_intact()
        self._facts.disk_full = self._context.run_files.disk_full
        if keeper.has_changed():
            self._supervisor.stop(Fault(Reason.SCOPE_CHECK_FAILED, "The worktree changed while it was being reviewed."))

    def _feedback(self, *, has_progressed: bool) -> list[str]:
        """What the next round starts with. Nothing, if there should be none."""
        facts, reason = self._facts, decide(self._facts).reason
        if not self.is_one_left or facts.stop is not None or facts.out_of_scope:
            return []
        found = self._what_to_mend(reason)
        if found is None and reason not in (None, Reason.NOT_DONE, Reason.NO_CHANGES, Reason.REVIEW_REJECTED):
            return []
        if self._supervisor.held_messages:
            return [found or ""]
        facts.stuck = found is not None and not has_progressed
        if found is None or facts.stuck:
            return []
        return [found]

    def _what_to_mend(self, reason: Reason | None) -> str | None:
        facts = self._facts
        if reason is Reason.NOT_DONE and facts.conflicts:
            return prompts.conflict_feedback(facts.conflicts)
        if reason is Reason.VERIFY_CHANGED_WORK:
            return prompts.changed_work_feedback(facts.verify_changed_work)
        if reason is Reason.VERIFY_FAILED and facts.verification is not None:
            parts = [prompts.verify_feedback(facts.verification), self._remark]
            if self._empty_folders:
                parts.append(EMPTY_FOLDERS.format(names=some(self._empty_folders)))
            return "\n\n".join(filter(None, parts))
        if reason is Reason.UNPROVEN and facts.unproven is not None:
            return prompts.unproven_feedback(facts.unproven)
        if reason is Reason.REVIEW_REJECTED and findings_of(facts.review):
            return prompts.review_feedback(facts.review)
        return None
