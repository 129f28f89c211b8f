"""A *home* is a folder outside a repository that holds the trees of its tasks.

A task's folder names its home, and the home names the repository. `.agent-runs/wt/ID` links to the tree, for people and
programs that look for it there. csa itself never goes by that link.
"""

import os
import re
from contextlib import suppress

from csa.scope import contains
from csa.store.layout import REPOSITORY_POINTER, TaskFolder, find_task, is_task_id, read_pointer, runs_folder
from csa.system.files import make_private_folder, names_in, read_regular, write_atomically
from csa.types.task import Place, Task

# These search dot folders and follow links, so they would run or check every task's files along with the user's.
_RUNNERS_THAT_FOLLOW_LINKS = ("vitest", "vite-plus", "rstest", "biome")
_MODULES = "node_modules"
# What a home holds besides trees.
_FITTINGS = frozenset((REPOSITORY_POINTER, _MODULES))


def state_homes() -> str:
    """The folder of homes, unless a config has a `worktree_root`."""
    state = os.environ.get("XDG_STATE_HOME", "")
    if not os.path.isabs(state):
        state = os.path.expanduser("~/.local/state")
    return os.path.realpath(f"{state}/csa/trees")


def claim_home(root: str, home: str) -> None:
    make_private_folder(home)
    write_atomically(f"{home}/{REPOSITORY_POINTER}", os.fsencode(root), durable=False)


def release_home(home: str) -> None:
    """Removes a home that holds nothing. Call it with the runs folder locked, when no active task has that home."""
    with suppress(OSError):
        names = names_in(home)
        if REPOSITORY_POINTER in names and _FITTINGS.issuperset(names):
            for name in names:
                os.unlink(f"{home}/{name}")
            os.rmdir(home)


def put_modules_above(folder: TaskFolder) -> None:
    """For a task with no view. Node looks above a tree for packages, and in the repository would find the user's."""
    link, modules = f"{os.path.dirname(folder.own_tree)}/{_MODULES}", f"{folder.root}/{_MODULES}"
    if os.path.isdir(modules) and not contains(folder.root, link):
        with suppress(OSError):
            os.symlink(modules, link)


def link_tree(folder: TaskFolder, task: Task) -> None:
    """Makes the link, if this task should have one and does not. Nothing depends on it, so it never fails."""
    link = _link_of(folder)
    if link == folder.own_tree or not (task.delegated or task.place is Place.SNAPSHOT):
        return
    unlink_tree(folder)
    if os.path.isdir(folder.own_tree) and not _has_runner_that_follows_links(folder.root):
        with suppress(OSError):
            make_private_folder(os.path.dirname(link))
            os.symlink(folder.own_tree, link)


def unlink_tree(folder: TaskFolder) -> None:
    with suppress(OSError):
        if os.path.islink(_link_of(folder)):
            os.unlink(_link_of(folder))


def stray_trees(homes: str) -> dict[str, str]:
    """The trees in a folder of homes that no task has any longer, each with the repository that it came from."""
    stray = {}
    for name in names_in(homes):
        root = read_pointer(f"{homes}/{name}/{REPOSITORY_POINTER}")
        if not root:
            continue
        has_runs = os.path.isdir(runs_folder(root))
        for entry in sorted(set(names_in(f"{homes}/{name}")) - _FITTINGS):
            tree = f"{homes}/{name}/{entry}"
            folder = find_task(root, entry)
            # The other names are of trees that are set aside or in passing use, which the repository looks after.
            if not has_runs or (is_task_id(entry) and (folder is None or folder.own_tree != tree)):
                stray[tree] = root
    return stray


def _link_of(folder: TaskFolder) -> str:
    return f"{runs_folder(folder.root)}/wt/{folder.id}"


def _has_runner_that_follows_links(root: str) -> bool:
    manifest = read_regular(f"{root}/package.json", 1 << 20).decode(errors="replace")
    words = {*re.findall(r"[\w-]+", manifest), *names_in(f"{root}/node_modules/.bin")}
    words.update(name.partition(".")[0] for name in names_in(root))
    return not words.isdisjoint(_RUNNERS_THAT_FOLLOW_LINKS)
