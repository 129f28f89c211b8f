"""Claude's settings files: the user's, the organisation's and the project's."""

import glob
import json
import os
from typing import Any

from csa.providers.base import Brief
from csa.providers.claude import config_folder
from csa.providers.project import MAX_SETTINGS_BYTES, folders_down_to_workdir

MANAGED_FOLDER = "/etc/claude-code"
MANAGED_MCP = f"{MANAGED_FOLDER}/managed-mcp.json"


def users_file() -> str:
    return f"{config_folder()}/settings.json"


def managed_files() -> list[str]:
    return [
        f"{MANAGED_FOLDER}/managed-settings.json",
        *sorted(glob.glob(f"{MANAGED_FOLDER}/managed-settings.d/*.json")),
    ]


def project_files(brief: Brief) -> list[tuple[str, str]]:
    """Each file, with the folder of the task's tree that it speaks for."""
    files = []
    for folder in folders_down_to_workdir(brief):
        # A worktree or snapshot lacks the untracked settings of the tree that it came from.
        for holder in dict.fromkeys([folder, brief.source + folder[len(brief.tree) :]]):
            for name in ("settings.json", "settings.local.json"):
                files.append((f"{holder}/.claude/{name}", folder))
    return files


def everyones(brief: Brief, key: str) -> list[str]:
    """The names in a setting that Claude merges over all the files."""
    paths = [users_file(), *managed_files(), *(path for path, _ in project_files(brief))]
    return [name for path in paths for name in names_in(path, key)]


def names_in(path: str, *keys: str) -> list[str]:
    """The texts in a list, or the keys of an object. One value of the wrong type makes Claude drop csa's settings."""
    found = value_in(path, *keys)
    if not isinstance(found, list | dict):
        return []
    return [name for name in found if isinstance(name, str)]


def value_in(path: str, *keys: str) -> Any:
    """None if the file is missing or broken, or lacks the value."""
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            found = json.loads(file.read(MAX_SETTINGS_BYTES))
        for key in keys:
            found = found[key]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return None
    return found


def users_variable(name: str) -> str:
    """As Claude would see it without csa."""
    return str(value_in(users_file(), "env", name) or os.environ.get(name, ""))
