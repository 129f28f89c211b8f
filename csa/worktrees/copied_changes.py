"""What a task's folder remembers of its worktree: the commit that it started from, and what has been applied."""

import os

from csa.changes.baseline import ScopeCheckError, examining
from csa.changes.content_store import Vault
from csa.changes.file_state import Image
from csa.types.record import Record
from csa.worktrees.merge import Version, saved_version

ORIGIN = "origin"
SEEDED = f"{ORIGIN}.seeded"
APPLIED = f"{ORIGIN}.applied"


class Entry(Record):
    """One applied change."""

    before: Image | None
    after: Image | None
    # The fingerprint of the file with conflict markers, if the change was written as one.
    marked: str | None = None
    # Whether a later apply was refused over this file.
    refused: bool = False


class Entries(Record):
    base: str | None = None
    files: dict[str, Entry] = {}


class Ledger:
    def __init__(self, vault: Vault, entries: Entries | None = None) -> None:
        self._vault = vault
        self._entries = entries or Entries()
        self.base = self._entries.base
        self.files = self._entries.files

    @classmethod
    def load(cls, path: str) -> "Ledger":
        if not os.path.exists(path):
            return cls(Vault())
        with examining(f"read {path}"):
            vault, manifest = Vault.load(path)
            return cls(vault, Entries.from_json(manifest))

    @classmethod
    def load_base(cls, path: str) -> str | None:
        """The commit that the worktree started from, if that is still known."""
        try:
            return cls.load(path).base
        except ScopeCheckError:
            return None

    def add(self, path: str, before: Version, after: Version, marked: str | None = None) -> None:
        self.files[path] = Entry(before.keep_in(self._vault), after.keep_in(self._vault), marked)

    def versions(self, path: str) -> tuple[Version, Version]:
        entry = self.files[path]
        return saved_version(entry.before, self._vault), saved_version(entry.after, self._vault)

    def save(self, path: str) -> None:
        self._vault.save(path, self._entries)
