"""Decoding what the real claude wrote in a released run."""

import json
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from csa.providers import load_provider
from csa.providers.base import Brief
from csa.types import events
from csa.types.options import Options
from tests.support.repos import write
from tests.support.tools import PROJECT

STREAM = (PROJECT / "tests/fixtures/format-1/claude/violation/a1/stream.jsonl").read_bytes()
JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=3), lambda inner: st.lists(inner, max_size=2), max_leaves=3
)


def decode(*chunks):
    dialogue = load_provider("claude").dialogue(Brief(Options(), None, None, *["/repo"] * 5))
    return [event for chunk in chunks for event in dialogue.feed(chunk)], dialogue.outbox


def test_the_stream_tells_the_whole_turn():
    kinds = {type(event) for event in decode(STREAM)[0]}
    assert {events.TurnStarted, events.Requested, events.ToolFinished, events.Report, events.Idle} <= kinds
    assert events.Fault not in kinds


@given(st.integers(1, 400))
def test_what_is_saved_does_not_depend_on_the_split(size):
    dialogue = load_provider("claude").dialogue(Brief(Options(), None, None, *["/repo"] * 5))
    stream = STREAM + b'{"type":"control_response","response":"' + b"secret " * 50 + b'"}\n{"type":"result"}\n'
    saved = b"".join(dialogue.worth_saving(stream[at : at + size]) for at in range(0, len(stream), size))
    assert saved.splitlines() == [line for line in stream.splitlines() if b'"control_response"' not in line[:30]]


def test_byte_by_byte():
    assert decode(*(STREAM[at : at + 1] for at in range(len(STREAM)))) == decode(STREAM)


@given(st.lists(st.integers(0, len(STREAM)), max_size=30))
def test_any_split_gives_the_same_events(cuts):
    edges = [0, *sorted(cuts), len(STREAM)]
    assert decode(*(STREAM[start:end] for start, end in pairwise(edges))) == decode(STREAM)


@given(st.data())
def test_a_message_of_another_shape_never_crashes_or_allows(data):
    message = json.loads(data.draw(st.sampled_from(STREAM.splitlines())))
    message[data.draw(st.sampled_from(sorted(message)))] = data.draw(JSON)
    assert "allow" not in json.dumps(decode(json.dumps(message).encode() + b"\n")[1])


def test_a_question_too_large_to_read_is_refused():
    line = json.dumps({"type": "control_request", "request_id": "q", "request": {"input": "x" * 9_000_000}})
    assert decode(line.encode() + b"\n")[1][0]["response"]["subtype"] == "error"


def test_a_transcript_with_no_conversation_yet_is_no_session(home):
    lines = '{"type":"api-request-route"}\n'
    write(
        home, {".claude/projects/p/early.jsonl": lines, ".claude/projects/p/begun.jsonl": lines + '{"type":"user"}\n'}
    )
    assert [load_provider("claude").has_session(name) for name in ("none", "early", "begun")] == [False, False, True]
