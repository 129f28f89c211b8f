"""What a repository holds for agents: its notes, which some CLIs drop with its settings, and those settings."""

import os
import re

from csa.providers.base import Brief
from csa.providers.instructions import instructions
from csa.scope import contains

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
    return contains(os.path.realpath(brief.tree), real) and real.endswith(".md")


def project_notes(brief: Brief) -> list[str]:
    notes = []
    for folder in folders_down_to_workdir(brief):
        if os.path.isfile(path := f"{folder}/AGENTS.md") and is_own_note(path, brief):
            notes.append(f"From {path}:\n{read_note(path)}")
    return notes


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
