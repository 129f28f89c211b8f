"""Codex's thread items as neutral requests, and its errors as reasons."""

import re
import shlex
from collections.abc import Iterator

from csa.providers.base import Message
from csa.providers.calls import ToolCall
from csa.providers.failures import api_reason, lasting_reason
from csa.types.permission import FileChange, Kind, PermissionRequest
from csa.types.status import Reason

GATED = ("commandExecution", "fileChange")
# These are switched off. None of them would ask.
UNGATED = {
    "mcpToolCall": Kind.MCP,
    "webSearch": Kind.NETWORK,
    **dict.fromkeys(("imageView", "imageGeneration", "collabAgentToolCall", "subAgentActivity"), Kind.OTHER),
}
BY_ERROR = {
    "unauthorized": Reason.AUTH,
    "contextWindowExceeded": Reason.CONTEXT_FULL,
    "cyberPolicy": Reason.REFUSED,
    "modelNotFound": Reason.MODEL_NOT_FOUND,
    "usageLimitExceeded": Reason.RATE_LIMIT,
    "rateLimitExceeded": Reason.RATE_LIMIT,
}
_SYSTEM_SHELL = re.compile(r"(?:/usr(?:/local)?)?/bin/(bash|zsh|sh)")
# Codex's quoting: bare words, single quotes, and double quotes in which only `"` and `\` are escaped.
_QUOTED = re.compile(r"""(?:[^'"\\$`]|'[^']*'|"(?:[^"\\$`]|\\["\\])*")*""")


def to_request(item: Message, workdir: str) -> PermissionRequest:
    call_id, kind = str(item["id"]), item["type"]
    if kind == "commandExecution":
        command, cwd = unwrap(item.get("command") or ""), str(item.get("cwd") or workdir)
        return ToolCall(call_id, "exec_command", {"command": command, "cwd": cwd}, cwd).as_command(command)
    if kind == "fileChange":
        changes = item.get("changes") or []
        call = ToolCall(call_id, "apply_patch", {"changes": list(map(_as_written, changes))}, workdir)
        return call.as_edit([touched for change in changes for touched in _touched(change)])
    return ToolCall(call_id, kind, item, workdir).as_other(UNGATED.get(kind, Kind.OTHER))


def unwrap(command: str) -> str:
    """The script in `/bin/bash -c SCRIPT`. Anything else is judged whole."""
    if not _QUOTED.fullmatch(command):
        return command
    words = shlex.split(command)
    if len(words) != 3 or words[1] not in ("-c", "-lc"):
        return command
    shell = _SYSTEM_SHELL.fullmatch(words[0])
    # csa reads a script as bash does, and to a plain `sh` these two mean something else.
    if shell is None or (shell[1] == "sh" and re.search(r"&>|\$'", words[2])):
        return command
    return words[2]


def _as_written(change: Message) -> Message:
    """A change without the file's own text, which Codex adds before anyone has said that the file may be read."""
    lines = str(change.get("diff") or "").splitlines(keepends=True)
    if change["kind"]["type"] == "delete":
        lines = []
    elif change["kind"]["type"] != "add":
        lines = [line for line in lines if line.startswith(("@@", "+", "-"))]
    return {**change, "diff": "".join(lines)}


def _touched(change: Message) -> Iterator[FileChange]:
    moved_to = change["kind"].get("move_path")
    if moved_to or change["kind"]["type"] == "delete":
        yield FileChange(change["path"], "delete")
    # A move reads through a link at its source, so where that leads is judged too.
    if change["kind"]["type"] != "delete":
        yield FileChange(change["path"])
    if moved_to:
        yield FileChange(moved_to)


def explain(error: Message) -> tuple[Reason, str]:
    info, message = error.get("codexErrorInfo"), str(error.get("additionalDetails") or error.get("message"))
    if isinstance(info, dict):
        return api_reason(message, next(iter(info.values())).get("httpStatusCode")), message
    return lasting_reason(message) or BY_ERROR.get(str(info)) or api_reason(message), message
