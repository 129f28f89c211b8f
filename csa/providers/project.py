"""What a repository holds for agents: its notes, which some CLIs drop with its settings, and those settings."""

import os
import re
from collections.abc import Sequence

from csa.permissions.pathglob import PathGlob
from csa.providers.base import Brief
from csa.providers.instructions import instructions
from csa.scope import contains
from csa.types.permission import Kind, PolicyResult, Rule

MAX_GLOBS = 200
MAX_NOTES_BYTES = 32 << 10
MAX_SETTINGS_BYTES = 1 << 20


def folders_down_to_workdir(brief: Brief) -> list[str]:
    return [folder for folder in ancestry(brief.workdir) if contains(brief.tree, folder)]


def ancestry(folder: str) -> list[str]:
    """The folders from the root down to `folder`."""
    parent = os.path.dirname(folder)
    if parent == folder:
        return [folder]
    return [*ancestry(parent), folder]


def is_own_note(path: str, brief: Brief) -> bool:
    """Whether a path leads to Markdown in the tree. A link could lead to what the worker may not read."""
    real = os.path.realpath(path)
    return contains(os.path.realpath(brief.on_disk(brief.tree)), real) and real.endswith(".md")


def first_file(folder: str, names: Sequence[str]) -> str | None:
    return next(filter(os.path.isfile, (f"{folder}/{name}" for name in names)), None)


def project_notes(brief: Brief, names: Sequence[str]) -> list[str]:
    """From each folder down to the working directory, the first file of these names."""
    notes = []
    for folder in folders_down_to_workdir(brief):
        path = first_file(brief.on_disk(folder), names)
        if path and is_own_note(path, brief) and not _is_forbidden(path, brief.at_own_path()):
            notes.append(f"From {folder}/{os.path.basename(path)}:\n{read_note(path)}")
    return notes


def _is_forbidden(path: str, brief: Brief) -> bool:
    globs = forbidden_globs(brief, [*brief.options.rules, *brief.options.config_rules])
    return any(glob.matches(name) for glob in globs for name in (path, os.path.realpath(path)))


def forbidden_globs(brief: Brief, rules: Sequence[Rule]) -> list[PathGlob]:
    """The files that these rules keep the worker from reading."""
    globs = []
    for rule in rules:
        if rule.kind is Kind.FILE_READ and rule.result is not PolicyResult.ALLOW:
            pattern = os.path.expanduser(rule.match or "/")
            if os.path.isabs(pattern):
                globs += note_globs("/", pattern)
            else:
                globs += note_globs(brief.tree, pattern) + note_globs(brief.source, pattern)
    return globs


def note_globs(anchor: str, pattern: str) -> list[PathGlob]:
    """A pattern's globs: one for each way of choosing from its brace lists."""
    patterns = [pattern]
    globs = []
    for _ in range(MAX_GLOBS):
        if not patterns:
            break
        text = patterns.pop()
        if found := re.search(r"\{([^{}]*,[^{}]*)\}", text):
            patterns += [text[: found.start()] + choice + text[found.end() :] for choice in found[1].split(",")]
        else:
            globs.append(PathGlob(anchor, tuple(name for name in text.split("/") if name not in ("", "."))))
    return globs


def instructions_file(brief: Brief, notes: list[str]) -> str:
    """Writes csa's instructions and the notes, which together may be too long for an argument."""
    path = f"{brief.attempt_folder}/instructions.md"
    with open(path, "w", encoding="utf-8", errors="replace") as file:
        file.write("\n\n".join([instructions(brief), *notes]))
    return path


def read_note(path: str) -> str:
    """The start of a file of instructions, or nothing if it cannot be read."""
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read(MAX_NOTES_BYTES)
    except OSError:
        return ""


def mentions(path: str, key: re.Pattern[bytes]) -> bool:
    """Whether a JSON file may have that key. It is searched, since another parser could read it in another way."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        text = file.read(MAX_SETTINGS_BYTES)
    has_escaped_letter = re.search(rb"\\u00[67]", text)
    return bool(key.search(text) or has_escaped_letter) or len(text) == MAX_SETTINGS_BYTES
