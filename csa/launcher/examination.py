"""The scope check as a step of an attempt: the baseline, the earlier violations, and the files that it leaves."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from csa.events import Fault
from csa.model import Reason
from csa.record import MalformedRecord
from csa.repo.baseline import Baseline, ScopeCheckError, load_baseline, take_baseline
from csa.repo.check import Outcome, Violation, check_scope, fingerprints
from csa.repo.patch import write_changes
from csa.run import Place, Task
from csa.store.files import FULL_DISK, json_bytes, write_atomically
from csa.store.layout import TaskFolder
from csa.store.records import Changes, load_changes, load_leftovers, save_changes
from csa.verdict import Facts

PATHS_IN_RECORD = 20


class Examination:
    """Reads what it needs of earlier attempts when it is made, before the worker can touch their files."""

    def __init__(self, folder: TaskFolder, task: Task, facts: Facts) -> None:
        self.baseline: Baseline | None = None
        self._folder = folder
        self._task = task
        self._facts = facts
        self._path = folder.attempt(task.attempt.number)
        self._changes: Changes | None = None
        self._leftovers = load_leftovers(folder)
        self._standing, facts.unexamined = _inheritance(folder, task)

    def begin(self) -> Fault | None:
        try:
            self.baseline = take_baseline(self._folder.tree(self._task), self._path)
        except (ScopeCheckError, OSError) as error:
            return _fault(error)
        return None

    def recover(self) -> None:
        """Stands in for a launcher that died."""
        saved = load_changes(self._path) if self._task.attempt.checked else None
        if saved is not None:
            # Checking again would blame the worker for what --verify wrote.
            self._facts.out_of_scope = saved.out_of_scope
        elif self._task.attempt.prompted:
            try:
                self.baseline = load_baseline(self._folder.tree(self._task), self._path)
            except (ScopeCheckError, OSError) as error:
                self._facts.unexamined = _fault(error)
            self.conclude()
        else:
            self.conclude()

    def conclude(self) -> None:
        """Call when none of the worker's processes is alive."""
        if self.baseline is None:
            self._note(sorted(self._standing))
            return
        try:
            outcome = self._check(self.baseline)
            self._note(outcome.out_of_scope)
            self._facts.git_changes = {name: found.why for name, found in outcome.standing.items() if found.in_git}
            self._task.attempt.changed_total = len(outcome.changed)
            standing: dict[str, object] = {path: found.to_json() for path, found in outcome.standing.items()}
            not_in_patch = write_changes(outcome, self._path)
            self._changes = Changes(
                outcome.changed, outcome.out_of_scope, outcome.ignored_changes, not_in_patch, standing
            )
            save_changes(self._path, self._changes)
            self._task.attempt.checked = True
        except (ScopeCheckError, OSError) as error:
            self._facts.unexamined = _fault(error)

    def rewrite(self) -> None:
        """Puts `changes.json` back if --verify removed it."""
        if self._changes is not None and not os.path.exists(f"{self._path}/changes.json"):
            save_changes(self._path, self._changes)

    @contextmanager
    def noting_leftovers(self) -> Iterator[None]:
        """Remembers what --verify writes in a worktree, so that `diff` and `apply` leave it out."""
        if self._task.place is not Place.WORKTREE:
            yield
            return
        before = take_baseline(self._folder.own_tree, self._path, name="baseline.verify")
        yield
        write_atomically(self._folder.leftovers, json_bytes(fingerprints(self._check(before), self._leftovers)))

    def _check(self, baseline: Baseline) -> Outcome:
        attempt = self._task.attempt
        return check_scope(
            baseline, scopes=attempt.scopes, mode=attempt.mode, byproducts=attempt.byproducts, standing=self._standing
        )

    def _note(self, out_of_scope: list[str]) -> None:
        self._facts.out_of_scope = out_of_scope
        self._task.attempt.out_of_scope = out_of_scope[:PATHS_IN_RECORD]
        self._task.attempt.out_of_scope_total = len(out_of_scope)


def _inheritance(folder: TaskFolder, task: Task) -> tuple[dict[str, Violation], Fault | None]:
    """The violations that earlier attempts left, and a fault if one of them left changes that nobody has seen."""
    standing: dict[str, Violation] = {}
    unexamined = None
    for attempt in task.attempts:
        if attempt.accepts_changes:
            standing, unexamined = {}, None
        if attempt is task.attempt or not attempt.prompted:
            continue
        found = _standing_after(folder, attempt.number) if attempt.out_of_scope_total else {}
        if attempt.checked and found is not None:
            standing = found
        else:
            unexamined = Fault(Reason.SCOPE_CHECK_FAILED, f"What attempt {attempt.number} changed is not known.")
    return standing, unexamined


def _standing_after(folder: TaskFolder, number: int) -> dict[str, Violation] | None:
    changes = load_changes(folder.attempt(number))
    try:
        return {path: Violation.from_json(data) for path, data in changes.standing.items()} or None if changes else None
    except MalformedRecord:
        return None


def _fault(error: Exception) -> Fault:
    if getattr(error, "errno", None) in FULL_DISK or os.strerror(errno.ENOSPC) in str(error):
        return Fault(Reason.DISK_FULL, "The disk is full, so the scope check could not be completed.")
    return Fault(Reason.SCOPE_CHECK_FAILED, f"The scope check could not run: {error}")
