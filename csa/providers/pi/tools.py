"""pi's tools: which ones a worker has, and each call as a neutral request."""

import os
import re
import shlex
from urllib.parse import unquote, urlsplit

from csa.providers.base import Brief, Confined, Message
from csa.providers.calls import ToolCall
from csa.providers.find_program import find_program
from csa.providers.shell import exports, runner_for
from csa.providers.structured_output import ANSWER_TOOL
from csa.types.options import Mode
from csa.types.permission import FileChange, Kind, PermissionRequest

_ODD_SPACES = re.compile("[\u00a0\u2000-\u200a\u202f\u205f\u3000]")


def offered(brief: Brief) -> list[str]:
    """The tools that the worker has. pi would download the program behind a search tool that it lacks."""
    tools = ["read", "bash", "ls"]
    if find_program(["rg"]):
        tools.append("grep")
    if find_program(["fd", "fdfind"]):
        tools.append("find")
    if brief.options.mode is Mode.WRITE:
        tools += ["edit", "write"]
    if brief.schema is not None:
        tools.append(ANSWER_TOOL)
    return tools


def to_request(call: ToolCall) -> PermissionRequest:
    path = _path(call.text("path"), call.cwd)
    match call.tool:
        case "bash":
            return call.as_command(call.text("command"))
        case "edit" | "write":
            return call.as_edit([FileChange(path)])
        case "read" | "ls":
            return call.as_read(path)
        case "grep" | "find":
            return call.as_search(path)
    return call.as_other()


def input_to_run(request: PermissionRequest, brief: Brief, confined: Confined | None) -> Message:
    """The call's input with the very path that was judged, so that no other reading of it can matter."""
    given: Message = {}
    if isinstance(request.raw, dict):
        given = request.raw
    if request.kind is Kind.SHELL:
        # pi's own shell, and what runs in it first, are the user's to choose.
        words = runner_for(confined)
        script = exports(brief.shell_variables) + (request.command or "")
        return {**given, "command": f"cd {shlex.quote(brief.workdir)} && exec {shlex.join([*words, script])}"}
    paths = request.paths or [change.path for change in request.changes or ()]
    if not paths:
        return given
    return {**given, "path": paths[0]}


def _path(named: str, cwd: str) -> str:
    """A path as pi reads it. One that pi would rewrite once more is given as empty, which policy blocks."""
    path = _ODD_SPACES.sub(" ", named).removeprefix("@")
    if path.partition("/")[0] == "~":
        path = os.path.expanduser("~") + path[1:]
    elif path.startswith("file://"):
        path = unquote(urlsplit(path).path)
    path = os.path.normpath(os.path.join(cwd, path))
    if _ODD_SPACES.search(path):
        return ""
    return path
