"""Admitting a new task."""

import os
import time

from csa.changes.head import head_branch
from csa.errors import Refusal
from csa.launcher.job import Job
from csa.store.homes import unlink_tree
from csa.store.layout import Location, TaskFolder, find_task, is_task_id, runs_folder
from csa.system.files import make_private_folder, remove_tree
from csa.system.text import first_line
from csa.tasks.admission import (
    Launched,
    admitting,
    check_caller,
    check_machine,
    launch,
    record_attempt,
    refuse_worktree_flags,
    refusing_unwritable,
)
from csa.tasks.choices import Choices
from csa.tasks.homes import choose_home, settle_in
from csa.tasks.inputs import checked_prompt
from csa.tasks.options import plan_attempt, schema_of
from csa.tasks.packagers import packager_warnings
from csa.tasks.throwaway import remove_abandoned
from csa.tasks.trees import discard_tree
from csa.types.findings import PRESET
from csa.types.options import CallOptions, Mode
from csa.types.record import Record
from csa.types.task import FORMAT_VERSION, Place, Task

# A task is put together under this name, which is no task id, and then renamed, so it never shows half made.
STAGING = ".new"


class NewTask(Record):
    """A task that has passed every check that needs no writing."""

    task: Task
    call: CallOptions
    # The provider's program.
    program: str
    may_fork: bool
    # The folder outside the repository for the task's tree.
    home: str | None


def fresh_id(prefix: str) -> str:
    return f"{prefix}-{time.strftime('%m%d-%H%M')}-{os.urandom(3).hex()}"


def plan_task(location: Location, task_id: str, choices: Choices) -> NewTask:
    check_caller(location.root, location.tree)
    if not is_task_id(task_id):
        hint = "Use up to 64 lower-case letters, digits and dashes, not starting with a dash."
        raise Refusal("bad_task_id", f"{task_id!r} is not a task id.", hint)
    plan = plan_attempt(choices, None, location)
    place = _place(choices, plan.call)
    task = Task(
        version=FORMAT_VERSION,
        task=task_id,
        provider=plan.call.provider,
        attempts=[plan.attempt],
        place=place,
        source=os.path.relpath(location.tree, location.root),
        subdir=os.path.relpath(location.cwd, location.tree),
        include_dirty=plan.call.include_dirty and place is Place.WORKTREE,
        source_branch=head_branch(location.tree),
        tree_ready=place is not Place.WORKTREE,
        schema=schema_of(plan.call, PRESET if plan.attempt.mode is Mode.REVIEW else None),
    )
    refuse_worktree_flags(task, choices)
    home = choose_home(location.root, task, prefers_outside=choices.verb != "start")
    _check_unused(location, task, home)
    for warning in packager_warnings(location.root):
        task.attempt.warn(warning)
    program = check_machine(TaskFolder(location.root, task.provider, task.task), task, plan.provider)
    return NewTask(task, plan.call, program, choices.may_fork, home)


def start(location: Location, task_id: str, choices: Choices, prompt: str, *, attached: bool) -> Launched:
    return admit(location, plan_task(location, task_id, choices), checked_prompt(prompt), attached=attached)


def admit(
    location: Location, new: NewTask, prompt: str, *, attached: bool, review_folder: str | None = None
) -> Launched:
    task, program = new.task, new.program
    task.title = task.title or first_line(prompt)
    folder = TaskFolder(location.root, task.provider, task.task)
    staging = TaskFolder(location.root, task.provider, STAGING)

    def roll_back() -> None:
        discard_tree(folder, task)
        remove_task_folder(folder)

    with refusing_unwritable(location.root):
        remove_abandoned(location.root)
        with admitting(folder, task):
            _check_id_free(location.root, task.task)
            unlink_tree(folder)
            remove_tree(staging.path)
            try:
                make_private_folder(staging.path)
                if review_folder is not None:
                    os.rename(review_folder, staging.review)
                settle_in(staging, task, new.home)
                lock, inbox = record_attempt(staging, task, prompt)
                os.rename(staging.path, folder.path)
            finally:
                remove_tree(staging.path)
        # Made anew, now that the place of its tree can be read.
        folder = TaskFolder(location.root, task.provider, task.task)
        job = Job(location.root, task, program, prompt, prompt, lock, inbox, attached)
        return launch(folder, job, roll_back, may_fork=new.may_fork)


def remove_task_folder(folder: TaskFolder) -> None:
    """Renamed first, so that no reader sees a task with half of its files."""
    doomed = TaskFolder(folder.root, folder.provider, f".gone-{os.urandom(4).hex()}")
    os.rename(folder.path, doomed.path)
    remove_tree(doomed.path)


def _place(choices: Choices, call: CallOptions) -> Place:
    if choices.verb == "review":
        return Place.SNAPSHOT
    if call.worktree:
        return Place.WORKTREE
    return Place.SHARED


def _check_unused(location: Location, task: Task, home: str | None) -> None:
    try:
        if task.place is Place.WORKTREE:
            from csa.worktrees.lifecycle import check_worktree_possible

            parent = home or f"{runs_folder(location.root)}/wt"
            check_worktree_possible(location.tree, f"{parent}/{task.task}", task.branch)
    finally:
        # Checked last, and in place of the other refusal: a start that won a race has made the branch too.
        _check_id_free(location.root, task.task)


def _check_id_free(root: str, task_id: str) -> None:
    if find_task(root, task_id):
        hint = f"Continue it with `csa resume --task {task_id}`, or choose a new id."
        raise Refusal("task_exists", f"The task id {task_id} is taken.", hint)
