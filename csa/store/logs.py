"""Reading a log that may still be growing."""

import os
from collections.abc import Iterator
from typing import Any

from csa.system.files import open_for_reading
from csa.system.jsonlines import JsonLines

# A line of permissions.jsonl holds a whole request, escaped as ASCII, with the command in it twice.
MAX_ENTRY_BYTES = 64 << 20


class Tail:
    """A reader of one log. Each call goes on from where the last one stopped. A missing file is an empty one."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._offset = 0
        self._lines = JsonLines(MAX_ENTRY_BYTES)

    def chunks(self) -> Iterator[bytes]:
        try:
            with open(self._path, "rb", buffering=0, opener=open_for_reading) as file:
                while chunk := os.pread(file.fileno(), 1 << 16, self._offset):
                    self._offset += len(chunk)
                    yield chunk
        except OSError:
            return

    def entries(self) -> Iterator[dict[str, Any]]:
        for chunk in self.chunks():
            for entry in self._lines.feed(chunk):
                if isinstance(entry, dict):
                    yield entry
