"""Colour, tables and durations for people."""

import os
import sys
import unicodedata

from csa.system.text import one_line

_CODES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}
_COLOUR_OF = {
    **dict.fromkeys(("complete", "approve", "allow"), "green"),
    **dict.fromkeys(("failed", "scope-violation", "unknown", "request-changes", "critical", "high"), "red"),
    **dict.fromkeys(("deny", "error"), "red"),
    **dict.fromkeys(("timeout", "cancelled", "interrupted", "inconclusive", "medium", "pending", "retry"), "yellow"),
    **dict.fromkeys(("running", "low", "tool"), "cyan"),
}


def paint(text: str, style: str | None) -> str:
    wanted = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if wanted and style and text else text


def by_meaning(word: str) -> str:
    return paint(word, _COLOUR_OF.get(word.strip()))


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def cut_to(text: str, columns: int) -> str:
    if width_of(text) <= columns:
        return text
    text = text[: max(columns - 3, 0)]
    while text and width_of(text) > columns - 3:
        text = text[:-1]
    return text + "..."


def terminal_columns(descriptor: int) -> int | None:
    return (os.get_terminal_size(descriptor).columns or 80) if os.isatty(descriptor) else None


def table(header: list[str], rows: list[list[str]], coloured: int) -> str:
    """Colours one column by meaning. On a terminal the last column is cut to fit."""
    cells = [header, *([one_line(cell) for cell in row] for row in rows)]
    widths = [max(width_of(row[column]) for row in cells) for column in range(len(header) - 1)]
    columns = terminal_columns(1)
    lines = []
    for row in cells:
        padded = [cell + " " * (width - width_of(cell)) for cell, width in zip(row, widths, strict=False)]
        last = row[-1] if columns is None else cut_to(row[-1], max(columns - sum(widths) - 2 * len(widths), 20))
        padded[coloured] = by_meaning(padded[coloured])
        lines.append("  ".join([*padded, last]).rstrip())
    return "\n".join([paint(lines[0], "bold"), *lines[1:]])


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    minutes, rest = divmod(round(seconds), 60)
    return (
        f"{rest}s"
        if not minutes
        else f"{minutes}m{rest:02}s"
        if minutes < 60
        else f"{minutes // 60}h{minutes % 60:02}m"
    )


def dollars(cost: float | None) -> str:
    return "-" if cost is None else f"${cost:.2f}"
