"""Colour, wrapping, tables and figures for people.

Only `table` and `paragraphs` make text printable. Give the others text that `one_line` or `harmless` has seen.
"""

import os
import re
import sys
import unicodedata

from csa.system.text import one_line

MAX_TEXT_WIDTH = 100
# With less room than this, a table's last cell gets a line of its own.
MIN_LAST_COLUMN = 18
GAP = "  "
_CODES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}
_WORDS_BY_COLOUR = {
    "green": ("complete", "approve", "allow", "fixed"),
    "red": ("failed", "scope-violation", "unknown", "request-changes", "critical", "high", "deny", "error"),
    "yellow": ("timeout", "cancelled", "interrupted", "inconclusive", "medium", "pending", "retry", "still stands"),
    "cyan": ("running", "low", "tool"),
}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan", "d": "bold"}
# A command in backticks is one word, so that it can be copied in one piece.
_WORD = re.compile(r"\s*(?:`[^`]{1,300}`|\S)+")


def paint(text: str, style: str | None) -> str:
    if not style or not text:
        return text
    if not sys.stdout.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return text
    return f"\x1b[{_CODES[style]}m{text}\x1b[0m"


def by_meaning(word: str) -> str:
    """A status, verdict or severity in its colour."""
    for colour, words in _WORDS_BY_COLOUR.items():
        if word.strip() in words:
            return paint(word, colour)
    return word


def paint_diff_line(line: str) -> str:
    return paint(line, _DIFF_STYLES.get(line[:1]))


def terminal_columns(descriptor: int = 1) -> int | None:
    """None if the descriptor is no terminal."""
    if not os.isatty(descriptor):
        return None
    return os.get_terminal_size(descriptor).columns or 80


def width_of(text: str) -> int:
    """How many columns the text takes on a terminal."""
    if text.isascii():
        return len(text)
    width = 0
    for character in text:
        if unicodedata.east_asian_width(character) in ("W", "F"):
            width += 2
        elif not unicodedata.combining(character):
            width += 1
    return width


def cut_to(text: str, columns: int) -> str:
    if width_of(text) <= columns:
        return text
    text = text[: max(columns - 3, 0)]
    while text and width_of(text) > columns - 3:
        text = text[:-1]
    return text + "..."


def wrapped(text: str, indent: int = 0) -> str:
    """Text that starts at the column `indent`, with its further lines indented to match.

    Long lines are broken between words on a terminal, and left whole in a pipe.
    """
    columns = terminal_columns()
    lines = []
    for line in text.expandtabs(4).split("\n"):
        if columns is None:
            lines.append(line)
        else:
            lines += _break_line(line, min(columns, MAX_TEXT_WIDTH) - indent)
    return ("\n" + " " * indent).join(lines)


def paragraphs(lines: list[str]) -> str:
    """Lines that may quote anybody, each made printable and wrapped."""
    return "\n".join(wrapped(one_line(line)) for line in lines)


def _break_line(line: str, room: int) -> list[str]:
    lines = [""]
    for word in _WORD.findall(line.rstrip()):
        if lines[-1] and width_of(lines[-1] + word) > room:
            lines.append(word.lstrip())
        else:
            lines[-1] += word
    return lines


def table(header: list[str], rows: list[list[str]], notes: list[str] | None = None) -> str:
    """Columns, of which the second is coloured by meaning and the last is cut to fit a terminal.

    `notes` has a text for each row, to show under it unless it is empty.
    """
    rows = [list(map(one_line, row)) for row in rows]
    widths = [max(width_of(row[column]) for row in (header, *rows)) for column in range(len(header) - 1)]
    columns = terminal_columns() or sys.maxsize
    room = columns - sum(widths) - len(GAP) * len(widths)
    lines = []
    if room >= MIN_LAST_COLUMN:
        lines.append(paint(_aligned(header[:-1], widths) + header[-1], "bold"))
    elif room >= 0:
        lines.append(paint(_aligned(header[:-1], widths).rstrip(), "bold"))
    for number, (*cells, last) in enumerate(rows):
        if room >= MIN_LAST_COLUMN:
            lines.append(_aligned(cells, widths) + cut_to(last, room))
        elif room >= 0:
            lines += [_aligned(cells, widths), GAP + cut_to(last, columns - len(GAP))]
        else:
            lines += _stacked(cells, last, columns)
        if notes:
            lines.append(GAP + paint(cut_to(one_line(notes[number]), columns - len(GAP)), "dim"))
    return "\n".join(line.rstrip() for line in lines if line.strip())


def _aligned(cells: list[str], widths: list[int]) -> str:
    padded = [cell + " " * (width - width_of(cell)) for cell, width in zip(cells, widths, strict=True)]
    padded[1] = by_meaning(padded[1])
    return GAP.join(padded) + GAP


def _stacked(cells: list[str], last: str, columns: int) -> list[str]:
    """A row for a terminal that is too narrow for columns."""
    name, state, *rest = cells
    details = ", ".join(cell for cell in rest if cell != "-")
    room = columns - len(GAP)
    return [paint(name, "bold") + GAP + by_meaning(state), GAP + cut_to(last, room), GAP + cut_to(details, room)]


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minutes:02}m"
    if minutes:
        return f"{minutes}m{seconds:02}s"
    return f"{seconds}s"


def dollars(cost: float | None) -> str:
    if cost is None:
        return "-"
    return f"${cost:.2f}"
