"""What the pure policy needs to know of this attempt and this machine."""

import os
from dataclasses import replace

from csa.launcher.disk import RealDisk
from csa.launcher.examination import Examination
from csa.model import PermissionRequest
from csa.permissions.policy import Context, Judgement, judge
from csa.providers.base import Brief, Provider


class Policy:
    def __init__(self, brief: Brief, provider: Provider, examination: Examination) -> None:
        options = brief.options
        self._examination = examination
        self._disk = RealDisk(self._is_ignored)
        self._context = Context(
            tree=os.path.realpath(brief.tree),
            workdir=os.path.realpath(brief.workdir),
            home=home_folder(),
            mode=options.mode,
            scopes=options.scopes,
            allow_bash=options.allow_bash,
            rules=[*options.rules, *options.config_rules],
            read_roots=(),
            tools=provider.tools,
            credentials=[os.path.realpath(path) for path in provider.credential_files()],
        )
        self.let_read(f"{brief.attempt_folder}/browser")
        self.let_read(f"{brief.task_folder}/review")

    def let_read(self, folder: str) -> None:
        self._context = replace(self._context, read_roots=(*self._context.read_roots, os.path.realpath(folder)))

    def judge(self, request: PermissionRequest) -> Judgement:
        return judge(request, self._context, self._disk)

    def _is_ignored(self, path: str) -> bool:
        baseline = self._examination.baseline
        return baseline is None or baseline.is_ignored(path)


def home_folder() -> str:
    return os.path.realpath(os.path.expanduser("~"))
