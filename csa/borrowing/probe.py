"""Whether a view can be had, found by making one."""

import os
import subprocess
import sys
import tempfile

from csa.borrowing.mounts import Loan
from csa.borrowing.view import NoView, View, plain_blueprint
from csa.scope import RUNS_FOLDER
from csa.system.files import remove_tree, write_file
from csa.system.process import python_main


def view_obstacle(source: str, tree: str, *, may_fork: bool) -> str | None:
    """A clause that says why `tree` can have no view of `source`, or None. Where they are one, it only hides trees."""
    if not may_fork:
        argv = [*python_main("csa.borrowing.probe"), source, tree]
        tried = subprocess.run(argv, cwd="/", stdin=subprocess.DEVNULL, capture_output=True)
        return os.fsdecode(tried.stdout + tried.stderr).strip().rpartition("\n")[2] or None
    blueprint = plain_blueprint(source, tree, os.urandom(8).hex())
    if tree != source:
        # Lending something, even by a name that nothing has, makes the user's tree a layer.
        blueprint.loan = Loan(paths=[f"{RUNS_FOLDER}-trial"])
    try:
        View(blueprint).close()
    except NoView as obstacle:
        return str(obstacle)
    return None


def borrowing_obstacle(root: str | None = None) -> str | None:
    """`view_obstacle` for a made-up task, on the file system of the repository at `root` if there is one."""
    inside = f"{root}/{RUNS_FOLDER}"
    if root is None or not os.access(inside, os.W_OK):
        inside = root if root and os.access(root, os.W_OK) else tempfile.gettempdir()
    folder = os.path.realpath(tempfile.mkdtemp(prefix=".csa-", dir=inside))
    source, tree = f"{folder}/source", f"{folder}/trees/tree"
    try:
        os.makedirs(f"{source}/{RUNS_FOLDER}")
        write_file(f"{source}/.git/HEAD", b"")
        write_file(f"{tree}/.git", os.fsencode(f"gitdir: {source}/.git"))
        return view_obstacle(source, tree, may_fork=False)
    finally:
        remove_tree(folder)


def main() -> None:
    sys.stdout.buffer.write(os.fsencode(view_obstacle(sys.argv[1], sys.argv[2], may_fork=True) or ""))
