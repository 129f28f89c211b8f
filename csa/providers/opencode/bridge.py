"""The process that the launcher sees as the worker: it owns the server, and relays between it and stdio.

Each line on stdin is `{id, method, path, body, permit?}`, or `{id}` alone to wait for a lull in the events. Each gets
one `{"type": "csa.response", id, status, body}` on stdout, among the server's own events.
"""

import json
import os
import queue
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from http.client import HTTPException
from typing import Any

from csa.providers.opencode import data_folder
from csa.providers.opencode.config import read_jsonc, variables
from csa.providers.opencode.server import STOP_SECONDS, Server
from csa.providers.opencode.shell import GuardedShell
from csa.system.text import clip

LULL_SECONDS = 0.1
LONGEST_WAIT_FOR_LULL = 2.0
# Not the heartbeat, which would hide a stall.
RELAYED = ("server.connected", "session.status", "session.error", "message.", "permission.")
# Texts that csa shows but does not judge. Whole, they could make a line too long to be decoded.
BULK = ("content", "oldString", "newString", "patchText", "patch", "diff", "output", "before", "after", "url")
MAX_BULK = 100_000


class Bridge:
    def __init__(self, server: Server, shell: GuardedShell) -> None:
        self._server = server
        self._shell = shell
        self._endings: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._writing = threading.Lock()
        self._heard_at = 0.0
        self._busy_session: str | None = None
        self._running_parts: set[str] = set()

    def run(self) -> int:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda received, _: self._endings.put(128 + received))
        for job in (self._relay_events, self._relay_requests):
            threading.Thread(target=self._until_done, args=(job,), daemon=True).start()
        code = self._endings.get()
        if self._busy_session is not None:
            # Only an abort ends the running command, which has a session of its own.
            with suppress(OSError, HTTPException):
                self._server.request("POST", f"/session/{self._busy_session}/abort", seconds=STOP_SECONDS)
        return code

    def _until_done(self, job: Callable[[], int]) -> None:
        try:
            self._endings.put(job())
        except Exception as error:
            print(f"csa lost touch with opencode: {type(error).__name__}: {error}", file=sys.stderr)
            self._endings.put(self._exit_code())

    def _exit_code(self) -> int:
        with suppress(Exception):
            code = self._server.process.wait(STOP_SECONDS)
            if code < 0:
                return 128 - code
            return code or 1
        return 1

    def _relay_events(self) -> int:
        self._server.wait_until_listening()
        for event in self._server.events():
            if event["type"].startswith(RELAYED) and not self._is_progress(event["properties"].get("part", {})):
                self._heard_at = time.monotonic()
                if event["type"] == "session.status":
                    self._note_status(event["properties"])
                self._emit(event)
        raise ConnectionError("the event stream ended")

    def _note_status(self, details: dict[str, Any]) -> None:
        if details["status"]["type"] == "idle":
            self._busy_session = None
        else:
            self._busy_session = details["sessionID"]

    def _is_progress(self, part: dict[str, Any]) -> bool:
        """Whether a part repeats a running command, which is sent again with all its output for each new piece."""
        if part.get("state", {}).get("status") != "running":
            return False
        known = part["id"] in self._running_parts
        self._running_parts.add(part["id"])
        return known

    def _relay_requests(self) -> int:
        for line in sys.stdin.buffer:
            order = json.loads(line)
            if "permit" in order:
                self._shell.permit(*order["permit"])
            if "path" in order:
                status, body = self._request(order)
            else:
                self._wait_for_lull()
                status, body = 200, None
            self._emit({"type": "csa.response", "id": order["id"], "status": status, "body": body})
        return 0

    def _request(self, order: dict[str, Any]) -> tuple[int, object]:
        status, body = self._server.request(order["method"], order["path"], order["body"])
        if order["path"] == "/config/providers" and status == 200:
            # That answer also holds the API keys, and all that is relayed is saved.
            body = _model_facts(body)
        return status, body

    def _wait_for_lull(self) -> None:
        give_up = time.monotonic() + LONGEST_WAIT_FOR_LULL
        while (left := min(self._heard_at + LULL_SECONDS, give_up) - time.monotonic()) > 0:
            time.sleep(left)

    def _emit(self, message: dict[str, Any]) -> None:
        line = json.dumps(_trimmed(message), separators=(",", ":")).encode() + b"\n"
        with self._writing:
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()


def _model_facts(listing: dict[str, Any]) -> dict[str, object]:
    logins = read_jsonc(f"{data_folder()}/auth.json")
    facts: dict[str, object] = {}
    for provider in listing["providers"]:
        for name, model in provider["models"].items():
            facts[f"{provider['id']}/{name}"] = {
                "variants": list(model.get("variants") or ()),
                "priced": any(model.get("cost", {}).get(side) for side in ("input", "output")),
                "paid_by": _paid_by(provider, logins.get(provider["id"]) or {}),
            }
    return facts


def _paid_by(provider: dict[str, Any], login: dict[str, Any]) -> str | None:
    if login.get("type") == "oauth":
        return "subscription"
    if provider.get("key") or provider.get("options", {}).get("apiKey"):
        return "api_key"
    return None


def _trimmed(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _trimmed(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_trimmed(item) for item in value]
    if key in BULK and isinstance(value, str):
        return clip(value, MAX_BULK)
    return value


def main() -> None:
    program, prelude, *runner = sys.argv[1:]
    with tempfile.TemporaryDirectory(prefix="csa-opencode-") as private:
        shell = GuardedShell(private, prelude, runner)
        server = Server(program, variables(private, shell.path))
        try:
            code = Bridge(server, shell).run()
        finally:
            server.stop()
    sys.stderr.flush()
    # A thread may still hold stdin, on which the interpreter's own shutdown would abort.
    os._exit(code)
