"""Python environments outside the tree. An install in a task could point one at the task, so each gets an overlay."""

import os
import re
import shutil
import stat
from collections.abc import Iterable, Sequence
from hashlib import sha256

from csa.borrowing.links import LinkFinder
from csa.changes.byproducts import is_environment
from csa.scope import contains
from csa.store.layout import TaskFolder
from csa.system.files import is_folder, read_regular, remove_tree
from csa.types.task import Task


def outside_environments(source: str, lent_folders: Sequence[str], mentioned: Sequence[str]) -> list[str]:
    """The active one, those that lead to the source tree, and the lent folders that are links out of it."""
    folders = {os.path.realpath(f"{source}/{name}") for name in lent_folders}
    if active := os.environ.get("VIRTUAL_ENV"):
        folders.add(os.path.realpath(active))
    for link in LinkFinder(source, lent_folders).outside(mentioned):
        if link.holder is not None and is_environment(link.holder):
            folders.add(link.holder)
        elif link.holder is not None:
            # Such as /usr/local or ~/.local, the rest of which is none of the task's business.
            folders.update((os.path.dirname(link.path), f"{link.holder}/bin"))
    apart = (path for path in folders if not contains(source, path) and not contains(path, source))
    return sorted(filter(os.path.isdir, apart))


def redirected_installs(source: str, tree: str, environments: Sequence[str]) -> dict[str, str]:
    """The text of each editable install, with the task's own path in place of the user's.

    Either reaches the task's code, but coverage measures nothing unless that is the path at which commands start.
    """
    pattern = re.compile(re.escape(source) + r"""(?=[/'"\s]|$)""")
    folders = [os.path.realpath(os.path.join(source, name)) for name in environments]
    texts = {}
    for link in LinkFinder(source, environments).in_folders(folders):
        if not os.path.islink(link.path):
            texts[link.path] = pattern.sub(lambda _: tree, os.fsdecode(read_regular(link.path)))
    return texts


def stores_for(folder: TaskFolder, names: Iterable[str]) -> dict[str, str]:
    """Where the task's changes to each are kept."""
    # Test runners pass over a folder of this name, and so over the tests of packages that the task has installed.
    return {name: f"{folder.layers}/node_modules/{sha256(os.fsencode(name)).hexdigest()[:16]}" for name in names}


def adopt_old_layers(folder: TaskFolder, task: Task) -> None:
    """Release 0.2 kept the changes to the folders inside the tree in such stores too. They belong in the worktree."""
    if not os.path.isdir(folder.layers):
        return
    names = {name for attempt in task.attempts for name in attempt.environment.folders if not os.path.isabs(name)}
    for name, store in stores_for(folder, names).items():
        target = f"{folder.own_tree}/{name}"
        if is_folder(f"{store}/upper") and os.path.realpath(target) == target:
            shutil.copytree(f"{store}/upper", target, symlinks=True, copy_function=_copy_entry, dirs_exist_ok=True)
            os.rename(store, f"{store}.adopted")
        remove_tree(f"{store}.adopted")


def _copy_entry(source: str, target: str) -> None:
    remove_tree(target)
    if stat.S_ISCHR(os.lstat(source).st_mode):
        os.mknod(target, stat.S_IFCHR)
    else:
        shutil.copy2(source, target)
