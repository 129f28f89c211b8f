"""What `apply` has brought over from a task, as the task's folder remembers it."""

import os
from collections.abc import Collection, Mapping

from csa.changes.baseline import examining
from csa.changes.content_store import ContentStore
from csa.changes.file_state import FileState
from csa.changes.snapshot import Change, Snapshot
from csa.store.layout import APPLIED
from csa.types.record import Record


class _StoredFile(Record):
    before: FileState | None
    after: FileState | None
    marked: str | None = None
    refused: bool = False


class _Manifest(Record):
    files: dict[str, _StoredFile] = {}


class AppliedWork(Snapshot):
    """The work as it was when it was last applied. Its contents are in one store."""

    def __init__(self, changes: Snapshot, marked: Mapping[str, str], refused: Collection[str] = ()) -> None:
        super().__init__(changes.files, changes.stores)
        # For each change that was written as a file with conflict markers, that file's fingerprint.
        self.marked = marked
        # The files over which a later apply was refused.
        self.refused = refused

    def store_in(self, folder: str) -> None:
        files = {}
        for change in self.files:
            path = change.path
            files[path] = _StoredFile(change.before, change.after, self.marked.get(path), path in self.refused)
        self.stores[0].save(f"{folder}/{APPLIED}", _Manifest(files))


def load_applied(folder: str) -> AppliedWork:
    """That of the task in `folder`, which is empty before its first apply."""
    path = f"{folder}/{APPLIED}"
    if not os.path.exists(path):
        return AppliedWork(Snapshot(), {})
    with examining(f"read {path}"):
        contents, manifest = ContentStore.load(path)
        files = _Manifest.from_json(manifest).files
    changes = [Change(name, file.before, file.after) for name, file in files.items()]
    marked = {name: file.marked for name, file in files.items() if file.marked}
    refused = [name for name, file in files.items() if file.refused]
    return AppliedWork(Snapshot(changes, [contents]), marked, refused)


def applied_paths(folder: str) -> set[str]:
    return set(load_applied(folder).paths)
