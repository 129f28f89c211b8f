"""What a task's folder remembers of its worktree: the commit that it started from, and what has been applied."""

import os

from csa.changes.baseline import ScopeCheckError, examining
from csa.changes.content_store import ContentStore
from csa.changes.file_state import FileState
from csa.types.record import Record
from csa.worktrees.merge import Version, saved_version

ORIGIN = "origin"
SEEDED = f"{ORIGIN}.seeded"
APPLIED = f"{ORIGIN}.applied"


class CopiedChange(Record):
    """One applied change."""

    before: FileState | None
    after: FileState | None
    # The fingerprint of the file with conflict markers, if the change was written as one.
    marked: str | None = None
    # Whether a later apply was refused over this file.
    refused: bool = False


class CopiedChangesManifest(Record):
    base: str | None = None
    files: dict[str, CopiedChange] = {}


class CopiedChanges:
    def __init__(self, contents: ContentStore, entries: CopiedChangesManifest | None = None) -> None:
        self._contents = contents
        self._entries = entries or CopiedChangesManifest()
        self.base = self._entries.base
        self.files = self._entries.files

    @classmethod
    def load(cls, path: str) -> "CopiedChanges":
        if not os.path.exists(path):
            return cls(ContentStore())
        with examining(f"read {path}"):
            contents, manifest = ContentStore.load(path)
            return cls(contents, CopiedChangesManifest.from_json(manifest))

    @classmethod
    def load_base(cls, path: str) -> str | None:
        """The commit that the worktree started from, if that is still known."""
        try:
            return cls.load(path).base
        except ScopeCheckError:
            return None

    def add(self, path: str, before: Version, after: Version, marked: str | None = None) -> None:
        self.files[path] = CopiedChange(before.keep_in(self._contents), after.keep_in(self._contents), marked)

    def versions(self, path: str) -> tuple[Version, Version]:
        entry = self.files[path]
        return saved_version(entry.before, self._contents), saved_version(entry.after, self._contents)

    def save(self, path: str) -> None:
        self._contents.save(path, self._entries)
