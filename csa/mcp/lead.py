"""The lead: the agent that calls a tool. Codex describes its session in each call's `_meta`."""

import os
from typing import Any
from urllib.parse import unquote, urlsplit

from csa.types.record import Record

# A server that declares this capability is told the session's folder and sandbox under the same key.
SANDBOX_STATE = "codex/sandbox-state-meta"


class Lead(Record):
    """What is known of the calling session. Another client than Codex leaves all but `cwd` at its default."""

    # As the lead's machine writes it, which may be Windows.
    cwd: str
    thread: str | None = None
    is_sandboxed: bool = False
    is_read_only: bool = False


def lead_from(meta: object) -> Lead:
    lead = Lead(os.curdir)
    if isinstance(url := _dig(meta, SANDBOX_STATE, "sandboxCwd"), str):
        lead.cwd = _path_of(url)
    if isinstance(thread := _dig(meta, "threadId"), str):
        lead.thread = thread
    mode = _dig(meta, "x-codex-turn-metadata", "sandbox_mode")
    lead.is_sandboxed = mode in ("read-only", "workspace-write")
    lead.is_read_only = mode == "read-only"
    # A permission profile of the user's own has no mode's name, so its entries are read too.
    files = _dig(meta, SANDBOX_STATE, "permissionProfile", "file_system")
    if _dig(files, "type") == "restricted":
        lead.is_sandboxed = True
        entries = _dig(files, "entries")
        if not isinstance(entries, list) or not any(_dig(entry, "access") == "write" for entry in entries):
            lead.is_read_only = True
    return lead


def _dig(value: Any, *keys: str) -> Any:
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def _path_of(url: str) -> str:
    if not url.startswith("file:"):
        return url
    parts = urlsplit(url)
    path = unquote(parts.path, errors="surrogateescape")
    if parts.netloc not in ("", "localhost"):
        return f"//{unquote(parts.netloc)}{path}"
    # file:///C:/repo
    if path[2:3] == ":":
        return path[1:]
    return path
