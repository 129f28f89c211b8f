"""Claude's `Read(...)` deny rules as csa's rules, for the routes that Claude does not guard: commands and a review."""

import glob
import re
from collections.abc import Iterator

from csa.providers.base import Brief
from csa.providers.claude import config_folder, layers
from csa.types.permission import Kind, PolicyResult, Rule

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
    yield layers.users_file(), config_folder(), brief.tree
    for path in layers.managed_files():
        yield path, brief.tree, brief.tree
    for path, folder in layers.project_files(brief):
        yield path, folder, folder


def _denied_patterns(path: str) -> Iterator[str]:
    for rule in layers.names_in(path, "permissions", "deny"):
        if match := _READ.fullmatch(rule.strip()):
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
