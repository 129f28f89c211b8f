"""Progress notifications for one call. Some clients give up on a call that stays silent."""

import threading

from csa.mcp.connection import Connection, RequestId

HEARTBEAT_SECONDS = 20


class ProgressReporter:
    """Reports while its `with` block runs, if the call came with a `token`."""

    def __init__(self, connection: Connection, token: RequestId | None) -> None:
        self._connection = connection
        self._token = token
        self._lock = threading.Lock()
        self._ended = threading.Event()
        self._sent = 0
        self._by_task: dict[str, str] = {}

    def __enter__(self) -> "ProgressReporter":
        if self._token is not None:
            threading.Thread(target=self._beat, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        # No notification may follow the call's answer.
        with self._lock:
            self._ended.set()

    def update(self, task_id: str, doing: str) -> None:
        with self._lock:
            if self._by_task.get(task_id) != doing:
                self._by_task[task_id] = doing
                self._send()

    def _beat(self) -> None:
        while not self._ended.wait(HEARTBEAT_SECONDS):
            with self._lock:
                self._send()

    def _send(self) -> None:
        if self._token is None or self._ended.is_set():
            return
        self._sent += 1
        message = "; ".join(f"{name}: {doing}" for name, doing in self._by_task.items())
        params = {"progressToken": self._token, "progress": self._sent, "message": message or "working"}
        self._connection.notify("notifications/progress", params)
