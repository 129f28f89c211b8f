"""Claude's tools: which ones a worker has, and each call as a neutral request."""

import json
import os
import re
from collections.abc import Iterable, Mapping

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
    def text(key: str) -> str:
        value = tool_input.get(key)
        return value if isinstance(value, str) else ""

    request = PermissionRequest(call_id, Kind.OTHER, "", tool, cwd=cwd, raw=dict(tool_input))
    if tool == "Bash":
        request.kind, request.command = Kind.SHELL, text("command")
        subject = request.command
    elif tool in EDITING:
        subject = text("notebook_path" if tool == "NotebookEdit" else "file_path").strip()
        request.kind, request.changes = Kind.FILE_EDIT, [FileChange(subject)]
    elif tool == "Read":
        subject = text("file_path").strip()
        request.kind, request.paths = Kind.FILE_READ, [subject]
    elif tool in ("Grep", "Glob"):
        folder = text("path").strip() or cwd
        request.kind, request.paths = (
            Kind.FILE_READ,
            [_glob_root(folder, text("pattern")) if tool == "Glob" else folder],
        )
        subject = f"{text('pattern')} in {folder}"
    else:
        request.kind = Kind.NETWORK if tool in NETWORK else Kind.MCP if tool.startswith("mcp__") else Kind.OTHER
        subject = text("url") or json.dumps(tool_input)
    request.title = clip(f"{tool}: {subject if request.command else subject.replace(f'{cwd}/', '')}", 200)
    return request


def could_allow(rules: Iterable[str], request: PermissionRequest) -> bool:
    """Whether one of Claude's allow rules may be about this call. Claude itself does the matching.

    Asking it about any other call would let its built-in list of harmless commands widen the run.
    """
    family = "Read" if request.kind is Kind.FILE_READ else request.tool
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
    return os.path.join(folder, os.path.dirname(literal)) if not literal.startswith("~") else os.path.dirname(literal)
