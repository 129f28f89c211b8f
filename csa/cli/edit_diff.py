"""What a pending edit would do, as the lines of a diff."""

import difflib
import os
from typing import Any

from csa.system.files import read_regular
from csa.types.permission import PermissionRequest

# difflib's time grows with the square of the lines. Past this many, the old ones and the new ones are just listed.
MAX_LINES_COMPARED = 3000
MAX_FILE_BYTES = 1 << 20
CONTEXT_LINES = 2
_PATH_KEYS = {"file_path", "filePath", "path"}
# What the agents' tools call the text to replace, its replacement, and the switch for every occurrence.
_REPLACEMENT_KEYS = (
    ("old_string", "new_string", "replace_all"),
    ("oldString", "newString", "replaceAll"),
    ("oldText", "newText", None),
)


def edit_diff(request: PermissionRequest) -> list[str] | None:
    """The lines, not yet made printable. None for a call that is no edit, or whose input has no known shape.

    An input with any further field has none: the diff could be of a field that the tool ignores.
    """
    raw = request.raw
    if not request.changes or not isinstance(raw, dict):
        return None
    fields = {key: value for key, value in raw.items() if key not in _PATH_KEYS}
    path = os.path.join(request.cwd or "/", request.changes[0].path)
    match list(fields.items()):
        case [("patchText", str(patch))]:
            return _lines(patch)
        case [("changes", list(changes))] if request.tool == "apply_patch":
            return _given_diffs(changes)
        case [("content", str(content))]:
            return _overwriting(_text_of(path), content)
        case [("edits", list(edits))]:
            return _replacing(_text_of(path), edits)
    return _replacing(_text_of(path), [fields])


def _text_of(path: str) -> str | None:
    """Empty for a file that is not there, and None for one that is too large."""
    content = read_regular(path, MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        return None
    return content.decode(errors="backslashreplace").replace("\r\n", "\n")


def _overwriting(before: str | None, content: str) -> list[str]:
    if before is None:
        return ["@@ replaces all of a file that is too large to show @@", *_marked("+", content)]
    return _compare(before, content)


def _replacing(before: str | None, edits: list[object]) -> list[str] | None:
    lines = []
    for edit in edits:
        replacement = _replacement(edit)
        if replacement is None:
            return None
        old, new, is_everywhere = replacement
        if before and old and (before.count(old) == 1 or (is_everywhere and old in before)):
            lines += _compare(before, before.replace(old, new))
            continue
        # The tool may still find a place for it, by a looser match.
        heading = "@@"
        if is_everywhere:
            heading = "@@ everywhere @@"
        lines += [heading, *_marked("-", old), *_marked("+", new)]
    return lines


def _replacement(edit: object) -> tuple[str, str, bool] | None:
    """The old text, the new, and whether every occurrence is meant."""
    if not isinstance(edit, dict):
        return None
    for old_key, new_key, everywhere_key in _REPLACEMENT_KEYS:
        old, new = edit.get(old_key), edit.get(new_key)
        if isinstance(old, str) and isinstance(new, str) and edit.keys() <= {old_key, new_key, everywhere_key}:
            return old, new, bool(edit.get(everywhere_key))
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
