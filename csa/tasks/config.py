"""Rules and defaults from `--policy`, the repository's config and the user's."""

import json
import os
from typing import Any

from csa.errors import Refusal
from csa.permissions.modes import is_no_looser
from csa.tasks.choices import checked_value
from csa.tasks.inputs import read_object
from csa.tasks.paths import linux_path
from csa.types.notes import Note, note
from csa.types.options import TABLE, FromConfig, Option
from csa.types.permission import PermissionMode, PolicyResult

# Options by name. A key that a file leaves out, or sets to null, is not said.
Config = dict[str, Any]
TRUSTED_PROJECTS = Option([])
TRUSTED_PROJECTS.name, TRUSTED_PROJECTS.type = "trusted_projects", list[str]
KEYS = {entry.name: entry for entry in TABLE.values() if entry.config is not FromConfig.NEVER}
KEYS[TRUSTED_PROJECTS.name] = TRUSTED_PROJECTS
PROJECT_CONFIG = ".csa/config.json"
# Under this key, which no file can have, `standing_config` gives the `verify` of a repository that is not trusted.
UNTRUSTED_VERIFY = "untrusted verify"
# Setting one of these can only make a task stricter.
_GUARDS = ("sandbox", "prove", "protect")


def user_config_path() -> str:
    """The user's config file, or where it would go."""
    base = os.environ.get("XDG_CONFIG_HOME", "")
    folders = filter(os.path.isabs, (base, os.path.expanduser("~/.config")))
    paths = [f"{folder}/csa/config.json" for folder in folders]
    for path in paths:
        if os.path.lexists(path):
            return path
    return paths[0] if paths else ""


def parse_config(data: dict[str, object], source: str) -> Config:
    config = {}
    for key, value in data.items():
        if key not in KEYS:
            raise Refusal("bad_config", f"{source} has the unknown key {key!r}.", f"The keys are {', '.join(KEYS)}.")
        if value is None and key != "rules":
            continue
        try:
            config[key] = checked_value(KEYS[key], value, key, source)
        except Refusal as refusal:
            if key == "rules":
                raise
            raise Refusal("bad_config", f"{source}: {refusal.message}", refusal.hint) from None
    return config


def read_config(path: str) -> Config:
    return parse_config(read_object(path, "config"), path)


def merged(first: Config, second: Config) -> Config:
    """Lists add up. For the rest, `first` wins where it says anything."""
    config = {**second, **first}
    for key in first.keys() & second.keys():
        if isinstance(first[key], list):
            config[key] = first[key] + second[key]
    return config


def standing_config(root: str, defaults: Config, warnings: list[Note]) -> Config:
    """The repository's file over the user's. `defaults` are what holds where neither says anything."""
    user = read_if_present(user_config_path())
    path = f"{root}/{PROJECT_CONFIG}"
    project = read_if_present(path)
    if is_trusted(root, user):
        return merged(project, user)
    ignored = loosened_keys(project, user, defaults)
    tightening = {key: value for key, value in project.items() if key not in ignored and _may_tighten(key)}
    if "rules" in ignored:
        tightening["rules"] = [rule for rule in project["rules"] if rule.result is not PolicyResult.ALLOW]
    # It may not take the place of the user's own check.
    if "verify" in ignored and "verify" not in user:
        tightening[UNTRUSTED_VERIFY] = project["verify"]
        ignored.remove("verify")
    if ignored:
        template = (
            "{path} can only tighten, so what it loosens in {keys} was ignored. "
            'To trust it, add "trusted_projects": [{root}] to {own}.'
        )
        values = {"path": path, "keys": ", ".join(ignored), "root": json.dumps(root), "own": user_config_path()}
        warnings.append(note("config_not_trusted", template, **values))
    return merged(tightening, user)


def loosened_keys(project: Config, user: Config, defaults: Config) -> list[str]:
    """The keys of a repository's config that it takes trust to follow."""
    keys = []
    for key, value in project.items():
        otherwise = user.get(key, defaults.get(key, KEYS[key].default))
        if key == "rules":
            is_harmless = all(rule.result is not PolicyResult.ALLOW for rule in value)
        else:
            is_harmless = value in (otherwise, []) or (_may_tighten(key) and _is_no_looser(key, value, otherwise))
        if not is_harmless:
            keys.append(key)
    return keys


def _may_tighten(key: str) -> bool:
    return KEYS[key].config is FromConfig.TIGHTENING


def is_trusted(root: str, user: Config) -> bool:
    return root in (os.path.realpath(linux_path(trusted)) for trusted in user.get(TRUSTED_PROJECTS.name, ()))


def _is_no_looser(key: str, value: Any, otherwise: Any) -> bool:
    if isinstance(value, PermissionMode):
        return is_no_looser(value, otherwise)
    if key in _GUARDS:
        return bool(value)
    return otherwise is None or value <= otherwise


def read_if_present(path: str) -> Config:
    if not os.path.lexists(path):
        return {}
    # A cloned link to a terminal or a pipe would never finish being read.
    if not os.path.isfile(path):
        raise Refusal("bad_config", f"{path} is not a regular file.", "Replace it with one, or remove it.")
    return read_config(path)
