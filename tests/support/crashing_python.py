"""Stands in for `python -I -S -c CODE`, and dies by SIGKILL just before its Nth step that leaves a trace.

CRASH_AT is `<module>:<N>`. CRASH_NOTE is a file that gets the step's name, and stays absent if there was no Nth step.
"""

import os
import signal
import sys

STEPS = ("os.rename", "os.mkdir", "os.remove", "fcntl.flock", "subprocess.Popen")
module, _, count = os.environ["CRASH_AT"].partition(":")
left, own_pid = int(count), os.getpid()


def count_down(event, arguments):
    global left
    is_step = event in STEPS and (not event.startswith("os.") or ".agent-runs" in str(arguments[0]))
    if is_step and os.getpid() == own_pid:
        left -= 1
        if left == 0:
            with open(os.environ["CRASH_NOTE"], "w") as note:
                note.write(f"{event} {arguments[:2]}")
            os.kill(own_pid, signal.SIGKILL)


code = sys.argv[4]
sys.executable, sys.argv = sys.argv[0], ["-c", *sys.argv[5:]]
if module in code:
    sys.addaudithook(count_down)
exec(code)
