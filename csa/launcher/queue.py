"""`max_parallel` with no daemon: a queue of locked files.

Each launcher holds the lock on a numbered ticket until its last program has ended, and may work once fewer than the
limit of live tickets are ahead of its own. The kernel frees the lock of one that dies, and its ticket is then removed.
"""

import os

from csa.launcher.descendants import sweep
from csa.store import locks
from csa.store.folders import shield_from_git_clean
from csa.store.layout import TaskFolder, runs_folder
from csa.system.files import is_same_file, make_private_folder, remove_tree


class Ticket:
    """One launcher's place in the queue."""

    def __init__(self, folder: TaskFolder, nonce: str, name: str = "queue") -> None:
        """`name` is the queue's folder, in the runs folder."""
        self._task_folder = folder
        self._queue_name = name
        make_private_folder(self.queue)
        with locks.FolderLock(self.queue):
            shield_from_git_clean(self.queue)
            number = max(map(_number, self._names()), default=0) + 1
            self._name = f"{number}-{nonce}"
            self._lock = locks.hold(f"{self.queue}/{self._name}")

    @property
    def queue(self) -> str:
        """Worked out anew each time, since the repository may move."""
        return f"{runs_folder(self._task_folder.root)}/{self._queue_name}"

    def count_ahead(self) -> int:
        """How many live launchers took their tickets before this one."""
        make_private_folder(self.queue)
        with locks.FolderLock(self.queue):
            ahead = [name for name in self._names() if _number(name) < _number(self._name)]
        live = 0
        for name in ahead:
            if locks.is_held(f"{self.queue}/{name}"):
                live += 1
            elif os.path.exists(f"{self.queue}/{name}"):
                # A killed launcher's worker lives on for some seconds, and counts until it has gone.
                sweep(name.partition("-")[2], None)
                remove_tree(f"{self.queue}/{name}")
        return live

    def give_back(self) -> None:
        if is_same_file(self._lock, f"{self.queue}/{self._name}"):
            remove_tree(f"{self.queue}/{self._name}")
        locks.release(self._lock)

    def _names(self) -> list[str]:
        return [name for name in os.listdir(self.queue) if name.partition("-")[0].isdigit()]


def _number(name: str) -> int:
    return int(name.partition("-")[0])
