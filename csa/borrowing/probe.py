"""Whether this machine can borrow, found by borrowing."""

import os
import tempfile

from csa.borrowing.mounts import Blueprint, Layer
from csa.borrowing.view import NoView, open_view
from csa.scope import RUNS_FOLDER
from csa.system.files import remove_tree, write_file


def borrowing_obstacle() -> str | None:
    """A clause that says why it cannot, or None."""
    folder = os.path.realpath(tempfile.mkdtemp(prefix="csa-"))
    source, tree = f"{folder}/source", f"{folder}/tree"
    layer = Layer(f"{source}/packages", f"{folder}/layer", f"{tree}/packages")
    for path in (layer.real, f"{layer.store}/links", f"{source}/.git", f"{source}/{RUNS_FOLDER}"):
        os.makedirs(path)
    for path in (f"{tree}/packages", f"{tree}/{RUNS_FOLDER}"):
        os.makedirs(path)
    write_file(f"{tree}/.git", b"")
    git = f"{source}/.git"
    try:
        open_view(Blueprint(source, tree, [], git, git, "/run/csa-probe", [layer])).close()
    except NoView as obstacle:
        return str(obstacle)
    finally:
        remove_tree(folder)
    return None
