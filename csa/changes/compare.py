"""Finds what differs between a baseline and its tree now. Metadata names the suspects, and content decides."""

import operator
import stat
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, nullcontext
from itertools import compress

from csa.changes.baseline import Baseline, unpack_state
from csa.changes.blobs import is_checkout_of, read_checked_out
from csa.changes.byproducts import byproduct_test
from csa.changes.content_store import ContentStore
from csa.changes.file_state import (
    MAX_DIGEST_BYTES,
    OTHER,
    FileState,
    fingerprint,
    read_state,
    signature_state,
    unread_state,
)
from csa.changes.harmless import harmless_among
from csa.changes.index_copy import PrivateGit, private_git
from csa.changes.walk import SIGNATURE, take_signatures
from csa.git.run import split_paths
from csa.scope import is_internal
from csa.system.files import parents
from csa.types.record import Record

MAX_PATCH_BYTES = 512 << 20
Original = tuple[FileState | None, bytes | None]


class Change(Record):
    """One changed file. A state is None where there was no file."""

    path: str
    before: FileState | None
    after: FileState | None
    ignored: bool = False

    @property
    def step(self) -> str:
        return f"{fingerprint(self.before)}>{fingerprint(self.after)}"

    @property
    def is_copied(self) -> bool:
        return all(state is None or state.offset is not None for state in (self.before, self.after))


class Changes:
    """Changed files in the order of their paths, and the store that holds their contents."""

    def __init__(self, files: list[Change], contents: ContentStore) -> None:
        self.files = files
        self.contents = contents


class Comparison:
    """`changes` has the files that count, and `ignored` the ignored files and by-products that were written.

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
        self._baseline = baseline
        self._signatures: dict[str, bytes] = {}
        self._gone: set[str] = set()
        self._private: dict[str, PrivateGit] = {}
        self.changes = Changes([], ContentStore(baseline.folder))
        with ExitStack() as self._stack:
            suspects = self._find_suspects()
            ignored = self._ignored_among(suspects)
            harmless = harmless_among(baseline, suspects, ignored, byproducts, borrow).difference(watched)
            for path, original in read_originals(baseline, suspects - harmless, self._git_for):
                self._confirm(path, original, ignored=path in ignored)
            if meant := self._meant_among(harmless - ignored, byproducts, written):
                harmless -= meant
                for path, original in read_originals(baseline, meant, self._git_for):
                    self._confirm(path, original, ignored=False)
        self.changes.files.sort(key=lambda change: change.path)
        self.ignored = sorted(harmless)

    def exists(self, path: str) -> bool:
        """Whether there is a file at `path` now, with no link on the way to it."""
        return path in self._signatures or (path in self._baseline.vouched and path not in self._gone)

    def _git_for(self, prefix: str) -> PrivateGit:
        if prefix not in self._private:
            baseline = self._baseline
            opened = private_git(baseline.tree, baseline.checkouts[prefix], baseline.contents)
            self._private[prefix] = self._stack.enter_context(opened)
        return self._private[prefix]

    def _find_suspects(self) -> set[str]:
        baseline = self._baseline
        vouching = [prefix for prefix, checkout in baseline.checkouts.items() if checkout.vouched]
        # The outermost repository, which is usually most of the tree, is compared while the walk runs.
        with self._git_for(vouching[0]).start_comparing("--name-only") if vouching else nullcontext() as job:
            suspects = self._walk()
            stale = {vouching[0] + path for path in split_paths(job.finish())} if job else set()
        for prefix in vouching[1:]:
            with self._git_for(prefix).start_comparing("--name-only") as job:
                stale.update(prefix + path for path in split_paths(job.finish()))
        stale &= baseline.vouched
        self._signatures.update(take_signatures(baseline.tree, stale - self._gone))
        return suspects | stale | self._gone

    def _walk(self) -> set[str]:
        """Returns the files that git does not vouch for and whose signatures have changed."""
        baseline = self._baseline
        others, self._gone = baseline.walk()
        self._signatures = take_signatures(baseline.tree, others)
        return _differing(baseline.signatures, self._signatures)

    def _is_folder(self, path: str) -> bool:
        return _is_folder(self._signatures.get(path) or self._baseline.signatures.get(path))

    def _ignored_among(self, paths: set[str]) -> set[str]:
        # Rules such as `data/` apply to folders only, so an unreadable folder is judged by a file inside it.
        asked = {f"{path}/file" if self._is_folder(path) else path: path for path in paths}
        markers = {f"{prefix}.git" for prefix in self._baseline.checkouts}
        return {asked[path] for path in self._baseline.ignored_among(asked)} - markers

    def _meant_among(self, paths: set[str], byproducts: Sequence[str], written: Collection[str]) -> set[str]:
        """Those of these seeming by-products that the worker wrote or moved."""
        if not paths:
            return set()
        # Copying into `src` says nothing of the `src/__pycache__` that a test run leaves.
        targets = set(filter(byproduct_test(byproducts), written))
        meant = {path for path in paths if not targets.isdisjoint([path, *parents(path)])}
        vanished = [change.before for change in self.changes.files if change.before and not change.after]
        sizes = {state.size for state in vanished if state.size}
        digests = {state.digest for state in vanished}
        for path in paths - meant:
            signature = self._signatures.get(path)
            if signature and SIGNATURE.unpack(signature)[1] in sizes:
                state, _ = read_state(f"{self._baseline.tree}/{path}", signature)
                if state.digest in digests:
                    meant.add(path)
        return meant

    def _confirm(self, path: str, original: Original, *, ignored: bool) -> None:
        before, old = original
        before = before or _if_hidden(path, self._baseline.signatures)
        after, new = self._read(path, before)
        if fingerprint(before) == fingerprint(after) or is_checkout_of(before, after, new):
            return
        available = (before is None or old is not None) and (after is None or new is not None)
        copy = available and not ignored and not is_internal(path) and self.changes.contents.size < MAX_PATCH_BYTES
        before, after = self._keep(before, old if copy else None), self._keep(after, new if copy else None)
        self.changes.files.append(Change(path, before, after, ignored))

    def _read(self, path: str, before: FileState | None) -> Original:
        if signature := self._signatures.get(path):
            # However large a file is, it is read if that may show that it has not changed.
            may_equal = before and before.is_exact and before.size == SIGNATURE.unpack(signature)[1]
            limit = before.size if before and may_equal else MAX_DIGEST_BYTES
            return read_state(f"{self._baseline.tree}/{path}", signature, limit)
        return _if_hidden(path, self._signatures), None

    def _keep(self, state: FileState | None, content: bytes | None) -> FileState | None:
        return state and state.copy(offset=None if content is None else self.changes.contents.append(content))


def _is_folder(signature: bytes | None) -> bool:
    return signature is not None and stat.S_ISDIR(SIGNATURE.unpack(signature)[0])


def _if_hidden(path: str, signatures: dict[str, bytes]) -> FileState | None:
    """A file below an unreadable folder may well exist, so a patch must neither create nor delete it."""
    is_hidden = any(_is_folder(signatures.get(parent)) for parent in parents(path))
    return unread_state(OTHER, 0, "hidden") if is_hidden else None


def _differing(before: dict[str, bytes], after: dict[str, bytes]) -> set[str]:
    paths = set(compress(after, map(operator.ne, after.values(), map(before.get, after))))
    if len(after) - len(paths.difference(before)) < len(before):
        paths.update(before.keys() - after.keys())
    return paths


def read_originals(
    baseline: Baseline, paths: Iterable[str], git_for: Callable[[str], PrivateGit]
) -> Iterator[tuple[str, Original]]:
    """Each path with its state (None if there was no file) and its content (None if that is not to be had)."""
    in_index = []
    for path in paths:
        state = _recorded_state(baseline, path)
        if path in baseline.clean or (path in baseline.dirty and state and state.is_exact and state.offset is None):
            in_index.append(path)
        else:
            yield path, (state, baseline.contents.find(state) if state else None)
    for prefix, inside in baseline.by_checkout(in_index).items():
        missing = {prefix + path for path in inside}
        for path, (state, content) in read_checked_out(git_for(prefix), inside):
            path = prefix + path
            if path in missing:
                missing.remove(path)
                known = _recorded_state(baseline, path) if path in baseline.images else state
                yield path, (known, content if known and known.digest == state.digest else None)
        for path in missing:
            yield path, (_recorded_state(baseline, path) or unread_state(OTHER, 0, "lost"), None)


def _recorded_state(baseline: Baseline, path: str) -> FileState | None:
    if path in baseline.images:
        return unpack_state(baseline.images[path])
    return signature_state(baseline.signatures[path]) if path in baseline.signatures else None
