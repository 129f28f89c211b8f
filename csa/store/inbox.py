"""How other processes reach a launcher: JSON lines through a FIFO.

A FIFO works on a full disk and where sockets are forbidden. A sender that wants a reply makes a FIFO of its own.
"""

import errno
import fcntl
import json
import os
import select
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from csa.store.layout import TaskFolder
from csa.system.files import json_bytes, remove_tree, write_all
from csa.types.permission import PermissionMode, PermissionResponse
from csa.types.record import Record, TextEnum

# For a temporary folder that holds an inbox.
_ELSEWHERE = "csa-inbox-"


class Topic(TextEnum):
    CANCEL = "cancel"
    ANSWER = "answer"
    MESSAGE = "message"
    MODE = "mode"


class InboxMessage(Record):
    """One message to a launcher. Its topic says which of the other fields it uses."""

    topic: Topic
    # Keeps a late message from reaching the next attempt. None means whichever is running.
    attempt: int | None
    text: str = ""
    request_id: str = ""
    response: PermissionResponse | None = None
    mode: PermissionMode | None = None
    by: str = ""
    # The name of the sender's own FIFO, beside the inbox.
    reply_to: str | None = None


class NobodyListens(Exception):
    """No launcher has the inbox open."""


def create(folder: TaskFolder) -> int:
    """Makes the inbox, and returns its reading end. That is open for writing too, so that it never reads as ended."""
    destroy(folder)
    try:
        os.mkfifo(folder.inbox, 0o600)
    except OSError as error:
        if error.errno not in (errno.EOPNOTSUPP, errno.EPERM, errno.ENOSYS):
            raise
        import tempfile

        # Windows drives under WSL have no FIFOs, but do have links.
        elsewhere = f"{tempfile.mkdtemp(prefix=_ELSEWHERE)}/inbox"
        os.mkfifo(elsewhere, 0o600)
        os.symlink(elsewhere, folder.inbox)
    return os.open(folder.inbox, os.O_RDWR | os.O_NONBLOCK)


def destroy(folder: TaskFolder) -> None:
    real = os.path.realpath(folder.inbox)
    remove_tree(folder.inbox)
    if os.path.basename(os.path.dirname(real)).startswith(_ELSEWHERE):
        with suppress(OSError):
            os.unlink(real)
            os.rmdir(os.path.dirname(real))


def post(folder: TaskFolder, message: InboxMessage) -> None:
    """Sends a message, and waits for no reply."""
    with _posted(folder, message):
        pass


def ask(folder: TaskFolder, message: InboxMessage) -> dict[str, object]:
    """Posts a message and returns the launcher's reply."""
    name = f"reply-{os.urandom(8).hex()}"
    path = _beside_inbox(folder, name)
    with ExitStack() as undo:
        try:
            os.mkfifo(path, 0o600)
        except FileNotFoundError:
            raise NobodyListens from None
        undo.callback(remove_tree, path)
        reply = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        undo.callback(os.close, reply)
        inbox = undo.enter_context(_posted(folder, message.copy(reply_to=name)))
        events = select.poll()
        events.register(reply, select.POLLIN)
        # With no event asked for, the inbox reports only that its reader has gone.
        events.register(inbox, 0)
        events.poll()
        try:
            return dict(json.loads(os.read(reply, select.PIPE_BUF)))
        except BlockingIOError:
            raise NobodyListens from None


def reply(folder: TaskFolder, message: InboxMessage, data: dict[str, object]) -> None:
    """Answers a message, if its sender asked for that and is still there."""
    if message.reply_to is None:
        return
    path = _beside_inbox(folder, os.path.basename(message.reply_to))
    with suppress(OSError), _fifo_writer(path) as descriptor:
        os.write(descriptor, json_bytes(data))


def _beside_inbox(folder: TaskFolder, name: str) -> str:
    return f"{os.path.dirname(os.path.realpath(folder.inbox))}/{name}"


@contextmanager
def _fifo_writer(path: str) -> Iterator[int]:
    descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
    try:
        if not stat.S_ISFIFO(os.fstat(descriptor).st_mode):
            raise OSError(errno.ENXIO, "not a FIFO", path)
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _posted(folder: TaskFolder, message: InboxMessage) -> Iterator[int]:
    """Sends a message, and keeps the inbox open for the block."""
    try:
        with _fifo_writer(folder.inbox) as descriptor:
            os.set_blocking(descriptor, True)
            # The lock keeps long messages apart; the leading newline ends one that a dead sender left unfinished.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            write_all(descriptor, b"\n" + json_bytes(message.to_json()))
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            yield descriptor
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENXIO, errno.EPIPE):
            raise NobodyListens from None
        raise
