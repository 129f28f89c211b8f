"""A scripted reply as server-sent events, in the two formats that agent CLIs speak."""

import json
import uuid
from collections.abc import Iterator, Sequence

from csa.rehearsal.script import Call, Say

Event = dict[str, object]
TOKENS = {"input_tokens": 100, "output_tokens": 20}


def _new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


def messages_events(model: str, parts: Sequence[Say | Call]) -> Iterator[Event]:
    """Anthropic's Messages API."""
    message = {"id": _new_id("msg"), "type": "message", "role": "assistant", "model": model, "content": []}
    yield {"type": "message_start", "message": {**message, "stop_reason": None, "usage": TOKENS}}
    for index, part in enumerate(parts):
        block: Event
        if isinstance(part, Say):
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": part.text}
        else:
            block = {"type": "tool_use", "id": _new_id("toolu"), "name": part.tool, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(part.input)}
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop_reason = "tool_use" if any(isinstance(part, Call) for part in parts) else "end_turn"
    yield {"type": "message_delta", "delta": {"stop_reason": stop_reason, "stop_sequence": None}, "usage": TOKENS}
    yield {"type": "message_stop"}


def responses_events(model: str, parts: Sequence[Say | Call]) -> Iterator[Event]:
    """OpenAI's Responses API."""
    response = {"id": _new_id("resp"), "model": model}
    yield {"type": "response.created", "response": response}
    for part in parts:
        yield {"type": "response.output_item.done", "item": _response_item(part)}
    usage = {**TOKENS, "total_tokens": sum(TOKENS.values())}
    yield {"type": "response.completed", "response": {**response, "usage": usage}}


def _response_item(part: Say | Call) -> Event:
    if isinstance(part, Say):
        content = [{"type": "output_text", "text": part.text}]
        return {"type": "message", "role": "assistant", "id": _new_id("msg"), "content": content}
    call = {"call_id": _new_id("call"), "name": part.tool}
    if isinstance(part.input, str):
        return {"type": "custom_tool_call", **call, "input": part.input}
    return {"type": "function_call", **call, "arguments": json.dumps(part.input)}
