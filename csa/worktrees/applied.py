"""What `apply` has brought over from a task, as the task's folder remembers it."""

import os

from csa.changes.baseline import examining
from csa.changes.content_store import ContentStore
from csa.changes.file_state import FileState
from csa.store.layout import APPLIED
from csa.types.record import Record
from csa.worktrees.merge import Version, saved_version


class AppliedChange(Record):
    """One file's change, as it was in the worktree when it was applied."""

    before: FileState | None
    after: FileState | None
    # The fingerprint of the file with conflict markers, if the change was written as one.
    marked: str | None = None
    # Whether a later apply was refused over this file.
    refused: bool = False


class AppliedManifest(Record):
    files: dict[str, AppliedChange] = {}


class AppliedChanges:
    """The applied changes by path, and the store that holds their contents."""

    def __init__(self, contents: ContentStore) -> None:
        self._contents = contents
        self.files: dict[str, AppliedChange] = {}

    @classmethod
    def load(cls, folder: str) -> "AppliedChanges":
        """Those of the task in `folder`, which are none before its first apply."""
        path = f"{folder}/{APPLIED}"
        if not os.path.exists(path):
            return cls(ContentStore())
        with examining(f"read {path}"):
            contents, manifest = ContentStore.load(path)
            applied = cls(contents)
            applied.files = AppliedManifest.from_json(manifest).files
        return applied

    def add(self, path: str, before: Version, after: Version, marked: str | None = None) -> None:
        self.files[path] = AppliedChange(before.keep_in(self._contents), after.keep_in(self._contents), marked)

    def versions(self, path: str) -> tuple[Version, Version]:
        """The file before the change and after it."""
        change = self.files[path]
        return saved_version(change.before, self._contents), saved_version(change.after, self._contents)

    def save(self, path: str) -> None:
        self._contents.save(path, AppliedManifest(self.files))


def applied_paths(folder: str) -> set[str]:
    """The files that have been applied from the task in `folder`."""
    return set(AppliedChanges.load(folder).files)
