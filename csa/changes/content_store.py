"""Saved contents, out of a worker's reach and checked against their digests when read.

A saved store is one file: the contents, a JSON manifest, and a trailer with the format and the manifest's digest.
"""

import json
import os
import struct
from collections.abc import Iterator
from hashlib import sha256

from csa.changes.file_state import FILE, FileState, state_of
from csa.system.files import CHUNK, Replacing, open_for_reading, write_all
from csa.system.temporary import nameless_file
from csa.types.record import Record

FORMAT = 1
_MAGIC = b"csavault"
_TRAILER = struct.Struct("<8sIQ32s")


class DamagedStore(ValueError):
    """Saved data that is cut short, altered, or in a format that this version does not know."""


class ContentStore:
    """Contents, one after another, each found again by its offset.

    They stay in memory while they are few, and then move to a nameless file, in `folder` if possible.
    """

    def __init__(self, folder: str | None = None) -> None:
        self._folder = folder
        self._descriptor: int | None = None
        self._on_disk = 0
        self._pending = bytearray()

    @property
    def size(self) -> int:
        return self._on_disk + len(self._pending)

    def append(self, content: bytes) -> int:
        """Adds the content, and returns its offset."""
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
        """Adds the content, and returns the state by which to find it."""
        return state_of(FILE, content).copy(offset=self.append(content))

    def keep_as(self, state: FileState | None, content: bytes | None) -> FileState | None:
        """Adds a file's content, if that is at hand, and returns its state as this store has it."""
        if state is None:
            return None
        if content is None:
            return state.copy(offset=None)
        return state.copy(offset=self.append(content))

    def find(self, state: FileState | None) -> bytes | None:
        """The state's content, or None if it was never kept or has been damaged since."""
        if state is None or state.offset is None:
            return None
        content = b""
        if state.offset >= self._on_disk:
            start = state.offset - self._on_disk
            content = bytes(self._pending[start : start + state.size])
        elif self._descriptor is not None:
            content = os.pread(self._descriptor, state.size, state.offset)
        if sha256(content).hexdigest() != state.digest:
            return None
        return content

    def read(self, state: FileState) -> bytes:
        """`find`, for a content that has to be there."""
        content = self.find(state)
        if content is None:
            raise DamagedStore("saved data is damaged")
        return content

    def save(self, path: str, manifest: Record) -> None:
        text = json.dumps(manifest.to_json()).encode()
        trailer = _TRAILER.pack(_MAGIC, FORMAT, len(text), sha256(text).digest())
        with Replacing(path) as target:
            for chunk in self._chunks_on_disk():
                write_all(target, chunk)
            write_all(target, self._pending + text + trailer)

    @classmethod
    def load(cls, path: str) -> tuple["ContentStore", object]:
        """A saved store, for reading only, and its manifest."""
        contents = cls()
        descriptor = open_for_reading(path, os.O_RDONLY)
        contents._descriptor = descriptor
        end = os.fstat(descriptor).st_size - _TRAILER.size
        if end < 0:
            raise DamagedStore(f"{path} is cut short")
        magic, version, length, digest = _TRAILER.unpack(os.pread(descriptor, _TRAILER.size, end))
        if magic == _MAGIC and version != FORMAT:
            raise DamagedStore(f"{path} has format {version}, which this version of csa cannot read")
        if magic != _MAGIC or length > end:
            raise DamagedStore(f"{path} is damaged")
        text = os.pread(descriptor, length, end - length)
        if sha256(text).digest() != digest:
            raise DamagedStore(f"{path} is damaged")
        contents._on_disk = end - length
        return contents, json.loads(text)

    def private_copy(self, folder: str) -> "ContentStore":
        """A copy of a loaded store, which no longer depends on its file."""
        copy = ContentStore(folder)
        for chunk in self._chunks_on_disk():
            copy.append(chunk)
        return copy

    def _chunks_on_disk(self) -> Iterator[bytes]:
        if self._descriptor is not None:
            for offset in range(0, self._on_disk, CHUNK):
                yield os.pread(self._descriptor, min(CHUNK, self._on_disk - offset), offset)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._descriptor = None
        self._pending = bytearray()

    def __del__(self) -> None:
        self.close()
