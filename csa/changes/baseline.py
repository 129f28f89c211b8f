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

from csa.changes.blobs import blob_id
from csa.changes.classify import Classification
from csa.changes.content_store import ContentStore
from csa.changes.file_state import MAX_COPY_BYTES, MAX_DIGEST_BYTES, OTHER, FileState, git_mode, read_small, read_state
from csa.changes.index_copy import IndexCopy, matching_rules
from csa.changes.walk import SIGNATURE, Walker, outwait, paths_containing, take_signatures
from csa.git.run import GitError, join_paths, split_paths
from csa.scope import PROTECTED_FILES, PROTECTED_FOLDERS, protector
from csa.system.files import FULL_DISK, parents, remove_tree
from csa.types.record import Record

NAME = "baseline"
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
    checkouts: list[IndexCopy]
    ignore_files: dict[str, FileState]
    vouched: FileState
    young: FileState
    dirty: FileState
    signatures: Table
    images: Table


class Baseline:
    """Every file of the start is in `vouched`, where git watches it, or has one of the `signatures`.

    Tracked files are `clean`, with their content in the index's blobs, or `dirty`. `images` has a row for each file
    whose content was read.
    """

    def __init__(self, tree: str, folder: str, contents: ContentStore, manifest: Manifest) -> None:
        self.tree = tree
        self.folder = folder
        self.contents = contents
        self.walker = Walker(tree)
        self.checkouts = {checkout.prefix: checkout for checkout in manifest.checkouts}
        self.vouched: set[str] = set()
        self.wholly_vouched: ByFolder = {}
        self.clean: set[str] = set()
        self.dirty: set[str] = set()
        self.signatures: dict[str, bytes] = {}
        self.images: dict[str, bytes] = {}
        self._manifest = manifest

    def save(self, folder: str, name: str = NAME) -> None:
        with examining("save the baseline"):
            os.makedirs(folder, 0o700, exist_ok=True)
            self.contents.save(f"{folder}/{name}.bin", self._manifest)

    def move_to(self, tree: str, folder: str) -> None:
        self.tree, self.folder, self.walker = tree, folder, Walker(tree)

    @contextmanager
    def excusing(self, path: str) -> Iterator[None]:
        """What the block writes to this untracked file is no change, unless the file had been changed before."""
        was_intact = take_signatures(self.tree, [path]).get(path) == self.signatures.get(path)
        yield
        if was_intact:
            self.signatures.update(take_signatures(self.tree, [path]))

    def close(self) -> None:
        self.contents.close()

    def walk(self) -> tuple[list[str], set[str]]:
        """The files that exist now and that git does not vouch for, and the vouched ones that no longer exist."""
        by_folder = self.walker.list_by_folder()
        others = _unvouched(by_folder, self.wholly_vouched, self.vouched)
        all_there = sum(map(len, by_folder.values())) - len(others) == len(self.vouched)
        return others, set() if all_there else self.vouched.difference(*by_folder.values())

    def is_tracked(self, path: str) -> bool:
        return path in self.clean or path in self.dirty

    def is_ignored(self, path: str) -> bool:
        """Whether a file at `path`, existing or not, is ignored under the rules in force at the start."""
        with examining("read the ignore rules"):
            return bool(self.ignored_among([path]))

    def ignored_among(self, paths: Iterable[str]) -> set[str]:
        ignored: set[str] = set()
        for prefix, inside in self.by_checkout(path for path in paths if not self.is_tracked(path)).items():
            excludes = self.contents.read(self.checkouts[prefix].git_files["info/exclude"])
            rule_files = {
                path.removeprefix(prefix): self.contents.read(state)
                for path, state in self._manifest.ignore_files.items()
                if path.startswith(prefix)
            }
            ignored.update(prefix + path for path in matching_rules(inside, excludes, rule_files))
        return ignored

    def by_checkout(self, paths: Iterable[str]) -> dict[str, list[str]]:
        """The paths grouped by the prefix of the innermost repository that holds them, and relative to it."""
        groups: dict[str, list[str]] = {}
        for path in paths:
            above = [f"{parent}/" for parent in parents(path)] if len(self.checkouts) > 1 else []
            prefix = next((prefix for prefix in reversed(above) if prefix in self.checkouts), "")
            groups.setdefault(prefix, []).append(path[len(prefix) :])
        return groups


def take_baseline(tree: str, folder: str, *, name: str = NAME, digest_bytes: int = MAX_DIGEST_BYTES) -> Baseline:
    """Examines `tree` and saves the result in `folder`. `digest_bytes` bounds the reading of files too big to save."""
    tree = os.path.abspath(tree)
    contents = ContentStore(folder)
    with examining("take the baseline"):
        classified = Classification(tree, contents)
        wholly_vouched = {
            prefix: files for prefix, files in classified.by_folder.items() if classified.vouched.issuperset(files)
        }
        signatures = take_signatures(tree, _unvouched(classified.by_folder, wholly_vouched, classified.vouched))
        # Contents are read only after this, so a write that shares its ctime with a signature is still in the copy.
        outwait(signatures.values())
        images = save_copies(tree, classified, signatures, contents, digest_bytes)
        baseline = Baseline(tree, folder, contents, _describe(classified, wholly_vouched, signatures, images, contents))
    baseline.vouched, baseline.clean, baseline.dirty = classified.vouched, classified.clean, set(classified.dirty)
    baseline.signatures, baseline.images, baseline.walker = signatures, images, classified.walker
    baseline.wholly_vouched = wholly_vouched
    with examining("take the baseline"):
        _require_visible(baseline)
    baseline.save(folder, name)
    return baseline


def _require_visible(baseline: Baseline) -> None:
    """In a folder that can be entered but not listed, a file could change with no sign of it."""
    blind = [f"{path}/file" for path in baseline.walker.unlisted if os.access(f"{baseline.tree}/{path}", os.X_OK)]
    for path in sorted(set(blind) - baseline.ignored_among(blind)):
        folder = os.path.dirname(path)
        raise OSError(f"the folder {folder} can be entered but not listed; make it readable, or have git ignore it")


def _in_other_folders(by_folder: ByFolder, wholly_vouched: ByFolder) -> Iterator[str]:
    """Leaves out the folders that hold just the vouched files that they held, which is most of a large tree."""
    return chain.from_iterable(files for prefix, files in by_folder.items() if files != wholly_vouched.get(prefix))


def _unvouched(by_folder: ByFolder, wholly_vouched: ByFolder, vouched: set[str]) -> list[str]:
    return list(filterfalse(vouched.__contains__, _in_other_folders(by_folder, wholly_vouched)))


def _describe(
    classified: Classification,
    wholly_vouched: ByFolder,
    signatures: dict[str, bytes],
    images: dict[str, bytes],
    contents: ContentStore,
) -> Manifest:
    def keep_paths(paths: Iterable[str]) -> FileState:
        return contents.keep(join_paths(list(paths)))

    def keep_table(table: dict[str, bytes]) -> Table:
        return Table(keep_paths(table), contents.keep(b"".join(table.values())))

    young = () if classified.clean is classified.vouched else classified.clean - classified.vouched
    # The walk's order is much quicker to go through than the set's.
    others = filter(classified.vouched.__contains__, _in_other_folders(classified.by_folder, wholly_vouched))
    vouched = chain(*wholly_vouched.values(), others)
    paths = keep_paths(vouched), keep_paths(young), keep_paths(classified.dirty)
    return Manifest(classified.checkouts, classified.ignore_files, *paths, keep_table(signatures), keep_table(images))


def load_baseline(tree: str, folder: str, *, name: str = NAME) -> Baseline:
    with examining("load the saved baseline"):
        contents, saved = ContentStore.load(f"{folder}/{name}.bin")
        manifest = Manifest.from_json(saved)
        baseline = Baseline(os.path.abspath(tree), folder, contents, manifest)
        baseline.vouched = set(split_paths(contents.read(manifest.vouched)))
        baseline.clean = baseline.vouched.union(split_paths(contents.read(manifest.young)))
        baseline.dirty = set(split_paths(contents.read(manifest.dirty)))
        baseline.signatures = _read_table(contents, manifest.signatures, SIGNATURE.size)
        baseline.images = _read_table(contents, manifest.images, ROW.size)
    return baseline


def _read_table(contents: ContentStore, table: Table, width: int) -> dict[str, bytes]:
    rows = contents.read(table.rows)
    cut = (rows[start : start + width] for start in range(0, len(rows), width))
    return dict(zip(split_paths(contents.read(table.paths)), cut, strict=True))


def discard_baseline(folder: str) -> None:
    for name in os.listdir(folder) if os.path.isdir(folder) else []:
        if name.startswith(f"{NAME}."):
            remove_tree(f"{folder}/{name}")


MAX_SAVED_BYTES = 256 << 20

# A state in little space: mode, size, offset in the store or -1, digest.
ROW = struct.Struct("<Iqq32s")
_MAYBE_PROTECTED = "|".join(map(re.escape, (*PROTECTED_FOLDERS, *PROTECTED_FILES, ".env")))


def unpack_state(row: bytes) -> FileState:
    mode, size, offset, digest = ROW.unpack(row)
    return FileState(mode, size, digest.hex(), None if offset < 0 else offset)


def save_copies(
    tree: str, classified: Classification, signatures: dict[str, bytes], contents: ContentStore, spare: int
) -> dict[str, bytes]:
    """A row for each file that was read. Files too large or too many to save get a digest, up to `spare` bytes."""
    rows: dict[str, bytes] = {}
    pointers = [path for path in classified.named(".git") if path in signatures]
    unsaved = _save_small(
        tree, [*classified.dirty, *classified.untracked], classified.dirty, signatures, contents, rows
    )
    for path in _protected(classified, signatures, rows) + pointers:
        _digest(tree, path, signatures[path], MAX_COPY_BYTES, rows)
    for size, path in sorted(unsaved):
        _digest(tree, path, signatures[path], spare, rows)
        spare -= size
    return rows


def _save_small(
    tree: str,
    paths: list[str],
    blobs: dict[str, str],
    signatures: dict[str, bytes],
    contents: ContentStore,
    rows: dict[str, bytes],
) -> list[tuple[int, str]]:
    """Returns the size and path of each file that did not fit."""
    unsaved = []
    room = MAX_SAVED_BYTES
    for path in paths:
        if (signature := signatures.get(path)) is None:
            continue
        mode, size, _, _, _ = SIGNATURE.unpack(signature)
        if (mode := git_mode(mode)) == OTHER:
            continue
        if size > MAX_COPY_BYTES or size > room:
            unsaved.append((size, path))
            continue
        try:
            content = read_small(f"{tree}/{path}", mode, size)
        except OSError:
            continue
        offset = -1
        if path not in blobs or not _is_blob(content, blobs[path]):
            offset = contents.append(content)
            room -= size
        rows[path] = ROW.pack(mode, len(content), offset, sha256(content).digest())
    return unsaved


def _is_blob(content: bytes, blob: str) -> bool:
    algorithm = "sha256" if len(blob) == 64 else "sha1"
    return bool(blob) and blob_id(content, algorithm) == blob


def _protected(classified: Classification, signatures: dict[str, bytes], rows: dict[str, bytes]) -> list[str]:
    """The ignored files that are protected. They may hold secrets, so they get a digest and no copy."""
    return [
        path
        for path in paths_containing(_MAYBE_PROTECTED, classified.listing)
        if path in signatures and path not in rows and path not in classified.clean and protector(path, ignored=True)
    ]


def _digest(tree: str, path: str, signature: bytes, limit: int, rows: dict[str, bytes]) -> None:
    state, _ = read_state(f"{tree}/{path}", signature, limit)
    if state.is_exact:
        rows[path] = ROW.pack(state.mode, state.size, -1, bytes.fromhex(state.digest))
