"""An attempt from its spawned worker to its verdict, in order."""

import os

from csa.events import Event, Readable
from csa.launcher.examination import Examination
from csa.launcher.finish import conclude
from csa.launcher.gate import Gate
from csa.launcher.handler import Handler
from csa.launcher.policy import Policy
from csa.launcher.spawn import Spawn
from csa.launcher.supervisor import Supervisor
from csa.launcher.tally import Tally
from csa.launcher.verify import Verifier
from csa.launcher.worker import Worker
from csa.repo.baseline import discard_baseline
from csa.verdict import only_verify_remains


class Run:
    def __init__(self, spawn: Spawn) -> None:
        self._spawn = spawn
        self._task = spawn.task
        self._journal = spawn.journal
        self._confiner = spawn.confiner
        self._tally = Tally(spawn.task)
        self._facts = self._tally.facts
        self._supervisor = Supervisor(spawn.loop, spawn.journal, self._facts, attached=spawn.job.attached)
        self._examination = Examination(spawn.folder, spawn.task, self._facts)
        self._policy = Policy(spawn.dialogue.brief, spawn.provider, self._examination)
        self._gate = Gate(spawn.journal, spawn.dialogue, self._policy.judge, self._handler())

    def run(self) -> None:
        spawn, facts, journal = self._spawn, self._facts, self._journal
        with spawn.cleanup:
            facts.stop = spawn.guarded(self._work) or facts.stop or spawn.fault
            self._examine()
            if only_verify_remains(facts):
                facts.stop = spawn.guarded(self._verify) or facts.stop
        if self._task.attempt.checked:
            # Until the record says that the check is done, whoever finds this launcher dead needs the baseline.
            journal.save()
            discard_baseline(journal.path)
        facts.disk_full = journal.disk_full
        sandbox_hint = self._confiner.hint if self._confiner else None
        conclude(spawn.folder, self._task, self._tally, self._gate.denials, sandbox_hint)
        journal.close()

    def _work(self) -> None:
        spawn, facts, child = self._spawn, self._facts, self._spawn.worker
        if child is None:
            return
        worker = Worker(child, spawn, self._gate, self._tally, self._supervisor.stop, self._observe)
        self._supervisor.run(worker, self._take_baseline)
        facts.exit_code, facts.dismissed = child.exit_code, child.signalled
        if facts.stop is None and facts.report is None and (facts.exit_code or 0) > 0:
            facts.stop = spawn.dialogue.explain_exit(facts.stderr)

    def _take_baseline(self) -> None:
        """Runs while the worker starts up. The loop has not turned yet, so the prompt cannot have been sent."""
        if fault := self._spawn.fault or self._examination.begin():
            self._supervisor.stop(fault)
        else:
            self._task.attempt.prompted = True
            self._journal.save()

    def _examine(self) -> None:
        self._gate.close("stop")
        self._tidy()
        self._examination.conclude()
        self._facts.disk_full = self._journal.disk_full

    def _verify(self) -> None:
        with self._examination.noting_leftovers():
            verifier = Verifier(self._spawn, self._task.attempt.verify or "")
            self._supervisor.run(verifier)
            verification = self._facts.verification = verifier.outcome()
            if self._confiner is not None and not verification.ok:
                verification.hint = self._confiner.explain(verification.output)
            self._tidy()
        self._examination.rewrite()

    def _tidy(self) -> None:
        """After a child has run: removes the sandbox's stand-ins, and puts back any files that the child deleted."""
        if self._confiner is not None:
            self._confiner.tidy()
        self._journal.keep_intact()

    def _observe(self, event: Event) -> None:
        if isinstance(event, Readable):
            self._policy.let_read(event.path)
        elif self._confiner is not None:
            self._confiner.observe(event)

    def _handler(self) -> Handler | None:
        attempt = self._task.attempt
        if attempt.on_permission is None:
            return None
        callers_folder = os.path.normpath(f"{self._spawn.folder.source(self._task)}/{self._task.subdir}")
        return Handler(self._spawn.loop, attempt.on_permission, callers_folder, attempt.nonce)
