"""A repository's notes for agents, which some CLIs drop together with its configuration."""

import os

from csa.providers.base import Brief
from csa.scope import contains

MAX_NOTES_BYTES = 32 << 10


def folders_down_to_workdir(brief: Brief) -> list[str]:
    return [folder for folder in ancestry(brief.workdir) if contains(brief.tree, folder)]


def ancestry(folder: str) -> list[str]:
    """From the root down to `folder`."""
    parent = os.path.dirname(folder)
    return [folder] if parent == folder else [*ancestry(parent), folder]


def project_notes(brief: Brief) -> list[str]:
    notes = []
    for folder in folders_down_to_workdir(brief):
        path = os.path.realpath(f"{folder}/AGENTS.md")
        # A link could lead to a file that the gate would not let the worker read.
        if contains(os.path.realpath(brief.tree), path) and path.endswith(".md") and os.path.isfile(path):
            with open(path, "rb") as file:
                notes.append(f"From {folder}/AGENTS.md:\n{file.read(MAX_NOTES_BYTES).decode(errors='replace')}")
    return notes
