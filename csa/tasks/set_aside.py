"""Tasks that `clean` has removed, and that can still be brought back.

A task's folder and its worktree are each renamed within their own parent, to a name that is no task id. That needs no
space, and works wherever the worktree is. What follows the renames only saves space and frees the task's id; if it is
cut short, the next `clean` finishes it. Call everything here with the runs folder locked.
"""

import os
import time
from contextlib import suppress

from csa.errors import Refusal
from csa.git.run import GitError
from csa.store import index
from csa.store.folders import shield_from_git_clean
from csa.store.homes import link_tree, unlink_tree
from csa.store.layout import TaskFolder, find_task, is_task_id, runs_folder
from csa.store.records import DamagedRecord, load_task
from csa.system.files import names_in, remove_tree, rename, touch
from csa.system.temporary import TEMPORARY_PREFIX
from csa.types.options import PROVIDERS
from csa.types.task import Place, Task
from csa.worktrees import set_aside as in_git
from csa.worktrees.lifecycle import is_linked, remove_worktree

KEPT_DAYS = 30
ASIDE = ".aside-"
# A task whose destruction has begun, and which must not be brought back in part.
DOOMED = ".doomed-"
_SETTLED = "settled"


class SetAside:
    """One removed task."""

    def __init__(self, root: str, provider: str, name: str, prefix: str = ASIDE) -> None:
        self.id, _, stamp = name.partition(".")
        # Its id and the time of its removal, since an id can be used again.
        self.name = name
        self.removed_at = int(stamp) / 1000
        self.folder = TaskFolder(root, provider, prefix + name)
        self._root = root
        self._branch = f"csa/{self.id}"
        self.tree = f"{os.path.dirname(self.folder.own_tree)}/{ASIDE}{name}"
        # Where the worktree was.
        self._place = f"{os.path.dirname(self.tree)}/{self.id}"

    @classmethod
    def remove(cls, folder: TaskFolder) -> "SetAside":
        """Takes the task out of view, whole or not at all."""
        name = f"{folder.id}.{time.time_ns() // 10**6}"
        path = TaskFolder(folder.root, folder.provider, ASIDE + name).path
        rename(folder.path, path)
        try:
            aside = cls(folder.root, folder.provider, name)
            aside._take_tree()
        except BaseException:
            rename(path, folder.path)
            raise
        return aside

    @property
    def is_settled(self) -> bool:
        """Whether `settle` has run to its end."""
        return os.path.exists(f"{self.folder.path}/{_SETTLED}")

    def size(self) -> int:
        """The bytes that destroying it would free."""
        total = 0
        for top in (self.tree, self.folder.path):
            for folder, _, names in os.walk(top):
                for name in names:
                    info = os.lstat(f"{folder}/{name}")
                    if info.st_nlink == 1:
                        total += info.st_size
        return total

    def settle(self) -> None:
        """Deletes the files that git has, and frees the task's branch. The steps that free space come first."""
        notes = self.folder.path
        for name in os.listdir(notes):
            if name.startswith(TEMPORARY_PREFIX):
                with suppress(OSError):
                    remove_tree(f"{notes}/{name}")
        unlink_tree(self._as_restored())
        self._take_tree()
        if self._has_worktree():
            in_git.lock_registration(self._root, self._place, self._branch)
            if is_linked(self.tree):
                in_git.drop_copies(self.tree, notes)
            in_git.unregister(self._root, self._place, self._branch, notes, self.name)
            in_git.shield(self.tree)
        shield_from_git_clean(notes)
        touch(f"{notes}/{_SETTLED}")

    def check_free(self) -> None:
        """Refuses if something has taken the task's place."""
        if find_task(self._root, self.id):
            hint = f"Remove that one with `csa clean --task {self.id}`, then run `csa clean --undo --task {self.name}`."
            raise Refusal("task_exists", f"There is a task {self.id} already.", hint)
        if owner := self.folder.other_owner():
            raise Refusal("worktree_exists", f"The worktree of {self.id} belongs to {owner}.", "Bring it back there.")
        if os.path.isdir(self.tree) and os.path.lexists(self._place):
            raise Refusal("worktree_exists", f"{self._place} is in the way.", "Move that folder away, then retry.")
        if in_git.is_branch_taken(self._root, self._branch, self.name):
            hint = f"Rename it: git branch -m {self._branch} NEW-NAME"
            raise Refusal("branch_exists", f"There is another branch {self._branch} now.", hint)

    def restore(self) -> None:
        """Brings the task back. Its folder comes last, so that it shows only once it is whole."""
        notes = self.folder.path
        has_worktree = self._has_worktree()
        remove_tree(f"{notes}/{_SETTLED}")
        if os.path.isdir(self.tree):
            in_git.restore_copies(self._root, self.tree, notes)
            in_git.unshield(self.tree)
            rename(self.tree, self._place)
        if has_worktree:
            in_git.register_again(self._root, self._place, self._branch, notes, self.name)
        folder = self._as_restored()
        if task := self._task():
            link_tree(folder, task)
        index.forget(folder)
        rename(notes, folder.path)
        # The task is back, and a ref that stays only keeps a commit for longer.
        with suppress(GitError, OSError):
            in_git.unpin(self._root, self.name)

    def destroy(self) -> None:
        """Deletes all that is left of the task."""
        doomed = TaskFolder(self._root, self.folder.provider, DOOMED + self.name).path
        owns_tree = not self.folder.other_owner()
        holds_branch = not self.is_settled and self._has_worktree() and not find_task(self._root, self.id)
        rename(self.folder.path, doomed)
        if owns_tree:
            remove_tree(self.tree)
            remove_tree(f"{self.tree}{in_git.DRAFT}")
        if owns_tree and holds_branch:
            unlink_tree(self._as_restored())
            remove_worktree(self._root, self._place, self._branch)
        in_git.unpin(self._root, self.name)
        remove_tree(doomed)

    def _as_restored(self) -> TaskFolder:
        """The task's paths once it is back. Until then, what says where its tree lies is still set aside."""
        folder = TaskFolder(self._root, self.folder.provider, self.id)
        folder.tree_pointer = self.folder.tree_pointer
        return folder

    def _has_worktree(self) -> bool:
        task = self._task()
        return os.path.isdir(self.tree) or (task is not None and task.place is Place.WORKTREE)

    def _task(self) -> Task | None:
        try:
            return load_task(self.folder).copy(task=self.id)
        except DamagedRecord:
            return None

    def _take_tree(self) -> None:
        """Moves the worktree aside, unless that has been done. A review's snapshot can be made again, and goes."""
        task = self._task()
        if task and task.place is Place.SHARED:
            return
        if os.path.lexists(self.tree) or not os.path.lexists(self._place):
            return
        if task and task.place is Place.SNAPSHOT:
            remove_tree(self._place)
            return
        rename(self._place, self.tree)
        # Its parent may be open to others, if it lies outside the repository.
        with suppress(OSError):
            if not os.path.islink(self.tree):
                os.chmod(self.tree, 0o700)


def all_set_aside(root: str, prefix: str = ASIDE) -> list[SetAside]:
    """The tasks that are set aside, or with `DOOMED` half destroyed, oldest first."""
    found = []
    for provider in PROVIDERS:
        parent = f"{runs_folder(root)}/{provider}"
        for entry in names_in(parent):
            name = entry.removeprefix(prefix)
            task_id, _, stamp = name.partition(".")
            if entry.startswith(prefix) and is_task_id(task_id) and stamp.isdecimal():
                found.append(SetAside(root, provider, name, prefix))
    return sorted(found, key=lambda aside: aside.removed_at)
