"""Finding the statements of a TOML file, so that one can be changed and every other byte left as it is.

This is no parser. It reads keys and strings, and of other values it knows only where they end.
"""

import json
import re

from csa.types.record import Record

_STRING = "|".join(
    (
        r'"""(?:\\[\s\S]|[^\\])*?"{3,5}',
        r"'''[\s\S]*?'{3,5}",
        r'"(?!"")(?:\\.|[^"\\\n])*"',
        r"'(?!'')[^'\n]*'",
    )
)
_NAME = rf"[A-Za-z0-9_-]+|{_STRING}"
_KEY = rf"[ \t]*(?:{_NAME})(?:[ \t]*\.[ \t]*(?:{_NAME}))*[ \t]*"
_HEADER = re.compile(rf"\[\[?({_KEY})\]\]?")
_ASSIGNMENT = re.compile(rf"({_KEY})=[ \t]*")
_GAP = re.compile(r"(?:[ \t\n\ufeff]|\r\n|#[^\r\n]*)*")
_REST_OF_LINE = re.compile(r"[^\r\n]*")
# A string, a comment, a space or line end, a bracket, or a run of what numbers, dates and inline keys are made of.
_VALUE_PIECE = re.compile(rf"{_STRING}|#[^\r\n]*|[ \t]|\r?\n|[\[\]{{}}]|[A-Za-z0-9_+\-.:,=]+")


class Statement(Record):
    """A table's header, or a key with its value."""

    # From the root of the document.
    path: list[str]
    # As it is written. None for a header.
    value: str | None
    # Where the value or the header ends in the text.
    end: int


def statements(text: str) -> list[Statement]:
    """Raises ValueError, which names the line, at anything that is no statement."""
    found = []
    table: list[str] = []
    position = _after_gap(text, 0)
    while position < len(text):
        if header := _HEADER.match(text, position):
            table = _names(header[1])
            found.append(Statement(table, None, header.end()))
        elif key := _ASSIGNMENT.match(text, position):
            end = _end_of_value(text, key.end())
            found.append(Statement([*table, *_names(key[1])], text[key.end() : end], end))
        else:
            raise _bad_line(text, position)
        position = _after_gap(text, found[-1].end)
    return found


def strings_in(value: str) -> list[str]:
    """The text of a string, or of each string in an array."""
    return [_unquoted(piece) for piece in _VALUE_PIECE.findall(value) if piece[0] in "\"'"]


def inline_table(value: str) -> dict[str, str]:
    """The keys of `{a = "b"}` that have a string."""
    pairs = re.findall(rf"({_NAME})\s*=\s*({_STRING})", value)
    return {_unquoted(name): _unquoted(text) for name, text in pairs}


def written(value: str | int | list[str]) -> str:
    """A value in TOML, which writes these as JSON does."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def end_of_line(text: str, position: int) -> int:
    rest = _REST_OF_LINE.match(text, position)
    assert rest is not None
    return rest.end()


def _after_gap(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    assert gap is not None
    return gap.end()


def _end_of_value(text: str, start: int) -> int:
    depth = 0
    position = end = start
    while piece := _VALUE_PIECE.match(text, position):
        if piece[0] in ("\n", "\r\n") and depth == 0:
            break
        if piece[0] in ("[", "{"):
            depth += 1
        elif piece[0] in ("]", "}"):
            depth -= 1
        position = piece.end()
        if not piece[0].isspace() and not piece[0].startswith("#"):
            end = position
    is_unreadable = piece is None and position < len(text)
    if depth != 0 or end == start or is_unreadable:
        raise _bad_line(text, start)
    return end


def _names(key: str) -> list[str]:
    return [_unquoted(name) for name in re.findall(_NAME, key)]


def _unquoted(piece: str) -> str:
    quote = piece[0]
    if quote not in "\"'":
        return piece
    if piece.startswith(quote * 3):
        body = piece[3:-3].lstrip("\r\n")
    else:
        body = piece[1:-1]
    if quote == "'":
        return body
    # TOML's escapes are among Python's.
    return body.encode("ascii", "backslashreplace").decode("unicode_escape")


def _bad_line(text: str, position: int) -> ValueError:
    number = text.count("\n", 0, position) + 1
    return ValueError(f"line {number} is not valid TOML")
