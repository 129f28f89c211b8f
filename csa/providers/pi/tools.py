"""pi's tools: which ones a worker has, and each call as a neutral request."""

import os
import re
import shlex
from urllib.parse import unquote, urlsplit

from csa.providers.base import Brief, Confined, Message
from csa.providers.calls import ToolCall
from csa.providers.find_program import find_program
from csa.providers.shell import exports, runner
from csa.providers.structured_output import ANSWER_TOOL
from csa.types.options import Mode
from csa.types.permission import FileChange, Kind, PermissionRequest

_ODD_SPACES = re.compile("[\u00a0\u2000-\u200a\u202f\u205f\u3000]")


def offered(brief: Brief) -> list[str]:
    """An allow-list. pi would download the program behind a search tool that it lacks."""
    return [
        *("read", "bash", "ls"),
        *(["grep"] if find_program(["rg"]) else []),
        *(["find"] if find_program(["fd", "fdfind"]) else []),
        *(["edit", "write"] if brief.options.mode is Mode.WRITE else []),
        *([] if brief.schema is None else [ANSWER_TOOL]),
    ]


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
    given = request.raw if isinstance(request.raw, dict) else {}
    if request.kind is Kind.SHELL:
        # pi's own shell, and what runs in it first, are the user's to choose.
        words = runner(confined.program if confined else None)
        script = exports(brief.shell_variables) + (request.command or "")
        return {**given, "command": shlex.join(["exec", *words, script])}
    paths = request.paths or [change.path for change in request.changes or ()]
    return {**given, "path": paths[0]} if paths else given


def _path(named: str, cwd: str) -> str:
    """As pi reads it. A path that pi would rewrite once more is given as empty, which policy blocks."""
    path = _ODD_SPACES.sub(" ", named).removeprefix("@")
    if path.partition("/")[0] == "~":
        path = os.path.expanduser("~") + path[1:]
    elif path.startswith("file://"):
        path = unquote(urlsplit(path).path)
    path = os.path.normpath(os.path.join(cwd, path))
    return "" if _ODD_SPACES.search(path) else path
