"""A worktree's work: its files now against its origin. Shows it, brings it to the main tree, and tells if it is safe.

`skip` comes from `check.fingerprints`, and names the changes that are not work.
"""

import fcntl
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from csa.errors import Refusal
from csa.repo.baseline import ScopeCheckError, examining, load_baseline
from csa.repo.compare import Change, Changes, Comparison
from csa.repo.disk import temporary_folder
from csa.repo.git import GitError, refusing
from csa.repo.image import OTHER
from csa.repo.ledger import APPLIED, ORIGIN, Ledger, MainTree
from csa.repo.merge import Version, look_at, merge, read_version, saved_version
from csa.repo.patch import show_changes
from csa.repo.transaction import Transaction
from csa.repo.unsaved import is_same_in_both, name_some, unsaved_commits, unsaved_files, unsaved_without_origin
from csa.repo.vault import Vault
from csa.repo.worktree import is_worktree
from csa.scope import is_internal, permits


def worktree_diff(
    path: str, folder: str, *, stat: bool, skip: Mapping[str, str], byproducts: Sequence[str] = ()
) -> bytes:
    _require_worktree(path)
    with refusing("diff_failed", "compare the worktree", f"Run `git diff` in {path}.", ScopeCheckError):
        work = find_work(path, folder, skip, byproducts)
        return show_changes([(change, work.vault, work.vault) for change in work.files], stat=stat)


def work_outside(root: str, path: str, work: Changes, scopes: Sequence[str]) -> list[str]:
    """What applying the work would bring that these scopes do not permit."""
    outside = [change.path for change in work.files if not permits(scopes, change.path, ignored=change.ignored)]
    # A rebase in the worktree brings in what the main tree has already.
    return [name for name in outside if not is_same_in_both(root, path, name)]


def apply_worktree(
    root: str,
    path: str,
    folder: str,
    *,
    skip: Mapping[str, str],
    byproducts: Sequence[str] = (),
    vet: Callable[[Changes], None] = lambda _: None,
) -> list[str]:
    """Merges the work into the main tree's files, all or nothing. Returns the paths that it wrote or deleted.

    `vet` sees the work first, and may refuse it.
    """
    _require_worktree(path)
    hint = f"Nothing was changed. Fix the cause and retry, or copy the files from {path}."
    with refusing("apply_failed", "apply the changes", hint, ScopeCheckError), _one_at_a_time(root):
        work = find_work(path, folder, skip, byproducts)
        vet(work)
        with temporary_folder(folder) as staging:
            plan = _Plan(root, path, folder, staging)
            plan.add_all(work)
            if conflicts := sorted(plan.conflicts + plan.transaction.obstructed()):
                message = f"The main tree's own changes conflict with the task's in {name_some(conflicts)}."
                hint = f"Nothing was changed. Make those files agree, here or in {path}, then apply again."
                raise Refusal("apply_conflict", message, hint)
            with plan.transaction.committing():
                plan.ledger.save(f"{folder}/{APPLIED}")
    return plan.transaction.paths


def unsaved_work(
    root: str, path: str, branch: str, folder: str, *, skip: Mapping[str, str], byproducts: Sequence[str] = ()
) -> str | None:
    """Why removing the worktree and its branch would lose something, or None if it would not."""
    try:
        if (reason := unsaved_commits(root, path, branch, folder)) or not os.path.lexists(path):
            return reason
        if not is_worktree(path) or not os.path.exists(f"{folder}/{ORIGIN}.bin"):
            return unsaved_without_origin(root, path)
        return unsaved_files(root, path, folder, find_work(path, folder, skip, byproducts))
    except (GitError, OSError, ScopeCheckError) as error:
        return f"csa cannot tell what it holds: {error}"


def _require_worktree(path: str) -> None:
    if not is_worktree(path):
        hint = "If the repository has moved, run `git worktree repair` on it. Otherwise use the task's changes.patch."
        raise Refusal("worktree_missing", f"{path} is no longer a worktree.", hint)


def find_work(path: str, folder: str, skip: Mapping[str, str], byproducts: Sequence[str]) -> Changes:
    origin = load_baseline(path, folder, name=ORIGIN)
    with examining("examine the worktree"):
        changes = Comparison(origin, byproducts).changes
    origin.close()
    files = [
        change for change in changes.files if skip.get(change.path) != change.step and not _is_debris(path, change)
    ]
    return Changes(files, changes.vault)


def _is_debris(worktree: str, change: Change) -> bool:
    """A socket or a FIFO that some program left behind holds nothing."""
    is_special = change.after is not None and change.after.mode == OTHER
    return is_special and change.before is None and look_at(worktree, change.path) is not None


@contextmanager
def _one_at_a_time(root: str) -> Iterator[None]:
    descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


class _Plan:
    """What an apply would do. `ledger` is the record of it, to replace that of the last apply."""

    def __init__(self, root: str, worktree: str, folder: str, staging: str) -> None:
        self._main = MainTree(root)
        self._worktree = worktree
        self._earlier = Ledger.load(f"{folder}/{APPLIED}")
        self.ledger = Ledger(Vault(folder))
        self.transaction = Transaction(root, staging)
        self.conflicts: list[str] = []

    def add_all(self, work: Changes) -> None:
        for change in work.files:
            if is_internal(change.path):
                continue
            if change.after and change.after.mode == OTHER:
                raise OSError(f"{change.path} in the worktree cannot be read as a file")
            origin, theirs = saved_version(change.before, work.vault), read_version(self._worktree, change.path)
            # An ignored file may hold secrets. Without its content it goes straight across, and into no record.
            self._add(change.path, origin, Version(theirs.image, None, theirs.source) if change.ignored else theirs)
        # What an earlier apply brought over may since have been taken back in the worktree.
        for path in self._earlier.files.keys() - {change.path for change in work.files}:
            origin, _ = self._earlier.versions(path)
            self._add(path, origin, origin)

    def _add(self, path: str, origin: Version, theirs: Version) -> None:
        if theirs.image and theirs.source and not theirs.image.is_exact:
            raise OSError(f"{path} in the worktree cannot be read")
        self.transaction.watch(path)
        ours = read_version(self._main.root, path)
        base, head, replaced = origin, self._main.head, ours.fingerprint
        if (earlier := self._earlier.files.get(path)) and self._main.still_has(self._earlier, path, ours):
            base, head, replaced = self._earlier.versions(path)[1], earlier.head, earlier.replaced
        merged = merge(base, ours, theirs)
        if merged is None or (merged is not ours and merged.image and merged.content is None and not merged.source):
            self.conflicts.append(path)
        elif merged is not ours:
            self.transaction.stage(path, merged, ours.source or theirs.source)
        if theirs is not origin:
            self.ledger.add(path, origin, theirs, head, replaced)
