"""The first half of an attempt: only what it takes to get the worker starting up."""

import os
import sys
from collections.abc import Callable
from contextlib import ExitStack

from csa.errors import Refusal
from csa.events import Fault
from csa.identity import RUN_VARIABLE, identify
from csa.launcher.child import Child
from csa.launcher.job import Job, brief_for
from csa.launcher.journal import Displaced, Journal
from csa.launcher.loop import Loop
from csa.launcher.processes import adopt_orphans
from csa.model import Reason
from csa.providers import load_provider
from csa.providers.base import Confined
from csa.providers.programs import path_for
from csa.repo.git import clean_environment
from csa.store.layout import TaskFolder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from csa.launcher.confinement import Confiner


class Spawn:
    """`worker` is None if it could not be started. `cleanup` undoes the sandbox."""

    def __init__(self, job: Job) -> None:
        adopt_orphans()
        self.job = job
        self.task = job.task
        self.task.attempt.launcher = identify(os.getpid())
        self.folder = TaskFolder(job.root, self.task.provider, self.task.task)
        self.loop = Loop()
        self.journal = Journal(self.folder, self.task, job.prompt, job.lock, job.inbox)
        self.provider = load_provider(self.task.provider)
        self.dialogue = self.provider.dialogue(brief_for(self.folder, self.task, self.task.attempt.number))
        self.cleanup = ExitStack()
        self.confiner: Confiner | None = None
        self.worker: Child | None = None
        self.fault = self.guarded(self._start)

    @property
    def confined(self) -> Confined | None:
        return self.confiner.confined if self.confiner else None

    def guarded(self, step: Callable[[], None]) -> Fault | None:
        """Whatever goes wrong in a step, the attempt still gets its scope check and a verdict."""
        try:
            with self.journal.tolerating_full_disk():
                step()
        except Displaced:
            raise
        except Exception as error:
            sys.excepthook(type(error), error, error.__traceback__)
            cause = f"{error} {error.hint}" if isinstance(error, Refusal) else f"{type(error).__name__}: {error}"
            if self.worker is None:
                return Fault(Reason.SPAWN_FAILED, f"The worker could not be started: {cause}")
            return Fault(Reason.WORKER_ERROR, f"csa failed while supervising: {cause}")
        return None

    def environment(self) -> dict[str, str]:
        return {
            # With CDPATH, `cd` could lead somewhere other than where the gate thinks.
            **{name: value for name, value in clean_environment(os.environ).items() if name != "CDPATH"},
            "PATH": path_for(self.job.program),
            "PWD": self.folder.workdir(self.task),
            # A worker's `git status` must not rewrite the user's index, or hold its lock.
            "GIT_OPTIONAL_LOCKS": "0",
            RUN_VARIABLE: self.task.attempt.nonce,
        }

    def _start(self) -> None:
        self.provider.check_project(self.dialogue.brief)
        if self.task.attempt.sandbox:
            from csa.launcher.confinement import Confiner

            self.confiner = self.cleanup.enter_context(Confiner(self.folder, self.task, self.provider))
        launch = self.dialogue.launch(self.job.program, self.environment(), self.confined)
        self.worker = Child(self.loop, launch.argv, self.folder.workdir(self.task), launch.environment)
        self.task.attempt.worker = identify(self.worker.pid)
        self.journal.save()
