"""Keeping hold of a repository that is renamed or moved while a process waits on it."""

import os

from csa.system.files import is_same_file


class Anchor:
    """An open descriptor of a folder, which the kernel follows wherever the folder goes on its file system."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._descriptor = os.open(folder, os.O_PATH | os.O_DIRECTORY)

    def __enter__(self) -> "Anchor":
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)

    def find(self) -> str | None:
        """Where the folder is now, or None if it has been deleted."""
        if not is_same_file(self._descriptor, self._folder):
            found = os.readlink(f"/proc/self/fd/{self._descriptor}")
            if not os.path.isdir(found):
                return None
            self._folder = found
        return self._folder
