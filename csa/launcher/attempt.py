"""An attempt from spawn to verdict, in order."""

import os
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING

from csa.errors import Refusal
from csa.events import Event, Fault, Readable
from csa.identity import RUN_VARIABLE, identify
from csa.launcher.examination import Examination
from csa.launcher.finish import conclude
from csa.launcher.gate import Gate
from csa.launcher.handler import Handler
from csa.launcher.job import Job, brief_for
from csa.launcher.journal import Displaced, Journal
from csa.launcher.loop import Loop
from csa.launcher.policy import Policy
from csa.launcher.processes import adopt_orphans
from csa.launcher.supervisor import Supervisor
from csa.launcher.tally import Tally
from csa.launcher.verify import Verifier
from csa.launcher.worker import Worker
from csa.model import Reason
from csa.providers import load_provider
from csa.providers.programs import path_for
from csa.repo.baseline import discard_baseline
from csa.repo.git import clean_environment
from csa.store.layout import TaskFolder
from csa.verdict import only_verify_remains

if TYPE_CHECKING:
    from csa.launcher.confinement import Confiner


class Run:
    def __init__(self, job: Job, spawned: Callable[[], None]) -> None:
        task = self._task = job.task
        self._job = job
        self._spawned = spawned
        self._folder = TaskFolder(job.root, task.provider, task.task)
        self._loop = Loop()
        self._journal = Journal(self._folder, task, job.prompt, job.lock, job.inbox)
        self._tally = Tally(task)
        self._facts = self._tally.facts
        self._supervisor = Supervisor(self._loop, self._journal, self._facts, attached=job.attached)
        self._examination = Examination(self._folder, task, self._facts)
        self._provider = load_provider(task.provider)
        brief = brief_for(self._folder, task, task.attempt.number)
        self._dialogue = self._provider.dialogue(brief)
        self._policy = Policy(brief, self._provider, self._examination)
        self._gate = Gate(self._journal, self._dialogue, self._policy.judge, self._handler())
        self._confiner: Confiner | None = None

    def run(self) -> None:
        adopt_orphans()
        self._task.attempt.launcher = identify(os.getpid())
        with ExitStack() as cleanup:
            self._guarded(lambda: self._work(cleanup))
            self._gate.close("stop")
            if self._confiner is not None:
                self._confiner.tidy()
            self._journal.keep_intact()
            self._examination.conclude()
            self._facts.disk_full = self._journal.disk_full
            if only_verify_remains(self._facts):
                self._guarded(self._verify)
        self._facts.disk_full = self._journal.disk_full
        if self._task.attempt.checked:
            # Until the record says that the check is done, whoever finds this launcher dead needs the baseline.
            self._journal.save()
            discard_baseline(self._journal.path)
        sandbox_hint = self._confiner.hint if self._confiner else None
        conclude(self._folder, self._task, self._tally, self._gate.denials, sandbox_hint)
        self._journal.close()

    def _guarded(self, step: Callable[[], None]) -> None:
        """Whatever goes wrong in a step, the attempt still gets its scope check and a verdict."""
        try:
            with self._journal.tolerating_full_disk():
                step()
        except Displaced:
            raise
        except Exception as error:
            traceback.print_exc()
            started = self._task.attempt.worker is not None
            cause = f"{error} {error.hint}" if isinstance(error, Refusal) else f"{type(error).__name__}: {error}"
            what = "csa failed while supervising" if started else "The worker could not be started"
            fault = Fault(Reason.WORKER_ERROR if started else Reason.SPAWN_FAILED, f"{what}: {cause}")
            self._facts.stop = self._facts.stop or fault

    def _work(self, cleanup: ExitStack) -> None:
        if self._task.attempt.sandbox:
            from csa.launcher.confinement import Confiner

            self._confiner = cleanup.enter_context(Confiner(self._folder, self._task, self._provider))
        confined = self._confiner.confined if self._confiner else None
        launch = self._dialogue.launch(self._job.program, self._environment(), confined)
        capabilities, stop = self._provider.capabilities, self._supervisor.stop
        worker = Worker(self._journal, self._dialogue, capabilities, self._gate, self._tally, stop, self._observe)
        worker.spawn(self._loop, launch, self._job.opening)
        self._task.attempt.worker = identify(worker.child.pid)
        self._supervisor.run(worker, self._prepare)
        self._facts.exit_code, self._facts.dismissed = worker.child.exit_code, worker.child.signalled
        if self._facts.stop is None and self._facts.report is None and (self._facts.exit_code or 0) > 0:
            self._facts.stop = self._dialogue.explain_exit(self._facts.stderr)

    def _prepare(self) -> None:
        """Runs while the worker starts up. The loop has not turned yet, so the prompt cannot have been sent."""
        self._journal.save()
        self._spawned()
        if fault := self._examination.begin():
            self._supervisor.stop(fault)
        else:
            self._task.attempt.prompted = True
            self._journal.save()

    def _verify(self) -> None:
        confiner, command = self._confiner, self._task.attempt.verify or ""
        with self._examination.noting_leftovers():
            confined = confiner.confined if confiner else None
            verifier = Verifier(self._loop, self._journal, command, self._environment(), confined)
            self._supervisor.run(verifier)
            verification = self._facts.verification = verifier.outcome()
            if confiner is not None:
                confiner.tidy()
                verification.hint = None if verification.ok else confiner.explain(verification.output)
            self._journal.keep_intact()
        self._examination.rewrite()

    def _observe(self, event: Event) -> None:
        if isinstance(event, Readable):
            self._policy.let_read(event.path)
        elif self._confiner is not None:
            self._confiner.observe(event)

    def _handler(self) -> Handler | None:
        attempt = self._task.attempt
        if attempt.on_permission is None:
            return None
        callers_folder = os.path.normpath(f"{self._folder.source(self._task)}/{self._task.subdir}")
        return Handler(self._loop, attempt.on_permission, callers_folder, attempt.nonce)

    def _environment(self) -> dict[str, str]:
        return {
            # With CDPATH, `cd` could lead somewhere other than where the gate thinks.
            **{name: value for name, value in clean_environment(os.environ).items() if name != "CDPATH"},
            "PATH": path_for(self._job.program),
            "PWD": self._folder.workdir(self._task),
            # A worker's `git status` must not rewrite the user's index, or hold its lock.
            "GIT_OPTIONAL_LOCKS": "0",
            RUN_VARIABLE: self._task.attempt.nonce,
        }
