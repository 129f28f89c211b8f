"""A command of the caller's that csa runs itself: `--setup` or `--verify`."""

import time
from collections.abc import Mapping

from csa.launcher.context import LaunchContext
from csa.launcher.supervisor import Supervised
from csa.providers.base import Confined
from csa.providers.shell import runner_for
from csa.store.layout import SETUP_LOG, VERIFY_LOG
from csa.system.text import clip
from csa.types.task import Activity, Verification

OUTPUT_KEPT = 4000
LOGS = {"setup": SETUP_LOG, "verify": VERIFY_LOG}


class Command(Supervised):
    """A running command. `kind` is `setup` or `verify`, and names both the activity and the log."""

    def __init__(
        self,
        context: LaunchContext,
        kind: str,
        text: str,
        environment: Mapping[str, str],
        confined: Confined | None = None,
        *,
        log: str | None = None,
        idle_min: float | None = None,
        limit_s: float | None = None,
    ) -> None:
        self._run_files = context.run_files
        self._log = log or LOGS[kind]
        self._text = text
        self._output = b""
        context.task.attempt.activity = Activity(kind, clip(text, 200), time.time())
        self._run_files.save()
        self._run_files.append(self._log, b"")
        argv = [*runner_for(confined), text]
        self.child = context.start(argv, environment, merge_errors=True)
        self.child.on_output = self._on_output
        self.child.close_input()

    def outcome(self) -> Verification:
        code = self.child.exit_code
        passed = code == 0 and not self.child.signalled
        return Verification(self._text, passed, code, self._output.decode(errors="replace"))

    def _on_output(self, chunk: bytes) -> None:
        self._run_files.append(self._log, chunk)
        self._output = (self._output + chunk)[-OUTPUT_KEPT:]
