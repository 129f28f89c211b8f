"""The configuration that the server runs under: a view of the user's, and csa's on top.

opencode writes to the configuration that it loads: it adds a `$schema` line, and installs packages beside it.
"""

import json
import os
import re
from typing import Any

from csa.providers.opencode import CONFIG_FILES
from csa.providers.opencode.session import AGENT

# What opencode would write, and code that would run inside the server, where the password is.
LEFT_OUT = (
    *("config", ".gitignore", "node_modules", "package.json", "package-lock.json", "bun.lock"),
    *("plugin", "plugins", "tool", "tools"),
)
SWITCHES = {"OPENCODE_DISABLE_PROJECT_CONFIG": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1", "OPENCODE_AUTO_SHARE": "0"}
_RELATIVE_FILE = re.compile(rb"\{file:(?!/|~/|\{)")
_TEXT = r'("(?:[^"\\]|\\.)*")'


def variables(private: str, shell: str) -> dict[str, str]:
    """Builds the view in the folder `private`, and returns the variables that lead the server to it."""
    config_home = _config_home()
    _link_entries(config_home, f"{private}/config", but=("opencode",))
    _mirror(f"{config_home}/opencode", f"{private}/config/opencode", CONFIG_FILES)
    chosen = {**SWITCHES, "XDG_CONFIG_HOME": f"{private}/config"}
    if os.path.isdir(folder := os.path.expanduser("~/.opencode")):
        _link_entries(os.path.dirname(folder), f"{private}/home", but=(".opencode",))
        _mirror(folder, f"{private}/home/.opencode", CONFIG_FILES)
        # Unlike HOME, this moves only where opencode looks for its own files.
        chosen["OPENCODE_TEST_HOME"] = f"{private}/home"
    if folder := _named("OPENCODE_CONFIG_DIR"):
        chosen["OPENCODE_CONFIG_DIR"] = _mirror(folder, f"{private}/extra", CONFIG_FILES)
    if path := _named("OPENCODE_CONFIG"):
        folder, name = os.path.split(path)
        chosen["OPENCODE_CONFIG"] = f"{_mirror(folder, f'{private}/named', (name,))}/{name}"
    return {**chosen, "OPENCODE_CONFIG_CONTENT": json.dumps({**_inline(), **_overrides(shell)})}


def configured(key: str) -> list[str]:
    """The names in one table of the user's configuration."""
    paths = []
    for folder in (f"{_config_home()}/opencode", os.path.expanduser("~/.opencode"), _named("OPENCODE_CONFIG_DIR")):
        if folder:
            paths += [f"{folder}/{name}" for name in CONFIG_FILES]
    paths.append(_named("OPENCODE_CONFIG"))
    names = {}
    for config in (*map(read_jsonc, paths), _inline()):
        if isinstance(config.get(key), dict):
            names.update(config[key])
    return list(names)


def read_jsonc(path: str) -> dict[str, Any]:
    """A file of JSON with comments. Empty if it is missing or broken, which is for opencode to report."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            return _parse_jsonc(file.read())
    except (OSError, ValueError):
        return {}


def _parse_jsonc(text: str) -> dict[str, Any]:
    for noise in (r"//[^\n]*|/\*.*?\*/", r",(?=\s*[\]}])"):
        text = re.sub(f"{_TEXT}|{noise}", lambda found: found[1] or "", text, flags=re.DOTALL)
    value = json.loads(text)
    if not isinstance(value, dict):
        return {}
    return value


def _overrides(shell: str) -> dict[str, object]:
    return {
        "shell": shell,
        "agent": {AGENT: {"mode": "primary", "permission": {"doom_loop": "allow"}}},
        "mcp": {name: {"enabled": False} for name in configured("mcp")},
        # Formatters and language servers are programs that a repository can choose.
        "formatter": False,
        "lsp": False,
        "snapshot": False,
        "share": "disabled",
        "experimental": {"continue_loop_on_deny": True},
    }


def _inline() -> dict[str, Any]:
    return _parse_jsonc(os.environ.get("OPENCODE_CONFIG_CONTENT") or "{}")


def _config_home() -> str:
    return _named("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")


def _named(variable: str) -> str:
    """The path in a variable. A relative one is passed over: it would lead into the repository."""
    path = os.environ.get(variable, "")
    if not os.path.isabs(path):
        return ""
    return path


def _link_entries(folder: str, view: str, but: tuple[str, ...]) -> None:
    os.makedirs(view)
    if not os.path.isdir(folder):
        return
    for name in os.listdir(folder):
        if name not in but:
            os.symlink(f"{folder}/{name}", f"{view}/{name}")


def _mirror(folder: str, view: str, files: tuple[str, ...]) -> str:
    copied = [name for name in files if os.path.isfile(f"{folder}/{name}")]
    _link_entries(folder, view, but=(*LEFT_OUT, *copied))
    for name in copied:
        with open(f"{folder}/{name}", "rb") as original, open(f"{view}/{name}", "wb") as copy:
            copy.write(_RELATIVE_FILE.sub(lambda _: b"{file:%b/" % os.fsencode(folder), original.read()))
    # With these, opencode takes its plugin package for installed and stays away from npm.
    os.mkdir(f"{view}/node_modules")
    with open(f"{view}/package-lock.json", "w") as lock:
        json.dump({"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}, lock)
    return view
