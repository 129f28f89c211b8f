"""Cursor's command line."""

import os
import re

from csa.errors import CapabilityUnsupportedError
from csa.providers.base import Brief
from csa.providers.project import folders_down_to_workdir, mentions
from csa.types.options import Mode
from csa.types.permission import PermissionMode

# These allow calls or run programs, and no documented flag keeps Cursor from loading them.
PROJECT_FILES = (".cursor/cli.json", ".cursor/hooks.json", ".cursor/mcp.json", ".cursor/sandbox.json")
# Cursor runs the hooks in these too.
CLAUDE_FILES = (".claude/settings.json", ".claude/settings.local.json")
_HOOKS = re.compile(rb'"hooks"')


def command(program: str, brief: Brief) -> list[str]:
    options = brief.options
    writes = options.mode is Mode.WRITE and options.permission_mode is not PermissionMode.READ_ONLY
    values = {"--workspace": brief.workdir, "--model": options.model, "--resume": brief.session_id}
    return [
        *(program, "--print", "--output-format=stream-json", "--trust", "--force" if writes else "--mode=ask"),
        *(f"{flag}={value}" for flag, value in values.items() if value is not None),
    ]


def refuse_project_settings(brief: Brief) -> None:
    for folder in folders_down_to_workdir(brief):
        found = [name for name in PROJECT_FILES if os.path.lexists(f"{folder}/{name}")]
        found += [name for name in CLAUDE_FILES if mentions(f"{folder}/{name}", _HOOKS)]
        if found:
            message = f"Cursor would obey {folder}/{found[0]}, and csa cannot switch that off."
            raise CapabilityUnsupportedError(message, "If you trust the file, add --inherit-settings.")
