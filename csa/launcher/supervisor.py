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
from csa.launcher.run_files import Journal
from csa.store import inbox
from csa.store.inbox import Letter, Topic
from csa.store.logs import MAX_ENTRY_BYTES
from csa.system.jsonlines import JsonLines
from csa.types.events import Fault
from csa.types.record import MalformedRecord
from csa.types.status import Reason
from csa.verdict import DISK_FULL, Facts

TICK_SECONDS = 1.0


class Occupant:
    """The child of the moment, and how it differs from a plain command."""

    child: Child

    def wind_down(self, fault: Fault) -> None:
        """The child is about to be signalled."""

    def attend(self, now: float) -> float:
        """Runs after every turn of the loop. Returns when it next wants to."""
        return now + TICK_SECONDS

    def is_done(self) -> bool:
        """Whether its work is in, so that the deadline no longer matters."""
        return False

    def receive(self, letter: Letter) -> dict[str, object]:
        raise Refusal("not_running", "The worker has finished.", "Wait for the task to end, then use `csa resume`.")


class Supervisor:
    def __init__(self, loop: Loop, journal: Journal, facts: Facts, *, deadline: float, attached: bool) -> None:
        self._loop = loop
        self._journal = journal
        self._facts = facts
        self._attempt = journal.task.attempt
        self._deadline = deadline
        self._occupant: Occupant | None = None
        # Messages that came while no worker could take them, and whether a round is left in which one will.
        self.held_messages: list[str] = []
        self.has_next_round = True
        self._letters = JsonLines(MAX_ENTRY_BYTES)
        loop.watch(journal.inbox, self._read_inbox)
        if attached:
            loop.watch(sys.stdin.fileno(), self._caller_gone)

    def stop(self, fault: Fault) -> None:
        """The first cause stands. It is saved, in case the launcher does not live to finish."""
        if self._attempt.reason is not None:
            return
        self._facts.stop = fault
        self._attempt.reason, self._attempt.error = fault.reason, fault.error
        if self._occupant is not None:
            self._occupant.wind_down(fault)
            self._occupant.child.climb(STOP)
        self._journal.save()

    def may_go_on(self) -> bool:
        """Between two children: whether nothing has ended the attempt."""
        if fault := self._overrun(Occupant(), time.monotonic()):
            self.stop(fault)
        return self._facts.stop is None

    def pause_until(self, condition: Callable[[], bool], watched: Sequence[str] = ()) -> None:
        """Waits with no child and uses none of the deadline. A change in a `watched` folder has it look again."""
        from csa.store.watch import Watch

        left = self._deadline - time.monotonic()
        self._deadline = math.inf
        with Watch() as watch:
            while self.may_go_on() and not condition():
                watch.sleep(watched, also=self._journal.inbox)
                self._loop.turn(0)
                self._journal.keep_intact()
        self._deadline = time.monotonic() + left

    def withdraw_stop(self) -> None:
        """Lets the attempt go on after a fault that waiting cures."""
        self._facts.stop = None
        self._attempt.reason, self._attempt.error = None, None

    def run(self, occupant: Occupant) -> None:
        """Returns when the child and all of its descendants have ended."""
        self._occupant = occupant
        try:
            self._wait(occupant)
        finally:
            self._facts.survivors += end_descendants(self._loop.reap)
        occupant.child.drain()
        self._occupant = None

    def _wait(self, occupant: Occupant) -> None:
        next_tick = 0.0
        while occupant.child.exit_code is None:
            now = time.monotonic()
            if now >= next_tick:
                self._journal.keep_intact()
                next_tick = now + TICK_SECONDS
            if fault := self._overrun(occupant, now):
                self.stop(fault)
            wanted = (next_tick, occupant.attend(now), occupant.child.signal_if_due(), self._deadline)
            self._loop.turn(min(moment for moment in (*wanted, now + TICK_SECONDS) if moment > now) - now)

    def _overrun(self, occupant: Occupant, now: float) -> Fault | None:
        if self._loop.signalled is not None:
            return Fault(Reason.LAUNCHER_SIGNALLED, f"csa received {signal.Signals(self._loop.signalled).name}.")
        if self._journal.disk_full:
            return DISK_FULL
        if now >= self._deadline and not occupant.is_done():
            return self._out_of_time()
        return None

    def _out_of_time(self) -> Fault:
        attempt = self._attempt
        error = f"The attempt ran for its limit of {attempt.caps.timeout_min:g} min"
        if attempt.pending:
            hint = "Run `{resume} -m Continue.` and answer with `csa respond`, or grant the call up front."
            return Fault(
                Reason.DEADLINE, f"{error}, waiting for an answer to {attempt.pending[0].request.title}.", hint
            )
        if not attempt.prompted:
            return Fault(Reason.DEADLINE, f"{error} while its tree was being set up.")
        return Fault(Reason.DEADLINE, f"{error}.")

    def _caller_gone(self) -> None:
        self._loop.forget(sys.stdin.fileno())
        self._facts.launcher_lost = True
        self.stop(Fault(Reason.LAUNCHER_LOST, "The command that ran the task in the foreground was killed."))

    def _read_inbox(self) -> None:
        with suppress(BlockingIOError):
            for data in self._letters.feed(os.read(self._journal.inbox, 1 << 16)):
                with suppress(MalformedRecord):
                    letter = Letter.from_json(data)
                    inbox.reply(self._journal.folder, letter, self._obey(letter))

    def _obey(self, letter: Letter) -> dict[str, object]:
        try:
            if letter.attempt not in (None, self._attempt.number):
                raise Refusal("not_running", f"Attempt {letter.attempt} has ended.", "See `csa status`.")
            if letter.topic is Topic.CANCEL:
                self.stop(Fault(Reason.CANCELLED, "The task was cancelled."))
                return {}
            return self._pass_on(letter)
        except Refusal as refusal:
            return refusal.to_json()

    def _pass_on(self, letter: Letter) -> dict[str, object]:
        """To the worker, or else to the next round."""
        try:
            return (self._occupant or Occupant()).receive(letter)
        except Refusal as refusal:
            can_wait = self.has_next_round and self._facts.stop is None and letter.topic is not Topic.ANSWER
            if refusal.code != "not_running" or not can_wait:
                raise
        if letter.mode is not None:
            self._attempt.permission_mode = letter.mode
            self._journal.save()
        else:
            self._journal.append("messages.md", f"{letter.text}\n\n".encode())
            self.held_messages.append(letter.text)
        return {}
