"""opencode, through `opencode serve`.

The worker's process is `bridge`, which runs the server under `config` and turns its HTTP API into JSON lines for
`dialogue`. `approvals` matches the server's questions to their calls, and `shell` runs only what csa allowed.
"""

import os

from csa.providers.installation import Installation, named_path

CONFIG_FILES = ("config.json", "opencode.json", "opencode.jsonc")


def data_folder() -> str:
    return (os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")) + "/opencode"


def installation(home: str) -> Installation:
    found = Installation(
        settings_files=named_path("OPENCODE_CONFIG"),
        private_variables=["OPENCODE_CONFIG_CONTENT", "OPENCODE_AUTH_CONTENT"],
        variables=["OPENCODE_"],
        program_folders=[".opencode/bin"],
    )
    config_folders = _own_folders(f"{home}/.config", "XDG_CONFIG_HOME")
    for folder in (*config_folders, f"{home}/.opencode", *named_path("OPENCODE_CONFIG_DIR")):
        found.settings_folders.append(folder)
        found.settings_files += [f"{folder}/{name}" for name in CONFIG_FILES]
    for folder in _own_folders(f"{home}/.local/share", "XDG_DATA_HOME"):
        found.settings_folders.append(folder)
        found.logins += [f"{folder}/auth.json", f"{folder}/mcp-auth.json"]
    found.cache_folders = _own_folders(f"{home}/.cache", "XDG_CACHE_HOME")
    return found


def _own_folders(usual: str, variable: str) -> list[str]:
    """opencode's folder in a usual place, and in the one that a variable names instead."""
    return [f"{place}/opencode" for place in (usual, *named_path(variable))]
