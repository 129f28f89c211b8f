"""Choosing where a new task's tree goes."""

import os
import re
import zlib

from csa.errors import Refusal
from csa.scope import contains
from csa.store.homes import state_homes
from csa.store.layout import TaskFolder
from csa.system.files import remove_tree
from csa.tasks.paths import linux_path
from csa.tasks.trees import point_to_home
from csa.types.task import Place, Task

# The tree is the upper folder of the task's view, which these file systems cannot hold.
_UNFIT_MOUNT = rb"^\d+ \d+ (\d+):(\d+) .* - (?:overlay|9p|drvfs|virtiofs|fuse\S*|nfs4?|cifs|smb3|ecryptfs|vfat|exfat) "


def choose_home(root: str, task: Task, *, prefers_outside: bool) -> str | None:
    """The home for the task's tree, or None for `.agent-runs/wt`."""
    if task.place is Place.SHARED:
        return None
    if task.attempt.worktree_root is not None:
        return _home_under(configured_homes(root, task.attempt.worktree_root), root)
    homes = state_homes()
    if not prefers_outside or contains(root, homes) or not _can_hold_trees(homes, root):
        return None
    home = _home_under(homes, root)
    # An earlier clone at the same path may have left a tree of this name, and that may hold somebody's work.
    while os.path.lexists(f"{home}/{task.task}"):
        home += "+"
    return home


def configured_homes(root: str, worktree_root: str) -> str:
    chosen = os.path.realpath(os.path.join(root, linux_path(worktree_root)))
    if contains(root, chosen):
        hint = "Name a folder outside it, such as ~/worktrees."
        raise Refusal("bad_config", f"worktree_root is {chosen}, which is inside the repository.", hint)
    return chosen


def settle_in(folder: TaskFolder, task: Task, home: str | None) -> None:
    """Makes the home. If one of csa's own choosing cannot be made, the old place serves."""
    if home is None:
        return
    try:
        point_to_home(folder, home)
    except OSError as error:
        if task.attempt.worktree_root is None:
            remove_tree(folder.tree_pointer)
            return
        hint = "Set worktree_root to a folder that you can write."
        raise Refusal("not_writable", f"csa cannot keep worktrees in {home}: {error.strerror}.", hint) from None


def _home_under(homes: str, root: str) -> str:
    # With the inode, a repository that takes the path of one that was moved away gets another home.
    identity = b"%s %d" % (os.fsencode(root), os.stat(root).st_ino)
    return f"{homes}/{os.path.basename(root).lstrip('.')[:40]}-{zlib.crc32(identity):08x}"


def _can_hold_trees(homes: str, root: str) -> bool:
    """False if a task would be worse off there than in the repository, as in a container with only that mounted."""
    existing = homes
    while not os.path.exists(existing):
        existing = os.path.dirname(existing)
    if not os.access(existing, os.W_OK | os.X_OK) or os.statvfs(existing).f_flag & os.ST_NOEXEC:
        return False
    there, here = os.stat(existing).st_dev, os.stat(root).st_dev
    if there == here:
        return True
    with open("/proc/self/mountinfo", "rb") as mounts:
        found = re.findall(_UNFIT_MOUNT, mounts.read(), re.MULTILINE)
    unfit = {os.makedev(int(major), int(minor)) for major, minor in found}
    return there not in unfit or here in unfit
