"""Saves the files that git could not give back: dirty and untracked ones."""

import re
import struct
from hashlib import sha256

from csa.repo.blobs import blob_id
from csa.repo.image import MAX_COPY_BYTES, OTHER, Image, git_mode, read_image, read_small
from csa.repo.survey import Survey
from csa.repo.vault import Vault
from csa.repo.walk import SIGNATURE, paths_containing
from csa.scope import PROTECTED_FILES, PROTECTED_FOLDERS, protector

MAX_SAVED_BYTES = 256 << 20

# An image in little space: mode, size, offset in the vault or -1, digest.
ROW = struct.Struct("<Iqq32s")
_MAYBE_PROTECTED = "|".join(map(re.escape, (*PROTECTED_FOLDERS, *PROTECTED_FILES, ".env")))


def unpack_image(row: bytes) -> Image:
    mode, size, offset, digest = ROW.unpack(row)
    return Image(mode, size, digest.hex(), None if offset < 0 else offset)


def save_copies(tree: str, survey: Survey, signatures: dict[str, bytes], vault: Vault, spare: int) -> dict[str, bytes]:
    """A row for each file that was read. Files too large or too many to save get a digest, up to `spare` bytes."""
    rows: dict[str, bytes] = {}
    pointers = [path for path in survey.named(".git") if path in signatures]
    unsaved = _save_small(tree, [*survey.dirty, *survey.untracked], survey.dirty, signatures, vault, rows)
    for path in _protected(survey, signatures, rows) + pointers:
        _digest(tree, path, signatures[path], MAX_COPY_BYTES, rows)
    for size, path in sorted(unsaved):
        _digest(tree, path, signatures[path], spare, rows)
        spare -= size
    return rows


def _save_small(
    tree: str,
    paths: list[str],
    blobs: dict[str, str],
    signatures: dict[str, bytes],
    vault: Vault,
    rows: dict[str, bytes],
) -> list[tuple[int, str]]:
    """Returns the size and path of each file that did not fit."""
    unsaved = []
    room = MAX_SAVED_BYTES
    for path in paths:
        if (signature := signatures.get(path)) is None:
            continue
        mode, size, _, _, _ = SIGNATURE.unpack(signature)
        if (mode := git_mode(mode)) == OTHER:
            continue
        if size > MAX_COPY_BYTES or size > room:
            unsaved.append((size, path))
            continue
        try:
            content = read_small(f"{tree}/{path}", mode, size)
        except OSError:
            continue
        offset = -1
        if path not in blobs or not _is_blob(content, blobs[path]):
            offset = vault.append(content)
            room -= size
        rows[path] = ROW.pack(mode, len(content), offset, sha256(content).digest())
    return unsaved


def _is_blob(content: bytes, blob: str) -> bool:
    algorithm = "sha256" if len(blob) == 64 else "sha1"
    return bool(blob) and blob_id(content, algorithm) == blob


def _protected(survey: Survey, signatures: dict[str, bytes], rows: dict[str, bytes]) -> list[str]:
    """The ignored files that are protected. They may hold secrets, so they get a digest and no copy."""
    return [
        path
        for path in paths_containing(_MAYBE_PROTECTED, survey.listing)
        if path in signatures and path not in rows and path not in survey.clean and protector(path, ignored=True)
    ]


def _digest(tree: str, path: str, signature: bytes, limit: int, rows: dict[str, bytes]) -> None:
    image, _ = read_image(f"{tree}/{path}", signature, limit)
    if image.is_exact:
        rows[path] = ROW.pack(image.mode, image.size, -1, bytes.fromhex(image.digest))
