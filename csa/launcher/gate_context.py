"""What the pure policy needs to know of this attempt and this machine."""

import os
import stat
from collections.abc import Callable, Sequence
from dataclasses import replace

from csa.changes.baseline import Baseline
from csa.launcher.context import LaunchContext
from csa.launcher.forbidden import with_forbidden_files
from csa.permissions.context import EntryKind
from csa.permissions.policy import Context, Judgement, judge
from csa.providers.base import Brief, Provider
from csa.types.permission import PermissionRequest


class GateContext:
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
        self._disk = RealDisk(baseline.is_ignored, context.window)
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
            credentials=[os.path.realpath(path) for path in provider.credential_files()],
            scratch=brief.scratch,
            stand_ins=stand_ins,
        )
        self._context = with_forbidden_files(self._context, brief, provider)
        self.let_read(f"{brief.attempt_folder}/browser")
        self.let_read(f"{brief.task_folder}/review")

    def let_read(self, folder: str) -> None:
        self._context = replace(self._context, read_roots=(*self._context.read_roots, os.path.realpath(folder)))

    def follow_move(self, moved: Callable[[str], str]) -> None:
        """A call that still names the old place is then outside the tree, and cannot make that folder again."""
        context = self._context
        read_roots = tuple(map(moved, context.read_roots))
        stand_ins = [*context.stand_ins, *map(moved, context.stand_ins)]
        tree, workdir = moved(context.tree), moved(context.workdir)
        self._context = replace(context, tree=tree, workdir=workdir, read_roots=read_roots, stand_ins=stand_ins)

    def judge(self, request: PermissionRequest) -> Judgement:
        self._run_files.follow_move()
        return judge(request, self._context, self._disk)


def home_folder() -> str:
    return os.path.realpath(os.path.expanduser("~"))


_MAX_LINKS = 40
_MAX_PATH = 4096
_OWN_PROCESS = ("/proc/self", "/proc/thread-self")


class RealDisk:
    """`window` goes before every path, so that the gate judges the files that the worker would find."""

    def __init__(self, is_ignored: Callable[[str], bool], window: str = "") -> None:
        self._is_ignored = is_ignored
        self._window = window

    def resolve(self, path: str, start: str = "/") -> str | None:
        # Not os.path.realpath: on a loop or an overlong name it returns the rest of the path unresolved.
        if len(path) > _MAX_PATH:
            return None
        try:
            return _follow(path, start, self._window)
        except (OSError, ValueError):
            return None

    def entry(self, path: str) -> EntryKind | None:
        try:
            mode = os.lstat(self._window + path).st_mode
        except (OSError, ValueError):
            return None
        return EntryKind.LINK if stat.S_ISLNK(mode) else EntryKind.FOLDER if stat.S_ISDIR(mode) else EntryKind.FILE

    def entries(self, folder: str) -> dict[str, EntryKind]:
        try:
            with os.scandir(self._window + folder) as listing:
                return {
                    item.name: EntryKind.LINK
                    if item.is_symlink()
                    else EntryKind.FOLDER
                    if item.is_dir()
                    else EntryKind.FILE
                    for item in listing
                }
        except (OSError, ValueError):
            return {}

    def can_enter(self, folder: str) -> bool:
        return os.path.isdir(self._window + folder) and os.access(self._window + folder, os.X_OK)

    def is_ignored(self, path: str) -> bool:
        return self._is_ignored(path)


def _follow(path: str, start: str, window: str) -> str | None:
    reached = "" if path.startswith("/") else start.rstrip("/")
    ahead = path.split("/")[::-1]
    links = 0
    while ahead:
        name = ahead.pop()
        if name == "..":
            if reached in _OWN_PROCESS:
                return None
            reached = reached.rpartition("/")[0]
        elif name not in ("", "."):
            step = f"{reached}/{name}"
            if step in _OWN_PROCESS or not _is_link(window + step):
                reached = step
                continue
            links += 1
            # A link under /proc, such as self/cwd, leads elsewhere for the worker than it does for csa.
            if links > _MAX_LINKS or reached.startswith("/proc/"):
                return None
            target = os.readlink(window + step)
            ahead.extend(target.split("/")[::-1])
            reached = "" if target.startswith("/") else reached
    return reached or "/"


def _is_link(path: str) -> bool:
    try:
        return stat.S_ISLNK(os.lstat(path).st_mode)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return False
