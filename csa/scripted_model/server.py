"""The HTTP server that plays scripts."""

import json
import socketserver
import threading
import time
from collections import deque
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler
from typing import Any

from csa.scripted_model.script import Call, Fail, Reply, Say, Step, Stream
from csa.scripted_model.wire import messages_events, responses_events

ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    404: "not_found_error",
    429: "rate_limit_error",
}
FORMATS = {"/v1/messages": messages_events, "/v1/responses": responses_events}


class ScriptedModel(socketserver.ThreadingTCPServer):
    """A model on a free loopback port, which serves inside a `with` block. `requests` has the body of every turn."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.requests: list[dict[str, Any]] = []
        self._scripts: dict[str, deque[Step]] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> "ScriptedModel":
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def play(self, *steps: Step, cue: str = "") -> None:
        """Sets the script for conversations that contain `cue`. A finished script answers "Done."."""
        with self._lock:
            self._scripts[cue] = deque(steps)

    def reply_to(self, request: dict[str, Any], text: str) -> Reply:
        if "messages" in request and not request.get("tools"):
            return Say("A side request, such as for a title, uses no step.")
        with self._lock:
            self.requests.append(request)
            step = self._next_step(text)
        if callable(step):
            return step(request)
        return step

    def _next_step(self, text: str) -> Step:
        """From the script with the longest cue that the request contains."""
        cues = [cue for cue in self._scripts if cue in text]
        steps = self._scripts.get(max(cues, key=len, default=""))
        if not steps:
            return Say("Done.")
        if isinstance(steps[0], Fail):
            return steps[0]
        return steps.popleft()


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedModel
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        try:
            super().handle()
        except ConnectionError:
            pass  # A worker that is stopped hangs up in mid-request.

    def do_POST(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        events = FORMATS.get(self.path.partition("?")[0])
        if events is None or len(body) < length:
            self._fail(Fail(404, "no such endpoint"))
            return
        request = json.loads(body)
        reply = self.server.reply_to(request, body.decode())
        if isinstance(reply, Fail):
            self._fail(reply)
            return
        if isinstance(reply, Say | Call):
            reply = [reply]
        if not isinstance(reply, Stream):
            reply = Stream(reply)
        model = reply.model or request.get("model", "")
        pieces = [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events(model, reply)]
        self._send(200, pieces, {"Content-Type": "text/event-stream", **reply.headers}, reply.seconds)

    def _fail(self, failure: Fail) -> None:
        kind = failure.code or ERROR_TYPES.get(failure.status, "api_error")
        error = {"type": kind, "code": kind, "message": failure.message}
        headers = {"Content-Type": "application/json", **failure.headers}
        self._send(failure.status, [json.dumps({"type": "error", "error": error})], headers)

    def _send(self, status: int, pieces: list[str], headers: Mapping[str, str], seconds: float = 0.0) -> None:
        length = len("".join(pieces).encode())
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(length)}.items():
            self.send_header(name, value)
        self.end_headers()
        for piece in pieces:
            self.wfile.write(piece.encode())
            time.sleep(seconds / len(pieces))

    def log_message(self, format: str, *args: object) -> None:
        """Stays quiet: stderr belongs to the command that uses the model."""
