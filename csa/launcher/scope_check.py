"""The scope check as a step of an attempt: the baseline, the earlier violations, and the files that it leaves."""

import os
from collections.abc import Mapping
from contextlib import ExitStack, suppress

from csa.changes.baseline import Baseline, ScopeCheckError, adopt_baseline, load_baseline, load_lent, take_baseline
from csa.changes.compare import Comparison
from csa.changes.git_check import GitCheck, Violation
from csa.changes.snapshot import Snapshot
from csa.changes.violations import check_scope, free_among
from csa.git.run import GitError
from csa.providers import load_provider
from csa.store.layout import CHANGES, ORIGIN, VERIFY_STEPS, TaskFolder
from csa.store.records import ChangesFile, load_changes, save_changes
from csa.system.files import FULL_DISK, read_json
from csa.types.events import Fault
from csa.types.record import MalformedRecord
from csa.types.status import Reason
from csa.types.task import Attempt, Place, Task
from csa.verdict import Facts

PATHS_IN_RECORD = 20


class ScopeCheck:
    """The scope check of one attempt, over all its rounds.

    It reads what it needs of earlier attempts when it is made, before the worker can touch their files.
    """

    def __init__(self, folder: TaskFolder, task: Task, facts: Facts) -> None:
        self.baseline: Baseline | None = None
        self.lent = load_lent(folder.path)
        self._git_check: GitCheck | None = None
        self._folder = folder
        self._task = task
        self._facts = facts
        self._changes = ChangesFile()
        self._standing, facts.unexamined = _earlier_violations(folder, task)

    @property
    def _path(self) -> str:
        return self._folder.attempt(self._task.attempt.number)

    def follow_move(self) -> None:
        """The repository has moved, and the task's folder knows where to."""
        folder, task = self._folder, self._task
        with ExitStack() as stack:
            if self.baseline is not None:
                self.baseline.move_to(folder.tree(task), self._path)
                stack.enter_context(self.baseline.excusing(".git"))
            if task.place is Place.WORKTREE:
                from csa.worktrees.lifecycle import reconnect_worktree

                with suppress(GitError, OSError):
                    reconnect_worktree(folder.root, folder.own_tree, task.branch)

    def begin(self, *, from_origin: bool) -> Fault | None:
        """Takes the baseline, or copies it from a new worktree's origin."""
        tree, lent = self._folder.tree(self._task), self.lent
        try:
            if from_origin:
                self.baseline = adopt_baseline(tree, self._path, self._folder.path, ORIGIN)
            else:
                self.baseline = take_baseline(tree, self._path)
        except (ScopeCheckError, OSError) as error:
            return fault_for(error)
        self.baseline.lent = lent
        has_gate = load_provider(self._task.provider).capabilities.permission_callback != "none"
        self._watch_git(self.baseline, watched=has_gate)
        return None

    def command_starts(self) -> None:
        """A program of the task's is about to run, and could change the files that git's worktrees share."""
        if self._git_check is not None and not self._is_kept_from_git():
            self._git_check.begin_stretch()

    def commands_ended(self) -> None:
        if self._git_check is not None:
            self._git_check.end_stretch()

    def harmless_among(self, paths: set[str]) -> set[str]:
        """Those that the check would take for neither work nor a violation."""
        assert self.baseline is not None
        return free_among(self.baseline, paths, self._task.attempt)

    def recover(self) -> None:
        """Stands in for a launcher that died."""
        saved = None
        if self._task.attempt.checked:
            saved = load_changes(self._path)
        if saved is not None:
            # Checking again would blame the worker for what --verify wrote.
            self._changes = saved
            self._facts.out_of_scope = saved.out_of_scope
            self._facts.has_work = bool(saved.changed)
            return
        if self._task.attempt.prompted:
            try:
                self.baseline = load_baseline(self._folder.tree(self._task), self._path)
                self.baseline.lent = self.lent
                self._watch_git(self.baseline, watched=self._is_kept_from_git())
            except (ScopeCheckError, OSError) as error:
                self._facts.unexamined = fault_for(error)
        leftovers = read_json(f"{self._path}/{VERIFY_STEPS}")
        self.conclude(leftovers if isinstance(leftovers, dict) else {})

    def conclude(self, leftovers: Mapping[str, str]) -> Comparison | None:
        """Call when none of the worker's processes is alive. `leftovers` are what `--verify` has written."""
        if self.baseline is None:
            self._note(sorted(self._standing))
            return None
        attempt = self._task.attempt
        try:
            outcome = check_scope(
                self.baseline,
                scopes=attempt.scopes,
                protect=attempt.protect,
                mode=attempt.mode,
                byproducts=attempt.byproducts,
                standing=self._standing,
                borrow=attempt.borrow,
                git_check=self._git_check,
                leftovers=leftovers,
                written=attempt.written,
            )
            self._changes = ChangesFile(ignored_changes=outcome.ignored_changes)
            self._note_violations(outcome.standing)
            self.record(outcome.changes)
        except (ScopeCheckError, OSError) as error:
            self._facts.unexamined = fault_for(error)
            return None
        self._facts.has_work = any(earlier.changed_total for earlier in self._task.attempts)
        return outcome.comparison

    def record(self, changes: Snapshot) -> None:
        """Stores these as what the attempt has changed."""
        from csa.changes.patch import write_changes

        self._task.attempt.changed_total = len(changes.files)
        self._changes.changed = changes.paths
        self._changes.not_in_patch = write_changes(changes, self._path)
        save_changes(self._path, self._changes)
        self._task.attempt.checked = True

    def conclude_verify(self) -> None:
        """What `--verify` writes in the tree is no violation. A hook or a config key would outlast the task, and is."""
        assert self._git_check is not None
        found = self._git_check.violations({}, with_head=False)
        self._note_violations(
            {name: violation.copy(why=f"{violation.why}, by --verify") for name, violation in found.items()}
        )
        if found or not os.path.exists(f"{self._path}/{CHANGES}"):
            save_changes(self._path, self._changes)

    def keep_only_git_changes(self) -> None:
        """The tree's files have been put back as they were, which ends the violations among them."""
        standing = {name: Violation.from_json(data) for name, data in self._changes.standing.items()}
        self._note_violations({name: violation for name, violation in standing.items() if violation.in_git})

    def _note_violations(self, standing: Mapping[str, Violation]) -> None:
        self._note(sorted(standing))
        self._facts.git_changes = {name: violation.why for name, violation in standing.items() if violation.in_git}
        self._changes.out_of_scope = sorted(standing)
        self._changes.standing = {name: violation.to_json() for name, violation in standing.items()}
        for warning in self._git_check.notes() if self._git_check else ():
            self._task.attempt.warn(warning)

    def _watch_git(self, baseline: Baseline, *, watched: bool) -> None:
        own_tree = self._task.place is not Place.SHARED
        self._git_check = GitCheck(baseline, self._task.attempt.mode, own_tree=own_tree, watched=watched)

    def _is_kept_from_git(self) -> bool:
        return self._task.attempt.sandbox and not self._task.attempt.allow_write

    def _note(self, out_of_scope: list[str]) -> None:
        self._facts.out_of_scope = out_of_scope
        self._task.attempt.out_of_scope = out_of_scope[:PATHS_IN_RECORD]
        self._task.attempt.out_of_scope_total = len(out_of_scope)


def _earlier_violations(folder: TaskFolder, task: Task) -> tuple[dict[str, Violation], Fault | None]:
    """The violations that earlier attempts left, and a fault if one of them left changes that nobody has seen."""
    standing: dict[str, Violation] = {}
    unexamined = None
    for attempt in task.attempts:
        if attempt.accepts_changes:
            standing, unexamined = {}, None
        if attempt is task.attempt or not attempt.prompted:
            continue
        found = _standing_after(folder, attempt)
        if attempt.checked and found is not None:
            standing = found
        else:
            unexamined = Fault(Reason.SCOPE_CHECK_FAILED, f"What attempt {attempt.number} changed is not known.")
    return standing, unexamined


def _standing_after(folder: TaskFolder, attempt: Attempt) -> dict[str, Violation] | None:
    """The violations that an attempt left. None if it had some, and they cannot be read."""
    if not attempt.out_of_scope_total:
        return {}
    changes = load_changes(folder.attempt(attempt.number))
    if changes is None or not changes.standing:
        return None
    try:
        return {path: Violation.from_json(data) for path, data in changes.standing.items()}
    except MalformedRecord:
        return None


def fault_for(error: Exception) -> Fault:
    if getattr(error, "errno", None) in FULL_DISK or any(os.strerror(number) in str(error) for number in FULL_DISK):
        return Fault(Reason.DISK_FULL, "The disk is full, so the scope check could not be completed.")
    return Fault(Reason.SCOPE_CHECK_FAILED, f"The scope check could not run: {error}")
