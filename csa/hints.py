"""The command to run next, for every way that an attempt can end."""

import shlex

from csa.scope import is_git_itself, is_internal
from csa.system.text import count
from csa.types.notes import Note
from csa.types.options import Mode
from csa.types.status import Reason, Status
from csa.types.task import Answer, Place, Task

_RETRY = "{resume} -m Continue."
BY_REASON = {
    Reason.MAX_TURNS: "Give it more turns: `{resume} --max-turns {turns} -m Continue.`",
    Reason.BUDGET: "Give it more to spend: `{resume} --budget-usd {budget:g} -m Continue.`",
    Reason.AUTH: f"{{login}} Then run `{_RETRY}`",
    Reason.RATE_LIMIT: f"Once the limit resets, run `{_RETRY}` With --wait-for-reset, csa waits for that.",
    Reason.MODEL_NOT_FOUND: "Name a model that this provider has: `{resume} --model MODEL -m Continue.`",
    Reason.REFUSED: "Waiting will not help. Start a task in other words, or run `{resume} --model MODEL -m Continue.`",
    Reason.BILLING: f"Add credit to the account or raise its spending limit, then run `{_RETRY}`",
    Reason.CONTEXT_FULL: (
        "Drop the history with `{resume} --new-session -m Continue.` If the prompt itself is too long, "
        "start a task with a shorter one."
    ),
    Reason.API_ERROR: f"Once the API can be reached, run `{_RETRY}`",
    Reason.NO_RESULT: f"See `csa logs --task {{task}}`, then run `{_RETRY}`",
    Reason.NO_STRUCTURED_OUTPUT: "Ask again: `{resume} -m 'Give your answer as the structured output.'`",
    Reason.SESSION_LOST: "Send the task's prompts to a new session: `{resume} --new-session -m Continue.`",
    Reason.SPAWN_FAILED: f"Run `csa doctor --provider {{provider}}` and fix what it finds, then run `{_RETRY}`",
    Reason.SETUP_FAILED: f"Fix the --setup command, whose output is in `error` and in setup.log, then run `{_RETRY}`",
    Reason.VERIFY_FAILED: "`{resume}` shows the worker the failure, and has it try again.",
    Reason.VERIFY_CHANGED_WORK: "Give a --verify that leaves the work alone: `{resume} --verify CMD`",
    Reason.UNPROVEN: "`{resume}` asks the worker for a test that needs the change. Or run `{resume} --no-prove`",
    Reason.REVIEW_REJECTED: "`{resume}` shows the worker the findings, and has it try again.",
    Reason.NOT_DONE: "Read what is left in `csa result --task {task}`, then run `{resume} -m 'WHAT IT NEEDS'`",
    Reason.NO_CHANGES: "Read why in `csa result --task {task}`, then run `{resume} -m 'WHAT TO CHANGE'`",
    Reason.SCOPE_CHECK_FAILED: "Inspect the tree yourself, then run `{resume} --accept-changes -m Continue.`",
    Reason.DISK_FULL: f"Free some disk space, then run `{_RETRY}`",
    Reason.WORKER_ERROR: f"See `csa logs --task {{task}}` and stderr.log in `attempt_dir`, then run `{_RETRY}`",
    Reason.DEADLINE: "Give it more time, or a narrower prompt: `{resume} --timeout-min {timeout:g} -m Continue.`",
    Reason.STALLED: "Run `{resume} --idle-min {idle:g} -m Continue.`",
    Reason.CANCELLED: f"To carry on after all, run `{_RETRY}`",
    Reason.LAUNCHER_LOST: f"Run `{_RETRY}`",
    Reason.LAUNCHER_SIGNALLED: f"Run `{_RETRY}`",
    Reason.WORKER_DIED: f"Run `{_RETRY}`",
}
MAX_GRANTS_NAMED = 5
MAX_GRANT_LENGTH = 120
_MAY_BE_ANOTHERS = "In a shared tree or git folder csa cannot tell who made a change, so it may not be the worker's."


def ending_hint(task: Task, answer: Answer, login_hint: str, sandbox_hint: str | None, advice: Note | None) -> str:
    """The record's `hint`. `advice` replaces the reason's usual hint, where the fault knew better."""
    attempt = task.attempt
    resume = f"csa resume --task {task.task}"
    parts = [_denials(task, answer, resume), sandbox_hint]
    if attempt.out_of_scope_total:
        parts.insert(0, _violation(task, resume))
    if attempt.reason is not None and advice is not None:
        parts.append(advice.text)
    elif attempt.reason is not None:
        template = BY_REASON[attempt.reason]
        # Each hint suggests twice the cap that was reached.
        hint = template.format(
            resume=resume,
            task=task.task,
            provider=task.provider,
            login=login_hint,
            turns=2 * attempt.caps.max_turns,
            budget=2 * attempt.caps.budget_usd,
            timeout=2 * attempt.caps.timeout_min,
            idle=2 * attempt.caps.idle_min,
        )
        parts.append(hint)
    elif attempt.status is Status.COMPLETE:
        parts.append(_take_the_work(task))
    return " ".join(part for part in parts if part)


def _violation(task: Task, resume: str) -> str:
    attempt = task.attempt
    remedies = []
    if task.place is not Place.SNAPSHOT:
        remedies.append("undo the changes")
        if not any(map(is_git_itself, attempt.out_of_scope)):
            widen = "--scope PATH" if attempt.mode is Mode.WRITE else "--mode write --scope PATH"
            remedies.append(f"allow them with `{resume} {widen} -m Continue.`")
    remedies.append(f"waive them with `{resume} --accept-changes -m Continue.`")
    hint = f"Nothing was reverted: see `csa diff --task {task.task}`. To go on, {', or '.join(remedies)}"
    # A worktree shares its hooks and config with the main tree.
    if task.place is Place.SHARED or any(map(is_internal, attempt.out_of_scope)):
        return f"{_MAY_BE_ANOTHERS} {hint}"
    return hint


def _denials(task: Task, answer: Answer, resume: str) -> str | None:
    if not task.attempt.denials:
        return None
    lead = f"csa denied {count(task.attempt.denials, 'tool call')}"
    if task.attempt.mode is Mode.WRITE and not task.attempt.changed_total:
        lead += " and nothing changed"
    grants = []
    for denial in answer.denial_details:
        flags = shlex.join(denial.flags)
        if 0 < len(flags) < MAX_GRANT_LENGTH and flags not in grants:
            grants.append(flags)
    if not grants:
        return f"{lead}."
    return f"{lead}. To allow: `{resume} {' '.join(grants[:MAX_GRANTS_NAMED])} -m Continue.`"


def _take_the_work(task: Task) -> str:
    if task.place is Place.WORKTREE and task.attempt.mode is Mode.WRITE:
        return f"Read `csa diff --task {task.task}`, then take the work with `csa apply --task {task.task}`."
    if task.attempt.changed_total:
        return f"Read `csa result --task {task.task}` and `csa diff --task {task.task}`."
    return f"Read `csa result --task {task.task}`."
