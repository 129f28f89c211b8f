"""Starting another process of this very copy of csa."""

import os
import sys

PACKAGE_FOLDER = os.path.dirname(os.path.abspath(__file__))


def python_main(module: str) -> list[str]:
    """The command that runs the module's `main`."""
    # Looking for garbage while importing would only slow the start.
    prepare = "import gc, sys; gc.set_threshold(100000); sys.path.append(sys.argv.pop(1))"
    boot = f"{prepare}; from {module} import main; sys.exit(main())"
    # -I keeps the working directory and the PYTHON* variables off the path, so a repository cannot supply a module.
    return [sys.executable, "-I", "-S", "-c", boot, os.path.dirname(PACKAGE_FOLDER)]
