"""One task, seen from Python."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from concurrent.futures import TimeoutError as FutureTimeout
from contextlib import suppress

from csa.api.outcomes import EVENT_TYPES, Event, Result, permission_event, result_of
from csa.errors import CapabilityUnsupportedError, Refusal
from csa.permissions.modes import parse_mode
from csa.providers import load_provider
from csa.providers.base import Capabilities
from csa.store.layout import Location
from csa.store.logs import Tail
from csa.store.records import ENDING, mark_reported
from csa.tasks import control
from csa.tasks.admission import Launched
from csa.tasks.choices import Choices
from csa.tasks.reconcile import TaskState, require
from csa.tasks.resume import resume
from csa.tasks.start import start
from csa.tasks.transcript import Transcript
from csa.types.permission import PermissionRequest, PermissionResponse, checked
from csa.types.record import MalformedRecord

Listener = Callable[[Event], object]
PermissionHandler = Callable[[PermissionRequest], PermissionResponse | None]
_EVENT_OF_ENTRY = {"say": "message", "tool": "tool"}
_log = logging.getLogger("csa")


class Session:
    """Made by `create_agent`. The first prompt starts the task, and each later one resumes it.

    Every method may be called from any thread. Listeners run one at a time on the session's own thread.
    """

    def __init__(
        self, location: Location, task: str, provider: str, choices: Choices, handler: PermissionHandler | None
    ) -> None:
        self.task: str = task
        self.capabilities: Capabilities = load_provider(provider).capabilities.copy()
        self._location = location
        self._provider = provider
        self._handler = handler
        # For the next prompt.
        self._choices = choices
        self._listeners: dict[str, list[Listener]] = {name: [] for name in EVENT_TYPES}
        self._outcome: Future[Result] | None = None
        self._relay: threading.Thread | None = None
        self._starting = threading.Lock()

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def on(self, event: str, listener: Listener) -> Callable[[], None]:
        """Calls `listener` for each such event. Returns a function that stops that."""
        if event not in self._listeners:
            raise Refusal("bad_option", f"{event!r} is not an event.", f"Choose from {', '.join(EVENT_TYPES)}.")
        self._listeners[event].append(listener)
        return lambda: self._listeners[event].remove(listener)

    def start(self, prompt: str) -> None:
        """Returns as soon as the worker is running."""
        with self._starting:
            if self._outcome is None:
                launched = start(self._location, self.task, self._choices, prompt, attached=False)
            else:
                launched = resume(self._location.root, self.task, self._choices, prompt, attached=False)
            self._choices, self._outcome = Choices("resume"), Future()
            self._relay = threading.Thread(target=self._relay_attempt, args=(launched, self._outcome), daemon=True)
            self._relay.start()

    def wait(self, timeout: float | None = None) -> Result:
        """Raises TimeoutError after `timeout` seconds, and leaves the task running."""
        if self._outcome is None:
            raise Refusal("not_running", "The session has not been started.", "Call `start` or `run` first.")
        if threading.current_thread() is self._relay and not self._outcome.done():
            raise Refusal("bad_option", "A listener cannot wait for the events that follow it.", "Wait elsewhere.")
        try:
            return self._outcome.result(timeout)
        except FutureTimeout:
            raise TimeoutError(f"The task {self.task} is still running.") from None

    def run(self, prompt: str) -> Result:
        """`start`, then `wait`."""
        self.start(prompt)
        return self.wait()

    def respond(self, request_id: str, response: PermissionResponse) -> bool:
        """Answers a pending request. Returns whether the call runs, which a `block` can still prevent."""
        control.require_callback(self._provider)
        return control.respond(self._state(), request_id, response, "api")["behavior"] == "allow"

    def send(self, text: str) -> None:
        """Gives the running worker another message."""
        control.send(self._state(), text)

    def set_permission_mode(self, mode: str) -> None:
        """Takes effect at once, also for the requests that are pending, and lasts for later prompts."""
        parsed = parse_mode(mode)
        control.require_callback(self._provider)
        self._choices.said["permission_mode"] = parsed
        try:
            if self._outcome is not None:
                control.set_mode(self._state(), parsed)
        except Refusal as refusal:
            if refusal.code != "not_running":
                raise

    def cancel(self) -> None:
        """Stops the running attempt, if there is one, and returns when it has ended."""
        if self._outcome is not None and not self._outcome.done():
            control.cancel(self._location.root, self.task)

    def close(self) -> None:
        """Cancels what is running, and delivers the last events. The task stays on disk."""
        self.cancel()
        if self._relay is not None and self._relay is not threading.current_thread():
            self._relay.join()

    def _state(self) -> TaskState:
        return require(self._location.root, self.task)

    def _relay_attempt(self, launched: Launched, outcome: Future[Result]) -> None:
        try:
            state = self._relay_events(launched)
            result = result_of(state)
            mark_reported(state.attempt_folder, ENDING)
            self._emit(Event("finished", result=result))
            outcome.set_result(result)
        except Exception as error:
            outcome.set_exception(error)
        launched.launcher.wait()

    def _relay_events(self, launched: Launched) -> TaskState:
        decisions, transcript = Tail(f"{launched.folder.attempt(launched.number)}/permissions.jsonl"), None
        for state in control.follow(launched.folder, launched.number, logs=True):
            if transcript is None and state.task is not None:
                transcript = Transcript(launched.folder, state.task, launched.number)
            for said in transcript.entries() if transcript else ():
                if said.kind in _EVENT_OF_ENTRY:
                    self._emit(Event(_EVENT_OF_ENTRY[said.kind], text=said.text))
            for entry in decisions.entries():
                with suppress(MalformedRecord):
                    self._emit(permission_event(entry))
        return state

    def _emit(self, event: Event) -> None:
        for listener in list(self._listeners.get(event.type, ())):
            try:
                listener(event)
            except Exception:
                _log.exception("A listener for %s failed", event.type)
        if event.type == "permission.requested" and self._handler is not None:
            # A thread each, so that a person who thinks about one request does not hold up the rest.
            threading.Thread(target=self._ask_handler, args=(self._handler, event.request), daemon=True).start()

    def _ask_handler(self, handler: PermissionHandler, request: PermissionRequest) -> None:
        try:
            answer = handler(request)
            response = None if answer is None else checked(answer)
        except Exception as error:
            _log.exception("The permission handler failed")
            response = PermissionResponse("deny", message=f"Denied, because the permission handler failed: {error}")
        # Somebody else may have answered first, or the run may have ended.
        with suppress(Refusal):
            try:
                if response is not None:
                    self.respond(request.id, response)
            except CapabilityUnsupportedError as error:
                self.respond(request.id, PermissionResponse("deny", message=error.message))
