"""Claude's `Read(...)` deny rules as csa's rules, for the routes that Claude does not guard: commands and a review."""

import glob
import json
import os
import re
from collections.abc import Iterator

from csa.model import Kind, PolicyResult, Rule
from csa.providers.base import Brief
from csa.providers.claude.settings import config_folder
from csa.providers.project import MAX_SETTINGS_BYTES, folders_down_to_workdir

_MANAGED = "/etc/claude-code"
_READ = re.compile(r"Read(?:\((.*)\))?", re.DOTALL)


def read_rules(brief: Brief) -> list[Rule]:
    rules: dict[str, Rule] = {}
    for path, root, project in _settings_files(brief):
        for pattern in _denied_patterns(path):
            for match in _globs(pattern, root, [project, brief.workdir]):
                rules.setdefault(match, Rule(PolicyResult.BLOCK, Kind.FILE_READ, match, source=path))
    return list(rules.values())


def _settings_files(brief: Brief) -> Iterator[tuple[str, str, str]]:
    """Each file, the folder that its `/x` starts from, and the project folder that its `./x` starts from."""
    yield f"{config_folder()}/settings.json", config_folder(), brief.tree
    for path in (f"{_MANAGED}/managed-settings.json", *sorted(glob.glob(f"{_MANAGED}/managed-settings.d/*.json"))):
        yield path, brief.tree, brief.tree
    for folder in folders_down_to_workdir(brief):
        # A worktree or snapshot lacks the untracked settings of the tree that it came from.
        for holder in (brief.source + folder[len(brief.tree) :], folder):
            for name in ("settings.json", "settings.local.json"):
                yield f"{holder}/.claude/{name}", folder, folder


def _denied_patterns(path: str) -> Iterator[str]:
    if not os.path.isfile(path):
        return
    try:
        with open(path, "rb") as file:
            rules = list(json.loads(file.read(MAX_SETTINGS_BYTES))["permissions"]["deny"])
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return
    for rule in rules:
        if isinstance(rule, str) and (match := _READ.fullmatch(rule.strip())):
            yield match[1] or "//**"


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
