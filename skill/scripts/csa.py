"""Runs csa from the installed skill, or from a checkout."""

import os
import sys

scripts = os.path.dirname(os.path.realpath(__file__))
library = os.path.join(os.path.dirname(scripts), "lib")
# Python put this script's folder first on the path, where the script would pose as the package.
sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != scripts]
sys.path.insert(0, library if os.path.isdir(library) else os.path.dirname(os.path.dirname(scripts)))

from csa.__main__ import run  # noqa: E402

sys.exit(run())
