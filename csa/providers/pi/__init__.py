"""pi, in RPC mode.

pi has no permissions of its own, so `command` loads the extension `gate.js`, which puts each tool call to `dialogue`.
"""

import os

from csa.providers.installation import Installation


def agent_folder() -> str:
    return os.path.abspath(os.path.expanduser(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent"))


def installation(home: str) -> Installation:
    found = Installation(variables=["PI_"])
    folders = [f"{home}/.pi/agent"]
    if os.environ.get("PI_CODING_AGENT_DIR"):
        folders.append(agent_folder())
    for folder in folders:
        # A model's entry may hold its key.
        found.logins += [f"{folder}/auth.json", f"{folder}/models.json"]
        found.settings_folders.append(folder)
        found.settings_files.append(f"{folder}/settings.json")
    return found
