"""The steps that `start` and `resume` share, from the last checks to a running launcher."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from csa.errors import Refusal
from csa.git.run import exclude_runs_folder, refusing, require_own_runs, require_repository
from csa.launcher.job import Job, brief_for
from csa.providers import load_provider
from csa.providers.base import Provider
from csa.providers.find_program import require_program
from csa.store import inbox, index, locks
from csa.store.folders import locked_runs_folder
from csa.store.layout import PROMPT, TaskFolder, runs_folder
from csa.store.records import save_task
from csa.system.files import FULL_DISK, LIMITS, RAISE_LIMITS, make_private_folder, remove_tree, write_atomically
from csa.tasks.choices import Choices
from csa.tasks.guards import refuse_in_codex_sandbox, refuse_inside_run
from csa.tasks.launcher_process import LauncherProcess, start_launcher
from csa.tasks.listing import TaskListing
from csa.tasks.trees import check_one_writer, overlap_notes, prepare_tree
from csa.types.findings import PRESET
from csa.types.options import TABLE, Options
from csa.types.record import Record
from csa.types.task import Place, Task


class Launched(Record):
    """An attempt that has a launcher. An attached one stops when `launcher` is dropped."""

    folder: TaskFolder
    number: int
    launcher: LauncherProcess
    # As it was when it was launched.
    task: Task


def check_caller(root: str, tree: str) -> None:
    refuse_inside_run()
    refuse_in_codex_sandbox()
    require_repository(tree)
    require_own_runs(root)


def refuse_worktree_flags(task: Task, choices: Choices) -> None:
    """Refuses a flag that needs a worktree where there is none, and drops a config's reviewer there."""
    if task.place is Place.WORKTREE:
        return
    needing = ["reviewer", "apply"]
    if task.place is Place.SHARED:
        needing += ["include_dirty", "setup", "prove", "gathers_evidence"]
    for name in needing:
        if choices.said.get(name):
            hint = "Start a task with --worktree. One in your own tree works on your files as they are."
            raise Refusal("bad_option", f"{TABLE[name].flag} is for a worktree, and this task has none.", hint)
    task.attempt.reviewer, task.attempt.prove = None, False


def check_machine(folder: TaskFolder, task: Task, provider: Provider) -> str:
    """Refuses a task that this machine cannot run. Returns the provider's program."""
    if task.attempt.sandbox:
        from csa.sandbox.probe import require_support

        require_support(allow_network=task.attempt.allow_network)
    if not task.attempt.has_worker:
        return ""
    provider.check(task.attempt, task.schema)
    # A tree that is yet to be made is judged by the one that it will be made from.
    planned = task
    if not os.path.isdir(folder.tree(task)):
        planned = task.copy(place=Place.SHARED)
    brief = brief_for(folder, planned, task.attempt.number)
    provider.check_project(brief)
    if task.attempt.wake:
        from csa.providers.codex.wake import require_wakeable

        require_wakeable(task.attempt.thread)
    if task.attempt.reviewer is not None:
        reviewer = load_provider(task.attempt.reviewer)
        reviewer.check(Options(), PRESET)
        reviewer.check_project(brief.copy(options=Options()))
        require_program(reviewer)
    return require_program(provider)


@contextmanager
def refusing_unwritable(root: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in FULL_DISK:
            raise Refusal("disk_full", f"The disk that holds {root} is full.", "Free some space.") from None
        message = f"csa cannot write its files: {error}."
        if error.errno in LIMITS:
            raise Refusal("resource_limit", message, RAISE_LIMITS) from None
        raise Refusal("not_writable", message, f"Make {runs_folder(root)} a folder that you can write.") from None


@contextmanager
def admitting(folder: TaskFolder, task: Task) -> Iterator[None]:
    """Holds the repository's lock, having checked that the task may run beside those that are active."""
    # Finishing a lost task is slow, so that happens before the lock is taken.
    TaskListing(folder.root).remember()
    with locked_runs_folder(folder.root):
        exclude_runs_folder(folder.root)
        others = [state for state in TaskListing(folder.root).active if state.folder.id != folder.id]
        check_one_writer(folder, task, others)
        for warning in overlap_notes(task, others):
            task.attempt.warn(warning)
        index.forget(folder)
        yield


def record_attempt(folder: TaskFolder, task: Task, prompt: str) -> tuple[int, int]:
    """Stores the new attempt as running. Returns the descriptors of the task's lock and inbox."""
    path = folder.attempt(task.attempt.number)
    task.attempt.started_at = time.time()
    remove_tree(path)
    make_private_folder(path)
    write_atomically(f"{path}/{PROMPT}", prompt.encode(), durable=False)
    inbox_end = inbox.create(folder)
    try:
        # The record comes first, or the last attempt's ending would show as running for a moment.
        save_task(folder, task)
        return locks.hold(folder.lock), inbox_end
    except BaseException:
        os.close(inbox_end)
        raise


def launch(folder: TaskFolder, job: Job, roll_back: Callable[[], None], *, may_fork: bool) -> Launched:
    job.deadline = time.monotonic() + job.task.attempt.caps.timeout_min * 60
    job.has_fresh_origin = not job.task.tree_ready and job.task.attempt.setup is None
    try:
        # With no tree by the deadline, the launcher has only to record that.
        has_tree = prepare_tree(folder, job.task, job.deadline)
        if has_tree and (job.task.place is Place.WORKTREE or job.task.runs_commands):
            from csa.borrowing.plan import arrange_environment

            with refusing("git_failed", "look for the dependencies", "Run `git status`, and fix what it reports."):
                job.has_view = arrange_environment(folder, job.task, may_fork=may_fork)
    except BaseException:
        try:
            roll_back()
        finally:
            os.close(job.inbox)
            locks.release(job.lock)
        raise
    launcher = start_launcher(folder, job, may_fork=may_fork)
    return Launched(folder, job.task.attempt.number, launcher, job.task)
