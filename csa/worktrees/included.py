"""The ignored files that are copied into a task's tree, so that it has them with or without a view.

They are those that `.worktreeinclude` names, and the project's instructions for agents. Throughout, `ignored` is the
listing of the user's tree that `list_ignored` gives.
"""

import json
import os
import re
from collections.abc import Callable, Iterator

from csa.changes.byproducts import is_dependency_folder
from csa.changes.index_copy import matching_rules
from csa.changes.uncommitted import private_git_of, read_status
from csa.errors import Refusal
from csa.scope import RUNS_FOLDER, covers
from csa.system.files import read_regular

INCLUDE_FILE = ".worktreeinclude"
MAX_NOTE_BYTES = 1 << 20
_NOTES = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", "AGENTS.override.md", "CONTEXT.md", ".cursorrules")
_AGENT_FOLDERS = (".claude", ".cursor")
_IN_RULES = re.compile(r"(^|/)\.(claude|cursor)/rules/")
# Stands for whatever a folder holds, when the question is whether a pattern names the folder.
_ANY_FILE = "\x01"


def list_ignored(source: str) -> list[str]:
    """The files and folders that an ignore rule matches. A folder ends in a slash."""
    with private_git_of(source) as private:
        return [path for state, path in read_status(private, ignored=True) if state == "!!"]


def included_files(source: str, ignored: list[str]) -> list[str]:
    """The ignored files that `.worktreeinclude` names."""
    patterns = _read_patterns(f"{source}/{INCLUDE_FILE}")
    if not patterns.strip():
        return []

    def is_closed(folder: str) -> bool:
        # A pattern such as `.env` is not meant for what a package ships, and part of a package is of no use.
        return is_dependency_folder(f"{source}/{folder}") and os.path.basename(folder) not in patterns

    candidates = [path for entry in ignored for path in _files_of(source, entry, is_closed)]
    included: list[str] = []
    for path in matching_rules(candidates, os.fsencode(patterns), {}):
        included += _files_of(source, path.removesuffix(_ANY_FILE))
    return sorted(included)


def instruction_files(source: str, ignored: list[str]) -> list[str]:
    """The ignored files that an agent takes for instructions, and the ignored Markdown that instructions import."""
    found: list[str] = []
    for entry in ignored:
        if os.path.basename(entry) in _NOTES or _IN_RULES.search(entry):
            found += _files_of(source, entry)
        elif os.path.basename(entry.removesuffix("/")) in _AGENT_FOLDERS:
            found += [entry + name for name in _NOTES if os.path.isfile(f"{source}/{entry}{name}")]
            found += _files_of(source, f"{entry}rules/")
    importers = [*found, *_NOTES, ".claude/CLAUDE.md"]
    for importer in importers:
        for path in _imports(source, importer):
            if path not in importers:
                importers.append(path)
                if covers(ignored, path):
                    found.append(path)
    return sorted(found)


def _imports(source: str, importer: str) -> Iterator[str]:
    text = os.fsdecode(read_regular(f"{source}/{importer}", MAX_NOTE_BYTES))
    for name in re.findall(r"(?<!\S)@([^\s\0]+\.md)\b", text):
        path = os.path.relpath(os.path.join(source, os.path.dirname(importer), name), source)
        if not path.startswith("../") and os.path.isfile(f"{source}/{path}"):
            yield path


def _read_patterns(path: str) -> str:
    data = read_regular(path)
    try:
        text = data.decode(json.detect_encoding(data), "surrogateescape")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise Refusal("bad_config", f"{path} is not text in one encoding.", "Save it as UTF-8.")
    return "\n".join(text.splitlines())


def _files_of(source: str, entry: str, is_closed: Callable[[str], bool] = lambda folder: False) -> Iterator[str]:
    """The file, or the files in the folder. A nested repository is like any other folder, but for a link to its git."""
    if not entry.endswith("/"):
        yield entry
    elif is_closed(entry.removesuffix("/")):
        yield entry + _ANY_FILE
    else:
        for child in _children(f"{source}/{entry}"):
            if child not in (".git", f"{RUNS_FOLDER}/"):
                yield from _files_of(source, entry + child, is_closed)


def _children(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            return [entry.name + "/" * entry.is_dir(follow_symlinks=False) for entry in entries]
    except OSError:
        return []
