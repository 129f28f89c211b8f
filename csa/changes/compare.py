"""Finds what differs between a baseline and its tree now. Metadata names the suspects, and content decides."""

import operator
import stat
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import compress

from csa.changes.baseline import Baseline
from csa.changes.blobs import is_checkout_of, read_checked_out
from csa.changes.byproducts import byproduct_test
from csa.changes.content_store import ContentStore
from csa.changes.file_state import (
    MAX_DIGEST_BYTES,
    OTHER,
    FileState,
    fingerprint,
    read_state,
    unread_state,
)
from csa.changes.harmless import harmless_among
from csa.changes.index_copy import PrivateGit, private_git
from csa.changes.snapshot import Change, Snapshot
from csa.changes.walk import SIGNATURE, size_in, take_signatures
from csa.git.run import split_paths
from csa.scope import is_internal
from csa.system.files import all_parents, is_folder, parents

MAX_PATCH_BYTES = 512 << 20


class _Originals:
    """A baseline's files as they were, from its own copies or from git. The git folders last as long as `stack`."""

    def __init__(self, baseline: Baseline, stack: ExitStack) -> None:
        self._baseline = baseline
        self._stack = stack
        self._private: dict[str, PrivateGit] = {}

    def git_for(self, prefix: str) -> PrivateGit:
        if prefix not in self._private:
            baseline = self._baseline
            opened = private_git(baseline.tree, baseline.indexes[prefix], baseline.contents)
            self._private[prefix] = self._stack.enter_context(opened)
        return self._private[prefix]

    def read(self, paths: Iterable[str]) -> Iterator[tuple[str, FileState | None, bytes | None]]:
        """Each path with its state at the start (None: there was no file) and its content (None: not to be had)."""
        baseline = self._baseline
        in_git = []
        for path in paths:
            state = baseline.state_of(path)
            # A dirty file that was read and not copied may equal its blob.
            is_uncopied = state is not None and state.is_exact and state.offset is None
            if path in baseline.clean or (path in baseline.dirty and is_uncopied):
                in_git.append(path)
            else:
                yield path, state, baseline.contents.find(state)
        for prefix, inside in baseline.by_repository(in_git).items():
            yield from self._read_from_git(prefix, inside)

    def _read_from_git(self, prefix: str, inside: list[str]) -> Iterator[tuple[str, FileState, bytes | None]]:
        baseline = self._baseline
        missing = {prefix + path for path in inside}
        for name, state, content in read_checked_out(self.git_for(prefix), inside):
            path = prefix + name
            if path not in missing:
                continue  # An unmerged file has several entries.
            missing.remove(path)
            # What the baseline read on disk overrules what is worked out from a blob.
            if path in baseline.states and (known := baseline.state_of(path)):
                if known.digest != state.digest:
                    content = None
                state = known
            yield path, state, content
        for path in missing:
            yield path, baseline.state_of(path) or unread_state(OTHER, 0, "lost"), None


class Comparison:
    """The differences between a baseline and its tree, which are found when it is made.

    Paths in `watched` count even if they are ignored. A file that git does not ignore is no by-product, whatever its
    name, if it is among the paths that the worker has `written`, or if it is a vanished file under a new name.
    """

    def __init__(
        self,
        baseline: Baseline,
        byproducts: Sequence[str],
        watched: Collection[str] = (),
        borrow: Sequence[str] = (),
        written: Collection[str] = (),
    ) -> None:
        self.baseline = baseline
        # Of the files as they are now, but for those that git has found untouched.
        self._signatures: dict[str, bytes] = {}
        # The files that were left to git, and no longer exist.
        self._gone: set[str] = set()
        # The folders that hold only folders, or nothing.
        self.bare_folders: list[str] = []
        self._files: list[Change] = []
        self._contents = ContentStore(baseline.folder)
        with ExitStack() as stack:
            self._originals = _Originals(baseline, stack)
            suspects = self._find_suspects()
            ignored = self._ignored_among(suspects)
            harmless = harmless_among(baseline, suspects, ignored, byproducts, borrow).difference(watched)
            self._confirm_all(suspects - harmless, ignored)
            meant = self._meant_among(harmless - ignored, byproducts, written)
            self._confirm_all(meant, ignored)
        # The changes that count.
        self.changes = Snapshot(self._files, [self._contents])
        # The files that were written, even if they were then put back as they were.
        self.touched = suspects - harmless | meant
        # The ignored files and by-products that were written or removed.
        self.ignored = sorted(harmless - meant)

    def exists(self, path: str) -> bool:
        """Whether there is a file at `path` now, with no link on the way to it."""
        if path in self._signatures:
            return True
        return path in self.baseline.left_to_git and path not in self._gone

    def _find_suspects(self) -> set[str]:
        """The files whose metadata has changed, and those that have come or gone."""
        baseline = self.baseline
        trusted = [prefix for prefix, index in baseline.indexes.items() if index.is_trusted]
        touched: set[str] = set()
        if trusted:
            # The outermost repository, which is usually most of the tree, is compared while the walk runs.
            with self._asking_git(trusted[0], touched):
                self._walk()
        else:
            self._walk()
        for prefix in trusted[1:]:
            with self._asking_git(prefix, touched):
                pass
        suspects = _differing(baseline.signatures, self._signatures)
        touched &= baseline.left_to_git
        self._signatures.update(take_signatures(baseline.tree, touched - self._gone))
        return suspects | touched | self._gone

    @contextmanager
    def _asking_git(self, prefix: str, touched: set[str]) -> Iterator[None]:
        """Adds a repository's files that no longer match its index to `touched`. Git works while the block runs."""
        with self._originals.git_for(prefix).start_comparing("--name-only") as job:
            yield
            for path in split_paths(job.finish()):
                touched.add(prefix + path)

    def _walk(self) -> None:
        """Takes the signatures of the files that are not left to git, and notes which of the others are gone."""
        baseline = self.baseline
        by_folder = baseline.walker.list_by_folder()
        self.bare_folders = [prefix[:-1] for prefix, files in by_folder.items() if prefix and not files]
        paths = baseline.needing_signatures(by_folder)
        self._signatures = take_signatures(baseline.tree, paths)
        total = sum(map(len, by_folder.values()))
        if total - len(paths) != len(baseline.left_to_git):
            self._gone = baseline.left_to_git.difference(*by_folder.values())

    def _ignored_among(self, paths: set[str]) -> set[str]:
        asked = {}
        for path in paths:
            if _is_folder(self._signatures.get(path) or self.baseline.signatures.get(path)):
                # Rules such as `data/` apply to folders only, so an unreadable folder is judged by a file inside it.
                asked[f"{path}/file"] = path
            else:
                asked[path] = path
        ignored = {asked[path] for path in self.baseline.ignored_among(asked)}
        for prefix in self.baseline.indexes:
            ignored.discard(f"{prefix}.git")
        return ignored

    def _meant_among(self, paths: set[str], byproducts: Sequence[str], written: Collection[str]) -> set[str]:
        """Those of these seeming by-products that the worker wrote or moved."""
        if not paths:
            return set()
        # Copying into `src` says nothing of the `src/__pycache__` that a test run leaves.
        targets = set(filter(byproduct_test(byproducts), written))
        vanished_sizes = set()
        vanished_digests = set()
        for change in self._files:
            if change.before and change.before.size and not change.after:
                vanished_sizes.add(change.before.size)
                vanished_digests.add(change.before.digest)
        meant = set()
        for path in paths:
            signature = self._signatures.get(path)
            if path in targets or targets.intersection(parents(path)):
                meant.add(path)
            elif signature and size_in(signature) in vanished_sizes:
                state, _ = read_state(f"{self.baseline.tree}/{path}", signature)
                if state.digest in vanished_digests:
                    meant.add(path)
        return meant

    def _confirm_all(self, paths: set[str], ignored: set[str]) -> None:
        for path, before, old in self._originals.read(paths):
            self._confirm(path, before, old, ignored=path in ignored)

    def _confirm(self, path: str, before: FileState | None, old: bytes | None, *, ignored: bool) -> None:
        """Records the file as changed, unless its content shows that it is not."""
        if before is None:
            before = _if_hidden(path, self.baseline.signatures)
        after, new = self._read_now(path, before)
        if fingerprint(before) == fingerprint(after) or is_checkout_of(before, after, new):
            return
        contents = self._contents
        has_both = (before is None or old is not None) and (after is None or new is not None)
        if not has_both or ignored or is_internal(path) or contents.size >= MAX_PATCH_BYTES:
            old = new = None
        self._files.append(Change(path, contents.keep_as(before, old), contents.keep_as(after, new), ignored))

    def _read_now(self, path: str, before: FileState | None) -> tuple[FileState | None, bytes | None]:
        signature = self._signatures.get(path)
        if signature is None:
            return _if_hidden(path, self._signatures), None
        limit = MAX_DIGEST_BYTES
        # However large a file is, it is read if that may show that it has not changed.
        if before and before.is_exact and before.size == size_in(signature):
            limit = before.size
        return read_state(f"{self.baseline.tree}/{path}", signature, limit)


def _is_folder(signature: bytes | None) -> bool:
    return signature is not None and stat.S_ISDIR(SIGNATURE.unpack(signature)[0])


def _if_hidden(path: str, signatures: dict[str, bytes]) -> FileState | None:
    """An unread state for a path below an unreadable folder. The file may well exist, so a patch must leave it be."""
    for parent in parents(path):
        if _is_folder(signatures.get(parent)):
            return unread_state(OTHER, 0, "hidden")
    return None


def _differing(before: dict[str, bytes], after: dict[str, bytes]) -> set[str]:
    """The paths that have another signature, or that only one side has. No loop here runs in Python."""
    is_different = map(operator.ne, after.values(), map(before.get, after))
    paths = set(compress(after, is_different))
    added = paths.difference(before)
    if len(after) - len(added) < len(before):
        paths.update(before.keys() - after.keys())
    return paths


def differences(baseline: Baseline, tree: str, paths: Collection[str]) -> Snapshot:
    """How another tree differs from the baseline in these files. A folder, or a file behind a link, counts as none."""
    real_folders = {folder for folder in all_parents(paths) if is_folder(f"{tree}/{folder}")}
    signatures = take_signatures(tree, (path for path in paths if real_folders.issuperset(parents(path))))
    contents = ContentStore(baseline.folder)
    files = []
    with ExitStack() as stack:
        for path, before, old in _Originals(baseline, stack).read(paths):
            after, new = None, None
            if path in signatures and not _is_folder(signatures[path]):
                after, new = read_state(f"{tree}/{path}", signatures[path], sys.maxsize)
            is_file = all(state is None or state.mode != OTHER for state in (before, after))
            if is_file and fingerprint(before) != fingerprint(after) and not is_checkout_of(before, after, new):
                files.append(Change(path, contents.keep_as(before, old), contents.keep_as(after, new)))
    return Snapshot(files, [contents])
