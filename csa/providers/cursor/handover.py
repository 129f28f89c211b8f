"""Waits for the prompt, then becomes Cursor with the prompt on its stdin.

Cursor starts work at once, but the launcher gives out the prompt only when the tree's baseline has been taken.
"""

import json
import os
import signal
import sys

from csa.system.temporary import memory_file


def main() -> None:
    print(json.dumps({"type": "csa.ready"}), flush=True)
    line = sys.stdin.buffer.readline()
    if not line:
        return
    with open(memory_file(), "w+b") as prompt:
        prompt.write(json.loads(line)["prompt"].encode(errors="replace"))
        prompt.seek(0)
        os.dup2(prompt.fileno(), 0)
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(sys.argv[1], sys.argv[1:])
