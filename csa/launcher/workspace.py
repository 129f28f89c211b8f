"""Where a task's programs run: its tree, the view of it, the sandbox and PATH. Each step gets a new view."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress

from csa.changes.baseline import Baseline
from csa.changes.snapshot import Snapshot
from csa.launcher.context import LaunchContext
from csa.launcher.search_path import SearchPath, missing_program
from csa.launcher.supervisor import Supervisor
from csa.providers.base import Confined
from csa.system.files import is_folder, parents
from csa.types.notes import note
from csa.types.task import Verification

TYPE_CHECKING = False
if TYPE_CHECKING:
    from csa.launcher.keeper import WorkKeeper
    from csa.launcher.sandboxing import Sandboxing
    from csa.launcher.viewing import Views


class Workspace:
    """Runs commands on the task's tree, or on another snapshot of it.

    A run in the user's own tree that has no `--verify` needs neither a keeper nor views, nor the time to import them.
    """

    def __init__(self, context: LaunchContext, supervisor: Supervisor) -> None:
        self._context = context
        self._attempt = context.task.attempt
        self._supervisor = supervisor
        self.search_path = SearchPath(context, context.job.program)
        self.keeper: WorkKeeper | None = None
        self.sandboxing: Sandboxing | None = None
        self.views: Views | None = None
        # Whether files of the user's came into sight during the last `verify`.
        self.was_disturbed = False
        if context.job.has_view or self._attempt.environment.has_trials:
            from csa.launcher import viewing

            self.views = viewing.Views(context)
        context.cleanup.callback(self._close_view)

    def set_up(self, text: str) -> Verification:
        """Runs `--setup`, which nothing confines."""
        from csa.launcher.command import Command

        context = self._context
        self._open_view()
        try:
            if context.job.has_view:
                variables = self.search_path.with_venv(lambda path: False)
            else:
                variables = self.search_path.for_setup()
            command = Command(
                context, "setup", text, context.environment({**variables, "CSA_SOURCE": context.brief.source})
            )
            context.release_caller()
            self._supervisor.run(command)
        finally:
            self._close_view()
        return command.outcome()

    def prepare(self, baseline: Baseline, harmless_among: Callable[[set[str]], set[str]]) -> None:
        """Makes PATH and the sandbox. It leaves the view open for the first step."""
        context, attempt = self._context, self._attempt
        self._open_view()
        context.brief.shell_variables = self.search_path.for_commands(baseline.is_tracked)
        for text in attempt.verify_commands:
            if program := missing_program(context, text):
                warning = "--verify runs {program}, which is not there now. It fails unless that changes."
                attempt.warn(note("verify_program_missing", warning, program=program))
        if attempt.sandbox:
            from csa.launcher.sandboxing import Sandboxing

            sandboxing = Sandboxing(context, self.search_path.pins, harmless_among)
            self.sandboxing = context.cleanup.enter_context(sandboxing)

    @contextmanager
    def step(self, *, is_trial: bool = False) -> Iterator[Confined | None]:
        """For one run of the worker or of the verify commands. Gives the way into the sandbox, if there is one."""
        if self._context.view is None:
            self._open_view(is_trial=is_trial)
        try:
            with self.sandboxing.step(trial=is_trial) if self.sandboxing else nullcontext() as confined:
                yield confined
        finally:
            self._close_view()

    def verify(self, idle_min: float | None) -> list[Verification]:
        """Runs the verify commands on the task's tree, until one fails."""
        with self.step() as confined:
            checks = self._run_commands(confined, idle_min=idle_min)
            self.was_disturbed = self._is_disturbed()
        if self.sandboxing is not None:
            for check in checks:
                hint = self.sandboxing.explain(check.output)
                if not check.ok:
                    check.hint = hint
        return checks

    def trial(self, snapshot: Snapshot, name: str, limit_s: float) -> Verification | None:
        """The verify commands on the origin with `snapshot` on top, in a tree that is thrown away.

        Gives the first that failed or else the last, or None if that cannot be told.
        """
        from csa.changes.restore import lay

        context, keeper = self._context, self.keeper
        if keeper is None or not self._attempt.environment.has_trials:
            return None
        changes = snapshot.since(keeper.found)
        try:
            with self.step(is_trial=True) as confined:
                assert context.view is not None
                tree = context.window + context.view.bare_tree
                lay(tree, changes, [context.folder.root])
                _outdate_builds(tree, context.tree, changes.paths)
                checks = self._run_commands(confined, log=f"evidence-{name}.log", until=time.monotonic() + limit_s)
                is_sound = not self._is_disturbed()
        except OSError:
            return None
        if not is_sound or not checks or checks[-1].stopped or self._supervisor.has_stopped:
            return None
        return checks[-1]

    def _run_commands(
        self,
        confined: Confined | None,
        *,
        log: str | None = None,
        idle_min: float | None = None,
        until: float | None = None,
    ) -> list[Verification]:
        from csa.launcher.command import Command

        context = self._context
        environment = context.environment(context.brief.shell_variables)
        checks: list[Verification] = []
        for text in self._attempt.verify_commands:
            limit_s = None if until is None else until - time.monotonic()
            command = Command(
                context, "verify", text, environment, confined, log=log, idle_min=idle_min, limit_s=limit_s
            )
            self._supervisor.run(command)
            checks.append(command.outcome())
            if not checks[-1].ok or self._supervisor.has_stopped:
                break
        return checks

    def _is_disturbed(self) -> bool:
        view = self._context.view
        if view is None or self.keeper is None:
            return False
        # A name is asked for as a folder too, since a rule such as `build/` matches only those.
        paths = view.showing_through()
        ignored = self.keeper.base.ignored_among([*paths, *(f"{path}/file" for path in paths)])
        return any(ignored.isdisjoint((path, f"{path}/file")) for path in paths)

    def _open_view(self, *, is_trial: bool = False) -> None:
        context, keeper, views = self._context, self.keeper, self.views
        if views is not None and not is_trial:
            views.lend(keeper)
        if keeper is not None and not is_trial and not keeper.is_fresh:
            paths = {*keeper.touched, *(views.changed_by_user(keeper) if views else ())}
            _outdate_builds(context.tree, context.tree, paths)
        if views is not None and (context.job.has_view or is_trial):
            context.view = views.open(is_trial=is_trial)

    def _close_view(self) -> None:
        if self._context.view is not None:
            self._context.view.close()
            self._context.view = None


def _outdate_builds(tree: str, built_in: str, paths: Iterable[str]) -> None:
    """Gives files a new time, so that nothing that was built from another version of them counts as fresh.

    make and Cargo miss a backup that was moved back, and would take a later build of the user's for the task's.
    """
    times = {}
    for path in paths:
        with suppress(OSError):
            # A link may have taken the place of a file or of its folder, and lead out of the tree.
            if os.path.isfile(f"{tree}/{path}") and all(is_folder(f"{tree}/{parent}") for parent in parents(path)):
                times[path] = os.lstat(f"{built_in}/{path}").st_mtime
    # Their order is kept, so a generated file stays newer than its source.
    for path in sorted(times, key=times.__getitem__):
        moment = time.time()
        if path.endswith(".py"):
            # Python compares whole seconds.
            moment = max(moment, int(times[path]) + 1)
        with suppress(OSError):
            os.utime(f"{tree}/{path}", (moment, moment), follow_symlinks=False)
