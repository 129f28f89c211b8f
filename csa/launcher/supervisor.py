"""Running a child to its end under the attempt's deadline, while listening to the inbox."""

import math
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from csa.errors import Refusal
from csa.launcher.child import STOP, Child
from csa.launcher.descendants import end_descendants
from csa.launcher.loop import Loop
from csa.launcher.run_files import RunFiles
from csa.store import inbox
from csa.store.inbox import InboxMessage, Topic
from csa.store.layout import MESSAGES
from csa.store.logs import MAX_ENTRY_BYTES
from csa.system.jsonlines import JsonLines
from csa.types.events import Fault
from csa.types.notes import call, note
from csa.types.record import MalformedRecord
from csa.types.status import Reason
from csa.types.task import Phase
from csa.verdict import DISK_FULL, Facts

TICK_SECONDS = 1.0
CALLED_OFF = (Reason.CANCELLED, Reason.LAUNCHER_SIGNALLED, Reason.LAUNCHER_LOST)


class Supervised:
    """A child that the supervisor runs. The methods here suit a plain command, and the worker overrides them."""

    child: Child

    def wind_down(self, fault: Fault) -> None:
        """The child is about to be signalled."""

    def attend(self, now: float) -> float:
        """Runs after every turn of the loop. Returns when it next wants to."""
        return now + TICK_SECONDS

    def is_done(self) -> bool:
        """Whether its work is in, so that the deadline no longer matters."""
        return False

    def receive(self, message: InboxMessage) -> dict[str, object]:
        raise Refusal("not_running", "The worker has finished.", "Wait for the task to end, then use `csa resume`.")


class Supervisor:
    """Runs one child at a time under the deadline, answers the inbox, and stops the attempt when it has to."""

    def __init__(self, loop: Loop, run_files: RunFiles, facts: Facts, *, deadline: float, attached: bool) -> None:
        self._loop = loop
        self._run_files = run_files
        self._facts = facts
        self._attempt = run_files.task.attempt
        self._deadline = deadline
        self._supervised: Supervised | None = None
        # Messages that came while no worker could take them, and whether a round is left in which one will.
        self.held_messages: list[str] = []
        self.has_next_round = True
        self._messages = JsonLines(MAX_ENTRY_BYTES)
        loop.watch(run_files.inbox, self._read_inbox)
        if attached:
            loop.watch(sys.stdin.fileno(), self._caller_gone)

    def stop(self, fault: Fault) -> None:
        """The first cause stands. It is saved, in case the launcher does not live to finish."""
        if self._attempt.reason is not None:
            return
        self._facts.stop = fault
        self._attempt.reason, self._attempt.error = fault.reason, fault.error
        if self._supervised is not None:
            self._supervised.wind_down(fault)
            self._supervised.child.climb(STOP)
        self._run_files.save()

    @property
    def has_stopped(self) -> bool:
        return self._facts.stop is not None

    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def is_called_off(self) -> bool:
        """Whether the caller has ended the attempt, up to this very moment. Running out of anything does not count."""
        self._loop.turn(0)
        if self._loop.signalled is not None:
            self.may_go_on()
        return self._facts.stop is not None and self._facts.stop.reason in CALLED_OFF

    def may_go_on(self) -> bool:
        """Between two children: whether nothing has ended the attempt."""
        if fault := self._overrun(Supervised(), time.monotonic()):
            self.stop(fault)
        return self._facts.stop is None

    def pause_until(self, condition: Callable[[], bool], watched: Sequence[str] = ()) -> None:
        """Waits with no child and uses none of the deadline. A change in a `watched` folder has it look again."""
        from csa.store.watch import Watch

        left = self._deadline - time.monotonic()
        self._deadline = math.inf
        with Watch() as watch:
            while self.may_go_on() and not condition():
                watch.sleep(watched, also=self._run_files.inbox)
                self._loop.turn(0)
                self._run_files.keep_intact()
        self._deadline = time.monotonic() + left

    def withdraw_stop(self) -> None:
        """Lets the attempt go on after a fault that waiting cures."""
        self._facts.stop = None
        self._attempt.reason, self._attempt.error = None, None

    def run(self, supervised: Supervised) -> None:
        """Returns when the child and all of its descendants have ended."""
        self._supervised = supervised
        try:
            self._wait(supervised)
        finally:
            self._facts.survivors += end_descendants(self._loop.reap)
        supervised.child.drain()
        self._supervised = None

    def _wait(self, supervised: Supervised) -> None:
        next_tick = 0.0
        while supervised.child.exit_code is None:
            now = time.monotonic()
            if now >= next_tick:
                self._run_files.keep_intact()
                next_tick = now + TICK_SECONDS
            if fault := self._overrun(supervised, now):
                self.stop(fault)
            moments = (next_tick, supervised.attend(now), supervised.child.signal_if_due(), self._deadline)
            wake_at = min(moment for moment in moments if moment > now)
            self._loop.turn(wake_at - now)

    def _overrun(self, supervised: Supervised, now: float) -> Fault | None:
        if self._loop.signalled is not None:
            return Fault(Reason.LAUNCHER_SIGNALLED, f"csa received {signal.Signals(self._loop.signalled).name}.")
        if self._run_files.disk_full:
            return DISK_FULL
        if now >= self._deadline and not supervised.is_done():
            return self._out_of_time()
        return None

    def _out_of_time(self) -> Fault:
        attempt = self._attempt
        error = f"The attempt ran for its limit of {attempt.caps.timeout_min:g} min"
        if attempt.pending:
            resume = call("resume", "--task", self._run_files.task.task, "-m", "Continue.")
            hint = note(
                "unanswered", "Run {0} and answer with {1}, or grant the call up front.", resume, call("respond")
            )
            return Fault(
                Reason.DEADLINE, f"{error}, waiting for an answer to {attempt.pending[0].request.title}.", hint
            )
        if attempt.phase is Phase.SETUP:
            return Fault(Reason.DEADLINE, f"{error} while its tree was being set up.")
        return Fault(Reason.DEADLINE, f"{error}.")

    def _caller_gone(self) -> None:
        self._loop.forget(sys.stdin.fileno())
        self._facts.launcher_lost = True
        self.stop(Fault(Reason.LAUNCHER_LOST, "The command that ran the task in the foreground was killed."))

    def _read_inbox(self) -> None:
        with suppress(BlockingIOError):
            for data in self._messages.feed(os.read(self._run_files.inbox, 1 << 16)):
                with suppress(MalformedRecord):
                    message = InboxMessage.from_json(data)
                    inbox.reply(self._run_files.folder, message, self._obey(message))

    def _obey(self, message: InboxMessage) -> dict[str, object]:
        try:
            if message.attempt not in (None, self._attempt.number):
                raise Refusal("not_running", f"Attempt {message.attempt} has ended.", "See `csa status`.")
            if message.topic is Topic.CANCEL:
                self.stop(Fault(Reason.CANCELLED, "The task was cancelled."))
                return {}
            return self._pass_on(message)
        except Refusal as refusal:
            return refusal.to_json()

    def _pass_on(self, message: InboxMessage) -> dict[str, object]:
        """To the worker, or else to the next round."""
        try:
            return (self._supervised or Supervised()).receive(message)
        except Refusal as refusal:
            can_wait = self.has_next_round and self._facts.stop is None and message.topic is not Topic.ANSWER
            if refusal.code != "not_running" or not can_wait:
                raise
        if message.mode is not None:
            self._attempt.permission_mode = message.mode
            self._run_files.save()
        else:
            self._run_files.append(MESSAGES, f"{message.text}\n\n".encode())
            self.held_messages.append(message.text)
        return {}
