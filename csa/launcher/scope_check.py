"""The scope check as a step of an attempt: the baseline, the earlier violations, and the files that it leaves."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from csa.changes.baseline import Baseline, ScopeCheckError, adopt_baseline, examining, load_baseline, take_baseline
from csa.changes.compare import Comparison
from csa.changes.git_check import GitCheck, Violation
from csa.changes.harmless import harmless_among
from csa.changes.patch import write_changes
from csa.changes.violations import check_scope
from csa.git.run import GitError
from csa.providers import load_provider
from csa.scope import is_internal
from csa.store.layout import CHANGES, ORIGIN, VERIFY_STEPS, TaskFolder
from csa.store.records import ChangesFile, load_changes, load_leftovers, save_changes
from csa.system.files import FULL_DISK, json_bytes, read_json, write_atomically
from csa.types.events import Fault
from csa.types.record import MalformedRecord
from csa.types.status import Reason
from csa.types.task import Attempt, Place, Task
from csa.verdict import Facts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from csa.worktrees.work import Work

PATHS_IN_RECORD = 20


class ScopeCheck:
    """The scope check of one attempt, over all its rounds.

    It reads what it needs of earlier attempts when it is made, before the worker can touch their files.
    """

    def __init__(self, folder: TaskFolder, task: Task, facts: Facts) -> None:
        self.baseline: Baseline | None = None
        # Of the worktree's work, as the latest `--verify` left it.
        self.work_digest: str | None = None
        # The project's files that the latest `--verify` found as an earlier one had left them.
        self.rewritten_earlier: list[str] = []
        # The step of each file that the attempt has changed, at the latest look.
        self.steps: dict[str, str] = {}
        # The same for what `--verify` changed in earlier rounds.
        self._verify_steps: dict[str, str] = {}
        # Whether `steps` are measured from the worktree's origin, and nothing has been left out of them.
        self._steps_are_all_work = False
        self._git_check: GitCheck | None = None
        self._folder = folder
        self._task = task
        self._facts = facts
        self._changes: ChangesFile | None = None
        self._leftovers = load_leftovers(folder)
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
        tree = self._folder.tree(self._task)
        try:
            if from_origin:
                self.baseline = adopt_baseline(tree, self._path, self._folder.path, ORIGIN)
            else:
                self.baseline = take_baseline(tree, self._path)
        except (ScopeCheckError, OSError) as error:
            return _fault(error)
        self._steps_are_all_work = from_origin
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
        attempt = self._task.attempt
        paths = {path for path in paths if not is_internal(path)}
        return harmless_among(
            self.baseline, paths, self.baseline.ignored_among(paths), attempt.byproducts, attempt.borrow
        )

    def recover(self) -> None:
        """Stands in for a launcher that died."""
        saved = None
        if self._task.attempt.checked:
            saved = load_changes(self._path)
        if saved is not None:
            # Checking again would blame the worker for what --verify wrote.
            self._facts.out_of_scope = saved.out_of_scope
            self._facts.has_work = bool(saved.changed)
        elif self._task.attempt.prompted:
            verify_steps = read_json(f"{self._path}/{VERIFY_STEPS}")
            if isinstance(verify_steps, dict):
                self._verify_steps = verify_steps
            try:
                self.baseline = load_baseline(self._folder.tree(self._task), self._path)
                self._watch_git(self.baseline, watched=self._is_kept_from_git())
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
        attempt = self._task.attempt
        try:
            outcome = check_scope(
                self.baseline,
                scopes=attempt.scopes,
                mode=attempt.mode,
                byproducts=attempt.byproducts,
                standing=self._standing,
                borrow=attempt.borrow,
                git_check=self._git_check,
                leftovers=self._verify_steps,
                written=self._written(),
            )
            attempt.warnings += [warning for warning in outcome.warnings if warning not in attempt.warnings]
            self.steps = {change.path: change.identity for change in outcome.changes.files}
            if self._task.delegated:
                self._facts.has_work = self._has_work()
            self._note(outcome.out_of_scope)
            self._facts.git_changes = {name: found.why for name, found in outcome.standing.items() if found.in_git}
            self._task.attempt.changed_total = len(outcome.changed)
            standing: dict[str, object] = {path: found.to_json() for path, found in outcome.standing.items()}
            not_in_patch = write_changes(outcome.changes, self._path)
            self._changes = ChangesFile(
                outcome.changed, outcome.out_of_scope, outcome.ignored_changes, not_in_patch, standing
            )
            save_changes(self._path, self._changes)
            self._task.attempt.checked = True
        except (ScopeCheckError, OSError) as error:
            self._facts.unexamined = _fault(error)

    def reopen(self) -> None:
        """Call before an agent runs again. What `--verify` has written since the last check is not its doing."""
        assert self.baseline is not None
        attempt = self._task.attempt
        self._steps_are_all_work = False
        if self._facts.verification is not None:
            with examining("examine the tree"):
                written = self._written()
                files = Comparison(self.baseline, attempt.byproducts, (), attempt.borrow, written).changes.files
            now = {change.path: change.identity for change in files}
            self._verify_steps = {path: step for path, step in now.items() if path not in self.steps}
            self.steps = {path: step for path, step in now.items() if path in self.steps}
            write_atomically(f"{self._path}/{VERIFY_STEPS}", json_bytes(self._verify_steps))
        attempt.checked = False

    def work(self) -> "Work":
        """All that the task has changed in its worktree, in this attempt or an earlier one."""
        from csa.worktrees.work import find_work

        folder, byproducts = self._folder, self._task.attempt.byproducts
        return find_work(folder.own_tree, folder.path, self._leftovers, byproducts, self._written())

    def outdate_builds(self) -> None:
        """Gives each changed file a newer time, so that nothing built from an earlier version of it counts as fresh.

        Python compares whole seconds, and make or Cargo misses a backup that was moved back.
        """
        tree = self._folder.tree(self._task)
        paths = [f"{tree}/{path}" for path in self.steps]
        # A link may have taken the place of a file or of its folder, and lead out of the tree.
        files = [path for path in paths if os.path.isfile(path) and os.path.realpath(path) == path]
        with suppress(OSError):
            # Their order is kept, so a generated file stays newer than its source.
            for path in sorted(files, key=os.path.getmtime):
                moment = max(time.time(), int(os.path.getmtime(path)) + 1)
                os.utime(path, (moment, moment))

    def conclude_verify(self) -> None:
        """What `--verify` writes in the tree is let be. A hook or a config key would outlast the task, and counts."""
        assert self._git_check is not None and self._changes is not None
        attempt = self._task.attempt
        found = self._git_check.violations({}, with_head=False)
        attempt.warnings += [warning for warning in self._git_check.warnings() if warning not in attempt.warnings]
        self._note(sorted(found))
        self._facts.git_changes = {name: f"{violation.why}, by --verify" for name, violation in found.items()}
        self._changes.out_of_scope = sorted(found)
        self._changes.standing = {name: violation.to_json() for name, violation in found.items()}
        if found or not os.path.exists(f"{self._path}/{CHANGES}"):
            save_changes(self._path, self._changes)

    @contextmanager
    def noting_leftovers(self) -> Iterator[None]:
        """Remembers what a command of the caller's writes in a worktree, so that `diff` and `apply` leave it out."""
        if self._task.place is not Place.WORKTREE:
            yield
            return
        from csa.worktrees.leftovers import leftovers_after, read_steps, rewritten_files, work_digest

        folder, byproducts = self._folder, self._task.attempt.byproducts
        written = self._written()
        before = self.steps
        if not self._steps_are_all_work:
            before = read_steps(folder.own_tree, folder.path, byproducts, written)
        # What the worker has written is its work, even where a command once left the very same.
        earlier = {path: step for path, step in self._leftovers.items() if path not in written}
        self.rewritten_earlier = rewritten_files(before, earlier)
        yield
        after = read_steps(folder.own_tree, folder.path, byproducts, written)
        self._leftovers = leftovers_after(before, after, earlier)
        write_atomically(self._folder.leftovers, json_bytes(self._leftovers))
        self.work_digest = work_digest(after, self._leftovers)

    @contextmanager
    def disregarding_changes(self) -> Iterator[None]:
        """For `--setup`. In a new worktree, what it makes becomes part of the origin that the work is measured from."""
        if self._task.place is not Place.WORKTREE or self._task.attempt.number > 1:
            with self.noting_leftovers():
                yield
            return
        from csa.worktrees.lifecycle import record_origin

        yield
        record_origin(self._folder.own_tree, self._folder.path)

    def _written(self) -> set[str]:
        from csa.launcher.written import written_paths

        return written_paths(self._folder, self._task)

    def _has_work(self) -> bool:
        earlier = self._task.attempts[:-1]
        if earlier and self._task.place is Place.WORKTREE:
            return bool(self.work().files)
        return bool(self.steps) or any(attempt.changed_total for attempt in earlier)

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


def _fault(error: Exception) -> Fault:
    if getattr(error, "errno", None) in FULL_DISK or any(os.strerror(number) in str(error) for number in FULL_DISK):
        return Fault(Reason.DISK_FULL, "The disk is full, so the scope check could not be completed.")
    return Fault(Reason.SCOPE_CHECK_FAILED, f"The scope check could not run: {error}")
