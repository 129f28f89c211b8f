"""What one file held at one moment, as raw bytes: no line-ending conversion and no filter."""

import os
import stat
from functools import cache
from hashlib import sha256

from csa.changes.walk import SIGNATURE, take_signatures
from csa.system.files import CHUNK, open_for_reading
from csa.types.record import Record

MAX_COPY_BYTES = 10 << 20
MAX_DIGEST_BYTES = 256 << 20

# Git's modes. OTHER is whatever git cannot track, such as a FIFO or a folder that cannot be read.
FILE = 0o100644
EXECUTABLE = 0o100755
LINK = 0o120000
OTHER = 0
# The fingerprint of a file that does not exist.
ABSENT = "absent"
_UNREAD = "unread-"
_NO_LINK_OR_WAIT = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class FileState(Record):
    """The mode and the content of one file."""

    # Git's mode.
    mode: int
    size: int
    # The content's SHA-256, or something else to know the file by if it was not read.
    digest: str
    # Where a content store holds the content, if one does.
    offset: int | None = None

    @property
    def is_exact(self) -> bool:
        """False if the content was not read. Such a state stops matching its file at the first `touch`."""
        return not self.digest.startswith(_UNREAD)


def fingerprint(state: FileState | None) -> str:
    """A text that is the same for two files of the same mode and content."""
    if state is None:
        return ABSENT
    return f"{state.mode:o}:{state.size}:{state.digest}"


@cache
def git_mode(mode: int) -> int:
    """The mode that git would record for this `st_mode`."""
    if stat.S_ISLNK(mode):
        return LINK
    if not stat.S_ISREG(mode):
        return OTHER
    if mode & stat.S_IXUSR:
        return EXECUTABLE
    return FILE


def state_of(mode: int, content: bytes) -> FileState:
    return FileState(mode, len(content), sha256(content).hexdigest())


def unread_state(mode: int, size: int, identity: str) -> FileState:
    return FileState(mode, size, _UNREAD + identity)


def signature_state(signature: bytes) -> FileState:
    """The unread state of a file of which only the signature is known."""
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


def read_small(path: str, mode: int, size: int, folder: int | None = None) -> bytes:
    """A link's target, or the first `size` bytes of a file. `folder` is a descriptor for `path` to start from."""
    if mode == LINK:
        return os.readlink(os.fsencode(path), dir_fd=folder)
    # `open_for_reading`, spelt out because this runs for each untracked file.
    descriptor = os.open(path, _NO_LINK_OR_WAIT, dir_fd=folder)
    try:
        content = os.read(descriptor, size)
        while len(content) < size and (more := os.read(descriptor, size - len(content))):
            content += more
        return content
    finally:
        os.close(descriptor)


def _digest_large(path: str, size: int) -> str:
    digest = sha256()
    with open(open_for_reading(path, os.O_RDONLY | os.O_NOFOLLOW), "rb") as file:
        for _ in range(0, size, CHUNK):
            digest.update(file.read(CHUNK))
    return digest.hexdigest()


def has_fingerprint(tree: str, path: str, expected: str) -> bool:
    """Whether the file is now as `expected` says, however large it is."""
    signature = take_signatures(tree, [path]).get(path)
    if signature is None:
        return expected == ABSENT
    state = signature_state(signature)
    if _UNREAD not in expected and expected.startswith(f"{state.mode:o}:{state.size}:"):
        state, _ = read_state(f"{tree}/{path}", signature, state.size)
    return expected == fingerprint(state)
