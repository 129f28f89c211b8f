"""What every step of an attempt shares, and the one way in which it starts the task's programs."""

import os
import stat
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress

from csa.errors import Refusal
from csa.git.run import clean_environment
from csa.launcher.child import Child
from csa.launcher.descendants import adopt_orphans
from csa.launcher.job import Job, brief_for
from csa.launcher.loop import Loop
from csa.launcher.run_files import Displaced, RunFiles
from csa.providers import load_provider
from csa.providers.base import Brief
from csa.scope import contains, rebase
from csa.store.layout import TaskFolder
from csa.system.process import RUN_VARIABLE, identify
from csa.system.temporary import is_in_a_repository
from csa.types.events import Fault
from csa.types.notes import Note
from csa.types.status import Reason
from csa.types.task import Phase, Place

TYPE_CHECKING = False
if TYPE_CHECKING:
    from csa.borrowing.view import View

TEMP_VARIABLES = ("TMPDIR", "TMP", "TEMP", "CLAUDE_CODE_TMPDIR")


class LaunchContext:
    """The job, with the task's folder, files and provider opened."""

    def __init__(self, job: Job) -> None:
        adopt_orphans()
        self.job = job
        self.task = job.task
        self.task.attempt.launcher = identify(os.getpid())
        self.folder = TaskFolder(job.root, self.task.provider, self.task.task)
        self.loop = Loop()
        self.run_files = RunFiles(self.folder, self.task, job.prompt, job.lock, job.inbox)
        self.provider = load_provider(self.task.provider)
        self.brief = brief_for(self.folder, self.task, self.task.attempt.number)
        if job.has_view and self.task.place is not Place.SHARED:
            self.brief = _in_view(self.brief, job.root)
        # Undoes what the steps have set up.
        self.cleanup = ExitStack()
        # The view in which the present step's programs run, if there is one.
        self.view: View | None = None

    @property
    def tree(self) -> str:
        """Where the task's files are on disk. Its programs may know them by another path, `brief.tree`."""
        return self.folder.tree(self.task)

    @property
    def window(self) -> str:
        """Put before an absolute path, this gives the file that the task's programs find there."""
        return self.view.window if self.view else ""

    def guarded(self, step: Callable[[], None]) -> Fault | None:
        """Whatever goes wrong in a step, the attempt still gets its scope check and a verdict."""
        try:
            with self.run_files.tolerating_full_disk():
                step()
        except Displaced:
            raise
        except Exception as error:
            sys.excepthook(type(error), error, error.__traceback__)
            cause = f"{type(error).__name__}: {error}"
            if isinstance(error, Refusal):
                cause = f"{error} {error.hint}"
            if self.task.attempt.worker is None:
                return Fault(Reason.SPAWN_FAILED, f"The worker could not be started: {cause}")
            return Fault(Reason.WORKER_ERROR, f"csa failed while supervising: {cause}")
        return None

    def environment(self, variables: Mapping[str, str]) -> dict[str, str]:
        """The caller's environment, made fit for one of the task's programs."""
        environment = clean_environment(os.environ)
        # With CDPATH, `cd` could lead somewhere other than where the gate thinks.
        environment.pop("CDPATH", None)
        for name in TEMP_VARIABLES:
            # There, temporary files would count as changes.
            if name in environment and is_in_a_repository(environment[name]):
                environment[name] = self.brief.scratch or "/tmp"
        return {
            **environment,
            "PWD": self.brief.workdir,
            **variables,
            # A worker's `git status` must not rewrite the user's index, or hold its lock.
            "GIT_OPTIONAL_LOCKS": "0",
            RUN_VARIABLE: self.task.attempt.nonce,
        }

    def start(
        self, argv: Sequence[str], environment: Mapping[str, str], *, cwd: str | None = None, merge_errors: bool = False
    ) -> Child:
        """Starts a program, by default in the working directory, and inside the view if there is one."""
        join = self.view.join if self.view else None
        return Child(self.loop, argv, cwd or self.brief.workdir, environment, merge_errors=merge_errors, join=join)

    def warn(self, warning: Note) -> None:
        self.task.attempt.warn(warning)

    def enter(self, phase: Phase) -> None:
        self.task.attempt.phase = phase
        self.task.attempt.activity = None

    def release_caller(self) -> None:
        """Saves the record and closes stdout, for which the process that started the launcher is waiting."""
        self.run_files.save()
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())


def _in_view(brief: Brief, root: str) -> Brief:
    """Programs start at the user's path, unless one could hand that path to a daemon outside the view."""
    options = brief.options
    if not options.sandbox or options.allow_network or any(map(_opens_a_socket, options.allow_write)):
        return brief.copy(alias=root)
    return brief.copy(tree=root, workdir=rebase(brief.workdir, brief.tree, root), alias=brief.tree, files=brief.tree)


def _opens_a_socket(path: str) -> bool:
    """Whether a socket is at `path`, or is bound below it."""
    with suppress(OSError):
        if stat.S_ISSOCK(os.stat(path).st_mode):
            return True
    from csa.sandbox.sockets import bound_sockets

    return any(contains(path, socket) for socket in bound_sockets())
