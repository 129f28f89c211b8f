"""What to do next, for every way that an attempt can end. Each hint is a note, made from the record alone."""

from csa.scope import is_git_itself, is_internal
from csa.system.text import count
from csa.types.findings import findings_of
from csa.types.notes import Call, Note, call, note
from csa.types.options import TABLE, Mode
from csa.types.permission import BY_RULE
from csa.types.status import Reason, Status
from csa.types.task import Answer, Denial, Held, Place, Task

# In these, {0} is the call of `resume` that `_resume_flags` completes.
BY_REASON = {
    Reason.MAX_TURNS: "Give it more turns: {0}.",
    Reason.BUDGET: "Give it more to spend: {0}.",
    Reason.AUTH: "{login} Then run {0}.",
    Reason.RATE_LIMIT: "Once the limit resets, run {0}. With --wait-for-reset, csa waits for that.",
    Reason.MODEL_NOT_FOUND: "Name a model that this provider has: {0}.",
    Reason.REFUSED: "Waiting will not help. Start a task in other words, or run {0}.",
    Reason.BILLING: "Add credit to the account or raise its spending limit, then run {0}.",
    Reason.CONTEXT_FULL: "Drop the history with {0}. If the prompt is too long, start a task with a shorter one.",
    Reason.API_ERROR: "Once the API can be reached, run {0}.",
    Reason.NO_RESULT: "See {1}, then run {0}.",
    Reason.NO_STRUCTURED_OUTPUT: "Ask again: {0}.",
    Reason.SESSION_LOST: "Send the task's prompts to a new session: {0}.",
    Reason.SPAWN_FAILED: "Run {1} and fix what it finds, then run {0}.",
    Reason.SETUP_FAILED: "Fix the --setup command, whose output is in `error` and in setup.log, then run {0}.",
    Reason.VERIFY_FAILED: "{0} shows the worker the failure, and has it try again.",
    Reason.VERIFY_CHANGED_WORK: "Give a --verify that leaves the work alone: {0}.",
    Reason.UNPROVEN: "{0} asks the worker for a test that needs the change. Or go without: {1}.",
    Reason.REVIEW_REJECTED: "{0} shows the worker the findings, and has it try again.",
    Reason.NOT_DONE: "Tell the worker what it needs, with {0}.",
    Reason.NO_CHANGES: "Tell the worker what to change, with {0}.",
    Reason.SCOPE_CHECK_FAILED: "Inspect the tree yourself, then run {0}.",
    Reason.DISK_FULL: "Free some disk space, then run {0}.",
    Reason.WORKER_ERROR: "See {1} and stderr.log in `attempt_dir`, then run {0}.",
    Reason.DEADLINE: "Give it more time, or a narrower prompt: {0}.",
    Reason.STALLED: "Run {0}.",
    Reason.CANCELLED: "To carry on after all, run {0}.",
    Reason.LAUNCHER_LOST: "Run {0}.",
    Reason.LAUNCHER_SIGNALLED: "Run {0}.",
    Reason.WORKER_DIED: "Run {0}.",
}
MAX_GRANTS_NAMED = 5
MAX_GRANT_LENGTH = 120
_DENIER = {"provider": "The worker's own CLI", "handler": "The permission handler", "api": "The caller"}
# The hints about work that is still to be applied.
_BEFORE_APPLYING = ("take_work", *(f"held_{held}" for held in Held))
_FLAGS = {entry.flag for entry in TABLE.values()}


def ending_hints(task: Task, answer: Answer, login_hint: str, advice: Note | None) -> list[Note]:
    """`advice` replaces the reason's usual hint, where the fault knew better."""
    attempt = task.attempt
    hints = [*_violation(task), *_denials(task, answer.denial_details), *attempt.refused]
    if attempt.reason in (Reason.NOT_DONE, Reason.NO_CHANGES):
        hints.append(note("read_result", "Read why in {0}.", _on(task, "result")))
    if attempt.reason is not None:
        hints.append(advice or _for_reason(task, attempt.reason, login_hint))
    elif attempt.status is Status.COMPLETE:
        hints += _for_complete(task, answer)
    return hints


def after_applying(task: Task, hints: list[Note]) -> list[Note]:
    """An ending's hints, once the work has been applied."""
    still_true = [hint for hint in hints if hint.code not in (*_BEFORE_APPLYING, "applied")]
    return [*still_true, _applied(task)]


def _on(task: Task, verb: str, *arguments: str) -> Call:
    return call(verb, "--task", task.task, *arguments)


def _for_reason(task: Task, reason: Reason, login_hint: str) -> Note:
    calls = [_on(task, "resume", *_resume_flags(task, reason))]
    if reason in (Reason.NO_RESULT, Reason.WORKER_ERROR):
        calls.append(_on(task, "logs"))
    elif reason is Reason.SPAWN_FAILED:
        calls.append(call("doctor", "--provider", task.provider))
    elif reason is Reason.UNPROVEN:
        calls.append(_on(task, "resume", "--no-prove"))
    elif reason is Reason.AUTH:
        return note(str(reason), BY_REASON[reason], *calls, login=login_hint)
    return note(str(reason), BY_REASON[reason], *calls)


def _resume_flags(task: Task, reason: Reason) -> tuple[str, ...]:
    """What has to differ in the next attempt. A cap that was reached is doubled."""
    caps = task.attempt.caps
    flags = {
        Reason.MAX_TURNS: ("--max-turns", str(2 * caps.max_turns)),
        Reason.BUDGET: ("--budget-usd", f"{2 * caps.budget_usd:g}"),
        Reason.DEADLINE: ("--timeout-min", f"{2 * caps.timeout_min:g}"),
        Reason.STALLED: ("--idle-min", f"{2 * caps.idle_min:g}"),
        Reason.MODEL_NOT_FOUND: ("--model", "MODEL"),
        Reason.REFUSED: ("--model", "MODEL"),
        Reason.CONTEXT_FULL: ("--new-session",),
        Reason.SESSION_LOST: ("--new-session",),
        Reason.NO_STRUCTURED_OUTPUT: ("-m", "Give your answer as the structured output."),
        Reason.VERIFY_CHANGED_WORK: ("--verify", "CMD"),
        Reason.NOT_DONE: ("-m", "TEXT"),
        Reason.NO_CHANGES: ("-m", "TEXT"),
        Reason.SCOPE_CHECK_FAILED: ("--accept-changes",),
    }
    return flags.get(reason, ())


def _violation(task: Task) -> list[Note]:
    attempt = task.attempt
    if not attempt.out_of_scope_total:
        return []
    calls = [_on(task, "diff"), _on(task, "resume", "--accept-changes")]
    if task.place is Place.SNAPSHOT:
        remedies = "waive them with {1}"
    elif any(map(is_git_itself, attempt.out_of_scope)):
        remedies = "undo the changes, or waive them with {1}"
    else:
        remedies = "undo the changes, or allow them with {2}, or waive them with {1}"
        widen = ["--scope", "PATH"]
        if attempt.mode is not Mode.WRITE:
            widen = ["--mode", "write", *widen]
        calls.append(_on(task, "resume", *widen))
    hint = note("out_of_scope", "Nothing was reverted: see {0}. To go on, " + remedies + ".", *calls)
    # A worktree shares its hooks and config with the main tree.
    if task.place is Place.SHARED or any(map(is_internal, attempt.out_of_scope)):
        doubt = "In a shared tree or git folder csa cannot tell who made a change, so it may not be the worker's."
        return [note("may_be_anothers", doubt), hint]
    return [hint]


def denier(by: str | None) -> str:
    """Whose denial it was, as the subject of a sentence."""
    if by is None or (by in BY_RULE and by not in _DENIER):
        return "csa"
    return _DENIER.get(by, "The user")


def _denials(task: Task, denials: list[Denial]) -> list[Note]:
    if not task.attempt.denials:
        return []
    # Only the first denials are kept, and it is rules that deny by the dozen.
    totals = {"csa": task.attempt.denials - len(denials)}
    for denial in denials:
        who = denier(denial.by)
        totals[who] = totals.get(who, 0) + 1
    template = "{who} denied {denied}."
    if task.attempt.mode is Mode.WRITE and not any(attempt.changed_total for attempt in task.attempts):
        template = "{who} denied {denied} and nothing changed."
    hints = []
    for who, total in totals.items():
        if total:
            hints.append(note("denied", template, who=who, denied=count(total, "tool call")))
    # Even a grant for some other call could let the worker reach the end that was refused.
    if all(denial.by in BY_RULE for denial in denials) and (grants := _grants(denials)):
        hints.append(note("grant", "To allow: {0}.", _on(task, "resume", *grants)))
    return hints


def _grants(denials: list[Denial]) -> list[str]:
    """The flags that would allow the first few denied calls, each flag and value once."""
    wanted: list[list[str]] = []
    for denial in denials:
        if 0 < len(" ".join(denial.flags)) < MAX_GRANT_LENGTH and denial.flags not in wanted:
            wanted.append(denial.flags)
    settings: list[tuple[str, ...]] = []
    for flags in wanted[:MAX_GRANTS_NAMED]:
        for word in flags:
            if word.partition("=")[0] in _FLAGS or not settings:
                settings.append((word,))
            else:
                settings[-1] += (word,)
    return [word for setting in dict.fromkeys(settings) for word in setting]


def _for_complete(task: Task, answer: Answer) -> list[Note]:
    attempt = task.attempt
    if task.applied:
        return [_applied(task)]
    if attempt.landing is not None and attempt.landing.held is not None:
        return [_held(task, attempt.landing.held)]
    if task.place is Place.WORKTREE and attempt.mode is Mode.WRITE:
        return [note("take_work", "Read {0}, then take the work with {1}.", _on(task, "diff"), _on(task, "apply"))]
    hints = [note("read_result", "Read {0}.", _on(task, "result"))]
    if attempt.changed_total:
        hints.append(note("read_diff", "{0} shows what changed.", _on(task, "diff")))
    if findings_of(answer.structured_output):
        fix = call("delegate", "--from", task.task)
        if task.subject is not None and task.subject.of is not None:
            fix = call("resume", "--task", task.subject.of, "--from", task.task)
        hints.append(note("findings", "{0} has the findings fixed; --only ID picks among them.", fix))
    return hints


def _applied(task: Task) -> Note:
    return note("applied", "The work is in your tree. {0} removes the worktree.", _on(task, "clean"))


def _held(task: Task, held: Held) -> Note:
    code, update = f"held_{held}", _on(task, "resume", "--update")
    if held is Held.CONFLICT:
        template = "{0} catches up, has the worker mend the conflict, and lands again. {1} leaves the markers to you."
        return note(code, template, update, _on(task, "apply", "--3way"))
    if held is Held.VERIFY_FAILED:
        template = "{0} catches up, has the worker mend the failure, and lands again. {1} takes the work as it is."
        return note(code, template, update, _on(task, "apply", "--3way"))
    if held is Held.UNTRUSTED_VERIFY:
        template = "Read the verify command in .csa/config.json, and name it: {0}. {1} takes the work unverified."
        return note(code, template, _on(task, "resume", "--verify", "CMD"), _on(task, "apply"))
    if held is Held.GIT_BUSY:
        return note(code, "Finish or abort what git has under way, then take the work with {0}.", _on(task, "apply"))
    branch = (task.source_branch or "").removeprefix("refs/heads/")
    template = "Switch back to {branch} and take the work with {0}. {1} lands it on the branch that you are on."
    return note(code, template, _on(task, "apply"), update, branch=branch or "the commit that you were on")
