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
from csa.repo.image import MAX_COPY_BYTES, Image, image_of, signature_image, unread_image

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
            yield path, (_recorded_image(baseline, path) or unread_image(0, 0, "lost"), None)


def _recorded_image(baseline: Baseline, path: str) -> Image | None:
    if path in baseline.images:
        return unpack_image(baseline.images[path])
    return signature_image(baseline.signatures[path]) if path in baseline.signatures else None


def _read_index(private: PrivateGit, paths: list[str]) -> Iterator[tuple[str, tuple[Image, bytes | None]]]:
    pathspecs = [f":(literal){path}" for path in paths] if len(paths) <= _MAX_PATHSPECS else []
    listing = os.fsdecode(private.run("ls-files", "-z", "--stage", "--debug", "--", *pathspecs))
    wanted = set(paths)
    entries = [match.groups() for match in re.finditer(_INDEX_ENTRY, listing) if match[3] in wanted]
    blobs = "".join(f"{blob}\n" for _, blob, _, _ in entries).encode()
    with private.start("cat-file", "--batch", "--buffer", stdin=blobs, stdout=subprocess.PIPE) as job:
        for mode, blob, path, size in entries:
            header = job.pipe.readline().split()
            unknown = unread_image(int(mode, 8), int(size), blob)
            if len(header) != 3:
                yield path, (unknown, None)
                continue
            yield path, _read_blob(job.pipe.read, int(header[2]), unknown)
            job.pipe.read(1)


def _read_blob(read: Callable[[int], bytes], size: int, unknown: Image) -> tuple[Image, bytes | None]:
    """The file that was checked out from a blob. `unknown` has the mode and the size on disk that the index noted."""
    if size > MAX_COPY_BYTES:
        digest = sha256()
        for offset in range(0, size, CHUNK):
            digest.update(read(min(CHUNK, size - offset)))
        is_verbatim = size % _INDEX_SIZE_LIMIT == unknown.size
        return Image(unknown.mode, size, digest.hexdigest()) if is_verbatim else unknown, None
    blob = read(size)
    if len(blob) == size == unknown.size:
        return image_of(unknown.mode, blob), blob
    if pointer := re.fullmatch(_LFS_POINTER, blob):
        return Image(unknown.mode, int(pointer[2]), pointer[1].decode()), None
    with_crlf = blob.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
    if len(blob) == size and len(with_crlf) == unknown.size:
        return image_of(unknown.mode, with_crlf), with_crlf
    return unknown, None
