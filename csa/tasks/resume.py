"""Admitting another attempt at a task that has ended."""

import os
from contextlib import suppress

from csa import prompts
from csa.changes.baseline import ScopeCheckError
from csa.errors import Refusal
from csa.git.run import GitError
from csa.launcher.job import Job
from csa.prompts import CONTINUE
from csa.providers.base import Provider
from csa.store import inbox
from csa.store.layout import Location, TaskFolder
from csa.store.locks import FolderLock
from csa.store.records import load_answer, said_in, save_task
from csa.system.files import remove_tree
from csa.system.text import some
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
from csa.tasks.delegate import do_without_sandbox
from csa.tasks.handover import with_findings
from csa.tasks.options import AttemptPlan, plan_attempt, schema_of
from csa.tasks.reconcile import TaskState, read, require
from csa.tasks.trees import follow_repository
from csa.types.findings import PRESET, is_approval, verdict_of
from csa.types.notes import call, note
from csa.types.options import Mode
from csa.types.status import Reason
from csa.types.task import Place, Task
from csa.worktrees.lifecycle import is_worktree
from csa.worktrees.moves import find_moves


def resume(
    root: str, task_id: str, choices: Choices, prompt: str | None, *, attached: bool, has_worker: bool = True
) -> Launched:
    """Starts the next attempt. With no prompt, the worker is told to continue."""
    check_caller(root, root)
    state = require(root, task_id, insist=True)
    folder, before = state.folder, _ended(state)
    plan = _plan(folder, before, choices)
    task = _extended(before, plan)
    task.attempt.has_worker = has_worker
    refuse_worktree_flags(task, choices)
    if task.delegated and before.attempt.sandbox and not task.attempt.sandbox:
        do_without_sandbox(task.attempt, choices, plan.provider, "it is switched off")
    program = check_machine(folder, task, plan.provider)
    _warn_of_changed_target(folder, task)
    prompt = with_findings(root, plan.call, CONTINUE if prompt is None else prompt)
    if has_worker:
        _warn_of_moves(folder, task)
        text = first_message(folder, task, prompt, plan.provider, new_session=plan.call.new_session)
    else:
        prompt = text = ""

    def roll_back() -> None:
        save_task(folder, before)
        inbox.destroy(folder)
        remove_tree(folder.attempt(task.attempt.number))

    with refusing_unwritable(root):
        with admitting(folder, task), FolderLock(folder.path):
            now = read(folder)
            if now is None or now.task != before:
                raise _still_running(task_id)
            lock, inbox_end = record_attempt(folder, task, prompt)
        job = Job(root, task, program, prompt, text, lock, inbox_end, attached)
        return launch(folder, job, roll_back, may_fork=choices.may_fork)


def _warn_of_changed_target(folder: TaskFolder, task: Task) -> None:
    if task.subject is None:
        return
    from csa.tasks.review import has_target_changed

    if has_target_changed(folder, task):
        text = (
            "What this review looked at has changed since, and it still sees the old snapshot. "
            "To review it as it is now, run {0}."
        )
        task.attempt.warn(note("target_changed", text, call("review", "--again", task.task)))


def _warn_of_moves(folder: TaskFolder, task: Task) -> None:
    """With --apply the task catches up as it lands."""
    if task.place is not Place.WORKTREE or not task.tree_ready or task.attempt.catches_up or task.attempt.apply:
        return
    with suppress(ScopeCheckError, GitError):
        if moves := find_moves(folder.source(task), folder.path, folder.own_tree).paths:
            text = (
                "Your tree has moved since the task began, in {names}, and the task does not see that. {0} catches up."
            )
            task.attempt.warn(
                note("tree_moved", text, call("resume", "--task", task.task, "--update"), names=some(moves))
            )


def _still_running(task_id: str) -> Refusal:
    hint = f"Wait with `csa status --task {task_id} --wait 540`, steer it with `csa send`, or `csa cancel` it."
    return Refusal("task_running", f"The task {task_id} is still running.", hint)


def _ended(state: TaskState) -> Task:
    if state.active:
        raise _still_running(state.folder.id)
    task = state.readable()
    if not state.final:
        raise Refusal("not_writable", task.attempt.error or "", "Free some disk space, or fix the folder's rights.")
    _check_tree(state.folder, task)
    return task


def _check_tree(folder: TaskFolder, task: Task) -> None:
    if task.place is Place.SHARED:
        needed = folder.workdir(task)
    elif task.place is Place.WORKTREE and task.tree_ready:
        needed = folder.own_tree
        follow_repository(folder)
    else:
        needed = folder.source(task)
    if not os.path.isdir(needed) or (needed == folder.own_tree and not is_worktree(needed)):
        hint = f"Start a new task. `csa clean --task {folder.id}` removes this one."
        raise Refusal("workdir_gone", f"The task's working folder {needed} is gone.", hint)


def _plan(folder: TaskFolder, before: Task, choices: Choices) -> AttemptPlan:
    if before.place is Place.SNAPSHOT and choices.said.get("mode") is Mode.WRITE:
        hint = "Start a task with `--mode write` to make the changes."
        raise Refusal("bad_option", "A review works on a snapshot, so its edits would be thrown away.", hint)
    tree = folder.source(before)
    if before.place is Place.WORKTREE and before.tree_ready:
        tree = folder.own_tree
    return plan_attempt(choices, before, Location(folder.root, tree, os.path.normpath(f"{tree}/{before.subdir}")))


def _extended(before: Task, plan: AttemptPlan) -> Task:
    """The task with the new attempt added."""
    attempt = plan.attempt
    attempt.accepts_changes = plan.call.accept_changes
    grants = list(before.grants) if plan.call.grants else []
    schema = before.schema
    if attempt.mode is not before.attempt.mode and schema in (None, PRESET):
        schema = PRESET if attempt.mode is Mode.REVIEW else None
    schema = schema_of(plan.call, schema)
    return before.copy(attempts=[*before.attempts, attempt], grants=grants, schema=schema, applied=False)


def first_message(folder: TaskFolder, task: Task, prompt: str, provider: Provider, *, new_session: bool) -> str:
    """The first message of the new attempt: what the worker may have missed, and then the prompt.

    It also clears the task's session if a new one has to start.
    """
    earlier = task.attempts[:-1]
    # The last attempt in which the model replied.
    answered = max((attempt.number for attempt in earlier if attempt.answered), default=0)
    # A later one with no worker has checked the tree since.
    checked = max((attempt.number for attempt in earlier if attempt.answered or not attempt.has_worker), default=0)
    has_session = task.session_id is not None and (answered or provider.has_session(task.session_id))
    if new_session or not has_session:
        task.session_id = None
        why = "As asked," if new_session else "The last attempt ended before its session existed, so"
        text = "{why} this attempt has a new session, which was sent the earlier prompts too."
        task.attempt.warn(note("new_session", text, why=why))
        unheard = [text for attempt in earlier for text in said_in(folder, attempt.number)]
    else:
        unheard = [text for attempt in earlier[answered:] for text in said_in(folder, attempt.number)]
        if answered and earlier[answered - 1].reason is not None:
            # A message waits for the worker's current step, which that attempt may not have finished.
            unheard.insert(0, said_in(folder, answered)[1])
        if any(unheard):
            warning = "The worker may have missed an earlier prompt or message, so it was sent again."
            task.attempt.warn(note("sent_again", warning))
    return "\n\n".join(filter(None, [*unheard, _unseen_failure(folder, task, checked), prompt]))


def _unseen_failure(folder: TaskFolder, task: Task, number: int) -> str | None:
    """What `--verify` or the reviewer found after the worker's last word."""
    answer = load_answer(folder.attempt(number))
    if answer is None:
        return None
    if task.attempts[number - 1].reason is Reason.UNPROVEN:
        return prompts.unproven_feedback(task.attempts[number - 1].error or "")
    if answer.verify is not None and not answer.verify.ok:
        return prompts.verify_feedback(answer.verify)
    if verdict_of(answer.review) and not is_approval(answer.review):
        return prompts.review_feedback(answer.review)
    return None
