"""What each tool does. The arguments have been checked against the tool's schema."""

import math
import os
import threading
from itertools import islice

from csa.errors import Refusal
from csa.mcp.call import McpCall
from csa.mcp.short_record import MAX_RECORD_BYTES, MAX_RESULT_BYTES, Data, fitted, listed_record, short_record
from csa.mcp.waiting import Waiting
from csa.mcp.wording import reworded
from csa.store.records import ENDING, mark_reported
from csa.tasks import clean as cleaning
from csa.tasks import control, diff_apply
from csa.tasks.admission import Launched
from csa.tasks.apply_clean import clean_applied
from csa.tasks.choices import Choices, choices_from
from csa.tasks.delegate import delegate as start_delegation
from csa.tasks.late_notices import trust_command
from csa.tasks.listing import TaskListing, is_reported, started_at
from csa.tasks.paths import linux_path
from csa.tasks.reconcile import TaskState, require
from csa.tasks.resume import resume as start_attempt
from csa.tasks.review import start_review
from csa.types.permission import PermissionResponse

DIFF_PAGE_BYTES = 24_000
MAX_DIFF_PAGE_BYTES = 1 << 20
# As many as leave each a whole record in one result.
MAX_TASKS_REPORTED = 15
TASKS_LISTED, MAX_TASKS_LISTED = 10, 200
# The arguments of the tools that start a worker which are not in the table of options.
NOT_OPTIONS = ("cwd", "allow_windows_fs", "task", "message", "detach", "max_bytes")


def review(call: McpCall) -> Data:
    task_id, focus = call.arguments.get("task"), call.arguments.get("message", "")
    return _attend(call, start_review(call.location, task_id, _choices(call, "review"), focus, attached=False))


def delegate(call: McpCall) -> Data:
    task_id, prompt = call.arguments.get("task"), call.arguments.get("message", "")
    return _attend(call, start_delegation(call.location, task_id, _choices(call, "delegate"), prompt, attached=False))


def resume(call: McpCall) -> Data:
    task_id, prompt = call.arguments["task"], call.arguments.get("message")
    return _attend(call, start_attempt(call.location.root, task_id, _choices(call, "resume"), prompt, attached=False))


def wait(call: McpCall) -> Data:
    arguments = call.arguments
    waiting = Waiting(call, arguments.get("wait", math.inf))
    if "tasks" not in arguments and not arguments.get("all"):
        state = _task_of(call)
        return _report(call, waiting.for_one(state.folder, state.number), arguments.get("max_bytes"))
    states = waiting.for_several(_several_tasks(call), until_all=arguments.get("all", False))
    result: Data = {}
    if len(states) > MAX_TASKS_REPORTED:
        result.update(tasks_total=len(states), hint="Call `wait` again for the rest.")
        states = sorted(states, key=_urgency)[:MAX_TASKS_REPORTED]
    share = min(arguments.get("max_bytes") or MAX_RESULT_BYTES, MAX_RESULT_BYTES) // (len(states) or 1)
    return {"tasks": [_report(call, state, max(share - 10, 1)) for state in states], **result}


def _several_tasks(call: McpCall) -> list[TaskState]:
    """Those that are named, or else all that are running or have ended unseen."""
    root = call.location.root
    if names := _task_ids(call):
        return [require(root, name) for name in names]
    listing = TaskListing(root)
    return sorted([*listing.active, *islice(listing.unreported(), MAX_TASKS_LISTED)], key=started_at)


def _urgency(state: TaskState) -> int:
    """Requests come first, and then the endings that are news."""
    if state.active and state.task is not None and state.task.attempt.pending:
        return 0
    return 1 if state.final and not is_reported(state) else 2


def list_tasks(call: McpCall) -> Data:
    listing = TaskListing(call.location.root)
    limit = min(call.arguments.get("limit") or TASKS_LISTED, MAX_TASKS_LISTED)
    states, total = listing.active[::-1], len(listing.active)
    if not call.arguments.get("active"):
        states, total = [*listing.open[::-1], *islice(listing.finished(), limit)], listing.total
    result = {"tasks": list(map(listed_record, states[:limit])), "total": total}
    return fitted(result, call.arguments.get("max_bytes") or MAX_RESULT_BYTES, {"truncated": True})


def diff(call: McpCall) -> Data:
    """One page of the diff. No more of it is held in memory."""
    state = _task_of(call)
    offset = call.arguments.get("offset", 0)
    size = min(call.arguments.get("max_bytes") or DIFF_PAGE_BYTES, MAX_DIFF_PAGE_BYTES)
    page = bytearray()
    to_skip = offset
    for chunk in diff_apply.stream_diff(state, stat=call.arguments.get("stat", False)):
        page += chunk[to_skip:]
        to_skip = max(0, to_skip - len(chunk))
        if len(page) > size:
            break
    result: Data = {"task": state.folder.id, "truncated": len(page) > size}
    if result["truncated"]:
        end = _end_of_page(page, size)
        del page[end:]
        result["next_offset"] = offset + end
    if call.warnings:
        result["warnings"] = call.warnings
    return {**result, "diff": page.decode(errors="backslashreplace")}


def _end_of_page(start: bytearray, size: int) -> int:
    """The end of the last line that fits in `size` bytes, or else of the last character."""
    if end := start.rfind(b"\n", 0, size) + 1:
        return end
    for end in range(size, max(0, size - 4), -1):
        # In UTF-8, every byte of a character but its first begins with the bits 10.
        if start[end] >> 6 != 0b10:
            return end
    return size


def apply(call: McpCall) -> Data:
    root, arguments = call.location.root, call.arguments
    if not (names := _task_ids(call)):
        raise Refusal("bad_option", "apply needs the argument task or tasks.", "Add it.")
    outcome = diff_apply.apply(
        root,
        names,
        accept_changes=arguments.get("accept_changes", False),
        three_way=arguments.get("3way", False),
        verify=arguments.get("verify", False),
        commit=arguments.get("commit", False),
        message=arguments.get("message"),
        branch=arguments.get("branch"),
    )
    cleaned = arguments.get("clean", False) and clean_applied(root, outcome)
    totals = {"applied_total": len(outcome.applied), "conflicts_total": len(outcome.conflicts)}
    return _short(call, {**outcome.to_json(), **totals, "cleaned": cleaned})


def respond(call: McpCall) -> Data:
    arguments = call.arguments
    response = PermissionResponse(arguments["behavior"], message=arguments.get("message"))
    response.updated_input = arguments.get("updated_input")
    if arguments.get("session"):
        response.scope = "session"
    outcome = control.respond(_task_of(call), arguments["request"], response, "respond")
    return _short(call, {"task": arguments["task"], **outcome})


def send(call: McpCall) -> Data:
    control.send(_task_of(call), call.arguments["message"])
    return _short(call, {"task": call.arguments["task"], "sent": True})


def cancel(call: McpCall) -> Data:
    return short_record(control.cancel(call.location.root, call.arguments["task"]), call.warnings)


def clean(call: McpCall) -> Data:
    root, arguments = call.location.root, call.arguments
    tasks, days, dry_run = arguments.get("task", []), arguments.get("older_than"), arguments.get("dry_run", False)
    discard, undo, purge = (arguments.get(name, False) for name in ("discard", "undo", "purge"))
    if discard + undo + purge > 1:
        raise Refusal("bad_option", "discard, undo and purge exclude each other.", "Give one of them.")
    if undo and days is not None:
        raise Refusal("bad_option", "undo takes tasks by name, not by age.", "Leave out older_than.")
    if undo:
        outcome = cleaning.undo(root, tasks, dry_run=dry_run)
    elif purge:
        outcome = cleaning.purge(root, tasks, older_than_days=days, dry_run=dry_run)
    else:
        outcome = cleaning.clean(root, tasks, older_than_days=days, dry_run=dry_run, discard=discard)
    return _short(call, outcome.to_json())


def _task_of(call: McpCall) -> TaskState:
    if "task" in call.arguments:
        return require(call.location.root, call.arguments["task"])
    return TaskListing(call.location.root).latest()


def _task_ids(call: McpCall) -> list[str]:
    names = list(call.arguments.get("tasks", []))
    if "task" in call.arguments:
        names.insert(0, call.arguments["task"])
    return list(dict.fromkeys(names))


def _choices(call: McpCall, verb: str) -> Choices:
    options = {name: value for name, value in call.arguments.items() if name not in NOT_OPTIONS}
    for name in ("policy", "schema"):
        # A file's name is relative to `cwd`, since the lead cannot know the server's own folder.
        if isinstance(options.get(name), str) and options[name] != "none":
            options[name] = os.path.join(call.location.cwd, linux_path(options[name]))
    choices = choices_from(verb, options)
    if "on_finish" in choices.said:
        trust_command(choices.said["on_finish"])
    choices.thread = call.lead.thread
    return choices


def _attend(call: McpCall, launched: Launched) -> Data:
    # The launcher is this process's child, and would stay as a zombie.
    threading.Thread(target=launched.launcher.wait, daemon=True).start()
    seconds = math.inf
    if call.arguments.get("detach"):
        seconds = 0
    state = Waiting(call, seconds).for_one(launched.folder, launched.number)
    return _report(call, state, call.arguments.get("max_bytes"))


def _report(call: McpCall, state: TaskState, max_bytes: int | None) -> Data:
    record = short_record(state, call.warnings, max_bytes)
    if state.final and not call.is_cancelled:
        mark_reported(state.attempt_folder, ENDING)
    return record


def _short(call: McpCall, outcome: Data) -> Data:
    outcome.pop("warning_notes", None)
    if warnings := [*call.warnings, *outcome.get("warnings", [])]:
        outcome["warnings"] = list(map(reworded, warnings))
    for kept in outcome.get("kept", []):
        kept["reason"] = reworded(kept["reason"])
    return fitted(outcome, MAX_RECORD_BYTES, {"truncated": True})
