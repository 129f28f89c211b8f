"""The process outside the sandbox that serves its listeners: each allowed port, and the proxy.

It is a process of its own, so that no transfer delays the launcher. It alone holds the listeners, so if it dies,
connections to them are refused.
"""

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from csa.sandbox import proxy
from csa.system.process import python_main

# For each listener. Further connections wait their turn.
MAX_CONNECTIONS = 128
THREAD_STACK_BYTES = 256 << 10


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
        self._process = subprocess.Popen(
            argv, cwd="/", stdin=pipe, stdout=pipe, pass_fds=descriptors, start_new_session=True
        )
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
    for entry in served:
        purpose, _, descriptor = entry.partition("=")
        serve: Callable[[socket.socket], None] = proxy.Proxy(domains.split(","), os.environ, _tell_launcher).serve
        if purpose.isdigit():
            serve = partial(_forward, int(purpose))
        listener = socket.socket(fileno=int(descriptor))
        threading.Thread(target=_accept, args=(listener, serve), daemon=True).start()
    # The launcher closes this when the step ends, and so does its death.
    sys.stdin.buffer.read()
    os._exit(0)


def _tell_launcher(host: str, outcome: str) -> None:
    os.write(1, f"{host} {outcome}\n".encode())


def _accept(listener: socket.socket, serve: Callable[[socket.socket], None]) -> None:
    room = threading.Semaphore(MAX_CONNECTIONS)

    def attend(client: socket.socket) -> None:
        try:
            with client, suppress(OSError):
                serve(client)
        finally:
            room.release()

    with listener:
        while room.acquire():
            threading.Thread(target=attend, args=(listener.accept()[0],), daemon=True).start()


def _forward(port: int, client: socket.socket) -> None:
    try:
        server = socket.create_connection(("127.0.0.1", port))
    except ConnectionRefusedError:
        server = socket.create_connection(("::1", port))
    with server:
        proxy.join(client, server, partial(proxy.copy, client.recv, server))
