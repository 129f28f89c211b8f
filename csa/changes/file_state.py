"""What one file held at one moment, as raw bytes: no line-ending conversion and no filter."""

import os
import stat
from hashlib import sha256

from csa.changes.walk import SIGNATURE, take_signatures
from csa.system.files import CHUNK
from csa.types.record import Record

MAX_COPY_BYTES = 10 << 20
MAX_DIGEST_BYTES = 256 << 20

FILE, EXECUTABLE, LINK, OTHER = 0o100644, 0o100755, 0o120000, 0
ABSENT = "absent"
_UNREAD = "unread-"


class FileState(Record):
    """`mode` is git's, and `digest` the content's SHA-256. `offset` is where a store holds the content, if any."""

    mode: int
    size: int
    digest: str
    offset: int | None = None

    @property
    def is_exact(self) -> bool:
        """False if the content was not read. Such a state stops matching its file at the first `touch`."""
        return not self.digest.startswith(_UNREAD)


def fingerprint(state: FileState | None) -> str:
    return f"{state.mode:o}:{state.size}:{state.digest}" if state else ABSENT


def git_mode(mode: int) -> int:
    if stat.S_ISREG(mode):
        return EXECUTABLE if mode & stat.S_IXUSR else FILE
    return LINK if stat.S_ISLNK(mode) else OTHER


def state_of(mode: int, content: bytes) -> FileState:
    return FileState(mode, len(content), sha256(content).hexdigest())


def unread_state(mode: int, size: int, identity: str) -> FileState:
    return FileState(mode, size, _UNREAD + identity)


def signature_state(signature: bytes) -> FileState:
    mode, size, *_ = SIGNATURE.unpack(signature)
    return unread_state(git_mode(mode), size, signature.hex())


def read_state(path: str, signature: bytes, limit: int = MAX_DIGEST_BYTES) -> tuple[FileState, bytes | None]:
    """The file's state, and its content if that is small enough to copy. A file over `limit` is not read."""
    mode, size, *_ = SIGNATURE.unpack(signature)
    mode = git_mode(mode)
    try:
        if mode != OTHER and size <= min(limit, MAX_COPY_BYTES):
            content = read_small(path, mode, size)
            return state_of(mode, content), content
        if mode != OTHER and size <= limit:
            return FileState(mode, size, _digest_large(path, size)), None
    except OSError:
        pass
    return signature_state(signature), None


def read_small(path: str, mode: int, size: int) -> bytes:
    if mode == LINK:
        return os.readlink(os.fsencode(path))
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        content = os.read(descriptor, size)
        while len(content) < size and (more := os.read(descriptor, size - len(content))):
            content += more
        return content
    finally:
        os.close(descriptor)


def _digest_large(path: str, size: int) -> str:
    digest = sha256()
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        for _ in range(0, size, CHUNK):
            digest.update(file.read(CHUNK))
    return digest.hexdigest()


def has_fingerprint(tree: str, path: str, expected: str) -> bool:
    """Whether the file is now as `expected` says, however large it is."""
    signature = take_signatures(tree, [path]).get(path)
    if signature is None:
        return expected == ABSENT
    glance = signature_state(signature)
    if _UNREAD in expected or not expected.startswith(f"{glance.mode:o}:{glance.size}:"):
        return expected == fingerprint(glance)
    return expected == fingerprint(read_state(f"{tree}/{path}", signature, glance.size)[0])
