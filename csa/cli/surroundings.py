"""What a caller's process passes down, and the failures that come from the machine rather than from csa."""

import errno
import os
import signal
import sys

from csa.errors import Refusal
from csa.system.files import FULL_DISK, LIMITS, RAISE_LIMITS
from csa.tasks.paths import no_access

# A launcher holds its logs, its pipes and several runs of git at once.
_LEAST_OPEN_FILES = 64


def prepare_process() -> None:
    """Makes this process, and so its children, like one that a plain shell started."""
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        try:
            os.fstat(descriptor)
        except OSError:
            # Otherwise the next file to be opened would take the number, and the output meant for the stream.
            os.set_inheritable(os.open(os.devnull, os.O_RDWR), True)
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(descriptor, "w" if descriptor else "r", closefd=False))
    if signal.getsignal(signal.SIGCHLD) is signal.SIG_IGN:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    # csa has to be able to use the files and folders that it makes.
    os.umask(os.umask(0o077) & 0o077)
    if os.sysconf("SC_OPEN_MAX") < _LEAST_OPEN_FILES:
        _allow_more_files()


def _allow_more_files() -> None:
    import resource

    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if hard < _LEAST_OPEN_FILES:
        message = f"This process may open only {hard} files, and csa needs {_LEAST_OPEN_FILES}."
        raise Refusal("resource_limit", message, RAISE_LIMITS)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 1024), hard))


def as_refusal(error: Exception) -> Refusal | None:
    """The refusal for a failure that is no bug in csa."""
    if isinstance(error, MemoryError):
        return Refusal("resource_limit", "csa ran out of memory.", RAISE_LIMITS)
    if not isinstance(error, OSError):
        return None
    if error.errno in FULL_DISK:
        return Refusal("disk_full", "The disk is full.", "Free some space, for example with `csa clean --purge`.")
    if error.errno in LIMITS:
        return Refusal("resource_limit", f"csa has reached a limit of this process: {error.strerror}.", RAISE_LIMITS)
    if error.errno in (errno.EACCES, errno.EPERM):
        return no_access(f"csa may not use a file: {error}.", ".agent-runs")
    if error.errno in (errno.EROFS, errno.EIO, errno.ESTALE):
        return Refusal("not_writable", f"csa cannot use a file: {error}.", "Run this where that disk can be written.")
    return None
