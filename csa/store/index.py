"""A cache of which tasks have finished, so that history costs one folder listing.

The listing is the truth: a task that the index does not name is read in full, and a name with no folder is dropped.
The one thing that would do harm is a running task named here, so admission removes a name before it starts an attempt.
"""

import os

from csa.store.layout import TaskFolder, is_task_id, runs_folder
from csa.system.files import names_in, read_bytes, remove_tree, write_atomically
from csa.types.options import PROVIDERS


class Index:
    """The index file, as it was read. An entry is `<provider>/<task>`."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._path = f"{runs_folder(root)}/index"
        self._stored = self._read()
        finished, _, unreported = self._stored.partition("\n")
        # Oldest ending first.
        self.finished = finished.split()
        # Those of them whose ending no caller has been told of.
        self.unreported = unreported.split()

    def _read(self) -> str:
        try:
            return read_bytes(self._path).decode("ascii")
        except (OSError, ValueError):
            return ""

    def folder(self, entry: str) -> TaskFolder:
        provider, _, task_id = entry.partition("/")
        return TaskFolder(self._root, provider, task_id)

    def align(self) -> list[TaskFolder]:
        """Drops the entries whose folder is gone, and returns the folders that have no entry."""
        present: set[str] = set()
        for provider in PROVIDERS:
            names = names_in(f"{runs_folder(self._root)}/{provider}")
            present.update([f"{provider}/{name}" for name in names])
        if not present.issuperset(self.finished) or not present.issuperset(self.unreported):
            self.finished = [entry for entry in self.finished if entry in present]
            self.unreported = [entry for entry in self.unreported if entry in present]
        folders = map(self.folder, sorted(present.difference(self.finished)))
        return [folder for folder in folders if is_task_id(folder.id) and os.path.isdir(folder.path)]

    def is_current(self) -> bool:
        """Whether nobody has written the index since it was read."""
        return self._read() == self._stored

    def is_changed(self) -> bool:
        """Whether there is anything to save."""
        return self._text().strip() != self._stored.strip()

    def _text(self) -> str:
        return f"{' '.join(self.finished)}\n{' '.join(self.unreported)}"

    def save(self) -> None:
        """Writes the index, or removes it if it cannot, which is always safe. Call with the runs folder locked."""
        try:
            write_atomically(self._path, self._text().encode(), durable=False)
            self._stored = self._text()
        except OSError:
            remove_tree(self._path)


def entry_of(folder: TaskFolder) -> str:
    return f"{folder.provider}/{folder.id}"


def forget(folder: TaskFolder) -> None:
    """Takes a task out of the index. Call with the runs folder locked."""
    index = Index(folder.root)
    entry = entry_of(folder)
    if entry in index.finished:
        index.finished = [other for other in index.finished if other != entry]
        index.unreported = [other for other in index.unreported if other != entry]
        index.save()
