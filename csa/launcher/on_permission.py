"""`--on-permission`: one run of the caller's command for each pending request."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress

from csa.errors import Refusal
from csa.launcher.loop import Loop
from csa.system.files import json_bytes, write_all
from csa.system.process import HELPER_VARIABLE
from csa.system.temporary import memory_file
from csa.types.permission import PermissionResponse, response_from_json

MAX_REPLY_BYTES = 8 << 20


class PermissionCommand:
    """The caller's command, and those runs of it that have yet to answer."""

    def __init__(self, loop: Loop, command: str, cwd: str, nonce: str) -> None:
        self._loop = loop
        self._command = command
        self._cwd = cwd
        self._environment = {**os.environ, HELPER_VARIABLE: nonce}
        self._running: dict[str, subprocess.Popen[bytes]] = {}

    def ask(self, request_id: str, request: object, answer: Callable[[PermissionResponse], None]) -> None:
        """Calls `answer` later, unless the command says `ask` or the request is dropped first."""
        # Files in memory need no pumping, and work on a full disk.
        stdin, stdout = memory_file(), memory_file()
        write_all(stdin, json_bytes(request))
        os.lseek(stdin, 0, os.SEEK_SET)

        def exited() -> None:
            process = self._running.pop(request_id, None)
            reply = os.pread(stdout, MAX_REPLY_BYTES, 0)
            os.close(stdout)
            if process is not None and (response := _response(process.returncode, reply)):
                answer(response)

        try:
            argv = ["/bin/sh", "-c", self._command]
            streams = (stdin, stdout, sys.stderr.fileno())
            self._running[request_id] = self._loop.spawn(argv, self._cwd, self._environment, streams, exited)
        except OSError as error:
            os.close(stdout)
            answer(_failure(f"could not start: {error}"))
        finally:
            os.close(stdin)

    def drop(self, request_id: str) -> None:
        if process := self._running.pop(request_id, None):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGTERM)


def _response(exit_code: int, reply: bytes) -> PermissionResponse | None:
    if exit_code != 0:
        return _failure(f"exited with code {exit_code}")
    try:
        data = json.loads(reply)
        if isinstance(data, dict) and data.get("behavior") == "ask":
            return None
        return response_from_json(data)
    except (ValueError, RecursionError, Refusal) as error:
        return _failure(f"gave a bad reply: {error}")


def _failure(what: str) -> PermissionResponse:
    return PermissionResponse("deny", message=f"Denied, because the --on-permission command {what}")
