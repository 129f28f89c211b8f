"""Reaching a running task: cancel it, answer it, steer it, or wait for its end."""

import os
import signal
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from csa.errors import CapabilityUnsupportedError, Refusal
from csa.launcher.descendants import sweep
from csa.providers import load_provider
from csa.store import inbox
from csa.store.anchor import Anchor
from csa.store.inbox import InboxMessage, NobodyListens, Topic
from csa.store.layout import TaskFolder
from csa.store.watch import Watch
from csa.system.process import HELPER_VARIABLE, in_codex_sandbox, is_alive
from csa.tasks.guards import CODEX_SANDBOX_FIXES, refuse_inside_run
from csa.tasks.inputs import checked_prompt
from csa.tasks.reconcile import TaskState, observe, require
from csa.types.permission import PermissionMode, PermissionResponse, checked
from csa.types.status import Reason, Status

TYPE_CHECKING = False
if TYPE_CHECKING:
    from csa.tasks.admission import Launched

# Past the signal ladder, the sweep and a slow scope check, a launcher that has not finished is stuck.
STUCK_SECONDS = 120
# A command may delete the task's folder or inbox; its launcher puts them back within a second.
REPAIR_SECONDS = 3


def follow(
    folder: TaskFolder, number: int | None, *, logs: bool = False, also: Callable[[], int | None] = lambda: None
) -> Iterator[TaskState]:
    """Yields the task's state whenever it may have changed. The last one is that of the attempt's ending.

    With `logs`, it also wakes when the attempt's logs grow; with `also`, when the descriptor that it gives can be read.
    """
    seen_at = time.monotonic()
    was_active = False
    with Watch() as watch, Anchor(folder.root) as anchor:
        while True:
            folder.move_to(anchor.find() or folder.root)
            state = observe(folder)
            if state is None or (state.task is None and not state.active):
                if time.monotonic() > seen_at + REPAIR_SECONDS:
                    yield state or require(folder.root, folder.id)
                    return
            else:
                state = _as_of(state, number)
                state.has_just_ended = was_active and _completed_within_a_second(state)
                seen_at, was_active = time.monotonic(), state.active
                yield state
                if not state.active:
                    return
            watched = [folder.path]
            if logs and state is not None:
                watched.append(state.attempt_folder)
            watch.sleep(watched, also=also())


def wait_for_ending(launched: "Launched") -> TaskState:
    """For the process that started the attempt. It waits on the launcher, since closing a watch takes 10 ms."""
    folder = launched.folder
    with Anchor(folder.root) as anchor:
        # One that notifies lives on after the ending.
        if not launched.task.attempt.notifies:
            launched.launcher.wait()
        folder.move_to(anchor.find() or folder.root)
    state = deque(follow(folder, launched.number), maxlen=1).pop()
    state.has_just_ended = _completed_within_a_second(state)
    return state


def wait_for_news(state: TaskState, seconds: float) -> TaskState:
    """Returns when the attempt has ended or has a pending request, or after about `seconds`."""
    deadline = time.monotonic() + seconds
    for now in follow(state.folder, state.number):
        state = now
        if (state.task is not None and state.task.attempt.pending) or time.monotonic() >= deadline:
            break
    return state


def _completed_within_a_second(state: TaskState) -> bool:
    if state.status is not Status.COMPLETE:
        return False
    attempt = state.readable().attempt
    return not attempt.launcher_lost and time.time() < (attempt.finished_at or 0) + 1


def _as_of(state: TaskState, number: int | None) -> TaskState:
    """The task as it was after that attempt, since somebody else may already have resumed it."""
    task = state.task
    if task is None or number is None or task.attempt.number <= number:
        return state
    return TaskState(state.folder, task.copy(attempts=task.attempts[:number]), active=False)


def cancel(root: str, task_id: str) -> TaskState:
    """Returns once the attempt that was running has ended."""
    state = require(root, task_id, insist=not in_codex_sandbox())
    if not state.active:
        return state
    number = state.number
    began, posted_at = time.monotonic(), 0.0
    try:
        for now in follow(state.folder, number):
            state = now
            # Posted again and again, because the inbox may be in the middle of being repaired.
            if state.active and time.monotonic() > posted_at + 1:
                with suppress(NobodyListens), _refusing_read_only():
                    inbox.post(state.folder, InboxMessage(Topic.CANCEL, number))
                _force(state, is_stuck=time.monotonic() > began + STUCK_SECONDS)
                posted_at = time.monotonic()
    except Refusal as refusal:
        if refusal.code != "no_such_task" or state.task is None:
            raise
        state.task.attempt.status, state.task.attempt.reason = Status.CANCELLED, Reason.CANCELLED
        state.task.attempt.error = "The task was cancelled before its worker started, and has left no record."
        return TaskState(state.folder, state.task, active=False)
    return state


def _force(state: TaskState, *, is_stuck: bool) -> None:
    """Ends an attempt in the two cases in which nobody reads its inbox."""
    task = state.task
    if task is None:
        return
    launcher = task.attempt.launcher
    if launcher is None and not task.tree_ready:
        # Ending the checkout makes `start` refuse, and take the task back.
        sweep(task.attempt.nonce, None, HELPER_VARIABLE)
    elif is_stuck and launcher is not None and is_alive(launcher):
        os.kill(launcher.pid, signal.SIGKILL)


def respond(state: TaskState, request_id: str, response: PermissionResponse, by: str) -> dict[str, object]:
    require_callback(state.folder.provider)
    return _ask(state, InboxMessage(Topic.ANSWER, None, request_id=request_id, response=checked(response), by=by))


def set_mode(state: TaskState, mode: PermissionMode) -> None:
    require_callback(state.folder.provider)
    _ask(state, InboxMessage(Topic.MODE, None, mode=mode))


def send(state: TaskState, text: str) -> None:
    if not load_provider(state.folder.provider).capabilities.steering:
        message = f"The provider {state.folder.provider} takes no message while it runs."
        raise CapabilityUnsupportedError(message, "Wait for the task to end, then use `csa resume`.")
    _ask(state, InboxMessage(Topic.MESSAGE, None, text=checked_prompt(text)))


def require_callback(provider: str) -> None:
    if load_provider(provider).capabilities.permission_callback == "none":
        message = f"The provider {provider} has no permission round-trip."
        raise CapabilityUnsupportedError(message, "Choose another provider for tasks that need approvals.")


def _ask(state: TaskState, request: InboxMessage) -> dict[str, object]:
    refuse_inside_run()
    request.attempt = state.number
    for now in follow(state.folder, request.attempt):
        if now.active:
            with suppress(NobodyListens), _refusing_read_only():
                reply = inbox.ask(now.folder, request)
                if "error" not in reply:
                    return reply
                if reply["code"] == "capability_unsupported":
                    raise CapabilityUnsupportedError(str(reply["error"]), str(reply["hint"]))
                raise Refusal(str(reply["code"]), str(reply["error"]), str(reply["hint"]))
    name = state.folder.id
    raise Refusal("not_running", f"The task {name} is not running.", f"Continue it with `csa resume --task {name}`.")


@contextmanager
def _refusing_read_only() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"The task's inbox cannot be reached: {error.strerror}."
        if in_codex_sandbox():
            raise Refusal("codex_sandbox", message, CODEX_SANDBOX_FIXES) from None
        raise Refusal("not_writable", message, "Run this as the user who started the task.") from None
