"""Running a function in a process that dies by SIGKILL part of the way through."""

import itertools
import os
import signal
import sys
import traceback

_CHANGES = ("os.rename", "os.mkdir", "os.remove", "os.rmdir", "os.link")
_GIT_WRITES = {"update-ref", "update-index", "commit-tree", "checkout-index"}


def killed_at(step, action, *, within):
    """Kills `action` just before its Nth change in the folder `within`. Returns False if it ended before that."""
    steps = itertools.count(1)

    def count(event, arguments):
        is_change = event in _CHANGES and str(within) in str(arguments[:2])
        is_git = event == "subprocess.Popen" and _GIT_WRITES.intersection(arguments[1])
        if (is_change or is_git) and next(steps) == step:
            signal.raise_signal(signal.SIGKILL)

    if not (child := os.fork()):
        try:
            sys.addaudithook(count)
            action()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return code != 0
