"""The real programs that `tests/install-tools` and `.ci/run` install."""

import os
import shutil
from pathlib import Path

import pytest

PROJECT = Path(__file__).resolve().parents[2]
TOOLS = PROJECT / ".tools"


def unavailable(why):
    """In CI everything is installed, so there a missing part is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(why)


def npm_bin(tool):
    folder = TOOLS / tool / "node_modules/.bin"
    if not folder.is_dir():
        pytest.fail(f"{tool} is not installed; run tests/install-tools")
    return folder


def system_folders():
    """Where node and git are, since an environment built from nothing has to be told."""
    return [str(Path(found).parent) for name in ("node", "git") if (found := shutil.which(name))]
