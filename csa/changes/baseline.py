"""A tree as it was before a worker ran: enough to find every later change, and to undo it.

A launcher judges by the baseline in its memory. The saved one is for whoever finishes after a launcher was killed.
"""

import os
import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from itertools import chain, filterfalse

from csa.changes.blobs import blob_id, object_format_of
from csa.changes.classify import Classification
from csa.changes.content_store import ContentStore
from csa.changes.file_state import (
    MAX_COPY_BYTES,
    MAX_DIGEST_BYTES,
    OTHER,
    FileState,
    git_mode,
    read_small,
    read_state,
    signature_state,
)
from csa.changes.index_copy import IndexCopy, matching_rules
from csa.changes.walk import SIGNATURE, Walker, paths_containing, take_signatures, wait_for_next_tick
from csa.git.run import GitError, join_paths, split_paths
from csa.scope import PROTECTED_FILES, PROTECTED_FOLDERS, protector
from csa.store.layout import BASELINE
from csa.system.files import FULL_DISK, names_in, parents, read_json, remove_tree
from csa.types.record import MalformedRecord, Record

MAX_SAVED_BYTES = 256 << 20
# In a task's folder.
LENT = "lent.json"

# A `FileState` in little space: mode, size, offset in the store, digest.
_PACKED_STATE = struct.Struct("<Iqq32s")
_NO_COPY = -1
_MAYBE_PROTECTED = "|".join(map(re.escape, (*PROTECTED_FOLDERS, *PROTECTED_FILES, ".env")))

ByFolder = dict[str, list[str]]


class ScopeCheckError(Exception):
    """The tree could not be examined, so nothing is known about what changed."""


@contextmanager
def examining(action: str) -> Iterator[None]:
    """Turns any failure but a full disk into a ScopeCheckError."""
    try:
        yield
    except (GitError, OSError, ValueError, struct.error) as error:
        if isinstance(error, OSError) and error.errno in FULL_DISK:
            raise
        raise ScopeCheckError(f"cannot {action}: {error}") from error


class Table(Record):
    """A mapping from paths to rows of one width, as two entries of a content store."""

    paths: FileState
    rows: FileState


class Manifest(Record):
    """What a saved baseline holds. Each `FileState` points into its content store."""

    # One for each repository in the tree.
    checkouts: list[IndexCopy]
    # Each `.gitignore`, by path.
    ignore_files: dict[str, FileState]
    # Three lists of paths: the clean files that are left to git, the other clean files, and the dirty ones.
    vouched: FileState
    young: FileState
    dirty: FileState
    signatures: Table
    # The packed state of each file that was read.
    images: Table


class Lent(Record):
    """What views have lent a tree. All of it counts as ignored, though the tree may lack the rule that says so."""

    paths: list[str] = []
    # Those that hold installed packages.
    folders: list[str] = []


class Baseline:
    """The state of a tree at the start. Each file that it had is either `left_to_git` or in `signatures`."""

    def __init__(
        self,
        tree: str,
        folder: str,
        contents: ContentStore,
        indexes: list[IndexCopy],
        ignore_files: dict[str, FileState],
    ) -> None:
        self.tree = tree
        # Where it is saved.
        self.folder = folder
        self.contents = contents
        self.indexes = {index.prefix: index for index in indexes}
        self.ignore_files = ignore_files
        self.walker = Walker(tree)
        # The tracked files that matched the index, so that its blobs have their content.
        self.clean: set[str] = set()
        # Every other tracked path.
        self.dirty: set[str] = set()
        # The clean files whose index is old enough for git to notice any write to them.
        self.left_to_git: set[str] = set()
        # The listing of each folder that held no other files. It only saves time, and is not saved.
        self.folders_left_to_git: ByFolder = {}
        self.signatures: dict[str, bytes] = {}
        # The packed state of each file that was read.
        self.states: dict[str, bytes] = {}
        self.lent = Lent()
        # Where `contents` holds all of the above.
        self.manifest: Manifest | None = None

    def save(self, folder: str, name: str = BASELINE) -> None:
        assert self.manifest is not None
        with examining("save the baseline"):
            os.makedirs(folder, 0o700, exist_ok=True)
            self.contents.save(f"{folder}/{name}", self.manifest)

    def move_to(self, tree: str, folder: str) -> None:
        self.tree = tree
        self.folder = folder
        self.walker = Walker(tree)

    @contextmanager
    def excusing(self, path: str) -> Iterator[None]:
        """What the block writes to this untracked file is no change, unless the file had been changed before."""
        was_intact = take_signatures(self.tree, [path]).get(path) == self.signatures.get(path)
        yield
        if was_intact:
            self.signatures.update(take_signatures(self.tree, [path]))

    def close(self) -> None:
        self.contents.close()

    def needing_signatures(self, by_folder: ByFolder) -> list[str]:
        """The files of a listing that are not left to git."""
        return list(filterfalse(self.left_to_git.__contains__, self._in_other_folders(by_folder)))

    def _in_other_folders(self, by_folder: ByFolder) -> Iterator[str]:
        """The files of a listing, but for those of the `folders_left_to_git`, which are most of a large tree."""
        others = [files for folder, files in by_folder.items() if files != self.folders_left_to_git.get(folder)]
        return chain.from_iterable(others)

    def state_of(self, path: str) -> FileState | None:
        """What the baseline itself knows of a file. It knows nothing of one that is left to git."""
        if path in self.states:
            mode, size, offset, digest = _PACKED_STATE.unpack(self.states[path])
            state = FileState(mode, size, digest.hex())
            if offset != _NO_COPY:
                state.offset = offset
            return state
        if path in self.signatures:
            return signature_state(self.signatures[path])
        return None

    def is_tracked(self, path: str) -> bool:
        return path in self.clean or path in self.dirty

    def is_ignored(self, path: str) -> bool:
        """Whether a file at `path`, existing or not, is ignored under the rules in force at the start."""
        with examining("read the ignore rules"):
            return bool(self.ignored_among([path]))

    def ignored_among(self, paths: Iterable[str]) -> set[str]:
        untracked = set(filterfalse(self.is_tracked, paths))
        ignored = set()
        if lent := set(self.lent.paths):
            ignored = {path for path in untracked if path in lent or not lent.isdisjoint(parents(path))}
        for prefix, inside in self.by_repository(untracked - ignored).items():
            excludes = self.contents.read(self.indexes[prefix].git_files["info/exclude"])
            rule_files = {}
            for path, state in self.ignore_files.items():
                if path.startswith(prefix):
                    rule_files[path.removeprefix(prefix)] = self.contents.read(state)
            for path in matching_rules(inside, excludes, rule_files):
                ignored.add(prefix + path)
        return ignored

    def by_repository(self, paths: Iterable[str]) -> ByFolder:
        """The paths grouped by the prefix of the innermost repository that holds them, and relative to it."""
        groups: ByFolder = {}
        for path in paths:
            prefix = self._innermost_prefix(path)
            groups.setdefault(prefix, []).append(path.removeprefix(prefix))
        return groups

    def _innermost_prefix(self, path: str) -> str:
        if len(self.indexes) > 1:
            for parent in reversed(parents(path)):
                if f"{parent}/" in self.indexes:
                    return f"{parent}/"
        return ""

    def make_manifest(self, by_folder: ByFolder) -> Manifest:
        """Adds the baseline's lists and tables to its contents. `by_folder` is the listing that it was taken from."""
        # The listing is much quicker to go through than the set.
        others = filter(self.left_to_git.__contains__, self._in_other_folders(by_folder))
        left_to_git = chain(*self.folders_left_to_git.values(), others)
        young: set[str] = set()
        if len(self.clean) > len(self.left_to_git):
            young = self.clean - self.left_to_git
        return Manifest(
            checkouts=list(self.indexes.values()),
            ignore_files=self.ignore_files,
            vouched=self._keep_paths(left_to_git),
            young=self._keep_paths(young),
            dirty=self._keep_paths(self.dirty),
            signatures=self._keep_table(self.signatures),
            images=self._keep_table(self.states),
        )

    def _keep_paths(self, paths: Iterable[str]) -> FileState:
        return self.contents.keep(join_paths(paths))

    def _keep_table(self, table: dict[str, bytes]) -> Table:
        return Table(self._keep_paths(table), self.contents.keep(b"".join(table.values())))


def take_baseline(tree: str, folder: str, *, name: str = BASELINE, digest_bytes: int = MAX_DIGEST_BYTES) -> Baseline:
    """Examines `tree` and saves the result in `folder`. `digest_bytes` bounds the reading of files too big to save."""
    tree = os.path.abspath(tree)
    contents = ContentStore(folder)
    with examining("take the baseline"):
        classified = Classification(tree, contents)
        baseline = Baseline(tree, folder, contents, classified.indexes, classified.ignore_files)
        baseline.walker = classified.walker
        baseline.clean = classified.clean
        baseline.dirty = set(classified.dirty)
        baseline.left_to_git = classified.left_to_git
        for prefix, files in classified.by_folder.items():
            if baseline.left_to_git.issuperset(files):
                baseline.folders_left_to_git[prefix] = files
        _require_visible(baseline)
        baseline.signatures = take_signatures(tree, baseline.needing_signatures(classified.by_folder))
        # Contents are read only after this, so a write that shares its ctime with a signature is still in the copy.
        wait_for_next_tick(baseline.signatures.values())
        too_large = _save_copies(baseline, classified)
        _save_digests(baseline, classified, too_large, digest_bytes)
        baseline.manifest = baseline.make_manifest(classified.by_folder)
    baseline.save(folder, name)
    return baseline


def _require_visible(baseline: Baseline) -> None:
    """Fails for a folder that can be entered but not listed, where a file could change with no sign of it."""
    samples = set()
    for folder in baseline.walker.unlisted:
        if os.access(f"{baseline.tree}/{folder}", os.X_OK):
            samples.add(f"{folder}/file")
    samples -= baseline.ignored_among(samples)
    if samples:
        folder = os.path.dirname(min(samples))
        raise OSError(f"the folder {folder} can be entered but not listed; make it readable, or have git ignore it")


def _save_copies(baseline: Baseline, classified: Classification) -> list[tuple[int, str]]:
    """Copies the dirty and the untracked files. Returns the size and path of each one that did not fit."""
    too_large = []
    room = MAX_SAVED_BYTES
    # This loop is most of the baseline of many untracked files, so it looks little up.
    signatures, states, blobs = baseline.signatures, baseline.states, classified.dirty
    unpack, pack, append = SIGNATURE.unpack, _PACKED_STATE.pack, baseline.contents.append
    top = os.open(baseline.tree, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for path in chain(classified.dirty, classified.untracked):
            signature = signatures.get(path)
            if signature is None:
                continue
            mode, size, _, _, _ = unpack(signature)
            mode = git_mode(mode)
            if mode == OTHER:
                continue
            if size > MAX_COPY_BYTES or size > room:
                too_large.append((size, path))
                continue
            try:
                content = read_small(path, mode, size, top)
            except OSError:
                continue
            if path in blobs and _is_blob(content, blobs[path]):
                offset = _NO_COPY
            else:
                offset = append(content)
                room -= size
            states[path] = pack(mode, len(content), offset, sha256(content).digest())
    finally:
        os.close(top)
    return too_large


def _is_blob(content: bytes, blob: str) -> bool:
    return bool(blob) and blob_id(content, object_format_of(blob)) == blob


def _save_digests(baseline: Baseline, classified: Classification, too_large: list[tuple[int, str]], spare: int) -> None:
    """Reads the files that get a digest and no copy. Of those that are `too_large`, it reads `spare` bytes in all."""
    # An ignored file that is protected may hold secrets.
    for path in paths_containing(_MAYBE_PROTECTED, classified.listing):
        if path not in baseline.states and path not in baseline.clean and protector(path, ignored=True):
            _save_digest(baseline, path, MAX_COPY_BYTES)
    for path in classified.named(".git"):
        _save_digest(baseline, path, MAX_COPY_BYTES)
    for size, path in sorted(too_large):
        _save_digest(baseline, path, spare)
        spare -= size


def _save_digest(baseline: Baseline, path: str, limit: int) -> None:
    if path not in baseline.signatures:
        return
    state, _ = read_state(f"{baseline.tree}/{path}", baseline.signatures[path], limit)
    if state.is_exact:
        baseline.states[path] = _PACKED_STATE.pack(state.mode, state.size, _NO_COPY, bytes.fromhex(state.digest))


def load_baseline(tree: str, folder: str, *, name: str = BASELINE) -> Baseline:
    with examining("load the saved baseline"):
        contents, saved = ContentStore.load(f"{folder}/{name}")
        manifest = Manifest.from_json(saved)
        baseline = Baseline(os.path.abspath(tree), folder, contents, manifest.checkouts, manifest.ignore_files)
        baseline.manifest = manifest
        baseline.left_to_git = set(split_paths(contents.read(manifest.vouched)))
        baseline.clean = baseline.left_to_git.union(split_paths(contents.read(manifest.young)))
        baseline.dirty = set(split_paths(contents.read(manifest.dirty)))
        baseline.signatures = _read_table(contents, manifest.signatures, SIGNATURE.size)
        baseline.states = _read_table(contents, manifest.images, _PACKED_STATE.size)
    return baseline


def load_lent(task_folder: str) -> Lent:
    try:
        return Lent.from_json(read_json(f"{task_folder}/{LENT}"))
    except MalformedRecord:
        return Lent()


def adopt_baseline(tree: str, folder: str, other_folder: str, name: str) -> Baseline:
    """As `take_baseline`, but from one that has just been saved elsewhere, and without examining the tree again."""
    baseline = load_baseline(tree, other_folder, name=name)
    baseline.folder = folder
    with examining("take the baseline"):
        baseline.contents = baseline.contents.private_copy(folder)
    baseline.save(folder)
    return baseline


def _read_table(contents: ContentStore, table: Table, width: int) -> dict[str, bytes]:
    paths = split_paths(contents.read(table.paths))
    joined = contents.read(table.rows)
    rows = [joined[start : start + width] for start in range(0, len(joined), width)]
    return dict(zip(paths, rows, strict=True))


def discard_baseline(folder: str) -> None:
    """Removes the saved baseline, and any draft of it."""
    for name in names_in(folder):
        if name.startswith(BASELINE):
            remove_tree(f"{folder}/{name}")
