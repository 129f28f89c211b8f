"""Rules and defaults from `--policy`, the repository and the user."""

import os

from csa.errors import Refusal
from csa.model import PermissionMode, PolicyResult, Rule
from csa.permissions.modes import is_no_looser, parse_mode
from csa.record import MalformedRecord, Record
from csa.store.layout import Location
from csa.tasks.inputs import read_object
from csa.tasks.paths import linux_path


class Config(Record):
    rules: list[Rule] = []
    permission_mode: PermissionMode | None = None
    byproducts: list[str] = []
    sandbox: bool | None = None
    allow_write: list[str] = []
    allow_network: bool | None = None
    setup: str | None = None
    borrow: list[str] = []
    worktree_root: str | None = None
    trusted_projects: list[str] = []

    def over(self, other: "Config") -> "Config":
        """Lists add up; for the rest, this one's value wins where it has one."""
        merged = {
            key: value + getattr(other, key)
            if isinstance(value, list)
            else getattr(other, key)
            if value is None
            else value
            for key, value in vars(self).items()
        }
        return Config().copy(**merged)


def user_config_path() -> str:
    base = os.environ.get("XDG_CONFIG_HOME", "")
    paths = [f"{folder}/csa/config.json" for folder in (base, os.path.expanduser("~/.config")) if os.path.isabs(folder)]
    return next(filter(os.path.lexists, paths), paths[0] if paths else "")


def parse_config(data: dict[str, object], source: str) -> Config:
    known = list(Config().to_json())
    if unknown := [key for key in data if key not in known]:
        raise Refusal(
            "bad_config", f"{source} has the unknown key {unknown[0]!r}.", f"The keys are {', '.join(known)}."
        )
    mode = data.get("permission_mode")
    try:
        config = Config.from_json({key: data[key] for key in data if key not in ("rules", "permission_mode")})
        config.permission_mode = None if mode is None else parse_mode(str(mode))
    except MalformedRecord as error:
        raise Refusal("bad_config", f"{source}: {error}.", "Correct that value; see docs/permissions.md.") from None
    except Refusal as refusal:
        raise Refusal("bad_config", f"{source}: {refusal.message}", refusal.hint) from None
    if "rules" in data:
        from csa.permissions.rules import parse_rules

        config.rules = parse_rules(data["rules"], source)
    return config


def read_config(path: str) -> Config:
    return parse_config(read_object(path, "config"), path)


def standing_config(location: Location, default_mode: PermissionMode, warnings: list[str]) -> Config:
    """The repository's file over the user's."""
    user = _read_if_present(user_config_path())
    path = f"{location.root}/.csa/config.json"
    project = _read_if_present(path)
    if location.root in (os.path.realpath(linux_path(trusted)) for trusted in user.trusted_projects):
        return project.over(user)
    mode = project.permission_mode
    tightening = Config(
        rules=[rule for rule in project.rules if rule.result is not PolicyResult.ALLOW],
        permission_mode=mode if mode and is_no_looser(mode, user.permission_mode or default_mode) else None,
        sandbox=project.sandbox or None,
        allow_network=None if project.allow_network else project.allow_network,
    )
    ignored = [key for key, value in vars(project).items() if value and value != getattr(tightening, key)]
    if ignored:
        warnings.append(
            f"{path} can only tighten, so what it loosens in {', '.join(ignored)} was ignored. "
            f"To trust it, list the repository under trusted_projects in {user_config_path()}."
        )
    return tightening.over(user)


def _read_if_present(path: str) -> Config:
    if not os.path.lexists(path):
        return Config()
    # A cloned link to a terminal or a pipe would never finish being read.
    if not os.path.isfile(path):
        raise Refusal("bad_config", f"{path} is not a regular file.", "Replace it with one, or remove it.")
    return read_config(path)
