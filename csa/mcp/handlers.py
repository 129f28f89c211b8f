"""What each tool does. The arguments have been checked against the tool's schema."""

import math
import os
import threading
import time

from csa.errors import Refusal
from csa.mcp.approval import RequestRelay
from csa.mcp.call import McpCall
from csa.mcp.short_record import MAX_RECORD_BYTES, Data, fitted, short_record
from csa.store.layout import TaskFolder
from csa.store.records import ENDING, mark_reported
from csa.tasks import clean as cleaning
from csa.tasks import control, diff_apply, notify
from csa.tasks.admission import Launched
from csa.tasks.apply_clean import clean_applied
from csa.tasks.choices import Choices, choices_from
from csa.tasks.delegate import delegate as start_delegation
from csa.tasks.listing import TaskListing
from csa.tasks.paths import linux_path
from csa.tasks.reconcile import TaskState, require
from csa.tasks.resume import resume as start_attempt
from csa.tasks.review import start_review
from csa.types.permission import PermissionResponse

DIFF_PAGE_BYTES = 24_000
MAX_DIFF_PAGE_BYTES = 1 << 20
# The arguments of the tools that start a worker which are not in the table of options.
NOT_OPTIONS = ("cwd", "allow_windows_fs", "task", "message", "detach")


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
    state = _task_of(call)
    seconds = call.arguments.get("wait", math.inf)
    return _report(call, _await_ending(call, state.folder, state.number, seconds))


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
    outcome = diff_apply.apply(
        root,
        arguments["task"],
        accept_changes=arguments.get("accept_changes", False),
        three_way=arguments.get("3way", False),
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


def _choices(call: McpCall, verb: str) -> Choices:
    options = {name: value for name, value in call.arguments.items() if name not in NOT_OPTIONS}
    for name in ("policy", "schema"):
        # A file's name is relative to `cwd`, since the lead cannot know the server's own folder.
        if isinstance(options.get(name), str) and options[name] != "none":
            options[name] = os.path.join(call.location.cwd, linux_path(options[name]))
    choices = choices_from(verb, options)
    if "on_finish" in choices.said:
        notify.trust_command(choices.said["on_finish"])
    choices.thread = call.lead.thread
    return choices


def _attend(call: McpCall, launched: Launched) -> Data:
    # The launcher is this process's child, and would stay as a zombie.
    threading.Thread(target=launched.launcher.wait, daemon=True).start()
    seconds = math.inf
    if call.arguments.get("detach"):
        seconds = 0
    return _report(call, _await_ending(call, launched.folder, launched.number, seconds))


def _await_ending(call: McpCall, folder: TaskFolder, number: int | None, seconds: float) -> TaskState:
    """Returns sooner after `seconds`, if the call is stopped, or for a request that the person does not answer."""
    deadline = time.monotonic() + seconds
    with RequestRelay(call) as relay:
        for state in control.follow(folder, number):
            if call.stopped.is_set() or time.monotonic() >= deadline:
                break
            if not relay.update(state):
                break
    return state


def _report(call: McpCall, state: TaskState) -> Data:
    record = short_record(state, call.warnings)
    if state.final and not call.is_cancelled:
        mark_reported(state.attempt_folder, ENDING)
    return record


def _short(call: McpCall, outcome: Data) -> Data:
    if call.warnings:
        outcome["warnings"] = [*call.warnings, *outcome.get("warnings", [])]
    return fitted(outcome, MAX_RECORD_BYTES, {"truncated": True})
