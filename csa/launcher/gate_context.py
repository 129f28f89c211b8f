"""What the pure policy needs to know of this attempt and this machine."""

import os
from collections.abc import Callable, Sequence

from csa.changes.baseline import Baseline
from csa.launcher.context import LaunchContext
from csa.launcher.forbidden import with_forbidden_files
from csa.launcher.real_disk import RealDisk
from csa.permissions.context import Context
from csa.permissions.judgement import Judgement
from csa.providers.base import Brief, Provider
from csa.providers.installation import all_agents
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
        )
        self._context = with_forbidden_files(self._context, brief, provider)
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
        from csa.permissions.policy import judge

        self._run_files.follow_move()
        return judge(request, self._context, self._disk)


def home_folder() -> str:
    return os.path.realpath(os.path.expanduser("~"))
