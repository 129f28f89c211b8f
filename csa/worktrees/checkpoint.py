"""A task's work and origin, written down before something may disturb its worktree.

While a checkpoint exists it is the task's work, whatever the worktree holds. Whoever finds one that a dead launcher has
left puts the worktree back.
"""

import os
import shutil

from csa.changes.file_state import OTHER
from csa.changes.snapshot import Snapshot
from csa.store.layout import APPLIED, ORIGIN, ORIGIN_COMMIT
from csa.system.files import make_private_folder, remove_tree, replace
from csa.worktrees.transaction import back_up

# In a task's folder: its work as it was last fixed, and what `--setup` has added to its origin.
WORK = "work.bin"
SETUP_CHANGES = "origin.setup"
# The two kinds, of which the first may enclose the second: around a change of origin, and around a command.
NEW_ORIGIN, COMMAND = "held-origin", "held-command"
_ORIGIN_FILES = (ORIGIN, ORIGIN_COMMIT, APPLIED, SETUP_CHANGES)


class Checkpoint:
    def __init__(self, task_folder: str, kind: str) -> None:
        self.kind = kind
        self._task_folder = task_folder
        self._path = f"{task_folder}/{kind}"
        # Has a copy of each file whose content the snapshot does not hold.
        self.spare = f"{self._path}/files"

    def exists(self) -> bool:
        return os.path.isdir(self._path)

    def save(self, work: Snapshot, tree: str) -> None:
        """`work` is what `tree` holds now."""
        draft = f"{self._path}.tmp"
        remove_tree(draft)
        make_private_folder(draft)
        work.save(f"{draft}/{WORK}")
        for change in work.files:
            if change.after and change.after.mode != OTHER and not change.is_copied:
                os.makedirs(os.path.dirname(f"{draft}/files/{change.path}"), exist_ok=True)
                shutil.copy(f"{tree}/{change.path}", f"{draft}/files/{change.path}", follow_symlinks=False)
        if self.kind == NEW_ORIGIN:
            for name in filter(lambda name: os.path.exists(f"{self._task_folder}/{name}"), _ORIGIN_FILES):
                back_up(f"{self._task_folder}/{name}", f"{draft}/{name}")
        self.drop()
        os.rename(draft, self._path)

    def work(self) -> Snapshot:
        return Snapshot.load(f"{self._path}/{WORK}")

    def put_origin_back(self) -> None:
        """It can be done again, if it is cut short."""
        for name in _ORIGIN_FILES:
            saved, target = f"{self._path}/{name}", f"{self._task_folder}/{name}"
            remove_tree(f"{target}.tmp")
            if not os.path.exists(saved):
                remove_tree(target)
                continue
            back_up(saved, f"{target}.tmp")
            replace(f"{target}.tmp", target)
            remove_tree(f"{target}.tmp")

    def drop(self) -> None:
        """The rename is one step, so that no half of a checkpoint is ever taken for a whole one."""
        remove_tree(f"{self._path}.old")
        if self.exists():
            os.rename(self._path, f"{self._path}.old")
            remove_tree(f"{self._path}.old")


def standing_checkpoint(task_folder: str) -> Checkpoint | None:
    for kind in (NEW_ORIGIN, COMMAND):
        if (checkpoint := Checkpoint(task_folder, kind)).exists():
            return checkpoint
    return None
