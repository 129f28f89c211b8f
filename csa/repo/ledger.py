"""Changes that were once in both a worktree and the main tree: those seeded from it, and those applied to it."""

import os
from collections import Counter

from csa.record import Record
from csa.repo.baseline import examining
from csa.repo.image import Image
from csa.repo.merge import Version, merge, saved_version
from csa.repo.queries import ask, resolve_commit
from csa.repo.uncommitted import list_uncommitted
from csa.repo.vault import Vault

ORIGIN = "origin"
SEEDED = f"{ORIGIN}.seeded"
APPLIED = f"{ORIGIN}.applied"


class Entry(Record):
    """`head` is the main tree's commit at the time, and `replaced` the fingerprint of its file without the change."""

    before: Image | None
    after: Image | None
    head: str | None
    replaced: str


class Entries(Record):
    """Seeding also notes the worktree's first commit, and the ignored files copied for `.worktreeinclude`."""

    base: str | None = None
    files: dict[str, Entry] = {}
    included: list[str] = []


class Ledger:
    def __init__(self, vault: Vault, entries: Entries | None = None) -> None:
        self._vault = vault
        self._entries = entries or Entries()
        self.base = self._entries.base
        self.files = self._entries.files
        self.included = self._entries.included

    @classmethod
    def load(cls, path: str) -> "Ledger":
        if not os.path.exists(path):
            return cls(Vault())
        with examining(f"read {path}"):
            vault, manifest = Vault.load(path)
            return cls(vault, Entries.from_json(manifest))

    def add(self, path: str, before: Version, after: Version, head: str | None, replaced: str) -> None:
        self.files[path] = Entry(before.keep_in(self._vault), after.keep_in(self._vault), head, replaced)

    def versions(self, path: str) -> tuple[Version, Version]:
        entry = self.files[path]
        return saved_version(entry.before, self._vault), saved_version(entry.after, self._vault)

    def save(self, path: str) -> None:
        self._vault.save(path, self._entries)


class MainTree:
    def __init__(self, root: str) -> None:
        self.root = root
        self.head = resolve_commit(root, "HEAD")
        self._touched: dict[str | None, set[str]] = {}

    def still_has(self, ledger: Ledger, path: str, ours: Version) -> bool:
        """Whether the ledger's change is in `ours`, as it was or edited further, rather than taken back."""
        entry = ledger.files[path]
        before, after = ledger.versions(path)
        if (merged := merge(before, ours, after)) is not None:
            return merged is ours
        # The same lines have been changed again. That is further work, unless it brought back an older state.
        return (
            ours.image is not None
            and ours.fingerprint != entry.replaced
            and not _has_old_lines(before, ours, after)
            and path in self._touched_since(entry.head)
        )

    def _touched_since(self, commit: str | None) -> set[str]:
        if commit not in self._touched:
            paths = set(list_uncommitted(self.root))
            if commit and self.head and resolve_commit(self.root, commit):
                paths.update(ask(self.root, "diff-tree", "-r", "-z", "--name-only", commit, self.head).split("\0"))
            self._touched[commit] = paths
        return self._touched[commit]


def _has_old_lines(before: Version, ours: Version, after: Version) -> bool:
    """Whether every line that the change took away is back, and none that it added is left."""
    old, now, new = (Counter((version.content or b"").splitlines()) for version in (before, ours, after))
    removed, added = old - new, new - old
    return bool(removed) and not removed - (now - new) and not added & (now - old)
