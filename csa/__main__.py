"""Where the program starts. Any Python 3 can read this file."""

import gc
import os
import sys


def run() -> int:
    if sys.version_info < (3, 10):  # noqa: UP036
        print('{"error": "csa needs Python 3.10 or later.", "code": "old_python", "hint": "Use a newer python3."}')
        return 1
    # A verb makes little garbage, and looking for it while importing and at exit would be a tenth of its time.
    gc.set_threshold(100000)
    # Otherwise `python -m csa`, or a PYTHONPATH, would let a repository supply a module to csa and its launcher.
    library = os.path.dirname(os.__file__)
    sys.path[:] = [entry for entry in sys.path if entry == library or os.path.basename(entry) == "lib-dynload"]
    from csa.cli.main import main

    code = main()
    if "atexit" in sys.modules:
        gc.freeze()
        return code
    # Nothing wants to run at exit, and tearing the interpreter down would be a twentieth of `status`.
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except (AttributeError, OSError, ValueError):
            return code
    os._exit(code)


if __name__ == "__main__":
    sys.exit(run())
