"""What the pure policy needs to know of this attempt and this machine."""

import os
from collections.abc import Callable, Sequence

from csa.changes.baseline import Baseline
from csa.changes.violations import free_among
from csa.launcher.context import LaunchContext
from csa.launcher.forbidden import with_forbidden_files
from csa.launcher.real_disk import RealDisk
from csa.permissions.absent_tools import useless_allowances
from csa.permissions.context import Context, Sandbox
from csa.permissions.judgement import Judgement
from csa.providers.base import Brief, Provider
from csa.providers.installation import all_agents
from csa.store.homes import state_homes
from csa.types.permission import PermissionRequest


class GateContext:
    """The policy, set up for one agent in one tree."""

    def __init__(
        self,
        context: LaunchContext,
        brief: Brief,
        provider: Provider,
        baseline: Baseline,
        stand_ins: Sequence[str] = (),
    ) -> None:
        options = brief.options
        self._brief = brief
        self._run_files = context.run_files
        self._disk = RealDisk(baseline.is_ignored, lambda: context.window)
        self._context = Context(
            tree=os.path.realpath(brief.tree),
            workdir=os.path.realpath(brief.workdir),
            home=home_folder(),
            mode=options.mode,
            scopes=options.scopes,
            allow_bash=options.allow_bash,
            allow_runners=options.allow_runners,
            rules=[*options.rules, *options.config_rules],
            read_roots=(),
            tools=provider.tools,
            credentials=all_agents(home_folder()).logins,
            scratch=brief.scratch,
            stand_ins=stand_ins,
            tree_homes=[(state_homes(), 2), (os.path.realpath(os.path.dirname(context.folder.own_tree)), 1)],
            protect=options.protect,
            free_among=lambda paths: free_among(baseline, paths, options),
        )
        self._context = with_forbidden_files(self._context, brief, provider)
        for warning in useless_allowances(self._context.rules):
            context.warn(warning)
        self.let_read(f"{brief.attempt_folder}/browser")
        self.let_read(f"{brief.task_folder}/review")

    def let_read(self, folder: str) -> None:
        self._context = self._context._replace(read_roots=(*self._context.read_roots, os.path.realpath(folder)))

    def follow_move(self, moved: Callable[[str], str]) -> None:
        """A call that still names the old place is then outside the tree, and cannot make that folder again."""
        context = self._context
        read_roots = tuple(map(moved, context.read_roots))
        stand_ins = [*context.stand_ins, *map(moved, context.stand_ins)]
        tree, workdir = moved(context.tree), moved(context.workdir)
        self._context = context._replace(tree=tree, workdir=workdir, read_roots=read_roots, stand_ins=stand_ins)
        if context.source:
            self._context = self._context._replace(source=moved(context.source))
        if context.alias:
            self._context = self._context._replace(alias=moved(context.alias))

    def judge(self, request: PermissionRequest) -> Judgement:
        # Loading the policy takes a while, so the launcher does it once the worker is starting.
        from csa.permissions.policy import judge

        self._run_files.follow_move()
        return judge(request, self._context._replace(sandbox=self._sandbox()), self._disk)

    def _sandbox(self) -> Sandbox | None:
        """As it is now: what it can do is known only once it has started."""
        options = self._brief.options
        if not options.sandbox:
            return None
        return Sandbox([*options.allow_write, f"{self._context.home}/.cache"], self._brief.confines_signals)


def home_folder() -> str:
    return os.path.realpath(os.path.expanduser("~"))
