"""A private `opencode serve` on loopback."""

import base64
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator
from http.client import HTTPConnection, HTTPResponse
from typing import Any

REQUEST_SECONDS = 120
STOP_SECONDS = 2
RESTARTS = 2


class Server:
    """The server's process. Its password is known to this object and to its environment, and is written nowhere."""

    def __init__(self, program: str, variables: dict[str, str]) -> None:
        password = os.urandom(24).hex()
        login = {"OPENCODE_SERVER_USERNAME": "opencode", "OPENCODE_SERVER_PASSWORD": password}
        self._authorization = "Basic " + base64.b64encode(f"opencode:{password}".encode()).decode()
        self._port = 0
        self._command = [program, "serve", "--pure", "--hostname=127.0.0.1", "--port=0", "--mdns=false"]
        self._environment = {**os.environ, **variables, **login}
        self._stopping = threading.Lock()
        self.process = self._spawn()

    def wait_until_listening(self) -> None:
        """Waits, and restarts it if need be: servers that start together race for one database, and the loser exits."""
        restarts_left = RESTARTS
        while not self._read_port():
            if self.process.wait() != 1 or not restarts_left:
                raise ConnectionError("the server ended before it listened")
            restarts_left -= 1
            with self._stopping:
                self.process = self._spawn()

    def request(self, method: str, path: str, body: object = None, seconds: float = REQUEST_SECONDS) -> tuple[int, Any]:
        with self._open(method, path, body, seconds) as response:
            text = response.read().decode(errors="replace")
        try:
            return response.status, json.loads(text)
        except ValueError:
            return response.status, text

    def events(self) -> Iterator[dict[str, Any]]:
        with self._open("GET", "/event", None, None) as response:
            if response.status != 200:
                raise ConnectionError(f"HTTP {response.status}: {response.read(600).decode(errors='replace')}")
            for line in response:
                if line.startswith(b"data:"):
                    yield json.loads(line[5:])

    def stop(self) -> None:
        # Never released, so that no restart can follow.
        self._stopping.acquire()
        self.process.terminate()
        try:
            self.process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()

    def _spawn(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(self._command, env=self._environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)

    def _read_port(self) -> bool:
        output = self.process.stdout
        assert output is not None
        for line in output:
            if found := re.search(rb"listening on http://127\.0\.0\.1:(\d+)", line):
                self._port = int(found[1])
                threading.Thread(target=shutil.copyfileobj, args=(output, sys.stderr.buffer), daemon=True).start()
                return True
            sys.stderr.buffer.write(line)
        return False

    def _open(self, method: str, path: str, body: object, seconds: float | None) -> HTTPResponse:
        connection = HTTPConnection("127.0.0.1", self._port, timeout=seconds)
        headers = {"Authorization": self._authorization, "Content-Type": "application/json", "Connection": "close"}
        payload = None
        if body is not None:
            payload = json.dumps(body)
        connection.request(method, path, payload, headers)
        return connection.getresponse()
