"""Admitting a new task."""

import os
import time

from csa.errors import Refusal
from csa.launcher.job import Job
from csa.model import DEFAULT_PROVIDER, Mode
from csa.providers import load_provider
from csa.record import Record
from csa.review import PRESET
from csa.run import FORMAT_VERSION, Place, Task
from csa.store.files import make_private_folder, remove
from csa.store.layout import Location, TaskFolder, find_task, is_task_id, runs_folder
from csa.tasks.admission import (
    Launched,
    admitting,
    check_caller,
    check_machine,
    launch,
    record_attempt,
    refusing_unwritable,
)
from csa.tasks.inputs import checked_prompt, checked_schema
from csa.tasks.options import Wishes, plan_attempt
from csa.tasks.trees import discard_tree, point_to_home, worktree_home

# A task is put together under this name, which is no task id, and then renamed, so it never shows half made.
STAGING = ".new"


class NewTask(Record):
    """With no `schema`, a review gets the preset unless `prose` is set."""

    task_id: str
    wishes: Wishes
    provider: str = DEFAULT_PROVIDER
    place: Place = Place.SHARED
    include_dirty: bool = False
    schema: dict[str, object] | None = None
    prose: bool = False


def fresh_id(prefix: str) -> str:
    return f"{prefix}-{time.strftime('%m%d-%H%M')}-{os.urandom(3).hex()}"


def plan_task(location: Location, new: NewTask) -> tuple[Task, str]:
    """Checks all that can be checked without writing. Returns the task and its provider's program."""
    check_caller(location.root, location.tree)
    _check_names(location, new)
    provider = load_provider(new.provider)
    attempt = plan_attempt(new.wishes, None, location, provider)
    preset = PRESET if attempt.mode is Mode.REVIEW and not new.prose else None
    task = Task(
        version=FORMAT_VERSION,
        task=new.task_id,
        provider=new.provider,
        attempts=[attempt],
        place=new.place,
        source=os.path.relpath(location.tree, location.root),
        subdir=os.path.relpath(location.cwd, location.tree),
        include_dirty=new.include_dirty,
        tree_ready=new.place is not Place.WORKTREE,
        schema=preset if new.schema is None else checked_schema(new.schema),
    )
    _check_unused(location, task)
    if new.wishes.setup is not None and new.place is Place.SHARED:
        raise Refusal("bad_option", "--setup prepares a new worktree, and this task has none.", "Add --worktree.")
    return task, check_machine(TaskFolder(location.root, task.provider, task.task), task, provider)


def start(location: Location, new: NewTask, prompt: str, *, attached: bool) -> Launched:
    task, program = plan_task(location, new)
    return admit(location, task, program, checked_prompt(prompt), attached=attached)


def admit(
    location: Location, task: Task, program: str, prompt: str, *, attached: bool, review_folder: str | None = None
) -> Launched:
    folder = TaskFolder(location.root, task.provider, task.task)
    staging = TaskFolder(location.root, task.provider, STAGING)

    def roll_back() -> None:
        discard_tree(folder, task)
        remove_task_folder(folder)

    with refusing_unwritable(location.root):
        with admitting(folder, task):
            _check_unused(location, task)
            remove(staging.path)
            try:
                make_private_folder(staging.path)
                if review_folder is not None:
                    os.rename(review_folder, staging.review)
                if home := _home_of(location, task):
                    point_to_home(staging, home)
                lock, inbox = record_attempt(staging, task, prompt)
                os.rename(staging.path, folder.path)
            finally:
                remove(staging.path)
        # Made anew, now that the place of its tree can be read.
        folder = TaskFolder(location.root, task.provider, task.task)
        return launch(folder, Job(location.root, task, program, prompt, prompt, lock, inbox, attached), roll_back)


def remove_task_folder(folder: TaskFolder) -> None:
    """Renamed first, so that no reader sees a task with half of its files."""
    doomed = TaskFolder(folder.root, folder.provider, f".gone-{os.urandom(4).hex()}")
    os.rename(folder.path, doomed.path)
    remove(doomed.path)


def _check_names(location: Location, new: NewTask) -> None:
    if not is_task_id(new.task_id):
        hint = "Use up to 64 lower-case letters, digits and dashes, not starting with a dash."
        raise Refusal("bad_task_id", f"{new.task_id!r} is not a task id.", hint)
    if new.include_dirty and new.place is Place.SHARED:
        hint = "Add --worktree. A run in your own tree already sees your uncommitted changes."
        raise Refusal("bad_option", "--include-dirty seeds a worktree, and this task has none.", hint)


def _home_of(location: Location, task: Task) -> str | None:
    """The folder for the task's own tree, if the config puts that outside the repository."""
    if task.place is Place.SHARED or task.attempt.worktree_root is None:
        return None
    return worktree_home(location.root, task.attempt.worktree_root)


def _check_unused(location: Location, task: Task) -> None:
    task_id = task.task
    try:
        if task.place is Place.WORKTREE:
            from csa.repo.worktree import check_worktree_possible

            home = _home_of(location, task) or f"{runs_folder(location.root)}/wt"
            check_worktree_possible(location.tree, f"{home}/{task_id}", task.branch)
    finally:
        # Checked last, and in place of the other refusal: a start that won a race has made the branch too.
        if find_task(location.root, task_id):
            hint = f"Continue it with `csa resume --task {task_id}`, or choose a new id."
            raise Refusal("task_exists", f"The task id {task_id} is taken.", hint)
