"""A scripted reply as server-sent events, in the two formats that agent CLIs speak."""

import json
import uuid
from collections.abc import Iterator

from csa.scripted_model.script import Call, Say, Stream

Event = dict[str, object]
TOKENS = {"input_tokens": 100, "output_tokens": 20}
SLOW_PIECES = 40
INCOMPLETE = {"max_tokens": "max_output_tokens", "refusal": "content_filter"}


def _new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


def _pieces(part: Say | Call, reply: Stream) -> list[str]:
    """The part's text or input: whole, or cut up if the reply is slow."""
    if isinstance(part, Say):
        text = part.text
    elif isinstance(part.input, str):
        text = part.input
    else:
        text = json.dumps(part.input)
    if not reply.seconds:
        return [text]
    size = len(text) // SLOW_PIECES + 1
    return [text[start : start + size] for start in range(0, len(text), size)]


def messages_events(model: str, reply: Stream) -> Iterator[Event]:
    """Anthropic's Messages API."""
    message = {"id": _new_id("msg"), "type": "message", "role": "assistant", "model": model, "content": []}
    yield {"type": "message_start", "message": {**message, "stop_reason": None, "usage": TOKENS}}
    stop_reason = "end_turn"
    for index, part in enumerate(reply.parts):
        block: Event
        if isinstance(part, Say):
            block = {"type": "text", "text": ""}
            kind, key = "text_delta", "text"
        else:
            block = {"type": "tool_use", "id": _new_id("toolu"), "name": part.tool, "input": {}}
            kind, key = "input_json_delta", "partial_json"
            stop_reason = "tool_use"
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for piece in _pieces(part, reply):
            yield {"type": "content_block_delta", "index": index, "delta": {"type": kind, key: piece}}
        yield {"type": "content_block_stop", "index": index}
    ending: Event = {"stop_reason": reply.stop_reason or stop_reason, "stop_sequence": None}
    if reply.stop_reason == "refusal":
        ending["stop_details"] = {"type": "refusal", "category": "cyber"}
    yield {"type": "message_delta", "delta": ending, "usage": TOKENS}
    yield {"type": "message_stop"}


def responses_events(model: str, reply: Stream) -> Iterator[Event]:
    """OpenAI's Responses API."""
    response: Event = {"id": _new_id("resp"), "model": model}
    yield {"type": "response.created", "response": response}
    for part in reply.parts:
        item = _response_item(part)
        if reply.seconds:
            yield from _response_deltas(item, _pieces(part, reply))
        yield {"type": "response.output_item.done", "item": item}
    response = {**response, "usage": {**TOKENS, "total_tokens": sum(TOKENS.values())}}
    if reply.stop_reason in INCOMPLETE:
        details = {"reason": INCOMPLETE[reply.stop_reason]}
        yield {"type": "response.incomplete", "response": {**response, "incomplete_details": details}}
    else:
        yield {"type": "response.completed", "response": response}


def _response_item(part: Say | Call) -> Event:
    if isinstance(part, Say):
        content = [{"type": "output_text", "text": part.text}]
        return {"type": "message", "role": "assistant", "id": _new_id("msg"), "content": content}
    call = {"id": _new_id("item"), "call_id": _new_id("call"), "name": part.tool}
    if part.namespace is not None:
        call["namespace"] = part.namespace
    if isinstance(part.input, str):
        return {"type": "custom_tool_call", **call, "input": part.input}
    return {"type": "function_call", **call, "arguments": json.dumps(part.input)}


def _response_deltas(item: Event, pieces: list[str]) -> Iterator[Event]:
    if item["type"] == "message":
        kind, begun = "output_text", {**item, "content": []}
    elif item["type"] == "custom_tool_call":
        kind, begun = "custom_tool_call_input", {**item, "input": ""}
    else:
        kind, begun = "function_call_arguments", {**item, "arguments": ""}
    yield {"type": "response.output_item.added", "item": begun}
    for piece in pieces:
        yield {"type": f"response.{kind}.delta", "item_id": item["id"], "delta": piece}
