"""What files held at the start: from the baseline's own copies, or worked out from the blobs in the index."""

import os
import re
import subprocess
from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256

from csa.repo.baseline import Baseline
from csa.repo.checkout import PrivateGit
from csa.repo.copies import unpack_image
from csa.repo.disk import CHUNK
from csa.repo.image import MAX_COPY_BYTES, OTHER, Image, image_of, signature_image, unread_image

Original = tuple[Image | None, bytes | None]

_MAX_PATHSPECS = 50
_INDEX_SIZE_LIMIT = 1 << 32
_INDEX_ENTRY = r"(\d+) (\w+) \d\t([^\0]*)\0(?:  [^\n]*\n)*?  size: (\d+)[^\n]*\n"
_LFS_POINTER = rb"version https://git-lfs[^\n]*\noid sha256:([0-9a-f]{64})\nsize (\d+)\n"


def read_originals(
    baseline: Baseline, paths: Iterable[str], git_for: Callable[[str], PrivateGit]
) -> Iterator[tuple[str, Original]]:
    """Each path with its image (None if there was no file) and its content (None if that is not to be had)."""
    in_index = []
    for path in paths:
        image = _recorded_image(baseline, path)
        if path in baseline.clean or (path in baseline.dirty and image and image.is_exact and image.offset is None):
            in_index.append(path)
        else:
            yield path, (image, baseline.vault.find(image) if image else None)
    for prefix, inside in baseline.by_checkout(in_index).items():
        missing = {prefix + path for path in inside}
        for path, (image, content) in _read_index(git_for(prefix), inside):
            path = prefix + path
            if path in missing:
                missing.remove(path)
                known = _recorded_image(baseline, path) if path in baseline.images else image
                yield path, (known, content if known and known.digest == image.digest else None)
        for path in missing:
            yield path, (_recorded_image(baseline, path) or unread_image(OTHER, 0, "lost"), None)


def _recorded_image(baseline: Baseline, path: str) -> Image | None:
    if path in baseline.images:
        return unpack_image(baseline.images[path])
    return signature_image(baseline.signatures[path]) if path in baseline.signatures else None


def _read_index(private: PrivateGit, paths: list[str]) -> Iterator[tuple[str, tuple[Image, bytes | None]]]:
    pathspecs = [f":(literal){path}" for path in paths] if len(paths) <= _MAX_PATHSPECS else []
    listing = os.fsdecode(private.run("ls-files", "-z", "--stage", "--debug", "--", *pathspecs))
    wanted = set(paths)
    entries = [match.groups() for match in re.finditer(_INDEX_ENTRY, listing) if match[3] in wanted]
    blobs = read_blobs(private, [(int(mode, 8), blob) for mode, blob, _, _ in entries])
    for (mode, blob, path, size), found in zip(entries, blobs, strict=True):
        yield path, _as_checked_out(*found, int(size)) or (unread_image(int(mode, 8), int(size), blob), None)


def read_blobs(private: PrivateGit, blobs: list[tuple[int, str]]) -> Iterator[tuple[Image, bytes | None]]:
    """An image for each mode and blob id, and the content if it is small enough. A missing blob is unread."""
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
                yield Image(mode, size, digest.hexdigest()), b"".join(chunks) if size <= MAX_COPY_BYTES else None
            else:
                yield unread_image(mode, 0, blob), None


def _as_checked_out(image: Image, blob: bytes | None, size_on_disk: int) -> tuple[Image, bytes | None] | None:
    """The form of a blob that has the size which the index noted for its file, if csa knows one."""
    if image.is_exact and image.size % _INDEX_SIZE_LIMIT == size_on_disk:
        return image, blob
    if blob is None:
        return None
    if pointer := re.fullmatch(_LFS_POINTER, blob):
        return Image(image.mode, int(pointer[2]), pointer[1].decode()), None
    converted = with_crlf(blob)
    return (image_of(image.mode, converted), converted) if len(converted) == size_on_disk else None


def with_crlf(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
