"""The process outside the sandbox that serves its listeners: allowed ports, lent sockets, and the proxy.

It is a process of its own, so that no transfer delays the launcher. It alone holds the listeners, so if it dies,
connections to them are refused.
"""

import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from csa.sandbox import proxy
from csa.system.process import python_main

# For each listener. Further connections wait their turn.
MAX_CONNECTIONS = 128
THREAD_STACK_BYTES = 256 << 10
# At the end, for what commands have sent and no server has yet.
DRAIN_SECONDS = 1.5


class Relay:
    """A running relay. It takes over the `listeners`, each with its purpose, and tells `report` of each request."""

    def __init__(
        self, listeners: list[tuple[str, socket.socket]], domains: list[str], report: Callable[[str, str], None]
    ) -> None:
        self._report = report
        self._unread = b""
        served = [f"{purpose}={listener.fileno()}" for purpose, listener in listeners]
        argv = [*python_main(__name__), ",".join(domains), *served]
        descriptors = [listener.fileno() for _, listener in listeners]
        pipe = subprocess.PIPE
        # It inherits the mask. A short step may be over, and ask it to end, before it has started.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        try:
            self._process = subprocess.Popen(
                argv, cwd="/", stdin=pipe, stdout=pipe, pass_fds=descriptors, start_new_session=True
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        for _, listener in listeners:
            listener.close()
        assert self._process.stdout is not None
        self.pid = self._process.pid
        self.reports = self._process.stdout.fileno()
        os.set_blocking(self.reports, False)

    def read_reports(self) -> bool:
        """Passes on those that have come. False once the relay has ended."""
        try:
            chunk = os.read(self.reports, 1 << 16)
        except BlockingIOError:
            return True
        *lines, self._unread = (self._unread + chunk).split(b"\n")
        for line in lines:
            host, outcome = line.decode().split()
            self._report(host, outcome)
        return bool(chunk)

    def close(self) -> None:
        self._process.__exit__(None, None, None)


def main() -> None:
    domains, *served = sys.argv[1:]
    threading.stack_size(THREAD_STACK_BYTES)
    doors = []
    for entry in served:
        purpose, _, descriptor = entry.rpartition("=")
        serve: Callable[[socket.socket], None] = proxy.Proxy(domains.split(","), os.environ, _tell_launcher).serve
        if purpose.isdigit():
            serve = partial(_forward, partial(_dial_port, int(purpose)))
        elif os.path.isabs(purpose):
            serve = partial(_forward, partial(_dial_socket, purpose))
        doors.append(_Door(socket.socket(fileno=int(descriptor)), serve))
    threading.Thread(target=_end_with_input, daemon=True).start()
    signal.sigwait([signal.SIGTERM])
    deadline = time.monotonic() + DRAIN_SECONDS
    while any(door.is_busy for door in doors) and time.monotonic() < deadline:
        time.sleep(0.002)
    os._exit(0)


def _end_with_input() -> None:
    """The launcher closes it when the step ends, and so does its death."""
    sys.stdin.buffer.read()
    os.kill(os.getpid(), signal.SIGTERM)


def _tell_launcher(host: str, outcome: str) -> None:
    os.write(1, f"{host} {outcome}\n".encode())


class _Door:
    """A listener that is being served, with a thread for each connection."""

    def __init__(self, listener: socket.socket, serve: Callable[[socket.socket], None]) -> None:
        self._listener = listener
        self._serve = serve
        self._room = threading.Semaphore(MAX_CONNECTIONS)
        self._attending: set[object] = set()
        threading.Thread(target=self._admit, daemon=True).start()

    @property
    def is_busy(self) -> bool:
        return self._has_caller(0) or bool(self._attending)

    def _has_caller(self, timeout_ms: int | None) -> bool:
        poll = select.poll()
        poll.register(self._listener, select.POLLIN)
        return bool(poll.poll(timeout_ms))

    def _admit(self) -> None:
        with self._listener:
            while self._room.acquire() and self._has_caller(None):
                # Counted before it is accepted, so that the door is busy throughout.
                ticket = object()
                self._attending.add(ticket)
                threading.Thread(target=self._attend, args=(self._listener.accept()[0], ticket), daemon=True).start()

    def _attend(self, client: socket.socket, ticket: object) -> None:
        try:
            with client, suppress(OSError):
                self._serve(client)
        finally:
            self._attending.remove(ticket)
            self._room.release()


def _forward(dial: Callable[[], socket.socket], client: socket.socket) -> None:
    with dial() as server:
        proxy.join(client, server, partial(proxy.copy, client.recv, server))


def _dial_port(port: int) -> socket.socket:
    try:
        return socket.create_connection(("127.0.0.1", port))
    except ConnectionRefusedError:
        return socket.create_connection(("::1", port))


def _dial_socket(path: str) -> socket.socket:
    server = socket.socket(socket.AF_UNIX)
    server.connect(path)
    return server
