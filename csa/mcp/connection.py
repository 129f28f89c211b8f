"""JSON-RPC 2.0 on stdin and stdout, one message a line."""

import io
import itertools
import json
import os
import queue
import re
import select
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from csa.system.files import CHUNK

MAX_MESSAGE_BYTES = 8 << 20
# A client that leaves this much unread, or at the end takes nothing for this long, has stopped reading.
MAX_UNREAD_BYTES = 64 << 20
LAST_WRITE_SECONDS = 3
PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
UNSUPPORTED_VERSION = -32022
# The id of a message that is too long to decode, if it comes before any nested value.
_LEADING_ID = re.compile(rb'\s*\{[^{\[]{0,200}?"id"\s*:\s*(0|-?[1-9]\d{0,17}|"[\w.:-]{0,200}")\s*,')

Message = dict[str, Any]
RequestId = int | str


class RpcError(Exception):
    """A request that is answered with a JSON-RPC error."""

    def __init__(self, code: int, message: str, data: Message | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.data = data


class _Interruptible(io.RawIOBase):
    """Input that a signal always interrupts. A plain read misses one that comes just before it, or to a thread."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        os.set_blocking(descriptor, True)
        self._signalled, signalling = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(signalling, warn_on_full_buffer=False)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while self._descriptor not in select.select([self._descriptor, self._signalled], [], [])[0]:
            os.read(self._signalled, CHUNK)
        return os.readv(self._descriptor, [buffer])


class Connection:
    """The link to the client. One thread reads `messages`, and any thread may send, which never blocks."""

    def __init__(self) -> None:
        # The protocol moves to private descriptors, so that no stray print or child process can touch it.
        self._input = io.BufferedReader(_Interruptible(os.dup(0)))
        self._output = os.dup(1)
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        # None marks the end.
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._queueing = threading.Lock()
        self._bytes_queued = self._bytes_written = 0
        self._writer = threading.Thread(target=self._write_outbox, daemon=True)
        self._writer.start()
        self._numbers = itertools.count(1)
        self._unanswered: dict[RequestId, Future[Message]] = {}

    def messages(self) -> Iterator[Message]:
        """The client's requests and notifications, until its input ends. Bad ones are answered here."""
        while line := self._input.readline(MAX_MESSAGE_BYTES + 1):
            if self._bytes_queued - self._bytes_written > MAX_UNREAD_BYTES:
                return
            if len(line) > MAX_MESSAGE_BYTES:
                self._refuse_oversized(line)
            elif line.strip() and (message := self._decode(line)):
                yield message

    def reply(self, request_id: RequestId, result: Message) -> None:
        self._send({"id": request_id, "result": result})

    def fail(self, request_id: RequestId | None, code: int, text: str, data: Message | None = None) -> None:
        error: Message = {"code": code, "message": text}
        if data is not None:
            error["data"] = data
        self._send({"id": request_id, "error": error})

    def notify(self, method: str, params: Message) -> None:
        self._send({"method": method, "params": params})

    def close(self) -> None:
        """Returns when all has been written, or the client has stopped reading."""
        self._outbox.put(None)
        written = None
        while self._writer.is_alive() and written != self._bytes_written:
            written = self._bytes_written
            self._writer.join(LAST_WRITE_SECONDS)

    def ask(self, method: str, params: Message) -> tuple[str, Future[Message]]:
        """Sends a request. Returns its id, and its result to come, which is empty if the client answers an error."""
        request_id = f"csa-{next(self._numbers)}"
        result: Future[Message] = Future()
        self._unanswered[request_id] = result
        self._send({"id": request_id, "method": method, "params": params})
        return request_id, result

    def withdraw(self, request_id: str) -> None:
        """Takes back a request of `ask`, unless it has been answered."""
        if self._unanswered.pop(request_id, None) is not None:
            self.notify("notifications/cancelled", {"requestId": request_id})

    def _decode(self, line: bytes) -> Message | None:
        """None for a line that needs nothing more: an answer to `ask`, or one that has been refused."""
        try:
            message = json.loads(line, parse_constant=_not_json)
        except (ValueError, RecursionError) as error:
            self.fail(None, PARSE_ERROR, f"The message is not valid JSON: {error}")
            return None
        if not isinstance(message, dict):
            self.fail(None, INVALID_REQUEST, "A message is one JSON object. Batches are not supported.")
            return None
        request_id = message.get("id")
        if type(request_id) not in (int, str):
            request_id = None
        if "method" not in message and ("result" in message or "error" in message):
            self._take_answer(request_id, message.get("result"))
            return None
        has_bad_id = "id" in message and request_id is None
        if has_bad_id or message.get("jsonrpc") != "2.0" or not isinstance(message.get("method"), str):
            text = 'A request has "jsonrpc": "2.0", a method, and a string or an integer as its id.'
            self.fail(request_id, INVALID_REQUEST, text)
            return None
        return message

    def _take_answer(self, request_id: RequestId | None, result: object) -> None:
        waiting = self._unanswered.pop(request_id or "", None)
        if waiting is None:
            return
        if not isinstance(result, dict):
            result = {}
        waiting.set_result(result)

    def _refuse_oversized(self, start: bytes) -> None:
        request_id = None
        if found := _LEADING_ID.match(start):
            request_id = json.loads(found[1])
        self.fail(request_id, INVALID_REQUEST, f"The message is larger than the limit of {MAX_MESSAGE_BYTES:,} bytes.")
        rest = start
        while rest and not rest.endswith(b"\n"):
            rest = self._input.readline(CHUNK)

    def _send(self, message: Message) -> None:
        text = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False, separators=(",", ":"))
        # A lone surrogate, as from a file name that is not UTF-8, would make a strict client drop the message.
        line = text.encode(errors="replace") + b"\n"
        with self._queueing:
            self._bytes_queued += len(line)
            self._outbox.put(line)

    def _write_outbox(self) -> None:
        # A client that has gone is noticed when its input ends.
        with suppress(OSError):
            for line in iter(self._outbox.get, None):
                self._write(memoryview(line))

    def _write(self, rest: memoryview) -> None:
        while rest:
            try:
                # In small pieces, so that `close` can tell a slow client from one that is stuck.
                written = os.write(self._output, rest[: select.PIPE_BUF])
            except BlockingIOError:
                select.select([], [self._output], [])
                continue
            self._bytes_written += written
            rest = rest[written:]


def _not_json(name: str) -> object:
    raise ValueError(f"{name} is not a JSON value")
