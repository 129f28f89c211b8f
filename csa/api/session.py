"""One task, seen from Python."""

import asyncio
import logging
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent import futures
from contextlib import suppress
from typing import TYPE_CHECKING

from csa.api.callbacks import CallersLoop, holding_up_loop
from csa.api.event_log import EventLog
from csa.api.keywords import PermissionHandler, PromptOptions, Response
from csa.api.outcomes import EVENT_TYPES, Event, Result, result_of
from csa.errors import CapabilityUnsupportedError, Refusal
from csa.permissions.modes import parse_mode
from csa.providers import load_provider
from csa.providers.base import Capabilities
from csa.store.layout import Location
from csa.store.records import ENDING, mark_reported
from csa.tasks import control
from csa.tasks.admission import Launched
from csa.tasks.choices import Choices, choices_from
from csa.tasks.clean import Cleaning, clean
from csa.tasks.diff_apply import Applied, apply, diff
from csa.tasks.reconcile import TaskState, require
from csa.tasks.resume import resume
from csa.tasks.start import start
from csa.types.permission import PermissionRequest, PermissionResponse, checked, response_from_json

if sys.version_info >= (3, 11):
    from typing import Unpack
elif TYPE_CHECKING:
    from typing_extensions import Unpack

Listener = Callable[[Event], object]
_log = logging.getLogger("csa")


class Session:
    """A handle on one task. It comes from `create_agent`, `open_task`, `delegate` or `review`.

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
        # For the next prompt. Their verb is `start` until the task exists, and `resume` from then on.
        self._choices = choices
        self._listeners: dict[str, list[Listener]] = {name: [] for name in EVENT_TYPES}
        self._callers_loop = CallersLoop()
        # The attempt that is being followed: its ending, the thread that relays its events, and whose it is.
        self._ending: futures.Future[Result] | None = None
        self._relay: threading.Thread | None = None
        self._is_own_attempt = False
        self._leaving = threading.Event()
        self._starting = threading.Lock()

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def on(self, event: str, listener: Listener) -> Callable[[], None]:
        """Calls `listener` for each such event from now on. Returns a function that stops that."""
        if event not in self._listeners:
            raise Refusal("bad_option", f"{event!r} is not an event.", f"Choose from {', '.join(EVENT_TYPES)}.")
        self._callers_loop.note()
        self._listeners[event].append(listener)
        return lambda: self._listeners[event].remove(listener)

    def start(self, prompt: str | None = None, **options: "Unpack[PromptOptions]") -> None:
        """Starts the task, or resumes it, and returns as soon as the worker is running.

        `options` are the flags of `csa start` or `csa resume`. A resume with no prompt continues.
        """
        self._callers_loop.note()
        with self._starting:
            more = choices_from(self._choices.verb, options)
            choices = self._choices.copy(
                said={**self._choices.said, **more.said}, cleared=[*self._choices.cleared, *more.cleared]
            )
            if self._exists():
                launched = resume(self._location.root, self.task, choices, prompt, attached=False)
            else:
                launched = start(self._location, self.task, choices, prompt or "", attached=False)
            self._adopt(launched)

    def wait(self, timeout: float | None = None) -> Result:
        """How the attempt ended. Raises TimeoutError after `timeout` seconds, and leaves the task running."""
        if not self._exists():
            raise Refusal("not_running", "The session has not been started.", "Call `start` or `run` first.")
        with self._starting:
            if not self._is_own_attempt and (self._ending is None or self._ending.done()):
                # Others may have resumed or applied the task since it was opened.
                state = self._state()
                if not state.active:
                    return _reported(result_of(state))
                self._join(state)
            ending = self._ending
        assert ending is not None
        if not ending.done():
            self._refuse_deadlock(timeout)
        with holding_up_loop():
            if not futures.wait([ending], timeout).done:
                raise TimeoutError(f"The task {self.task} is still running.")
        if self._is_own_attempt:
            return ending.result()
        return _reported(ending.result())

    def run(self, prompt: str | None = None, **options: "Unpack[PromptOptions]") -> Result:
        """`start`, then `wait`."""
        self.start(prompt, **options)
        return self.wait()

    def pending(self) -> list[PermissionRequest]:
        """The requests that are waiting for an answer now, with all of their input."""
        if not self._exists():
            return []
        state = self._state()
        if not state.active or state.task is None:
            return []
        unanswered = EventLog(state.folder, state.task.attempt.number).skip_the_past(state)
        return [event.request for event in unanswered if event.request is not None]

    def respond(self, request_id: str, response: Response) -> bool:
        """Answers a pending request. Returns whether the call runs, which a `block` can still prevent."""
        control.require_callback(self._provider)
        outcome = control.respond(self._state(), request_id, _as_response(response), "api")
        return outcome["behavior"] == "allow"

    def send(self, text: str) -> None:
        """Gives the running worker another message."""
        control.send(self._state(), text)

    def set_permission_mode(self, mode: str) -> None:
        """Changes the mode at once, also for the requests that are pending, and for later prompts."""
        parsed = parse_mode(mode)
        control.require_callback(self._provider)
        self._choices.said["permission_mode"] = parsed
        if not self._exists():
            return
        try:
            control.set_mode(self._state(), parsed)
        except Refusal as refusal:
            if refusal.code != "not_running":
                raise

    def diff(self, *, stat: bool = False) -> str:
        """All that the task changed, as a patch or as statistics.

        Bytes that are not UTF-8 come back with `.encode(errors="surrogateescape")`.
        """
        return diff(self._state(), stat=stat).decode(errors="surrogateescape")

    def apply(
        self,
        *,
        accept_changes: bool = False,
        three_way: bool = False,
        verify: bool = False,
        commit: bool = False,
        message: str | None = None,
        branch: str | None = None,
        together_with: Sequence[str] = (),
    ) -> Applied:
        """Merges a worktree's changes into the tree that it came from, as `csa apply` does.

        `together_with` names more tasks, of which all are applied or none.
        """
        if isinstance(together_with, str):
            raise Refusal("bad_option", "together_with is a single value.", f"Pass a list, as in [{together_with!r}].")
        applied = apply(
            self._location.root,
            [self.task, *together_with],
            accept_changes=accept_changes,
            three_way=three_way,
            verify=verify,
            commit=commit,
            message=message,
            branch=branch,
        )
        # The ending that `wait` has kept is out of date now.
        self._is_own_attempt = False
        return applied

    def clean(self, *, discard: bool = False) -> Cleaning:
        """Removes the task, as `csa clean --task` does. If the task has to stay, the answer's `kept` says why."""
        return clean(self._location.root, [self.task], discard=discard)

    def cancel(self) -> None:
        """Stops the running attempt, if there is one, and returns when it has ended."""
        has_ended = self._is_own_attempt and self._ending is not None and self._ending.done()
        if self._exists() and not has_ended:
            control.cancel(self._location.root, self.task)

    def close(self) -> None:
        """Cancels an attempt that this session started, and delivers the last events. The task stays on disk."""
        if self._is_own_attempt:
            self.cancel()
        else:
            self._leaving.set()
        relay = self._relay
        if relay is not None and relay is not threading.current_thread() and not self._callers_loop.would_deadlock():
            with holding_up_loop():
                relay.join()

    def _exists(self) -> bool:
        return self._choices.verb == "resume"

    def _state(self) -> TaskState:
        return require(self._location.root, self.task)

    def _refuse_deadlock(self, timeout: float | None) -> None:
        if threading.current_thread() is self._relay:
            raise Refusal("bad_option", "A listener cannot wait for the events that follow it.", "Wait elsewhere.")
        if timeout is None and self._callers_loop.would_deadlock():
            message = "Waiting here would stop the event loop on which one of the session's callbacks is running."
            raise Refusal("bad_option", message, "Use `await asyncio.to_thread(session.wait)`.")

    def _adopt(self, launched: Launched) -> None:
        """Follows an attempt that was started for this session."""
        self._choices = Choices("resume")
        self._follow(EventLog(launched.folder, launched.number), [], launched)

    def _join(self, state: TaskState) -> None:
        """Follows somebody else's attempt from where it is now."""
        log = EventLog(state.folder, state.readable().attempt.number)
        self._follow(log, log.skip_the_past(state), None)

    def _follow(self, log: EventLog, earlier: Sequence[Event], launched: Launched | None) -> None:
        self._is_own_attempt = launched is not None
        self._leaving = threading.Event()
        self._ending = futures.Future()
        arguments = (log, earlier, launched, self._ending, self._leaving)
        self._relay = threading.Thread(target=self._relay_attempt, args=arguments, daemon=True)
        self._relay.start()

    def _relay_attempt(
        self,
        log: EventLog,
        earlier: Sequence[Event],
        launched: Launched | None,
        ending: futures.Future[Result],
        leaving: threading.Event,
    ) -> None:
        try:
            for event in earlier:
                self._emit(event)
            for state in control.follow(log.folder, log.number, logs=True):
                if leaving.is_set() and state.active:
                    raise Refusal("not_running", "The session was closed before its task ended.", "Open it again.")
                for event in log.new_events(state):
                    self._emit(event)
            result = result_of(state)
            if launched is not None:
                _reported(result)
            self._emit(Event("finished", result=result))
            ending.set_result(result)
        except Exception as error:
            ending.set_exception(error)
        if launched is not None:
            launched.launcher.wait()

    def _emit(self, event: Event) -> None:
        for listener in list(self._listeners.get(event.type, ())):
            try:
                self._callers_loop.resolve(listener(event))
            except (Exception, asyncio.CancelledError):
                _log.exception("A listener for %s failed", event.type)
        if event.type == "permission.requested" and self._handler is not None:
            # A thread each, so that a person who thinks about one request does not hold up the rest.
            threading.Thread(target=self._ask_handler, args=(self._handler, event.request), daemon=True).start()

    def _ask_handler(self, handler: PermissionHandler, request: PermissionRequest) -> None:
        try:
            answer = self._callers_loop.resolve(handler(request))
            if answer is None:
                return
            response = _as_response(answer)
        except (Exception, asyncio.CancelledError) as error:
            _log.exception("The permission handler failed")
            response = PermissionResponse("deny", message=f"Denied, because the permission handler failed: {error}")
        # Somebody else may have answered first, or the run may have ended.
        with suppress(Refusal):
            try:
                self.respond(request.id, response)
            except CapabilityUnsupportedError as error:
                self.respond(request.id, PermissionResponse("deny", message=error.message))


def _reported(result: Result) -> Result:
    """Notes that a caller has been told of this ending, so that `status` no longer gives it as news."""
    if result.record["attempt_dir"] is not None:
        mark_reported(result.record["attempt_dir"], ENDING)
    return result


def _as_response(answer: object) -> PermissionResponse:
    """A dictionary has the keys of a `PermissionResponse`, or those of an `--on-permission` command's answer."""
    if not isinstance(answer, Mapping):
        return checked(answer)
    fields = dict(answer)
    if "updated_input" in fields and "updatedInput" not in fields:
        fields["updatedInput"] = fields.pop("updated_input")
    return response_from_json(fields)
