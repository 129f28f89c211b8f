"""Starting a launcher, as a new program or as a fork of this one.

A fork saves a second start of Python, but keeps the caller's command line, and so its prompt, in `ps`. It is used only
while a verb waits in the foreground, whose own command line shows as much.
"""

import gc
import os
import subprocess
import sys
from contextlib import suppress

from csa.launcher.job import Job
from csa.store.layout import LAUNCHER_LOG, TaskFolder
from csa.system.files import json_bytes, write_all
from csa.system.process import python_main

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn


class ForkedLauncher:
    """What callers use of a `Popen`, for a fork."""

    def __init__(self, pid: int) -> None:
        self._pid: int | None = pid

    def send_signal(self, number: int) -> None:
        # Until it is reaped, its id cannot pass to another process.
        if self._pid is not None:
            os.kill(self._pid, number)

    def wait(self) -> None:
        if self._pid is not None:
            os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOWAIT)
            pid, self._pid = self._pid, None
            os.waitpid(pid, 0)


LauncherProcess = subprocess.Popen[bytes] | ForkedLauncher


def start_launcher(folder: TaskFolder, job: Job, *, may_fork: bool) -> LauncherProcess:
    """Returns once the task is queued, its first program has been spawned, or the attempt has ended."""
    ready, ready_writer = os.pipe()
    with open(ready, "rb") as readiness:
        try:
            with open(f"{folder.attempt(job.task.attempt.number)}/{LAUNCHER_LOG}", "ab") as log:
                start = _fork if may_fork and job.attached else _spawn
                launcher = start(job, ready_writer, log.fileno())
        finally:
            for descriptor in (ready_writer, *job.descriptors):
                os.close(descriptor)
        readiness.read()
    return launcher


def _spawn(job: Job, stdout: int, stderr: int) -> subprocess.Popen[bytes]:
    launcher = subprocess.Popen(
        [*python_main("csa.tasks.launcher_main"), job.task.task],
        cwd="/",
        stdin=subprocess.PIPE,
        stdout=stdout,
        stderr=stderr,
        pass_fds=job.descriptors,
        start_new_session=True,
    )
    assert launcher.stdin is not None
    with suppress(BrokenPipeError):
        write_all(launcher.stdin.fileno(), json_bytes(job.to_json()))
    if not job.attached:
        launcher.stdin.close()
    return launcher


def _fork(job: Job, stdout: int, stderr: int) -> ForkedLauncher:
    # The writing end is never closed here, so the launcher sees the end of its input when this process dies.
    stdin, _writer = os.pipe()
    pid = os.fork()
    if pid == 0:
        _become_launcher(job, (stdin, stdout, stderr))
    os.close(stdin)
    return ForkedLauncher(pid)


def _become_launcher(job: Job, streams: tuple[int, int, int]) -> "NoReturn":
    """Leaves the fork as a new program would find itself. It never returns into the verb that forked."""
    try:
        os.setsid()
        os.chdir("/")
        for number, descriptor in enumerate(streams):
            os.dup2(descriptor, number)
        # The verb's objects must not be collected, or one could close a descriptor whose number has been used again.
        gc.freeze()
        for descriptor in map(int, os.listdir("/proc/self/fd")):
            if descriptor > 2 and descriptor not in job.descriptors:
                with suppress(OSError):
                    os.close(descriptor)
        from csa.tasks.launcher_main import run_job

        run_job(job)
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
        sys.stderr.flush()
    finally:
        os._exit(1)
