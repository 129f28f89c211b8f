"""The user's Codex folder, and a view of it in which no saved rule allows anything.

A command that matches a saved allow rule runs without a question, and the app server has no switch for that.
"""

import glob
import os
import re
from contextlib import suppress

from csa.errors import CapabilityUnsupportedError
from csa.providers.codex import codex_home

VIEW = ".csa-view"
# Made by Codex on first use, and needed under either name of the folder.
SHARED_FOLDERS = ("sessions", "thread-writer-locks")
_TEXT = r"""(?P<quote>"{3}|'{3}|"|')(?P<text>.*?)(?<!\\)(?P=quote)"""
_ENTRY = re.compile(
    rf"^[ \t]*(?:(?P<table>\[)|(?P<key>[\w.-]+)\s*=\s*(?:{_TEXT}|\[(?P<list>.*?)\]))", re.MULTILINE | re.DOTALL
)
ASKING_RULE = b"""def asking_rule(pattern, decision = "allow", **rest):
    prefix_rule(pattern = pattern, decision = "prompt" if decision == "allow" else decision, **rest)
"""


def users_config(key: str) -> str | None:
    """A top-level text or list in config.toml, as it is written. Python 3.10 has no TOML parser."""
    with suppress(OSError), open(f"{codex_home()}/config.toml", encoding="utf-8-sig", errors="replace") as file:
        for found in _ENTRY.finditer(file.read()):
            if found["table"]:
                break
            if found["key"] == key:
                return found["text"] or found["list"]
    return None


def note_names() -> list[str]:
    """The files that Codex takes a folder's instructions from, the preferred one first."""
    fallbacks = re.findall(r"""["']([^"'/]+)["']""", users_config("project_doc_fallback_filenames") or "")
    return ["AGENTS.override.md", "AGENTS.md", *fallbacks]


def require_reachable_login() -> None:
    in_keyring = users_config("cli_auth_credentials_store") in ("keyring", "auto")
    if in_keyring and _rule_files() and not os.path.exists(f"{codex_home()}/auth.json"):
        message = "Codex has saved rules, which csa can switch off only in a folder that a keyring login does not fit."
        hint = f'Set cli_auth_credentials_store = "file" and log in again, or move {codex_home()}/rules away.'
        raise CapabilityUnsupportedError(message, hint)


def home_variables() -> dict[str, str]:
    """Builds the view if it is needed, and returns the variables that lead Codex to it.

    Links lead from the view to all but the rules, so a refreshed login and the sessions land in the real folder.
    """
    home, rule_files = codex_home(), _rule_files()
    if not rule_files:
        return {}
    view = f"{home}/{VIEW}"
    os.makedirs(f"{view}/rules", mode=0o700, exist_ok=True)
    for name in SHARED_FOLDERS:
        os.makedirs(f"{home}/{name}", exist_ok=True)
    for name in os.listdir(home):
        if name not in (VIEW, "rules") and ".sqlite" not in name:
            with suppress(FileExistsError):
                os.symlink(f"../{name}", f"{view}/{name}")
    _write_asking_rules(rule_files, f"{view}/rules")
    return {"CODEX_HOME": view, "CODEX_SQLITE_HOME": os.environ.get("CODEX_SQLITE_HOME") or home}


def _rule_files() -> list[str]:
    return sorted(filter(os.path.isfile, glob.glob(f"{glob.escape(codex_home())}/rules/*.rules")))


def _write_asking_rules(rule_files: list[str], folder: str) -> None:
    """Copies the rules, with each one that allows a command made to ask. Those that forbid one still do."""
    draft = f"{folder}/{os.getpid()}.draft"
    for path in rule_files:
        with open(path, "rb") as original, open(draft, "wb") as copy:
            copy.write(ASKING_RULE + re.sub(rb"\bprefix_rule\b", b"asking_rule", original.read()))
        os.replace(draft, f"{folder}/{os.path.basename(path)}")
    current = set(map(os.path.basename, rule_files))
    for name in os.listdir(folder):
        if name.endswith(".rules") and name not in current:
            with suppress(FileNotFoundError):
                os.unlink(f"{folder}/{name}")
