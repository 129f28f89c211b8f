"""`--verify`: the caller's own check, run by csa after the scope check."""

import shutil
import time

from csa.launcher.child import Child
from csa.launcher.spawn import Spawn
from csa.launcher.supervisor import Occupant
from csa.run import Activity, Verification
from csa.text import clip

OUTPUT_KEPT = 4000


class Verifier(Occupant):
    def __init__(self, spawn: Spawn, command: str) -> None:
        journal, environment, confined = spawn.journal, spawn.environment(), spawn.confined
        self._journal = journal
        self._command = command
        self._output = b""
        argv = [shutil.which("bash", path=environment["PATH"]) or "/bin/sh", "-c", command]
        if confined is not None:
            argv, environment = [confined.program, command], {**environment, "TMPDIR": confined.temp}
        journal.task.attempt.activity = Activity("verify", clip(command, 200), time.time())
        journal.save()
        journal.append("verify.log", b"")
        self.child = Child(spawn.loop, argv, spawn.folder.workdir(spawn.task), environment, merge_errors=True)
        self.child.on_output = self._on_output
        self.child.close_input()

    def outcome(self) -> Verification:
        code = self.child.exit_code
        passed = code == 0 and not self.child.signalled
        return Verification(self._command, passed, code, self._output.decode(errors="replace"))

    def _on_output(self, chunk: bytes) -> None:
        self._journal.append("verify.log", chunk)
        self._output = (self._output + chunk)[-OUTPUT_KEPT:]
