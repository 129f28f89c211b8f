"""Claude's tools: which ones a worker has, and each call as a neutral request."""

import json
import os
import re
from collections.abc import Iterable, Mapping

from csa.providers.calls import ToolCall
from csa.system.text import clip
from csa.types.permission import FileChange, Kind, PermissionRequest, PolicyResult

# An allow-list, so that a tool which Claude gains later is off.
READING = ("Bash", "Read", "Grep", "Glob", "Skill")
EDITING = ("Edit", "Write", "NotebookEdit")
NETWORK = ("WebFetch", "WebSearch")
ALWAYS_DENIED = (
    *NETWORK,
    *("DesignSync", "PushNotification", "RemoteTrigger", "SendMessage", "Monitor", "ScheduleWakeup"),
    *("EnterWorktree", "Workflow", "Agent", "Task"),
)

BROWSER_SERVER = "playwright"
_BROWSER = f"mcp__{BROWSER_SERVER}__browser_"
BROWSER_ALLOWED = tuple(
    _BROWSER + name
    for name in (
        *("navigate", "navigate_back", "click", "hover", "drag", "type", "press_key", "select_option", "fill_form"),
        *("handle_dialog", "wait_for", "resize", "emulate_media", "tabs", "close"),
    )
)
# These run code, read local files, or take a `filename` that can overwrite any file in the repository.
BROWSER_DENIED = tuple(
    _BROWSER + name
    for name in (
        *("run_code_unsafe", "evaluate", "file_upload", "drop", "snapshot", "take_screenshot", "console_messages"),
        *("network_request", "network_requests", "find"),
    )
)

DEFAULT_RESULTS = {
    **dict.fromkeys(("StructuredOutput", "Skill", *BROWSER_ALLOWED), PolicyResult.ALLOW),
    **dict.fromkeys((*ALWAYS_DENIED, *BROWSER_DENIED), PolicyResult.BLOCK),
}


def to_request(call_id: str, tool: str, tool_input: Mapping[str, object], cwd: str) -> PermissionRequest:
    call = ToolCall(call_id, tool, tool_input, cwd)
    match tool:
        case "Bash":
            return call.as_command(call.text("command"))
        case "Edit" | "Write":
            return call.as_edit([FileChange(call.text("file_path").strip())])
        case "NotebookEdit":
            return call.as_edit([FileChange(call.text("notebook_path").strip())])
        case "Read":
            return call.as_read(call.text("file_path").strip())
        case "Grep" | "Glob":
            folder = call.text("path").strip() or cwd
            request = call.as_search(folder)
            if tool == "Glob":
                request.paths = [_glob_root(folder, call.text("pattern"))]
            return request
    request = call.as_other()
    if tool in NETWORK:
        request.kind = Kind.NETWORK
    elif tool.startswith("mcp__"):
        request.kind = Kind.MCP
    subject = call.text("url") or json.dumps(tool_input)
    request.title = clip(f"{tool}: {subject.replace(f'{cwd}/', '')}", 200)
    return request


def could_allow(rules: Iterable[str], request: PermissionRequest) -> bool:
    """Whether one of Claude's allow rules may be about this call. Claude itself does the matching.

    Asking it about any other call would let its built-in list of harmless commands widen the run.
    """
    family = request.tool
    if request.kind is Kind.FILE_READ:
        family = "Read"
    for rule in rules:
        tool, _, pattern = rule.removesuffix(")").partition("(")
        if tool in (request.tool, family) or request.tool.startswith(tool.removesuffix("__*") + "__"):
            literal = re.split(r":?\*|\\", pattern)[0].strip()
            if request.command is None or literal in request.command:
                return True
    return False


def _glob_root(folder: str, pattern: str) -> str:
    """The folder that a pattern searches, since the pattern itself may be absolute or climb out."""
    literal = re.split(r"[*?\[{]", pattern.strip())[0]
    if ".." in pattern.strip()[len(literal) :].split("/"):
        return "/"
    if literal.startswith("~"):
        return os.path.dirname(literal)
    return os.path.join(folder, os.path.dirname(literal))
