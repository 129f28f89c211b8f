"""Bytes in, JSON objects out, in bounded memory. The result does not depend on how the bytes were split."""

import json
from collections.abc import Iterator

from csa.types.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_LINE_BYTES = 8 << 20
HEAD_BYTES = 4096


class Oversized(Record):
    """The start of a line that was too long to decode."""

    head: str


class JsonLines:
    """A decoder for a stream. It passes over lines that hold no JSON object, and a last line with no newline."""

    def __init__(self, limit: int = MAX_LINE_BYTES) -> None:
        self._limit = limit
        self._line = bytearray()
        self._oversized = False

    def feed(self, chunk: bytes) -> "Iterator[dict[str, Any] | Oversized]":
        *whole, rest = chunk.split(b"\n")
        for piece in whole:
            self._append(piece)
            item = self._take()
            if item is not None:
                yield item
        self._append(rest)

    def _append(self, piece: bytes) -> None:
        if not self._oversized:
            self._line += piece
            if len(self._line) > self._limit:
                self._oversized = True
                self._line = self._line[: min(HEAD_BYTES, self._limit)]

    def _take(self) -> "dict[str, Any] | Oversized | None":
        """Decodes the line that has just ended, and begins the next."""
        text = self._line.decode(errors="replace")
        self._line = bytearray()
        if self._oversized:
            self._oversized = False
            return Oversized(text)
        try:
            # NaN and Infinity are not JSON, and must not travel on into csa's own output.
            value = json.loads(text, parse_constant=lambda _: None)
        except (ValueError, RecursionError):
            return None
        if not isinstance(value, dict):
            return None
        return value
