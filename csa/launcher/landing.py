"""Catching up with the user's tree, and `--apply`, which lands verified work there.

A task takes its turn, and applies at once if the tree has not moved. Otherwise it catches up, is verified again, and
goes back to its worker if that fails. A checkpoint holds the last verified work throughout, to go back to.
"""

import zlib
from collections.abc import Callable
from os import fsencode

from csa import prompts
from csa.changes.baseline import ScopeCheckError
from csa.changes.head import head_branch, head_commit
from csa.errors import Refusal
from csa.git.queries import ask
from csa.git.run import GitError
from csa.launcher.context import LaunchContext
from csa.launcher.finish import save_verified
from csa.launcher.keeper import WorkKeeper
from csa.launcher.progress import Tracker
from csa.launcher.queue import Ticket
from csa.launcher.rounds import Rounds
from csa.launcher.scope_check import ScopeCheck
from csa.launcher.supervisor import Supervisor
from csa.launcher.workspace import Workspace
from csa.system.text import clip, some
from csa.types.notes import Note, note
from csa.types.status import Reason, Status
from csa.types.task import Held, Landing, Phase
from csa.verdict import Facts, decide
from csa.worktrees.catch_up import Merged
from csa.worktrees.checkpoint import NEW_ORIGIN, Checkpoint
from csa.worktrees.moves import made_by_others, operation_under_way, users_files
from csa.worktrees.work import Work

# Applies the work if the test, which is asked at the last moment, says yes. Gives the warnings, or None if it said no.
Apply = Callable[[Work, Callable[[], bool]], list[Note] | None]
MAX_VERIFIED_MERGES = 2
MAX_CAUSE_LENGTH = 500


class UsersTree:
    """The user's tree at one moment, and the task's work merged onto it."""

    def __init__(self, context: LaunchContext, keeper: WorkKeeper) -> None:
        self._context = context
        self._keeper = keeper
        self._source = context.folder.source(context.task)
        self._head = head_commit(self._source)
        self._files = users_files(self._source, context.folder.path, keeper.base, self._head)
        self.has_moved = bool(made_by_others(self._files, context.folder.path).files)

    def merge(self) -> Merged:
        return self._keeper.merged_with(self._files)

    def become_origin(self, merged: Merged, checkpoint: Checkpoint, workspace: Workspace) -> None:
        task = self._context.task
        # Stored first, so that no crash leaves markers of which the record does not know.
        task.conflicts = sorted({*task.conflicts, *merged.marked})
        self._context.run_files.save()
        self._keeper.catch_up(checkpoint, self._files, self._head, merged)
        if workspace.sandboxing is not None:
            workspace.sandboxing.origin_changed()


def update(context: LaunchContext, keeper: WorkKeeper, workspace: Workspace) -> str | None:
    """`resume --update`. Returns what the worker has to be told."""
    task, users = context.task, UsersTree(context, keeper)
    merged = users.merge()
    checkpoint, work = keeper.checkpoint(NEW_ORIGIN), keeper.work
    try:
        users.become_origin(merged, checkpoint, workspace)
    except ScopeCheckError:
        keeper.go_back(checkpoint, work)
        raise
    checkpoint.drop()
    keeper.at_start = keeper.work
    task.source_branch = head_branch(context.folder.source(task))
    if merged.unmarked:
        text = "The task now has your {names}, since no markers can show that conflict. Its own is in {folder}."
        task.attempt.warn(note("conflict_set_aside", text, names=some(merged.unmarked), folder=keeper.aside))
    if conflicts := [*keeper.still_marked(), *merged.unmarked]:
        return prompts.conflict_feedback(conflicts)
    if users.has_moved:
        return prompts.CAUGHT_UP
    return None


class Lander:
    """Lands the work of an attempt that would end `complete`."""

    def __init__(
        self,
        context: LaunchContext,
        supervisor: Supervisor,
        tracker: Tracker,
        workspace: Workspace,
        scope_check: ScopeCheck,
        rounds: Rounds,
    ) -> None:
        assert workspace.keeper is not None
        self._context = context
        self._task = context.task
        self._attempt = context.task.attempt
        self._supervisor = supervisor
        self._tracker = tracker
        self._workspace = workspace
        self._keeper = workspace.keeper
        self._scope_check = scope_check
        self._rounds = rounds
        self._landing = Landing()
        self._clean_merges = 0
        # The user's tree at the latest look.
        self._users: UsersTree | None = None

    def land(self, apply: Apply) -> None:
        """Whatever goes wrong, the task keeps its verified work and its verdict."""
        self._attempt.landing = self._landing
        self._enter()
        if self._attempt.verify_was_withheld:
            self._hold(Held.UNTRUSTED_VERIFY, "The repository's verify command is not trusted, so it has not run.")
            return
        try:
            self._wait_for_turn()
            may_go_on = self._may_land()
            while may_go_on and not self._apply(apply):
                may_go_on = self._may_land() and self._catch_up()
        except (Refusal, ScopeCheckError, GitError, OSError) as error:
            self._hold(None, str(error))

    def _enter(self) -> None:
        """Call when the work has passed. Its verdict is stored, so that no crash from here on takes it away."""
        self._supervisor.has_next_round = False
        self._context.enter(Phase.LAND)
        save_verified(self._context.run_files.path, self._tracker.facts)
        self._context.run_files.save()

    def _wait_for_turn(self) -> None:
        context = self._context
        queue = f"landing/{zlib.crc32(fsencode(self._task.source)):08x}"
        ticket = Ticket(context.folder, self._attempt.nonce, queue)
        context.cleanup.callback(ticket.give_back)
        if ticket.count_ahead():
            self._supervisor.pause_until(lambda: not ticket.count_ahead(), [ticket.queue])

    def _may_land(self) -> bool:
        source, began_on = self._context.folder.source(self._task), self._task.source_branch
        if self._landing.held is not None or self._supervisor.is_called_off():
            return False
        if operation := operation_under_way(source):
            self._hold(Held.GIT_BUSY, f"Your tree is in the middle of a {operation}.")
        elif began_on is not None and (branch := head_branch(source)) != began_on:
            self._landing.moved = True
            self._hold(Held.OTHER_BRANCH, f"The task began on {_named(began_on)}, and you are on {_named(branch)}.")
        return self._landing.held is None

    def _apply(self, apply: Apply) -> bool:
        """Returns whether it did. If not, the tree has moved, or is no longer one to land in."""
        self._users = None
        try:
            warnings = apply(self._keeper.work, self._is_still_right)
        except Refusal as refusal:
            if refusal.code != "apply_conflict":
                raise
            if not self._look().has_moved:
                # Such as one in an ignored file, which no catching up would show.
                self._hold(Held.CONFLICT, refusal.message)
            return False
        if warnings is None:
            return False
        self._task.applied = True
        is_overtaken = self._look().has_moved
        facts = self._tracker.facts
        self._landing.verified = facts.wants_verify and not is_overtaken and not self._rounds.unapplied_support
        if is_overtaken and facts.wants_verify:
            text = "Your tree kept moving, so the last merge was applied unverified. Run the verify command there."
            warnings.append(note("landed_unverified", text))
        for warning in warnings:
            self._attempt.warn(warning)
        return True

    def _is_still_right(self) -> bool:
        """Asked at the last moment before the user's tree is changed."""
        is_verified_there = not self._look().has_moved
        return (is_verified_there or self._clean_merges >= MAX_VERIFIED_MERGES) and self._may_land()

    def _look(self) -> UsersTree:
        if self._users is None:
            self._users = UsersTree(self._context, self._keeper)
            self._landing.moved |= self._users.has_moved
        return self._users

    def _catch_up(self) -> bool:
        """Returns whether the work has passed on the user's tree. If not, it is as it was."""
        users, facts, attempt = self._look(), self._tracker.facts, self._attempt
        merged = users.merge()
        conflicts = [*merged.marked, *merged.unmarked]
        if ask(self._context.folder.source(self._task), "ls-files", "--unmerged"):
            self._hold(Held.GIT_BUSY, "Your tree has a conflict that is not resolved.")
            return False
        if merged.unmarked or (conflicts and not self._rounds.is_one_left):
            self._hold(Held.CONFLICT, f"Your tree's changes conflict with the task's in {some(conflicts)}.")
            return False
        self._keeper.sweep()
        verified, work = facts.copy(), self._keeper.work
        evidence, review = attempt.evidence and attempt.evidence.copy(), self._tracker.last_review
        warnings = list(attempt.warning_notes)
        checkpoint = self._keeper.checkpoint(NEW_ORIGIN)
        has_passed = False
        try:
            users.become_origin(merged, checkpoint, self._workspace)
            has_passed = self._make_it_pass(conflicts)
        finally:
            if has_passed:
                self._keep(checkpoint)
            else:
                attempt.evidence, self._tracker.last_review = evidence, review
                for warning in warnings:
                    attempt.warn(warning)
                self._go_back(checkpoint, work, verified)
        return has_passed

    def _make_it_pass(self, conflicts: list[str]) -> bool:
        facts, rounds = self._tracker.facts, self._rounds
        if facts.wants_verify:
            rounds.witness.forget_origin()
        if conflicts:
            self._mend(prompts.conflict_feedback(conflicts))
        else:
            self._clean_merges += 1
            if facts.wants_verify:
                rounds.verify(self._keeper, is_last_try=not rounds.is_one_left)
            if decide(facts).reason is Reason.VERIFY_FAILED and facts.verification is not None:
                self._mend(prompts.landing_feedback(facts.verification))
        verdict = decide(facts)
        if verdict.status is Status.COMPLETE:
            return True
        cause = clip(verdict.error or "", MAX_CAUSE_LENGTH)
        if self._supervisor.is_called_off():
            return False
        if conflicts and verdict.reason is not Reason.VERIFY_FAILED:
            self._hold(Held.CONFLICT, f"Your tree's changes conflict with the task's in {some(conflicts)}. {cause}")
        else:
            self._hold(Held.VERIFY_FAILED, f"It does not pass on your tree as that is now. {cause}")
        return False

    def _mend(self, feedback: str) -> None:
        if not self._rounds.is_one_left:
            return
        if fault := self._scope_check.begin(from_origin=False):
            self._supervisor.stop(fault)
        self._rounds.run(feedback)

    def _keep(self, checkpoint: Checkpoint) -> None:
        """The caught-up work has passed, and takes the place of that which the checkpoint holds."""
        self._scope_check.record(self._keeper.work)
        checkpoint.drop()
        self._enter()

    def _go_back(self, checkpoint: Checkpoint, work: Work, verified: Facts) -> None:
        """Takes back the later rounds, but for what putting the files back cannot undo."""
        facts = self._tracker.facts
        lasting = {"survivors": facts.survivors, "git_changes": facts.git_changes}
        if self._supervisor.is_called_off():
            verified = verified.copy(stop=facts.stop, launcher_lost=facts.launcher_lost)
        else:
            self._supervisor.withdraw_stop()
        vars(facts).update(vars(verified), **lasting)
        self._scope_check.keep_only_git_changes()
        self._keeper.go_back(checkpoint, work)
        self._scope_check.record(self._keeper.work)

    def _hold(self, held: Held | None, why: str) -> None:
        self._landing.held = held
        self._attempt.warn(note("not_applied", "The work was not applied. {why}", why=why.strip()))


def _named(ref: str) -> str:
    return ref.removeprefix("refs/heads/") or "no branch"
