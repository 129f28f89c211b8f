"""The worker as the launcher sees it: its stream, its tool calls, and when it is done or has stalled."""

import glob
import os
import sys
import time
from collections.abc import Callable

from csa.errors import Refusal
from csa.launcher.child import DISMISS, Child
from csa.launcher.gate import Gate
from csa.launcher.progress import Tracker
from csa.launcher.run_files import Recorder
from csa.launcher.supervisor import TICK_SECONDS, Supervised
from csa.providers.base import START_UP_SECONDS, Dialogue, Provider
from csa.store.inbox import InboxMessage, Topic
from csa.store.layout import MESSAGES, STDERR_LOG, STREAM
from csa.system.files import json_bytes
from csa.types import events
from csa.types.status import Reason

SAVE_EVERY_SECONDS = 0.5
STDERR_KEPT = 2000
CLOSED_BY = {Reason.CANCELLED: "cancel", Reason.DEADLINE: "timeout", Reason.STALLED: "timeout"}


class Worker(Supervised):
    """A running agent: its output becomes events, its calls go to the gate, and its silence is timed."""

    def __init__(
        self,
        child: Child,
        run_files: Recorder,
        provider: Provider,
        dialogue: Dialogue,
        first_message: str,
        gate: Gate,
        tracker: Tracker,
        stop: Callable[[events.Fault], None],
        observe: Callable[[events.WorkerEvent], None],
    ) -> None:
        self.child = child
        child.on_output, child.on_errors = self._on_output, self._on_errors
        self._run_files = run_files
        self._dialogue = dialogue
        self._capabilities = provider.capabilities
        self._gate = gate
        self._tracker = tracker
        self._stop = stop
        self._observe = observe
        self._attempt = run_files.task.attempt
        self._unsent = [first_message]
        # Those that the caller has sent it.
        self.messages: list[str] = []
        self._idle = False
        self._heard_at = time.monotonic()
        self._quiet_until = self._heard_at + START_UP_SECONDS
        self._saved_at = 0.0
        self._unsaved = False
        for warning in self._dialogue.warnings:
            tracker.add(events.Warned(warning))
        self._flush()

    def is_done(self) -> bool:
        return self._idle

    def wind_down(self, fault: events.Fault) -> None:
        self._gate.close(CLOSED_BY.get(fault.reason, "stop"))
        self._dialogue.interrupt()
        self._flush()
        self.child.close_input()

    def attend(self, now: float) -> float:
        self._flush()
        if self._tracker.open_calls or self._gate.waiting or self._idle:
            self._heard_at = now
        idle_min = self._attempt.caps.idle_min
        if now >= max(self._heard_at, self._quiet_until) + idle_min * 60:
            self._stop(events.Fault(Reason.STALLED, f"The worker was silent for {idle_min:g} min."))
        # Saving is held back so that a burst of tool calls does not wait on the disk for each.
        if self._unsaved and now >= self._saved_at + SAVE_EVERY_SECONDS:
            self._run_files.save()
            self._saved_at, self._unsaved = now, False
        if self._unsaved:
            return self._saved_at + SAVE_EVERY_SECONDS
        return now + TICK_SECONDS

    def receive(self, message: InboxMessage) -> dict[str, object]:
        if self._idle or self._tracker.facts.stop is not None:
            return super().receive(message)
        if message.topic is Topic.ANSWER and message.response is not None:
            return self._gate.answer(message.request_id, message.response, message.by)
        if message.topic is Topic.MODE and message.mode is not None:
            self._gate.set_mode(message.mode)
        elif message.topic is Topic.MESSAGE:
            self._run_files.append(MESSAGES, f"{message.text}\n\n".encode())
            self._unsent.append(message.text)
            self.messages.append(message.text)
            self._send_if_ready()
        else:
            raise Refusal("bad_letter", "The launcher got an incomplete request.", "Run the command again.")
        return {}

    def _on_output(self, chunk: bytes) -> None:
        self._heard_at = time.monotonic()
        if kept := self._dialogue.worth_saving(chunk):
            self._run_files.append(STREAM, kept)
        for event in self._dialogue.feed(chunk):
            self._tracker.add(event)
            self._observe(event)
            self._act_on(event)
            self._unsaved = True
        self._flush()

    def _on_errors(self, chunk: bytes) -> None:
        kept = self._dialogue.errors_worth_saving(chunk)
        if kept != chunk:
            self._heard_at = time.monotonic()
        if kept:
            self._run_files.append(STDERR_LOG, kept)
        facts = self._tracker.facts
        facts.stderr = (facts.stderr + os.fsdecode(kept))[-STDERR_KEPT:]

    def _act_on(self, event: events.WorkerEvent) -> None:
        match event:
            case events.Ready():
                self._quiet_until = 0.0
                self._open_skills()
                self._send_if_ready()
            case events.Quiet():
                self._quiet_until = time.monotonic() + event.seconds
            case events.Said() | events.ToolStarted():
                self._quiet_until = 0.0
            case events.Misread():
                with self._run_files.tolerating_full_disk():
                    print(event.error, event.trace, sep="\n", file=sys.stderr, flush=True)
            case events.Requested():
                self._gate.consider(event)
            case events.ProviderDecided():
                self._gate.record(event)
            case events.Withdrawn():
                self._gate.withdraw(event.id)
            case events.ToolFinished():
                self._gate.forget(event.id)
                self._run_files.keep_intact()
            case events.Usage() if not self._capabilities.enforces_caps:
                self._enforce_caps()
            case events.Fault():
                self._stop(event)
            case events.Idle() if not self._idle and self._tracker.facts.stop is None:
                self._idle = True
                self._flush()
                self.child.close_input()
                self.child.climb(DISMISS)

    def _open_skills(self) -> None:
        for folder in self._dialogue.skill_folders():
            self._observe(events.Readable(folder))
            # A skill is often a link into a repository of them.
            for manifest in glob.glob(f"{glob.escape(folder)}/*/SKILL.md"):
                self._observe(events.Readable(os.path.dirname(manifest)))

    def _enforce_caps(self) -> None:
        caps = self._attempt.caps
        if self._tracker.turns > caps.max_turns:
            self._stop(events.Fault(Reason.MAX_TURNS, f"The worker went past its limit of {caps.max_turns} turns."))
        elif self._tracker.spent > caps.budget_usd:
            self._stop(events.Fault(Reason.BUDGET, f"The worker went past its budget of ${caps.budget_usd:g}."))

    def _send_if_ready(self) -> None:
        while self._unsent and self._tracker.facts.ready and self._tracker.facts.stop is None:
            self._dialogue.say(self._unsent.pop(0))

    def _flush(self) -> None:
        if self._dialogue.outbox:
            self.child.send(b"".join(map(json_bytes, self._dialogue.outbox)))
            self._dialogue.outbox.clear()
