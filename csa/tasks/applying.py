"""One `apply`: the work of one or more tasks goes into the user's tree, or onto a new branch, all or nothing."""

import errno
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from csa.changes.baseline import ScopeCheckError
from csa.changes.snapshot import Snapshot
from csa.git.run import GitError, refusing
from csa.store.folders import shield_from_git_clean
from csa.store.layout import TaskFolder, runs_folder
from csa.store.locks import FolderLock
from csa.store.records import save_task
from csa.system.text import some
from csa.tasks import apply_checks as checks
from csa.tasks.reconcile import TaskState
from csa.tasks.recovery import recover_apply, staging_folder
from csa.types.notes import Note, note
from csa.types.record import Record
from csa.types.task import Landing, Task
from csa.worktrees.apply import Merging
from csa.worktrees.overwritten import protect_uncommitted
from csa.worktrees.ref_move import RefMove
from csa.worktrees.transaction import Transaction, signals_held
from csa.worktrees.work import Work


class Applied(Record):
    """What an `apply` did."""

    # The first of `tasks`.
    task: str
    # The paths that were written or deleted.
    applied: list[str] = []
    warnings: list[str] = []
    # Only with `three_way`. Each has conflict markers, unless a warning says that it was left as it was.
    conflicts: list[str] = []
    # What else was written in the worktree. A name that ends in a slash stands for many files.
    left_behind: list[str] = []
    # The warnings as data.
    warning_notes: list[Note] = []
    tasks: list[str] = []
    # Whether each task's verify command has passed on the result.
    verified: bool = False
    # The id of the commit that was made, and the name of its branch if that is a new one.
    commit: str | None = None
    branch: str | None = None

    def warn(self, *warnings: Note) -> None:
        for warning in warnings:
            if warning.text not in self.warnings:
                self.warning_notes.append(warning)
                self.warnings.append(warning.text)


class TreeMoved(Exception):
    """The user's tree is no longer the one on which the work was verified. Nothing was changed."""


class Applying:
    """Tasks that came from one tree, each with its work. Call the methods with the runs folder locked."""

    def __init__(self, states: Sequence[TaskState], works: Sequence[Work], *, three_way: bool = False) -> None:
        self.states = states
        self.works = {state.folder.path: work for state, work in zip(states, works, strict=True)}
        self.root = states[0].folder.root
        self.source = states[0].folder.source(states[0].readable())
        task_ids = [state.folder.id for state in states]
        self.outcome = Applied(task_ids[0], tasks=task_ids)
        self.outcome.left_behind = sorted(set().union(*(work.name_left_behind() for work in works)))
        # What the user's commit hooks have made of the work.
        self.rewrites = Snapshot()
        self._three_way = three_way

    def warn_of(self, state: TaskState, warnings: list[Note]) -> None:
        """Among several tasks, each warning says whose it is."""
        for warning in warnings:
            if len(self.states) > 1:
                values = {**warning.values, "whose": state.folder.id}
                warning = warning.copy(template="{whose}: " + warning.template, values=values)
            self.outcome.warn(warning)

    def preview(self) -> Snapshot:
        """What `change_tree` would change."""
        with self._merged() as (transaction, _):
            return transaction.snapshot()

    def change_tree(
        self, if_unmoved: Callable[[], bool] | None = None, ref_move: RefMove | None = None, *, is_verified: bool | None
    ) -> None:
        """`is_verified` says whether verify has just passed on the result. With None, the caller keeps the records."""
        with self._merged() as (transaction, merging):
            landings = []
            if is_verified is not None:
                landings = [self._landing(state, merging, is_verified=is_verified) for state in self.states]
            if if_unmoved is not None and not if_unmoved():
                raise TreeMoved
            for state, (folder, work) in zip(self.states, self.works.items(), strict=True):
                self.warn_of(state, protect_uncommitted(self.source, folder, work, transaction.paths))
            with signals_held():
                with transaction.committing(ref_move):
                    for task in merging.tasks:
                        task.record()
                self._report(transaction, merging)
                self.outcome.verified = bool(landings) and all(landing.verified for landing, _ in landings)
                for state, task, (landing, warnings) in zip(self.states, merging.tasks, landings, strict=False):
                    self.warn_of(state, warnings)
                    self._save(state, landing, applied=not task.conflicts)

    def _report(self, transaction: Transaction, merging: Merging) -> None:
        self.outcome.applied = transaction.paths
        self.outcome.conflicts = merging.conflicts
        if unmarked := sorted(set().union(*(task.unmarked for task in merging.tasks))):
            template = "No markers can show the conflict in {names}. Yours stays; the task's is in its worktree."
            self.outcome.warn(note("conflict_unmarked", template, names=some(unmarked)))

    @contextmanager
    def _merged(self) -> Iterator[tuple[Transaction, Merging]]:
        """Stages the merge, for the block to commit or to drop. Unless markers are wanted, a conflict is refused."""
        self.outcome.warn(*recover_apply(self.root, locked=True))
        checks.check_unused(self.states[0].folder, self.source)
        staging = staging_folder(self.root)
        with Transaction(self.source, staging, " ".join(self.outcome.tasks)) as transaction:
            shield_from_git_clean(staging)
            merging = Merging(transaction, three_way=self._three_way)
            for folder, work in self.works.items():
                merging.add(folder, work)
            if merging.conflicts and not self._three_way:
                for task in merging.tasks:
                    task.record_refusal()
                raise merging.refusal()
            merging.add_rewrites(self.rewrites)
            yield transaction, merging

    def _landing(self, state: TaskState, merging: Merging, *, is_verified: bool) -> tuple[Landing, list[Note]]:
        """How the task is about to land, and the warnings that go with that."""
        by_others = set(self.rewrites.paths)
        for task in merging.tasks:
            if task.id != state.folder.id:
                by_others |= task.written
        landing, unseen = checks.landing_of(state, self.works[state.folder.path], by_others)
        if is_verified:
            landing.verified = state.readable().attempt.verify is not None
        elif merging.conflicts:
            landing.verified = False
        return landing, checks.warnings_of_tree(state, [] if is_verified else unseen)

    def _save(self, state: TaskState, landing: Landing, *, applied: bool) -> None:
        task = state.readable()
        if not state.final:
            return
        # An apply that had nothing to bring leaves what is known of the one that brought the work.
        if self.outcome.applied or landing.verified or not task.applied:
            task.attempt.landing = landing
        task.applied = applied
        try:
            save_task(state.folder, task)
        except OSError as error:
            template = "The task's record cannot say that it was applied: {cause}."
            self.warn_of(state, [note("record_not_saved", template, cause=error.strerror)])


def apply_ended(folder: TaskFolder, task: Task, work: Work, *, if_unmoved: Callable[[], bool] | None = None) -> Applied:
    """Applies `work` for the task's own launcher, which keeps the record.

    `if_unmoved` is asked under the lock, just before the tree is changed. If it says no, this raises `TreeMoved`.
    """
    state = TaskState(folder, task, active=False)
    with FolderLock(runs_folder(folder.root)), refusing_failure(folder):
        checks.check_applicable(state)
        checks.check_in_scope(folder, task, work)
        applying = Applying([state], [work])
        applying.warn_of(state, checks.warnings_of_work(folder, task, work))
        applying.change_tree(if_unmoved, is_verified=None)
    return applying.outcome


@contextmanager
def refusing_failure(folder: TaskFolder) -> Iterator[None]:
    hint = f"Nothing was changed. Fix the cause and retry, or copy the files from {folder.own_tree}."
    with refusing("apply_failed", "apply the changes", hint, ScopeCheckError):
        try:
            yield
        except GitError as error:
            # Git has no number for the cause, and often does not name it either.
            if os.strerror(errno.ENOSPC) in str(error) or _is_full(folder.root):
                raise OSError(errno.ENOSPC, str(error)) from error
            raise


def _is_full(path: str) -> bool:
    disk = os.statvfs(path)
    return disk.f_blocks > 0 and disk.f_bavail == 0
