"""Leaving some lines out of a stream of bytes, in bounded memory."""

import re

HEAD_BYTES = 128


class LineFilter:
    """Drops each line whose start matches. A line is held back only until enough of it has come to tell."""

    def __init__(self, unwanted: re.Pattern[bytes]) -> None:
        self._unwanted = unwanted
        self._head = b""
        self._keeping: bool | None = None

    def feed(self, chunk: bytes) -> bytes:
        kept = []
        for piece in chunk.splitlines(keepends=True):
            ends_line = piece.endswith(b"\n")
            if self._keeping is None:
                piece, self._head = self._head + piece, b""
                if len(piece) < HEAD_BYTES and not ends_line:
                    self._head = piece
                    continue
                self._keeping = not self._unwanted.match(piece[:HEAD_BYTES])
            if self._keeping:
                kept.append(piece)
            if ends_line:
                self._keeping = None
        return b"".join(kept)
