"""Telling processes apart, and starting another process of this very copy of csa."""

import os
import sys

from csa.types.task import Process

# Each holds an attempt's nonce. A helper, such as a checkout, is swept with the run but is not inside it.
RUN_VARIABLE = "CSA_RUN"
HELPER_VARIABLE = "CSA_HELPER"
_FIRST_PID_NAMESPACE = "pid:[4026531836]"


def _read(path: str) -> bytes:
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
    """None for a process that has ended, reaped or not."""
    fields = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    # A process whose first thread has exited reads as a zombie while its other threads run.
    if len(fields) < 20 or (fields[0] in (b"Z", b"X") and int(fields[17]) <= 1):
        return None
    return int(fields[1]), int(fields[19])


def environment_of(pid: int) -> bytes:
    return _read(f"/proc/{pid}/environ")


def identify(pid: int) -> Process:
    found = parent_and_start(pid)
    return Process(pid, found[1] if found else 0, boot_id(), pid_namespace())


def is_alive(process: Process | None) -> bool:
    """False also for a process that cannot be seen from here."""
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
    """Codex's variables mislead, and a PID namespace alone may be an ordinary container."""
    return os.path.basename(_read("/proc/1/cmdline").partition(b"\0")[0]).startswith(b"codex-linux-sandbox")


PACKAGE_FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def python_main(module: str) -> list[str]:
    """The command that runs the module's `main`."""
    # Looking for garbage while importing would only slow the start.
    prepare = "import gc, sys; gc.set_threshold(100000); sys.path.append(sys.argv.pop(1))"
    boot = f"{prepare}; from {module} import main; sys.exit(main())"
    # -I keeps the working directory and the PYTHON* variables off the path, so a repository cannot supply a module.
    return [sys.executable, "-I", "-S", "-c", boot, os.path.dirname(PACKAGE_FOLDER)]
