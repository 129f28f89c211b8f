"""Reading Claude's settings files: the user's, the organisation's and the project's."""

import glob
import json
import os
import re
from collections.abc import Iterator
from typing import Any

from csa.providers.base import Brief
from csa.providers.claude import config_folder
from csa.providers.project import MAX_SETTINGS_BYTES, folders_down_to_workdir
from csa.scope import rebase
from csa.types.permission import Kind, PolicyResult, Rule

MANAGED_FOLDER = "/etc/claude-code"
MANAGED_MCP = f"{MANAGED_FOLDER}/managed-mcp.json"

_RULE = re.compile(r"(\w+)(?:\((.*)\))?", re.DOTALL)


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
        for holder in dict.fromkeys([brief.on_disk(folder), rebase(folder, brief.tree, brief.source)]):
            for name in ("settings.json", "settings.local.json"):
                files.append((f"{holder}/.claude/{name}", folder))
    return files


def merged_names(brief: Brief, key: str) -> list[str]:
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
    """The value under these keys. None if the file is missing or broken, or lacks it."""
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
    """A variable as Claude would see it without csa."""
    return str(value_in(users_file(), "env", name) or os.environ.get(name, ""))


def read_rules(brief: Brief) -> list[Rule]:
    """Claude's `Read(...)` deny rules as csa's, for the routes that Claude does not guard: commands and a review."""
    denied = denied_globs(brief, "Read")
    return [Rule(PolicyResult.BLOCK, Kind.FILE_READ, match, source=path) for match, path in denied.items()]


def denied_globs(brief: Brief, tool: str) -> dict[str, str]:
    """The absolute globs of the deny rules for a tool, each with the file that has it."""
    found: dict[str, str] = {}
    for path, root, project in _files_with_roots(brief):
        for pattern in _denied_patterns(path, tool):
            for match in _globs(pattern, root, [project, brief.workdir]):
                found.setdefault(match, path)
    return found


def _files_with_roots(brief: Brief) -> Iterator[tuple[str, str, str]]:
    """Each file, the folder that its `/x` starts from, and the project folder that its `./x` starts from."""
    yield users_file(), config_folder(), brief.tree
    for path in managed_files():
        yield path, brief.tree, brief.tree
    for path, folder in project_files(brief):
        yield path, folder, folder


def _denied_patterns(path: str, tool: str) -> Iterator[str]:
    for rule in names_in(path, "permissions", "deny"):
        match = _RULE.fullmatch(rule.strip())
        if match and match[1] == tool:
            yield match[2] or "//**"


def _globs(pattern: str, root: str, folders: list[str]) -> list[str]:
    """Absolute globs for one of Claude's patterns, which follow gitignore. An exception (`!x`) opens nothing."""
    pattern = re.sub(r"\\(.)", lambda escape: glob.escape(escape[1]), pattern)
    if pattern.startswith("!"):
        return []
    if pattern.startswith("//"):
        return [pattern[1:]]
    if pattern.startswith("~/"):
        return [pattern]
    if pattern.startswith("/"):
        return [root + pattern]
    pattern = pattern.removeprefix("./")
    if "/" not in pattern.removesuffix("/**").rstrip("/"):
        pattern = f"**/{pattern}"
    return [f"{folder}/{pattern}" for folder in folders]
