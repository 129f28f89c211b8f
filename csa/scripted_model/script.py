"""The steps of a script. Each answers one request to the model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Say:
    text: str


@dataclass(frozen=True)
class Call:
    """A tool call. `input` is text only for the free-form tools of the Responses API."""

    tool: str
    input: Mapping[str, object] | str
    # In the Responses API, the group that the tool is in, such as `mcp__csa`.
    namespace: str | None = None


@dataclass(frozen=True)
class Fail:
    """An HTTP error. It is never used up, so retries meet it too."""

    status: int
    message: str = "scripted failure"
    headers: Mapping[str, str] = field(default_factory=dict)
    # The error's type or code, where the status does not imply it.
    code: str | None = None


@dataclass(frozen=True)
class Stream:
    """A reply, with how it ends and how it travels."""

    parts: Sequence[Say | Call]
    # As the Messages API names it, such as `max_tokens` or `refusal`. By default the reply ends well.
    stop_reason: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    # The time over which the reply trickles out, in small pieces.
    seconds: float = 0.0
    # The model that answers, if it is not the one that was asked.
    model: str | None = None


Reply = Say | Call | Fail | Stream | Sequence[Say | Call]
# A function gets the request's body. It may block, to play a slow or silent model.
Step = Reply | Callable[[dict[str, Any]], Reply]


def bash(command: str) -> Call:
    return Call("Bash", {"command": command})


def read_file(path: object) -> Call:
    return Call("Read", {"file_path": str(path)})


def write_file(path: object, content: str) -> Call:
    return Call("Write", {"file_path": str(path), "content": content})


def outcome(word: str = "done", summary: str = "It is done.", *left: str) -> Call:
    """What a delegated worker ends with."""
    return Call("StructuredOutput", {"outcome": word, "summary": summary, "left": left})


def review(verdict: str, *findings: Mapping[str, object]) -> Call:
    return Call("StructuredOutput", {"verdict": verdict, "findings": findings, "verification": [], "risks": []})
