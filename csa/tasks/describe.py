"""A task as the JSON object that every verb prints."""

import os
import time

from csa.store.layout import STREAM
from csa.store.records import ChangesFile, load_answer, load_changes
from csa.system.process import can_see, is_alive
from csa.system.text import clip_all
from csa.tasks.cost import total_cost
from csa.tasks.merged import is_applied
from csa.tasks.reconcile import TaskState, damaged_hint
from csa.types.findings import AGAIN, PRESET, number_findings
from csa.types.notes import Note, from_text, note, text_of
from csa.types.status import Status
from csa.types.task import Answer, Attempt, Phase, Place, Task

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from csa.worktrees.work import Work

    Description = dict[str, Any]

PATHS_IN_RESULT = 200
DENIALS_IN_RESULT = 25
IGNORED_IN_RESULT = 20
MAX_FOREIGN = 10
STALE_WARNING = "The worktree has changed since --verify passed, so the pass says nothing of it as it is now."
# Releases before 0.3 stored only text. This is how those of their notes began whose codes matter.
_RELEASED_CODES = {"The work was not applied.": "not_applied", "Read `csa result": "read_result"}
_FROM_ATTEMPT = (
    *("exit_code", "is_error", "num_turns", "model_resolved", "denials", "out_of_scope"),
    *("out_of_scope_total", "launcher_lost", "scopes", "permission_mode", "caps_not_in_force", "has_worker"),
)


def timestamp(moment: float | None) -> str | None:
    if moment is None:
        return None
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment))


def describe(state: TaskState) -> "Description":
    """The task's record, as `status` and `list` print it."""
    task, folder = state.task, state.folder
    if task is None:
        return _describe_damaged(state)
    attempt = task.attempt
    applied = is_applied(state)
    description: Description = {
        "task": folder.id,
        "provider": folder.provider,
        "mode": attempt.mode,
        "status": attempt.status,
        "reason": attempt.reason,
        "error": attempt.error,
        **_describe_hints(_hints_of(state, applied=applied)),
        "attempt": attempt.number,
        "session_id": task.session_id,
        "started_at": timestamp(attempt.started_at),
        "finished_at": timestamp(attempt.finished_at),
        "elapsed_s": _age(attempt.started_at, attempt.finished_at),
        **{name: getattr(attempt, name) for name in _FROM_ATTEMPT},
        **_describe_warnings(warnings_of(state, applied=applied)),
        "refused": [{**refusal.describe(), "text": refusal.text} for refusal in attempt.refused],
        "environment": {"how": attempt.environment.how, "folders": attempt.environment.folders[:PATHS_IN_RESULT]},
        "cost_usd": total_cost(task),
        "title": task.title,
        "rounds": attempt.round or int(attempt.prompted),
        "queued": state.active and attempt.phase is Phase.QUEUED,
        "landing": attempt.landing and attempt.landing.to_json(),
        "evidence": attempt.evidence and attempt.evidence.to_json(),
        "has_changes": any(earlier.changed_total for earlier in task.attempts),
        "applied": applied,
        "usage": attempt.usage,
        "paid_by": attempt.paid_by,
        "resets_at": timestamp(attempt.resets_at),
        "branch": task.branch if task.place is Place.WORKTREE else None,
        "workdir": folder.workdir(task),
        "run_dir": folder.path,
        "attempt_dir": state.attempt_folder,
    }
    if state.active:
        description.update(_describe_running(state, task), reason=None, error=None)
    return description


def _hints_of(state: TaskState, *, applied: bool) -> list[Note]:
    """What to do next. The stored hints date from the ending, when the work may have been still to apply."""
    task = state.task
    if task is None:
        return [from_text(damaged_hint(state), "damaged")]
    if state.active:
        return []
    attempt = task.attempt
    if applied and attempt.status is Status.COMPLETE:
        from csa.hints import after_applying

        return after_applying(task, attempt.hint_notes)
    if attempt.hint and not attempt.hint_notes:
        return [_released_note(attempt.hint)]
    return attempt.hint_notes


def next_steps(state: TaskState, *, applied: bool) -> list[Note]:
    """The hints for a front end that is showing the result, and in it what the sandbox refused."""
    shown = state.task.attempt.refused if state.task else []
    return [hint for hint in _hints_of(state, applied=applied) if hint.code != "read_result" and hint not in shown]


def warnings_of(state: TaskState, *, applied: bool) -> list[Note]:
    """The latest attempt's warnings that are still true."""
    if state.task is None:
        return []
    attempt = state.task.attempt
    stored = {warning.text: warning for warning in attempt.warning_notes}
    warnings = [stored.get(text) or _released_note(text) for text in attempt.warnings]
    if applied:
        return [warning for warning in warnings if warning.code != "not_applied"]
    return warnings


def describe_result(state: TaskState) -> "Description":
    """The record, and what the latest attempt delivered.

    What was denied and what changed come before the worker's own words, which may claim otherwise.
    """
    task = state.task
    answer, changes = Answer(), ChangesFile()
    if task is not None and not state.active:
        answer = load_answer(state.attempt_folder) or answer
        changes = load_changes(state.attempt_folder) or changes
    number_findings(answer.review)
    # An answer in the caller's own schema stays as it is.
    if task is not None and task.schema in (PRESET, AGAIN):
        number_findings(answer.structured_output)
    description = describe(state)
    verify = None
    if answer.verify is not None:
        verify = {**answer.verify.to_json(), "stale": is_stale(state)}
        del verify["work"]
        if verify["stale"]:
            warnings = warnings_of(state, applied=description["applied"])
            description.update(_describe_warnings([*warnings, note("stale", STALE_WARNING)]))
    denials = []
    for denial in answer.denial_details[:DENIALS_IN_RESULT]:
        denials.append({"tool": denial.tool, "input": denial.input, "hint": denial.hint, "by": denial.by})
    return {
        **description,
        "out_of_scope": changes.out_of_scope[:PATHS_IN_RESULT] or description["out_of_scope"],
        "denial_details": denials,
        "changed": changes.changed[:PATHS_IN_RESULT],
        "changed_total": len(changes.changed),
        "ignored_changes": changes.ignored_changes[:IGNORED_IN_RESULT],
        "ignored_changes_total": len(changes.ignored_changes),
        "delegated": task is not None and task.delegated,
        "verify": verify,
        "reviewer": task and task.attempt.reviewer,
        "review": answer.review,
        "structured_output": answer.structured_output,
        "result": answer.result,
    }


def is_stale(state: TaskState, work: "Work | None" = None) -> bool | None:
    """Whether the worktree's work has changed since `--verify` passed. None if that cannot be told.

    `work` saves a second look at the worktree, for a caller that has had one.
    """
    folder, task = state.folder, state.readable()
    verification = (load_answer(state.attempt_folder) or Answer()).verify
    if task.place is not Place.WORKTREE or verification is None or not verification.ok:
        return False
    if verification.work is None:
        return None
    if state.has_just_ended:
        # Its launcher's last look at the worktree is as good as another.
        return False
    from csa.changes.baseline import ScopeCheckError
    from csa.tasks.trees import follow_repository
    from csa.worktrees.work import work_of

    if work is None:
        follow_repository(folder)
        try:
            work = work_of(folder, task)
        except (OSError, ScopeCheckError):
            return None
    if work.tree is None:
        return None
    return work.digest != verification.work


def describe_pending(state: TaskState) -> "list[Description]":
    if state.task is None or not state.active:
        return []
    waiting = state.task.attempt.pending
    return [{"task": state.folder.id, **pending.request.to_json(), "why": pending.why} for pending in waiting]


def describe_foreign(states: list[TaskState]) -> "Description":
    """The fields that name other programs' run folders, if there are any."""
    if not states:
        return {}
    named = [{"task": state.folder.id, "error": state.error} for state in states[:MAX_FOREIGN]]
    return {"foreign": named, "foreign_total": len(states)}


def _released_note(text: str) -> Note:
    for beginning, code in _RELEASED_CODES.items():
        if text.startswith(beginning):
            return from_text(text, code)
    return from_text(text)


def _describe_hints(hints: list[Note]) -> "Description":
    return {"hint": text_of(hints) or None, "hint_notes": [hint.describe() for hint in hints]}


def _describe_warnings(warnings: list[Note]) -> "Description":
    return {"warnings": [each.text for each in warnings], "warning_notes": [each.describe() for each in warnings]}


def _age(since: float, until: float | None = None) -> float:
    if until is None:
        until = time.time()
    return round(max(0.0, until - since), 1)


def _phase_of(attempt: Attempt) -> Phase:
    # A launcher of release 0.1 records no phase.
    if attempt.phase is Phase.SETUP and attempt.prompted:
        return Phase.WORK
    return attempt.phase


def _describe_running(state: TaskState, task: Task) -> "Description":
    attempt = task.attempt
    worker, activity = attempt.worker, attempt.activity
    try:
        heard_at = os.stat(f"{state.attempt_folder}/{STREAM}").st_mtime
    except OSError:
        heard_at = attempt.started_at
    is_worker_alive: bool | None = is_alive(worker)
    if not is_worker_alive and not can_see(worker):
        is_worker_alive = None
    return {
        "phase": _phase_of(attempt),
        "pid": worker and worker.pid,
        "pgid": worker and worker.pid,
        "launcher_pid": attempt.launcher and attempt.launcher.pid,
        "worker_alive": is_worker_alive,
        "idle_s": _age(heard_at),
        "activity": activity and {"kind": activity.kind, "detail": activity.detail, "age_s": _age(activity.since)},
        "pending": clip_all(describe_pending(state), 200),
    }


def _describe_damaged(state: TaskState) -> "Description":
    """The usual fields, empty, for a task whose record cannot be read."""
    blank = describe(TaskState(state.folder, Task(0, "", "", [Attempt()]), active=False))
    return {
        **{key: [] if isinstance(value, list) else None for key, value in blank.items()},
        "task": state.folder.id,
        "provider": state.folder.provider,
        "status": state.status,
        "error": state.error,
        **_describe_hints(_hints_of(state, applied=False)),
        "run_dir": state.folder.path,
        "lock_held": state.active,
    }
