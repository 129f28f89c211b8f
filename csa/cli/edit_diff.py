"""What a pending edit would do, as the lines of a diff."""

import difflib
import os
from collections.abc import Mapping
from typing import Any

from csa.system.files import read_regular
from csa.types.permission import PermissionRequest

# difflib's time grows with the square of the lines. Past this many, the old ones and the new ones are just listed.
MAX_LINES_COMPARED = 3000
MAX_FILE_BYTES = 1 << 20
CONTEXT_LINES = 2
# What the agents' tools call the text to replace, and its replacement.
_REPLACEMENT_KEYS = (("old_string", "new_string"), ("oldString", "newString"), ("oldText", "newText"))


def edit_diff(request: PermissionRequest) -> list[str] | None:
    """None for a call that is no edit, or whose input has a shape that is not known. The lines are not escaped."""
    raw = request.raw
    if not request.changes or not isinstance(raw, dict):
        return None
    if isinstance(raw.get("patchText"), str):
        return _lines(raw["patchText"])
    if isinstance(raw.get("changes"), list):
        return _given_diffs(raw["changes"])
    path = os.path.join(request.cwd or "/", request.changes[0].path)
    content = read_regular(path, MAX_FILE_BYTES + 1)
    before = content.decode(errors="backslashreplace").replace("\r\n", "\n")
    is_whole = len(content) <= MAX_FILE_BYTES
    if isinstance(raw.get("content"), str):
        if is_whole:
            return _compare(before, raw["content"])
        return ["@@ replaces all of a file that is too large to show @@", *_marked("+", raw["content"])]
    edits = raw.get("edits") or [raw]
    if not isinstance(edits, list):
        return None
    lines = []
    for edit in edits:
        replacement = _replacement(edit)
        if replacement is None:
            return None
        old, new = replacement
        is_everywhere = bool(edit.get("replace_all") or edit.get("replaceAll"))
        if is_whole and old and (before.count(old) == 1 or (is_everywhere and old in before)):
            lines += _compare(before, before.replace(old, new))
        else:
            # The tool may still find a place for it, by a looser match.
            heading = "@@"
            if is_everywhere:
                heading = "@@ everywhere @@"
            lines += [heading, *_marked("-", old), *_marked("+", new)]
    return lines


def _replacement(edit: object) -> tuple[str, str] | None:
    if not isinstance(edit, Mapping):
        return None
    for old_key, new_key in _REPLACEMENT_KEYS:
        if isinstance(edit.get(old_key), str) and isinstance(edit.get(new_key), str):
            return edit[old_key], edit[new_key]
    return None


def _given_diffs(changes: list[Any]) -> list[str]:
    """For a tool that sends a diff for each file, or for a new file its text."""
    lines = []
    for change in changes:
        action, moved_to = change["kind"]["type"], change["kind"].get("move_path")
        heading = f"{action} {change['path']}"
        if moved_to:
            heading += f", moved to {moved_to}"
        lines.append(f"@@ {heading} @@")
        if action == "add":
            lines += _marked("+", change["diff"])
        else:
            lines += _lines(change["diff"])
    return lines


def _compare(before: str, after: str) -> list[str]:
    old, new = _lines(before), _lines(after)
    # Most edits touch a small part of a file, so the lines that match at both ends are set aside first.
    start = max(_matching_lines(old, new) - CONTEXT_LINES, 0)
    end = max(_matching_lines(old[start:][::-1], new[start:][::-1]) - CONTEXT_LINES, 0)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if max(len(old), len(new)) > MAX_LINES_COMPARED:
        return [f"@@ line {start + 1} @@", *(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    lines = []
    for hunk in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(CONTEXT_LINES):
        lines.append(f"@@ line {start + hunk[0][1] + 1} @@")
        for action, old_start, old_end, new_start, new_end in hunk:
            if action == "equal":
                lines += [f" {line}" for line in old[old_start:old_end]]
            else:
                lines += [f"-{line}" for line in old[old_start:old_end]]
                lines += [f"+{line}" for line in new[new_start:new_end]]
    return lines or ["@@ no line changes @@"]


def _matching_lines(old: list[str], new: list[str]) -> int:
    """How many lines the two have in common at their start."""
    for number, (old_line, new_line) in enumerate(zip(old, new, strict=False)):
        if old_line != new_line:
            return number
    return min(len(old), len(new))


def _marked(mark: str, text: str) -> list[str]:
    return [mark + line for line in _lines(text)]


def _lines(text: str) -> list[str]:
    if not text:
        return []
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n")
