"""Reads git's blobs, and works out what they look like on disk."""

import hashlib
import os
import re
import subprocess
from collections.abc import Iterator
from hashlib import sha256

from csa.changes.file_state import MAX_COPY_BYTES, FileState, state_of, unread_state
from csa.changes.index_copy import PrivateGit
from csa.system.files import CHUNK
from csa.types.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO

OBJECT_FORMATS = ("sha1", "sha256")

_MAX_PATHSPECS = 50
# The index keeps only the low 32 bits of a file's size.
_INDEX_SIZE_LIMIT = 1 << 32
_INDEX_ENTRY = r"(\d+) (\w+) \d\t([^\0]*)\0(?:  [^\n]*\n)*?  size: (\d+)[^\n]*\n"
_LFS_POINTER = rb"version https://git-lfs[^\n]*\noid sha256:([0-9a-f]{64})\nsize (\d+)\n"


class _IndexEntry(Record):
    path: str
    mode: int
    blob: str
    # Of the file when it last matched the blob, which may have been converted on its way out.
    size_on_disk: int


def object_format_of(object_id: str) -> str:
    if len(object_id) == 64:
        return "sha256"
    return "sha1"


def blob_id(content: bytes, object_format: str) -> str:
    return hashlib.new(object_format, b"blob %d\0%s" % (len(content), content)).hexdigest()


def is_checkout_of(before: FileState | None, after: FileState | None, content: bytes | None) -> bool:
    """Whether a file is still what its blob was made from, where git's conversion of mixed line endings hid that."""
    if before is None or after is None or content is None or before.is_exact:
        return False
    normalised = content.replace(b"\r\n", b"\n")
    for object_format in OBJECT_FORMATS:
        if before == unread_state(after.mode, after.size, blob_id(normalised, object_format)):
            return True
    return False


def is_in_lfs(pointer: bytes, state: FileState) -> bool:
    """Whether a blob is Git LFS's pointer to this content."""
    found = re.fullmatch(_LFS_POINTER, pointer)
    return found is not None and (found[1].decode(), int(found[2])) == (state.digest, state.size)


def read_checked_out(private: PrivateGit, paths: list[str]) -> Iterator[tuple[str, FileState, bytes | None]]:
    """The path, state and content of each of these files when it last matched the index."""
    for entry, state, blob in _read_blobs(private, _index_entries(private, paths)):
        yield entry.path, *_as_checked_out(entry, state, blob)


def read_staged(private: PrivateGit, paths: list[str]) -> dict[str, bytes]:
    """The blobs that the index has for these paths, where they are small and at hand."""
    staged = {}
    for entry, _, blob in _read_blobs(private, _index_entries(private, paths)):
        if blob is not None:
            staged[entry.path] = blob
    return staged


def _index_entries(private: PrivateGit, paths: list[str]) -> list[_IndexEntry]:
    pathspecs = []
    if len(paths) <= _MAX_PATHSPECS:
        pathspecs = [f":(literal){path}" for path in paths]
    listing = os.fsdecode(private.run("ls-files", "-z", "--stage", "--debug", "--", *pathspecs))
    wanted = set(paths)
    entries = []
    for mode, blob, path, size in re.findall(_INDEX_ENTRY, listing):
        if path in wanted:
            entries.append(_IndexEntry(path, int(mode, 8), blob, int(size)))
    return entries


def _read_blobs(
    private: PrivateGit, entries: list[_IndexEntry]
) -> Iterator[tuple[_IndexEntry, FileState, bytes | None]]:
    """Each entry with its blob's state, and the content if that is small enough. A missing blob is unread."""
    asked = "".join(f"{entry.blob}\n" for entry in entries).encode()
    with private.start("cat-file", "--batch", "--buffer", stdin=asked, stdout=subprocess.PIPE) as job:
        for entry in entries:
            yield entry, *_next_blob(job.pipe, entry)


def _next_blob(answers: "IO[bytes]", entry: _IndexEntry) -> tuple[FileState, bytes | None]:
    """Reads one answer of `cat-file --batch`: a line with the id, type and size, the content, and a newline."""
    missing = unread_state(entry.mode, 0, entry.blob), None
    header = answers.readline().split()
    if len(header) != 3:
        return missing
    size = int(header[2])
    if size <= MAX_COPY_BYTES:
        content = answers.read(size)
        digest = sha256(content)
    else:
        content = None
        digest = sha256()
        for offset in range(0, size, CHUNK):
            digest.update(answers.read(min(CHUNK, size - offset)))
    if not answers.read(1):
        return missing
    return FileState(entry.mode, size, digest.hexdigest()), content


def _as_checked_out(entry: _IndexEntry, state: FileState, blob: bytes | None) -> tuple[FileState, bytes | None]:
    """The form of a blob that has the size which the index noted for its file. It is unread if csa knows none."""
    if state.is_exact and state.size % _INDEX_SIZE_LIMIT == entry.size_on_disk:
        return state, blob
    if blob is not None:
        if pointer := re.fullmatch(_LFS_POINTER, blob):
            return FileState(entry.mode, int(pointer[2]), pointer[1].decode()), None
        converted = with_crlf(blob)
        if len(converted) == entry.size_on_disk:
            return state_of(entry.mode, converted), converted
    return unread_state(entry.mode, entry.size_on_disk, entry.blob), None


def with_crlf(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
