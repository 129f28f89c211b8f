"""Telling processes apart, and starting another process of this very copy of csa."""

import os
import sys

from csa.types.task import Process

# Each holds an attempt's nonce. A helper, such as a checkout, is swept with the run but is not inside it.
RUN_VARIABLE = "CSA_RUN"
HELPER_VARIABLE = "CSA_HELPER"
PACKAGE_FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_FIRST_PID_NAMESPACE = "pid:[4026531836]"


def _read(path: str) -> bytes:
    """A file of /proc, which is empty if its process has gone."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def boot_id() -> str:
    return _read("/proc/sys/kernel/random/boot_id").decode().strip()


def pid_namespace() -> str:
    try:
        return os.readlink("/proc/self/ns/pid")
    except OSError:
        return ""


def parent_and_start(pid: int) -> tuple[int, int] | None:
    """A process's parent and start time, or None if it has ended, reaped or not."""
    fields = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    if len(fields) < 20:
        return None
    state, parent, threads, started = fields[0], fields[1], fields[17], fields[19]
    # A process whose first thread has exited reads as a zombie while its other threads run.
    if state in (b"Z", b"X") and int(threads) <= 1:
        return None
    return int(parent), int(started)


def environment_of(pid: int) -> bytes:
    return _read(f"/proc/{pid}/environ")


def identify(pid: int) -> Process:
    """What tells this process from a later one with the same pid. One that has ended has the start time 0."""
    _, started = parent_and_start(pid) or (0, 0)
    return Process(pid, started, boot_id(), pid_namespace())


def is_alive(process: Process | None) -> bool:
    """Whether the process is running, and can be seen from here."""
    return process is not None and process.started != 0 and identify(process.pid) == process


def can_see(process: Process | None) -> bool:
    """Whether anything that `process` left running would be visible from here."""
    if in_codex_sandbox():
        return False
    if process is None or process.boot_id != boot_id():
        return True
    # A WSL distro that was stopped comes back in a new namespace under the same kernel.
    return pid_namespace() in (process.namespace, _FIRST_PID_NAMESPACE) or "WSL_DISTRO_NAME" in os.environ


def in_codex_sandbox() -> bool:
    """Whether this process runs in Codex's sandbox."""
    # Codex's variables mislead, and a PID namespace alone may be an ordinary container.
    first_program = _read("/proc/1/cmdline").partition(b"\0")[0]
    return os.path.basename(first_program).startswith(b"codex-linux-sandbox")


def python_main(module: str) -> list[str]:
    """The command that runs the module's `main`."""
    # Looking for garbage while importing would only slow the start.
    prepare = "import gc, sys; gc.set_threshold(100000); sys.path.append(sys.argv.pop(1))"
    boot = f"{prepare}; from {module} import main; sys.exit(main())"
    # -I keeps the working directory and the PYTHON* variables off the path, so a repository cannot supply a module.
    return [sys.executable, "-I", "-S", "-c", boot, os.path.dirname(PACKAGE_FOLDER)]
