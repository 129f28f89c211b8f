"""A tree's content as a value: the files in which it differs from a base, which is usually the task's origin."""

import json
from collections.abc import Collection, Iterable
from hashlib import sha256

from csa.changes.content_store import ContentStore
from csa.changes.file_state import FILE, FileState, fingerprint, state_of
from csa.types.record import Record


class Change(Record):
    """One changed file."""

    path: str
    # A state is None where there was no file.
    before: FileState | None
    after: FileState | None
    # Whether git ignored the path at the start.
    ignored: bool = False

    @property
    def identity(self) -> str:
        """Both fingerprints as one text, by which this very change can be known again."""
        return f"{fingerprint(self.before)}>{fingerprint(self.after)}"

    @property
    def is_copied(self) -> bool:
        """Whether the contents are at hand for a patch."""
        return all(state is None or state.offset is not None for state in (self.before, self.after))


class _Manifest(Record):
    files: list[Change]


class Snapshot:
    """Changed files in the order of their paths, and the stores that hold their contents. It never changes."""

    def __init__(self, files: Iterable[Change] = (), stores: Iterable[ContentStore] = ()) -> None:
        changed = (change for change in files if fingerprint(change.before) != fingerprint(change.after))
        self.files = tuple(sorted(changed, key=lambda change: change.path))
        self.stores = tuple(dict.fromkeys(stores))
        self._by_path = {change.path: change for change in self.files}

    @property
    def paths(self) -> list[str]:
        return list(self._by_path)

    @property
    def identities(self) -> dict[str, str]:
        return {change.path: change.identity for change in self.files}

    @property
    def digest(self) -> str:
        """The same for two snapshots of the same changes."""
        return sha256(json.dumps(self.identities, sort_keys=True).encode()).hexdigest()

    def get(self, path: str) -> Change | None:
        return self._by_path.get(path)

    def content(self, state: FileState | None) -> bytes | None:
        """None for no file, and for one that was too large or too secret to keep."""
        for store in self.stores:
            if (content := store.find(state)) is not None:
                return content
        return None

    def only(self, paths: Collection[str]) -> "Snapshot":
        """With every other file as the base has it."""
        wanted = set(paths)
        return Snapshot((change for change in self.files if change.path in wanted), self.stores)

    def without(self, paths: Collection[str]) -> "Snapshot":
        """With these files as the base has them."""
        return self.only(self._by_path.keys() - set(paths))

    def with_content(self, path: str, content: bytes) -> "Snapshot":
        """With another content in one of the changed files."""
        change, store = self._by_path[path], ContentStore()
        mode = change.after.mode if change.after else FILE
        rewritten = change.copy(after=store.keep_as(state_of(mode, content), content))
        return Snapshot({**self._by_path, path: rewritten}.values(), (*self.stores, store))

    def then(self, later: "Snapshot") -> "Snapshot":
        """This one followed by `later`, whose base it is."""
        files = dict(self._by_path)
        for change in later.files:
            files[change.path] = files.get(change.path, change).copy(after=change.after)
        return Snapshot(files.values(), (*self.stores, *later.stores))

    def since(self, earlier: "Snapshot") -> "Snapshot":
        """What turns `earlier`, which has the same base, into this one."""
        undoing = (change.copy(before=change.after, after=change.before) for change in earlier.files)
        return Snapshot(undoing, earlier.stores).then(self)

    def save(self, path: str) -> None:
        if len(self.stores) == 1:
            self.stores[0].save(path, _Manifest(list(self.files)))
            return
        store = ContentStore()
        files = []
        for change in self.files:
            before = store.keep_as(change.before, self.content(change.before))
            after = store.keep_as(change.after, self.content(change.after))
            files.append(change.copy(before=before, after=after))
        store.save(path, _Manifest(files))

    @staticmethod
    def load(path: str) -> "Snapshot":
        store, manifest = ContentStore.load(path)
        return Snapshot(_Manifest.from_json(manifest).files, [store])
