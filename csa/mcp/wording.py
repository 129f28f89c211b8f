"""Hints and warnings in the lead's terms: where csa has a tool for a verb, they name the tool and its arguments."""

import json
import re
import shlex
from typing import Any

from csa.types.notes import Call, Note, as_command
from csa.types.options import TABLE

_SAME_NAME = ("review", "delegate", "resume", "list", "diff", "apply", "respond", "send", "cancel", "clean")
TOOL_FOR_VERB = {**{verb: verb for verb in _SAME_NAME}, "result": "wait", "status": "wait"}
_OPTIONS = {entry.flag: entry for entry in TABLE.values()}
# The types of the flags with a value that are not in the table of options.
_OTHER_TYPES = {"--task": str, "-m": str, "--request": str, "--branch": str, "--wait": float, "--older-than": float}
_COMMAND = re.compile(r"`csa ([^`]+)`")


def worded(note: Note) -> str:
    if note.calls:
        return note.words(as_tool)
    return reworded(note.text)


def reworded(text: str) -> str:
    """For what is text alone: a refusal, or a note that an earlier release stored."""
    return _COMMAND.sub(_command_as_tool, text)


def as_tool(suggested: Call) -> str:
    """Such as `diff {"task": "fix"}`. A verb that has no tool stays a command."""
    tool = TOOL_FOR_VERB.get(suggested.verb)
    if tool is None:
        return as_command(suggested)
    arguments = _arguments_of(tool, suggested.arguments)
    if not arguments:
        return f"`{tool}`"
    return f"`{tool} {json.dumps(arguments, ensure_ascii=False)}`"


def _command_as_tool(found: re.Match[str]) -> str:
    try:
        verb, *arguments = shlex.split(found[1])
    except ValueError:
        return found[0]
    return as_tool(Call(verb, arguments))


def _arguments_of(tool: str, words: list[str]) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    rest = iter(words)
    for word in rest:
        flag, has_value, value = word.partition("=")
        name = "message" if flag == "-m" else flag.lstrip("-").replace("-", "_")
        kind = _type_of(tool, flag)
        if not flag.startswith("-"):
            arguments["behavior"] = word
        elif kind in (bool, bool | None):
            arguments[name] = True
        else:
            _add(arguments, name, kind, value if has_value else next(rest, ""))
    if isinstance(arguments.get("task"), list) and tool != "clean":
        arguments["tasks"] = arguments.pop("task")
    return arguments


def _type_of(tool: str, flag: str) -> Any:
    if (tool, flag) == ("clean", "--task"):
        return list[str]
    # For `apply`, --verify and --commit are switches.
    if flag in _OPTIONS and tool != "apply":
        return _OPTIONS[flag].type
    return _OTHER_TYPES.get(flag, bool)


def _add(arguments: dict[str, Any], name: str, kind: Any, text: str) -> None:
    value: object = text
    # A placeholder, such as N, stays a word.
    if kind in (int, float, list[int]) and re.fullmatch(r"(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?", text):
        value = json.loads(text)
    if isinstance(arguments.get(name), str):
        arguments[name] = [arguments[name]]
    if kind in (list[str], list[int]) or isinstance(arguments.get(name), list):
        arguments.setdefault(name, []).append(value)
    else:
        arguments[name] = value
