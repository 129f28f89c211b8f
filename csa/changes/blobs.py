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

_MAX_PATHSPECS = 50
_INDEX_SIZE_LIMIT = 1 << 32
_INDEX_ENTRY = r"(\d+) (\w+) \d\t([^\0]*)\0(?:  [^\n]*\n)*?  size: (\d+)[^\n]*\n"
_LFS_POINTER = rb"version https://git-lfs[^\n]*\noid sha256:([0-9a-f]{64})\nsize (\d+)\n"


def blob_id(content: bytes, algorithm: str) -> str:
    return hashlib.new(algorithm, b"blob %d\0%s" % (len(content), content)).hexdigest()


def is_checkout_of(before: FileState | None, after: FileState | None, content: bytes | None) -> bool:
    """Whether a file is still what its blob was made from, where git's conversion of mixed line endings hid that."""
    if before is None or after is None or content is None or before.is_exact:
        return False
    normalised = content.replace(b"\r\n", b"\n")
    return any(
        before == unread_state(after.mode, after.size, blob_id(normalised, algorithm))
        for algorithm in ("sha1", "sha256")
    )


def is_in_lfs(pointer: bytes, state: FileState) -> bool:
    """Whether a blob is Git LFS's pointer to this content."""
    found = re.fullmatch(_LFS_POINTER, pointer)
    return found is not None and (found[1].decode(), int(found[2])) == (state.digest, state.size)


def read_checked_out(private: PrivateGit, paths: list[str]) -> Iterator[tuple[str, tuple[FileState, bytes | None]]]:
    """What each of these files held when it last matched the index."""
    entries = _index_entries(private, paths)
    blobs = read_blobs(private, [(int(mode, 8), blob) for mode, blob, _, _ in entries])
    for (mode, blob, path, size), found in zip(entries, blobs, strict=True):
        yield path, _as_checked_out(*found, int(size)) or (unread_state(int(mode, 8), int(size), blob), None)


def read_staged(private: PrivateGit, paths: list[str]) -> dict[str, bytes]:
    """The blobs that the index has for these paths, where they are small and at hand."""
    entries = _index_entries(private, paths)
    blobs = read_blobs(private, [(int(mode, 8), blob) for mode, blob, _, _ in entries])
    return {entry[2]: content for entry, (_, content) in zip(entries, blobs, strict=True) if content is not None}


def _index_entries(private: PrivateGit, paths: list[str]) -> list[tuple[str, ...]]:
    """Mode, blob id, path and size on disk."""
    pathspecs = [f":(literal){path}" for path in paths] if len(paths) <= _MAX_PATHSPECS else []
    listing = os.fsdecode(private.run("ls-files", "-z", "--stage", "--debug", "--", *pathspecs))
    wanted = set(paths)
    return [match.groups() for match in re.finditer(_INDEX_ENTRY, listing) if match[3] in wanted]


def read_blobs(private: PrivateGit, blobs: list[tuple[int, str]]) -> Iterator[tuple[FileState, bytes | None]]:
    """A state for each mode and blob id, and the content if it is small enough. A missing blob is unread."""
    asked = "".join(f"{blob}\n" for _, blob in blobs).encode()
    with private.start("cat-file", "--batch", "--buffer", stdin=asked, stdout=subprocess.PIPE) as job:
        for mode, blob in blobs:
            header = job.pipe.readline().split()
            size = int(header[2]) if len(header) == 3 else 0
            digest, chunks = sha256(), []
            for offset in range(0, size, CHUNK):
                chunk = job.pipe.read(min(CHUNK, size - offset))
                digest.update(chunk)
                chunks += [chunk] if size <= MAX_COPY_BYTES else []
            if len(header) == 3 and job.pipe.read(1):
                yield FileState(mode, size, digest.hexdigest()), b"".join(chunks) if size <= MAX_COPY_BYTES else None
            else:
                yield unread_state(mode, 0, blob), None


def _as_checked_out(state: FileState, blob: bytes | None, size_on_disk: int) -> tuple[FileState, bytes | None] | None:
    """The form of a blob that has the size which the index noted for its file, if csa knows one."""
    if state.is_exact and state.size % _INDEX_SIZE_LIMIT == size_on_disk:
        return state, blob
    if blob is None:
        return None
    if pointer := re.fullmatch(_LFS_POINTER, blob):
        return FileState(state.mode, int(pointer[2]), pointer[1].decode()), None
    converted = with_crlf(blob)
    return (state_of(state.mode, converted), converted) if len(converted) == size_on_disk else None


def with_crlf(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
