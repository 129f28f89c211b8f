"""An attempt from its set-up to its verdict, in order."""

import os

from csa.events import Event, Readable, ToolFinished
from csa.identity import identify
from csa.launcher.command import Command
from csa.launcher.examination import Examination
from csa.launcher.finish import conclude
from csa.launcher.gate import Gate
from csa.launcher.handler import Handler
from csa.launcher.policy import Policy
from csa.launcher.search_path import SearchPath, missing_program
from csa.launcher.setup import run_setup
from csa.launcher.spawn import Spawn
from csa.launcher.supervisor import Supervisor
from csa.launcher.tally import Tally
from csa.launcher.worker import Worker
from csa.permissions.judgement import Judgement
from csa.providers.base import Confined
from csa.repo.baseline import Baseline, discard_baseline
from csa.sandbox import storage
from csa.scope import contains
from csa.verdict import only_verify_remains

TYPE_CHECKING = False
if TYPE_CHECKING:
    from csa.launcher.confinement import Confiner


class Run:
    def __init__(self, spawn: Spawn) -> None:
        self._spawn = spawn
        self._task = spawn.task
        self._journal = spawn.journal
        self._tally = Tally(spawn.task)
        self._facts = self._tally.facts
        job = spawn.job
        self._supervisor = Supervisor(
            spawn.loop, spawn.journal, self._facts, deadline=job.deadline, attached=job.attached
        )
        self._examination = Examination(spawn.folder, spawn.task, self._facts)
        self._confiner: Confiner | None = None
        self._gate: Gate | None = None
        # The calls under way that run programs whose effects csa does not know.
        self._open_commands: set[str] = set()
        spawn.journal.on_move = self._follow_move

    def run(self) -> None:
        spawn, facts, journal = self._spawn, self._facts, self._journal
        with spawn.cleanup:
            facts.stop = spawn.guarded(self._work) or facts.stop
            facts.stop = spawn.guarded(self._tidy) or facts.stop
            self._examination.conclude()
            facts.disk_full = journal.disk_full
            if only_verify_remains(facts):
                facts.stop = spawn.guarded(self._verify) or facts.stop
        if self._task.attempt.checked:
            # Until the record says that the check is done, whoever finds this launcher dead needs the baseline.
            journal.save()
            discard_baseline(journal.path)
        facts.disk_full = journal.disk_full
        denials = self._gate.denials if self._gate else []
        sandbox_hint = self._confiner.hint if self._confiner else None
        conclude(spawn.folder, self._task, self._tally, denials, sandbox_hint)
        journal.close()

    @property
    def _confined(self) -> Confined | None:
        return self._confiner.confined if self._confiner else None

    def _work(self) -> None:
        spawn, supervisor = self._spawn, self._supervisor
        search_path = SearchPath(spawn)
        spawn.brief.scratch = spawn.cleanup.enter_context(storage.scratch_folder(self._task.attempt.nonce))
        if supervisor.may_go_on():
            run_setup(spawn, supervisor, self._examination, search_path)
        if not supervisor.may_go_on():
            return
        spawn.provider.check_project(spawn.brief)
        # Nothing of the worker's runs before this is whole: even a wrapper around its program could edit the tree.
        if fault := self._examination.begin():
            supervisor.stop(fault)
        if supervisor.may_go_on() and self._examination.baseline is not None:
            self._prepare_commands(search_path, self._examination.baseline)
            self._run_worker(search_path, self._examination.baseline)

    def _prepare_commands(self, search_path: SearchPath, baseline: Baseline) -> None:
        spawn, attempt = self._spawn, self._task.attempt
        spawn.brief.shell_variables = search_path.for_commands(baseline)
        if attempt.verify and (program := missing_program(spawn, attempt.verify)):
            attempt.warnings.append(f"--verify runs {program}, which is not there now. It fails unless that changes.")
        if attempt.environment.how == "borrowed":
            spawn.brief.notices.append(
                f"The project's dependencies are installed. A path under {spawn.folder.root} in a command's output "
                f"means the same file under {spawn.brief.tree}; use only the latter."
            )
        if attempt.sandbox:
            from csa.launcher.confinement import Confiner

            confiner = Confiner(spawn, search_path.pins, self._examination.harmless_among)
            self._confiner = spawn.cleanup.enter_context(confiner)

    def _run_worker(self, search_path: SearchPath, baseline: Baseline) -> None:
        spawn, facts, attempt = self._spawn, self._facts, self._task.attempt
        dialogue = spawn.provider.dialogue(spawn.brief)
        launch = dialogue.launch(
            spawn.job.program, spawn.environment({"PATH": search_path.for_agent()}), self._confined
        )
        self._policy = Policy(spawn, baseline, search_path.stand_ins)
        self._gate = Gate(spawn.journal, dialogue, self._policy.judge, self._handler(), self._before_allow)
        attempt.prompted = True
        self._journal.save()
        child = spawn.start(launch.argv, launch.environment)
        attempt.worker = identify(child.pid)
        spawn.release_caller()
        worker = Worker(child, spawn, dialogue, self._gate, self._tally, self._supervisor.stop, self._observe)
        self._supervisor.run(worker)
        facts.exit_code, facts.dismissed = child.exit_code, child.signalled
        if facts.stop is None and facts.report is None and (facts.exit_code or 0) > 0:
            facts.stop = dialogue.explain_exit(facts.stderr)

    def _verify(self) -> None:
        spawn = self._spawn
        environment = spawn.environment(spawn.brief.shell_variables)
        with self._examination.noting_leftovers():
            self._examination.command_starts()
            command = Command(spawn, "verify", self._task.attempt.verify or "", environment, self._confined)
            self._supervisor.run(command)
            verification = self._facts.verification = command.outcome()
            self._tidy()
            if self._confiner is not None and not verification.ok:
                verification.hint = self._confiner.explain(verification.output)
        verification.work = self._examination.work_digest
        self._examination.conclude_verify()

    def _tidy(self) -> None:
        """After a child has run: closes the gate, clears the sandbox's traces, and puts back any deleted records."""
        if self._gate is not None:
            self._gate.close("stop")
        self._journal.keep_intact()
        if self._confiner is not None:
            self._confiner.tidy()

    def _follow_move(self, old_root: str) -> None:
        folder, brief = self._spawn.folder, self._spawn.brief

        def moved(path: str) -> str:
            return folder.root + path.removeprefix(old_root) if contains(old_root, path) else path

        brief.source, brief.tree, brief.workdir = moved(brief.source), moved(brief.tree), moved(brief.workdir)
        brief.task_folder, brief.attempt_folder = moved(brief.task_folder), moved(brief.attempt_folder)
        if "PATH" in brief.shell_variables:
            brief.shell_variables["PATH"] = os.pathsep.join(map(moved, brief.shell_variables["PATH"].split(os.pathsep)))
        self._examination.follow_move()
        if self._gate is not None:
            self._policy.follow_move(moved)
        self._task.attempt.warnings.append(f"The repository moved from {old_root} during the run.")

    def _before_allow(self, call_id: str, judgement: Judgement) -> None:
        if judgement.runs_command:
            self._open_commands.add(call_id)
            self._examination.command_starts()

    def _observe(self, event: Event) -> None:
        if isinstance(event, Readable):
            self._policy.let_read(event.path)
        if isinstance(event, ToolFinished) and event.id in self._open_commands:
            self._open_commands.remove(event.id)
            if not self._open_commands and not self._spawn.loop.has_orphans():
                self._examination.commands_ended()
        if self._confiner is not None:
            self._confiner.observe(event)

    def _handler(self) -> Handler | None:
        attempt = self._task.attempt
        if attempt.on_permission is None:
            return None
        callers_folder = os.path.normpath(f"{self._spawn.folder.source(self._task)}/{self._task.subdir}")
        return Handler(self._spawn.loop, attempt.on_permission, callers_folder, attempt.nonce)
