"""What a session is set up with, and each of its tool calls as a neutral request."""

import os
from collections.abc import Iterator

from csa.providers.base import Brief, Message
from csa.providers.calls import ToolCall
from csa.providers.instructions import instructions
from csa.providers.project import ancestry, project_notes
from csa.providers.structured_output import ask_for_json
from csa.scope import rebase
from csa.types.options import Mode
from csa.types.permission import FileChange, PermissionRequest

AGENT = "csa"
# Asked first, and apart from the tool's own question, about a path outside the project.
OUTSIDE = "external_directory"
NOTES = ("AGENTS.md", "CLAUDE.md", "CONTEXT.md")


def rules(brief: Brief) -> list[Message]:
    """A session's rules. The last match wins, and these follow all others. A denied tool is not offered."""
    asking = ["bash", "read", "grep", "glob", OUTSIDE]
    if brief.options.mode is Mode.WRITE:
        asking.append("edit")
    actions = {"*": "deny", **dict.fromkeys(asking, "ask")}
    return [{"permission": name, "pattern": "*", "action": action} for name, action in actions.items()]


def prompt_settings(brief: Brief) -> Message:
    provider, _, model = (brief.options.model or "").partition("/")
    # opencode's own structured output forces a tool call, which some models reject.
    guidance = instructions(brief) + ask_for_json(brief.schema)
    settings: Message = {"agent": AGENT, "system": "\n\n".join([guidance, *project_notes(brief, NOTES)])}
    if provider:
        settings["model"] = {"providerID": provider, "modelID": model}
    if brief.options.effort is not None:
        settings["variant"] = brief.options.effort
    return settings


def to_request(call: ToolCall, metadata: Message, brief: Brief) -> PermissionRequest:
    """A call as a request. `metadata` is that of opencode's question, if it has asked one."""

    def path(key: str) -> str:
        if not call.text(key):
            return call.cwd
        # Joined, since opencode takes a leading `~` as a plain name.
        return os.path.join(call.cwd, call.text(key))

    match call.tool:
        case "bash":
            cwd = rebase(os.path.normpath(path("workdir")), brief.on_disk(brief.tree), brief.tree)
            return call.as_command(call.text("command")).copy(cwd=cwd)
        case "read":
            file = path("filePath")
            return call.as_read(file).copy(paths=[file, *_attached_notes(brief.on_disk(file), call.cwd)])
        case "grep":
            # Given a file, it searches the whole folder that the file is in, so here the disk has to be asked.
            folder = brief.on_disk(path("path"))
            if not os.path.isdir(folder):
                folder = os.path.dirname(os.path.realpath(folder))
            return call.as_search(folder)
        case "glob":
            return call.as_search(path("path"))
        case "edit" | "write":
            return call.as_edit([FileChange(path("filePath"))])
        case "apply_patch":
            return call.as_edit(list(_patched(metadata)))
    return call.as_other()


def _attached_notes(path: str, cwd: str) -> list[str]:
    """The notes that opencode reads with a file: those of each folder on the way to it."""
    # opencode compares these as text, so a sibling whose name starts alike counts too.
    notes = []
    for folder in ancestry(os.path.normpath(path))[:-1]:
        if folder.startswith(cwd) and folder != cwd:
            notes += [f"{folder}/{name}" for name in NOTES]
    return list(filter(os.path.lexists, notes))


def _patched(metadata: Message) -> Iterator[FileChange]:
    if "files" not in metadata and "filepath" in metadata:
        yield FileChange(metadata["filepath"])
    for file in metadata.get("files", ()):
        if file["type"] in ("delete", "move"):
            yield FileChange(file["filePath"], "delete")
        # A move reads through a link at its source, so where that leads is judged too.
        if file["type"] != "delete":
            yield FileChange(file["filePath"])
        if file.get("movePath"):
            yield FileChange(file["movePath"])
