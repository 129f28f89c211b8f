"""A command of the caller's that csa runs itself: `--setup` or `--verify`."""

import math
import os
import signal
import time
from collections.abc import Mapping

from csa.evidence.output import split_unfinished, without_escapes
from csa.evidence.script import REPORT, Script
from csa.launcher.child import Ladder
from csa.launcher.context import LaunchContext
from csa.launcher.descendants import cpu_ticks
from csa.launcher.run_files import RunFiles
from csa.launcher.supervisor import Supervised
from csa.providers.base import Confined
from csa.providers.shell import runner_for
from csa.store.layout import SETUP_LOG, VERIFY_LOG
from csa.system.text import clip
from csa.types.notes import Note
from csa.types.task import Activity, Verification

OUTPUT_KEPT = 4000
# Of a longer output, the log has the start and the end.
LOG_START_BYTES = 4 << 20
LOG_END_BYTES = 1 << 20
LOGS = {"setup": SETUP_LOG, "verify": VERIFY_LOG}
MAX_OVERLOOKED = 5
# SIGINT comes first because many runners then say where they were.
STOP_SOON: Ladder = ((0, signal.SIGINT), (2, signal.SIGTERM), (4, signal.SIGKILL))
# A process that hangs still runs its timers, so a smaller share of a processor is not computing.
BUSY_SHARE = 0.03
LOOKS_IN_IDLE_TIME = 4


class Command(Supervised):
    """A running command. `kind` is `setup` or `verify`, and names the activity and, by default, the log.

    `idle_min` and `limit_s` stop the command and not the attempt.
    """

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
        self._text = text
        self._script = Script(text)
        self._log = _Log(context.run_files, log or LOGS[kind])
        self._unfinished = b""
        self._overlooked: dict[int, Note] = {}
        self._idleness = _Idleness(math.inf if idle_min is None else idle_min * 60)
        self._stop_at = math.inf if limit_s is None else time.monotonic() + limit_s
        self._stopped: str | None = None
        context.task.attempt.activity = Activity(kind, clip(text, 200), time.time())
        context.run_files.save()
        argv = [*runner_for(confined), self._script.text if kind == "verify" else text]
        self.child = context.start(argv, environment, merge_errors=True)
        self.child.on_output = self._on_output
        self.child.close_input()

    def attend(self, now: float) -> float:
        if self._stopped is not None or self.child.signalled:
            return math.inf
        if now >= self._stop_at:
            self._stop("limit")
        elif self._idleness.has_lasted(now):
            self._stop("idle")
        return min(self._stop_at, self._idleness.next_look)

    def outcome(self) -> Verification:
        """Call it once the command has ended."""
        output = self._log.finish()[-OUTPUT_KEPT:].decode(errors="replace")
        if self._stopped == "idle":
            minutes = self._idleness.seconds / 60
            output += f"\ncsa stopped the command: it had neither printed nor computed for {minutes:g} min.\n"
        code = self.child.exit_code
        passed = code == 0 and not self.child.signalled
        overlooked = [*self._overlooked.values(), *self._script.blind_spots] if passed else []
        return Verification(self._text, passed, code, output, stopped=self._stopped, overlooked=overlooked)

    def _stop(self, why: str) -> None:
        self._stopped = why
        self.child.climb(STOP_SOON)

    def _on_output(self, chunk: bytes) -> None:
        self._idleness.end(time.monotonic())
        chunk = self._unfinished + chunk
        if b"\x1b" in chunk:
            chunk, self._unfinished = split_unfinished(chunk)
            for number, code in REPORT.findall(chunk):
                warning = self._script.warning(int(number), int(code))
                if warning is not None and len(self._overlooked) < MAX_OVERLOOKED:
                    self._overlooked[int(number)] = warning
            chunk = without_escapes(chunk)
        self._log.add(chunk)


class _Log:
    """One command's part of a log."""

    def __init__(self, run_files: RunFiles, name: str) -> None:
        self._run_files = run_files
        self._name = name
        self._end = bytearray()
        self._size = 0
        run_files.append(name, b"")

    def add(self, chunk: bytes) -> None:
        if self._size < LOG_START_BYTES:
            self._run_files.append(self._name, chunk[: LOG_START_BYTES - self._size])
        self._size += len(chunk)
        self._end += chunk
        del self._end[:-LOG_END_BYTES]

    def finish(self) -> bytes:
        """Writes what it has held back, and returns the end of the output."""
        unwritten = self._size - LOG_START_BYTES
        if unwritten > LOG_END_BYTES:
            self._run_files.append(self._name, f"\n[csa left out {unwritten - LOG_END_BYTES:,} bytes]\n".encode())
        if unwritten > 0:
            self._run_files.append(self._name, bytes(self._end[-unwritten:]))
            self._size = LOG_START_BYTES
        return bytes(self._end)


class _Idleness:
    """How long the launcher's descendants have neither printed nor computed."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._ticks: dict[int, int] = {}
        self._since = self._looked_at = time.monotonic()

    @property
    def next_look(self) -> float:
        return self._looked_at + self.seconds / LOOKS_IN_IDLE_TIME

    def end(self, now: float) -> None:
        self._since = now

    def has_lasted(self, now: float) -> bool:
        if now < self.next_look:
            return False
        ticks = cpu_ticks()
        used = sum(max(total - self._ticks.get(pid, 0), 0) for pid, total in ticks.items())
        if used / os.sysconf("SC_CLK_TCK") > BUSY_SHARE * (now - self._looked_at):
            self.end(now)
        self._ticks, self._looked_at = ticks, now
        return now - self._since >= self.seconds
