"""The settings that make csa the only one who can allow a call."""

import json
import os
import re
from collections.abc import Iterator

from csa.providers.base import Brief, Confined
from csa.providers.claude.tools import BROWSER_DENIED
from csa.providers.project import MAX_SETTINGS_BYTES, folders_down_to_workdir, is_own_note
from csa.providers.shell import exports, system_bash

SWITCHES = {
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_DISABLE_CRON": "1",
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    # Without the project's settings, only this brings its CLAUDE.md back.
    "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1",
    # Each command starts in the working directory, which is where the gate resolves its paths.
    "CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR": "1",
    # The variable behind `--bare`, which skips the gate's hook without a word.
    "CLAUDE_CODE_SIMPLE": "0",
}


def config_folder() -> str:
    return os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")


def variables(brief: Brief, confined: Confined | None) -> dict[str, str]:
    chosen = {**SWITCHES, "CLAUDE_CODE_SHELL": system_bash(), "CLAUDE_ENV_FILE": prelude_path(brief)}
    if confined is not None:
        chosen.update(TMPDIR=confined.temp, CLAUDE_CODE_TMPDIR=confined.temp, CLAUDE_CODE_SHELL_PREFIX=confined.program)
    return chosen


def prelude_path(brief: Brief) -> str:
    """Claude puts this file's text before each command, so it has to be where the worker cannot write."""
    return f"{brief.attempt_folder}/prelude.sh"


def write_prelude(brief: Brief) -> None:
    with open(prelude_path(brief), "wb") as file:
        file.write(os.fsencode(exports(brief.shell_variables) + "true"))


def settings(brief: Brief, confined: Confined | None) -> dict[str, object]:
    """The variables are here too, because a settings file's `env` beats the process's, and this one beats those."""
    deny = list(BROWSER_DENIED) if brief.options.browser else []
    if not brief.options.inherit_settings:
        # A worktree or snapshot lacks the untracked settings.local.json of the tree that it came from.
        for folder in folders_down_to_workdir(brief):
            deny += _deny_rules(folder, folder)
            if brief.source != brief.tree:
                deny += _deny_rules(brief.source + folder[len(brief.tree) :], folder)
    return {
        "disableAllHooks": True,
        "disableSkillShellExecution": True,
        "env": variables(brief, confined),
        "permissions": {"deny": list(dict.fromkeys(deny))},
        "claudeMdExcludes": [] if brief.options.inherit_settings else list(_foreign_notes(brief)),
    }


def _foreign_notes(brief: Brief) -> Iterator[str]:
    """As globs, in which `?` stands for each character that could have a meaning. Claude takes `\\` for `/`."""
    for folder in folders_down_to_workdir(brief):
        for path in (f"{folder}/CLAUDE.md", f"{folder}/.claude/CLAUDE.md"):
            if not is_own_note(path, brief):
                yield re.sub(r"""[][(){}*+@!|"^$]""", "?", path.replace("\\", "/"))


def _deny_rules(project: str, anchor: str) -> Iterator[str]:
    for name in ("settings.json", "settings.local.json"):
        path = f"{project}/.claude/{name}"
        try:
            if not os.path.isfile(path) or os.path.getsize(path) > MAX_SETTINGS_BYTES:
                continue
            with open(path, "rb") as file:
                rules = json.load(file)["permissions"]["deny"]
        except (OSError, ValueError, LookupError, TypeError, RecursionError):
            continue
        # One value of the wrong type would make Claude drop all of csa's settings.
        if isinstance(rules, list):
            yield from (_anchored(rule, anchor) for rule in rules if isinstance(rule, str))


def _anchored(rule: str, folder: str) -> str:
    """`Read(/x)` is relative to the file that holds it, so a copy has to spell the folder out."""
    match = re.fullmatch(r"(Read|Edit|Write)\((/(?!/).*)\)", rule, re.DOTALL)
    if match is None:
        return rule
    as_pattern = re.sub(r"[\\\[\]*]", r"\\\g<0>", folder)
    as_rule = re.sub(r"[\\()]", r"\\\g<0>", as_pattern)
    return f"{match[1]}(/{as_rule}{match[2]})"
