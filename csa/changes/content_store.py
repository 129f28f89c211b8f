"""Saved contents, out of a worker's reach and checked against their digests when read.

A saved store is one file: the contents, a JSON manifest, and a trailer with the format and the manifest's digest.
"""

import json
import os
import struct
from hashlib import sha256

from csa.changes.file_state import FILE, FileState, state_of
from csa.system.files import CHUNK, replacing, write_all
from csa.system.temporary import nameless_file
from csa.types.record import Record

FORMAT = 1
_MAGIC = b"csavault"
_TRAILER = struct.Struct("<8sIQ32s")


class DamagedStore(ValueError):
    """Saved data that is cut short, altered, or in a format that this version does not know."""


class ContentStore:
    """Contents stay in memory while they are few, and then move to a nameless file, in `folder` if possible."""

    def __init__(self, folder: str | None = None) -> None:
        self._folder = folder
        self._descriptor: int | None = None
        self._on_disk = 0
        self._pending = bytearray()

    @property
    def size(self) -> int:
        return self._on_disk + len(self._pending)

    def append(self, content: bytes) -> int:
        offset = self._on_disk + len(self._pending)
        self._pending += content
        if len(self._pending) > CHUNK:
            if self._descriptor is None:
                self._descriptor = nameless_file(self._folder)
            write_all(self._descriptor, self._pending)
            self._on_disk += len(self._pending)
            self._pending = bytearray()
        return offset

    def keep(self, content: bytes) -> FileState:
        return state_of(FILE, content).copy(offset=self.append(content))

    def find(self, state: FileState) -> bytes | None:
        """The state's content, or None if it was never kept or has been damaged since."""
        if state.offset is None:
            return None
        if state.offset >= self._on_disk:
            start = state.offset - self._on_disk
            content = bytes(self._pending[start : start + state.size])
        else:
            content = b"" if self._descriptor is None else os.pread(self._descriptor, state.size, state.offset)
        return content if sha256(content).hexdigest() == state.digest else None

    def read(self, state: FileState) -> bytes:
        if (content := self.find(state)) is None:
            raise DamagedStore("saved data is damaged")
        return content

    def save(self, path: str, manifest: Record) -> None:
        text = json.dumps(manifest.to_json()).encode()
        with replacing(path) as target:
            if self._descriptor is not None:
                for offset in range(0, self._on_disk, CHUNK):
                    write_all(target, os.pread(self._descriptor, min(CHUNK, self._on_disk - offset), offset))
            write_all(target, self._pending + text + _TRAILER.pack(_MAGIC, FORMAT, len(text), sha256(text).digest()))

    @classmethod
    def load(cls, path: str) -> tuple["ContentStore", object]:
        """A saved store, for reading only, and its manifest."""
        contents = cls()
        descriptor = contents._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        end = os.fstat(descriptor).st_size - _TRAILER.size
        if end < 0:
            raise DamagedStore(f"{path} is cut short")
        magic, version, length, digest = _TRAILER.unpack(os.pread(descriptor, _TRAILER.size, end))
        if magic == _MAGIC and version != FORMAT:
            raise DamagedStore(f"{path} has format {version}, which this version of csa cannot read")
        text = os.pread(descriptor, length, end - length) if magic == _MAGIC and length <= end else b""
        if sha256(text).digest() != digest:
            raise DamagedStore(f"{path} is damaged")
        contents._on_disk = end - length
        return contents, json.loads(text)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._descriptor = None
        self._pending = bytearray()

    def __del__(self) -> None:
        self.close()
