"""What counts as a worker's silence, on a clock that the test moves."""

import json
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from csa.launcher import worker
from csa.launcher.progress import Tracker
from csa.providers import load_provider
from csa.providers.base import START_UP_SECONDS, Brief
from csa.types.options import Caps
from csa.types.status import Reason
from csa.types.task import Attempt, Task

IDLE_SECONDS = 6
OPEN_CALL = {"type": "tool_use", "id": "c", "name": "Bash", "input": {}}


class Watched:
    """A worker with no process, to which the test says what its program prints."""

    def __init__(self, monkeypatch, provider):
        self.now, self.stops = 0.0, []
        monkeypatch.setattr(worker, "time", SimpleNamespace(monotonic=lambda: self.now))
        task = Task(1, "t", provider, [Attempt(caps=Caps(idle_min=IDLE_SECONDS / 60))])
        adapter = load_provider(provider)
        dialogue = adapter.dialogue(Brief(task.attempt, None, None, "/r", "/r", "/r", "/t", "/t/a1"))
        self.child, self.gate = Mock(), Mock(waiting={})
        parts = (Mock(task=task), adapter, dialogue, "Go.", self.gate, Tracker(task), self.stops.append, Mock())
        self.worker = worker.Worker(self.child, *parts)

    def prints(self, **message):
        self.child.on_output(json.dumps(message, separators=(",", ":")).encode() + b"\n")

    def stalls_within(self, seconds):
        self.now += seconds
        self.worker.attend(self.now)
        return Reason.STALLED in [fault.reason for fault in self.stops]


@pytest.fixture
def claude(monkeypatch):
    watched = Watched(monkeypatch, "claude")
    watched.prints(type="assistant", message={"content": [{"type": "text", "text": "Working."}]})
    return watched


def test_starting_up_is_not_silence(monkeypatch):
    watched = Watched(monkeypatch, "claude")
    assert not watched.stalls_within(START_UP_SECONDS)
    assert watched.stalls_within(IDLE_SECONDS)


def test_a_call_that_is_still_streaming_is_not_silence(claude):
    for _ in range(3):
        assert not claude.stalls_within(IDLE_SECONDS - 1)
        claude.prints(type="stream_event", event={"type": "content_block_delta"})
    assert claude.stalls_within(IDLE_SECONDS)


def test_codex_shows_life_in_its_trace_but_not_in_its_errors(monkeypatch):
    codex = Watched(monkeypatch, "codex")
    codex.now = START_UP_SECONDS + IDLE_SECONDS - 1
    codex.child.on_errors(b"TRACE codex_api::sse: delta\n")
    assert not codex.stalls_within(IDLE_SECONDS - 1)
    codex.child.on_errors(b"a warning\n")
    assert codex.stalls_within(1)


def test_a_retry_wait_is_not_silence(claude):
    claude.prints(type="system", subtype="api_retry", attempt=1, max_retries=9, retry_delay_ms=100_000)
    assert not claude.stalls_within(100 + IDLE_SECONDS - 1)
    assert claude.stalls_within(1)


def test_neither_an_open_call_nor_a_pending_one_is_silence(claude):
    claude.gate.waiting["r1-1"] = Mock()
    assert not claude.stalls_within(1000)
    claude.gate.waiting.clear()
    claude.prints(type="assistant", message={"content": [OPEN_CALL]})
    assert not claude.stalls_within(1000)
