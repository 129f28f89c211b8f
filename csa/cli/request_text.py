"""Pending permission requests, for people.

Every line of the worker's own starts with a bar, so that none can pose as csa's words.
"""

from typing import Any

from csa.cli.next_commands import answerable
from csa.cli.style import paint, paint_diff_line, wrapped
from csa.store.layout import PERMISSIONS_LOG
from csa.store.logs import Tail
from csa.system.text import clip, count, harmless, one_line
from csa.tasks.reconcile import TaskState
from csa.types.permission import Kind, PermissionRequest

PREVIEW_LINES = 40
PREVIEW_LINE_LENGTH = 400
_BAR = "  | "


def pending_text(states: list[TaskState], *, whole: bool = False) -> list[str]:
    """A paragraph for each pending request, which ends with the command that allows it."""
    paragraphs = []
    for state in states:
        for request in answerable([state]):
            text = request_text(state, request, whole=whole)
            paragraphs.append(f"\n{state.folder.id} asks: {text}\n  {one_line(str(request['respond']))}")
    return paragraphs


def request_text(state: TaskState, request: dict[str, Any], *, whole: bool = False) -> str:
    """A command is always shown whole. A long edit is cut, and says so, unless `whole` is set."""
    if request["command"]:
        command = harmless(request["command"]).replace("\n", f"\n{_BAR}")
        lines = [paint(f"{one_line(request['tool'])}: {command}", "bold")]
    else:
        lines = [paint(one_line(request["title"]), "bold"), *_preview(state, request, whole=whole)]
    lines.append(f"  {wrapped(one_line(request['why']), 2)}")
    return "\n".join(lines)


def _preview(state: TaskState, described: dict[str, Any], *, whole: bool) -> list[str]:
    from csa.cli.edit_diff import edit_diff

    request = _as_logged(state, described["id"])
    diff = None
    if request is not None:
        diff = edit_diff(request)
    else:
        request = PermissionRequest.from_json(described)
    if request.kind is Kind.FILE_READ:
        return []
    lines = [harmless(line) for line in diff or _input_lines(request.raw)]
    shown = lines
    if not whole:
        shown = [clip(line, PREVIEW_LINE_LENGTH) for line in lines[:PREVIEW_LINES]]
    # A file's name, in a heading, may hold a line break.
    preview = [_BAR + paint_diff_line(line.replace("\n", "\\n")) for line in shown]
    if shown != lines:
        note = f"This is cut. `csa permissions --task {state.folder.id}` shows all {count(len(lines), 'line')}."
        preview.append(paint(f"  {wrapped(note, 2)}", "yellow"))
    return preview


def _as_logged(state: TaskState, request_id: str) -> PermissionRequest | None:
    """The request with all of its input. The task's record has only the start, which would make a false diff."""
    found = None
    for entry in Tail(f"{state.attempt_folder}/{PERMISSIONS_LOG}").entries():
        request = entry.get("request")
        if isinstance(request, dict) and request.get("id") == request_id:
            found = request
    if found is None:
        return None
    return PermissionRequest.from_json(found)


def _input_lines(raw: object) -> list[str]:
    """Any other tool's input, field by field."""
    lines = []
    if isinstance(raw, dict):
        for key, value in raw.items():
            lines += f" {key}: {value}".replace("\n", "\n   ").split("\n")
    return lines
