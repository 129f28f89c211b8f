"""An attempt from its place in the queue to its verdict, in order: set-up, the rounds, landing, and the ending."""

import os
from contextlib import suppress

from csa.changes.baseline import Baseline, ScopeCheckError, discard_baseline
from csa.git.run import GitError
from csa.launcher.agents import Agents
from csa.launcher.context import LaunchContext
from csa.launcher.progress import Tracker
from csa.launcher.rounds import Rounds
from csa.launcher.scope_check import ScopeCheck, fault_for
from csa.launcher.setup import check_setup, run_setup
from csa.launcher.supervisor import Supervisor
from csa.launcher.workspace import Workspace
from csa.sandbox import private_folder
from csa.scope import rebase
from csa.system.text import some
from csa.types.notes import note
from csa.types.status import Reason, Status
from csa.types.task import Phase, Place
from csa.verdict import decide

TYPE_CHECKING = False
if TYPE_CHECKING:
    from csa.launcher.keeper import WorkKeeper
    from csa.launcher.landing import Apply


class Launcher:
    """The steps of one attempt. `run` puts the verdict in the task, and closing the run files then stores it."""

    def __init__(self, context: LaunchContext, supervisor: Supervisor, tracker: Tracker) -> None:
        self._context = context
        self._task = context.task
        self._attempt = context.task.attempt
        self._supervisor = supervisor
        self._tracker = tracker
        self._facts = tracker.facts
        self._facts.has_worker = self._attempt.has_worker
        self._facts.wants_checks = len(self._attempt.verify_commands)
        self._scope_check = ScopeCheck(context.folder, context.task, self._facts)
        self._workspace: Workspace | None = None
        self._agents: Agents | None = None
        context.run_files.on_move = self._follow_move

    def run(self, apply: "Apply") -> None:
        context, facts, run_files = self._context, self._facts, self._context.run_files
        with context.cleanup:
            facts.stop = context.guarded(lambda: self._go_through(apply)) or facts.stop
            if not self._attempt.checked:
                facts.stop = context.guarded(self._check_what_is_left) or facts.stop
            context.guarded(self._warn_at_end)
        if self._attempt.checked:
            # Until the record says that the check is done, whoever finds this launcher dead needs the baseline.
            run_files.save()
            discard_baseline(run_files.path)
        facts.disk_full = run_files.disk_full
        from csa.launcher.finish import conclude

        conclude(context.folder, self._task, self._tracker, self._agents.gate.denials if self._agents else [])

    def _go_through(self, apply: "Apply") -> None:
        context, supervisor, scope_check = self._context, self._supervisor, self._scope_check
        if not supervisor.may_go_on():
            return
        context.enter(Phase.SETUP)
        context.brief.scratch = context.cleanup.enter_context(private_folder.scratch_folder(self._attempt.nonce))
        workspace = self._workspace = Workspace(context, supervisor)
        try:
            news = self._make_tree_ready(workspace)
            baseline = self._prepare_commands(workspace)
            if baseline is None:
                return
            self._agents = Agents(context, supervisor, self._tracker, workspace, scope_check, baseline)
            rounds = Rounds(context, supervisor, self._facts, workspace, scope_check, self._agents)
            rounds.run("\n\n".join(filter(None, (news, context.job.first_message))))
        except ScopeCheckError as error:
            supervisor.stop(fault_for(error))
            return
        if self._attempt.apply and decide(self._facts).status is Status.COMPLETE:
            from csa.launcher.landing import Lander

            Lander(context, supervisor, self._tracker, workspace, scope_check, rounds).land(apply)

    def _make_tree_ready(self, workspace: Workspace) -> str | None:
        """Brings the tree to where the worker starts from. Returns what the worker has to be told of that."""
        context, news = self._context, None
        if self._task.place is Place.WORKTREE and not context.job.has_fresh_origin:
            from csa.worktrees.work import load_origin

            origin = load_origin(context.folder)
            origin.lent = self._scope_check.lent
            workspace.keeper = self._keeper(origin)
            workspace.keeper.take_over()
        if workspace.keeper is not None and self._attempt.catches_up:
            from csa.launcher.landing import update

            news = update(context, workspace.keeper, workspace)
        run_setup(context, self._supervisor, workspace)
        return news

    def _prepare_commands(self, workspace: Workspace) -> Baseline | None:
        """Takes the baseline, and makes ready what commands need. None if the attempt has been stopped."""
        context, supervisor, attempt = self._context, self._supervisor, self._attempt
        if not supervisor.may_go_on():
            return None
        if attempt.has_worker:
            context.provider.check_project(context.brief)
        # Nothing of the worker's runs before this is whole: even a wrapper around its program could edit the tree.
        if fault := self._scope_check.begin(from_origin=context.job.has_fresh_origin):
            supervisor.stop(fault)
        baseline = self._scope_check.baseline
        if baseline is None or not supervisor.may_go_on():
            return None
        is_kept = self._task.place is Place.WORKTREE or attempt.verify is not None or context.job.has_view
        if workspace.keeper is None and is_kept:
            workspace.keeper = self._keeper(baseline)
            workspace.keeper.is_fresh = True
        if context.brief.alias is not None:
            context.brief.notices.append(
                f"The project's dependencies are installed. A path under {context.brief.alias} means the same file "
                f"under {context.brief.tree}; use only the latter."
            )
        workspace.prepare(baseline, self._scope_check.harmless_among)
        if fault := check_setup(context):
            supervisor.stop(fault)
            return None
        return baseline

    def _keeper(self, base: Baseline) -> "WorkKeeper":
        from csa.launcher.keeper import WorkKeeper

        return WorkKeeper(self._context.folder, self._task, base)

    def _check_what_is_left(self) -> None:
        """For an attempt that was cut short, which gets its scope check like any other."""
        keeper = self._workspace and self._workspace.keeper
        if self._agents is not None:
            self._agents.gate.close("stop")
        self._context.run_files.keep_intact()
        self._scope_check.conclude(keeper.leftovers if keeper else {})
        if keeper and self._attempt.prompted and self._attempt.checked:
            keeper.fix()

    def _warn_at_end(self) -> None:
        workspace, check = self._workspace, self._facts.verification
        if workspace is None or workspace.keeper is None or self._task.place is not Place.WORKTREE:
            return
        if workspace.views is not None:
            workspace.views.warn_at_end(workspace.keeper)
        if check is not None and decide(self._facts).reason is Reason.VERIFY_FAILED:
            with suppress(GitError, OSError):
                self._name_what_was_left_out(workspace, check.output)

    def _name_what_was_left_out(self, workspace: Workspace, output: str) -> None:
        from csa.borrowing.folders import missed_files

        if workspace.views is not None and self._context.job.has_view:
            names = workspace.views.left_out()
            text = "The task's tree lacks {names}, which may hold secrets or which a rule forbids. If --verify needs"
        else:
            names = missed_files(self._context.folder.root, self._context.tree, output)
            text = "--verify may need {names}, which git ignores and the worktree therefore lacks. If it needs"
        if names:
            text += " that, a new task gets what .worktreeinclude names and no rule forbids."
            self._attempt.warn(note("left_out", text, names=some(names)))

    def _follow_move(self, old_root: str) -> None:
        folder, brief = self._context.folder, self._context.brief

        def moved(path: str) -> str:
            return rebase(path, old_root, folder.root)

        for name in ("source", "tree", "workdir", "task_folder", "attempt_folder", "alias", "files"):
            if getattr(brief, name) is not None:
                setattr(brief, name, moved(getattr(brief, name)))
        if "PATH" in brief.shell_variables:
            brief.shell_variables["PATH"] = os.pathsep.join(map(moved, brief.shell_variables["PATH"].split(os.pathsep)))
        self._scope_check.follow_move()
        if self._workspace is not None and self._workspace.keeper is not None:
            self._workspace.keeper.base.move_to(self._context.tree, self._context.run_files.path)
        if self._agents is not None:
            self._agents.policy.follow_move(moved)
        self._attempt.warn(note("repository_moved", "The repository moved from {old} during the run.", old=old_root))
