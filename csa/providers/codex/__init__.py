"""Codex, through `codex app-server`.

`settings` starts a thread in which Codex asks before each command and patch, and `home` keeps the user's saved rules
from answering first. `dialogue` speaks the JSON-RPC. `wake` is for when Codex is the caller, and not the worker.
"""

import os

from csa.providers.installation import Installation


def codex_home() -> str:
    return os.path.abspath(os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex"))


def installation(home: str) -> Installation:
    found = Installation(private_variables=["OPENAI_", "AZURE_OPENAI_"], variables=["CODEX_"])
    folders = [f"{home}/.codex"]
    if os.environ.get("CODEX_HOME"):
        folders.append(codex_home())
    for folder in folders:
        found.logins += [f"{folder}/auth.json", f"{folder}/.credentials.json"]
        found.settings_folders.append(folder)
        found.settings_files.append(f"{folder}/config.toml")
    return found
