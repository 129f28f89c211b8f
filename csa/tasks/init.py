"""`init`: making a repository ready for tasks. It writes nothing until all that could refuse has been tried."""

import json
import os
import stat
from collections.abc import Callable, Sequence
from typing import Any

from csa.errors import Refusal
from csa.git.run import refusing
from csa.scope import RUNS_FOLDER, contains, is_internal
from csa.store.layout import Location
from csa.system.files import names_in, read_regular, write_atomically
from csa.system.text import last_lines
from csa.tasks.admission import check_caller
from csa.tasks.choices import choices_from
from csa.tasks.config import (
    PROJECT_CONFIG,
    TRUSTED_PROJECTS,
    is_trusted,
    loosened_keys,
    parse_config,
    read_if_present,
    user_config_path,
)
from csa.tasks.inputs import read_object
from csa.tasks.packagers import DOCKER_IGNORE, GIT_IGNORE, has_docker_that_copies_all, ignores_runs
from csa.tasks.suggestion import suggest_verify
from csa.tasks.verify import verify_command
from csa.types.record import Record

OUTPUT_IN_REFUSAL = 1500
Settings = dict[str, Any]


class Initialised(Record):
    """What `init` found and did."""

    # The config's verify command or commands, and if it has none, a guess at one.
    verify: object = None
    suggested: str | None = None
    # The trial of the command that was given.
    tried: object = None
    written: list[str] = []
    # The settings of the repository's config that count in full only if it is trusted.
    allows: dict[str, object] = {}
    trusted: bool = False
    warnings: list[str] = []


def init(location: Location, commands: Sequence[str], trusts: Callable[[Settings], bool]) -> Initialised:
    """`trusts` is shown what the config would allow, unless the repository is trusted already."""
    root = location.root
    check_caller(root, location.tree)
    choices = choices_from("verify", {"verify": list(commands) or None})
    path = _inside(root, PROJECT_CONFIG)
    stored = _read_settings(path)
    settings = dict(stored)
    if commands:
        settings["verify"] = commands[0] if len(commands) == 1 else list(commands)
    ignore_files = [_inside(root, name) for name in _ignore_files(root) if not ignores_runs(root, name)]
    additions = {file: _ignore_line(file) for file in ignore_files}
    user = read_if_present(user_config_path())
    outcome = Initialised(settings.get("verify"), trusted=is_trusted(root, user))
    outcome.allows = {key: settings[key] for key in loosened_keys(parse_config(settings, path), user, {})}
    comes_to_trust = not outcome.trusted and trusts(outcome.allows)
    if commands:
        if comes_to_trust and stored:
            choices.said["policy"] = path
        _try(verify_command(location, choices), outcome)
    elif not outcome.verify:
        outcome.suggested = suggest_verify(location.cwd)
    with refusing("not_writable", "write the settings", "Make that file one that you can write."):
        if settings != stored:
            _save_settings(path, settings, outcome)
        for file, line in additions.items():
            with open(file, "ab") as rules:
                rules.write(line)
            outcome.written.append(file)
        if comes_to_trust:
            _trust(root, outcome)
    return outcome


def _try(record: Settings, outcome: Initialised) -> None:
    outcome.tried = record["verify"]
    outcome.warnings = [note["text"] for note in record["refused"]]
    for text, warning in zip(record["warnings"], record["warning_notes"], strict=False):
        # The outcome itself says whether the repository is trusted.
        if warning["code"] != "config_not_trusted":
            outcome.warnings.append(text)
    if not record["ok"]:
        output = last_lines(record["verify"]["output"], OUTPUT_IN_REFUSAL) if record["verify"] else record["error"]
        hint = f"Correct the command. If it is meant to fail for now, put it in {PROJECT_CONFIG} yourself."
        message = f"The command fails as a task would run it, so nothing was written.\n{output}".strip()
        raise Refusal("verify_failed", message, " ".join([*outcome.warnings, hint]))


def _inside(root: str, name: str) -> str:
    """The real path of one of the repository's files. A cloned link could aim a write at any file of the user's."""
    path = os.path.realpath(f"{root}/{name}")
    if not contains(root, path) or is_internal(os.path.relpath(path, root)):
        raise Refusal("bad_config", f"{root}/{name} leads to {path}.", "Put a plain file in place of the link.")
    return path


def _ignore_files(root: str) -> list[str]:
    names = {GIT_IGNORE, *(name for name in names_in(root) if name.endswith(DOCKER_IGNORE))}
    if has_docker_that_copies_all(root):
        names.add(DOCKER_IGNORE)
    return sorted(names)


def _ignore_line(file: str) -> bytes:
    """What to append to the file, with its own line ending."""
    rules = read_regular(file)
    if b"\0" in rules:
        raise Refusal("bad_config", f"{file} is not UTF-8, so its rules have no effect.", "Save it as UTF-8.")
    ending = b"\r\n" if b"\r\n" in rules else b"\n"
    line = f"{RUNS_FOLDER}/".encode() + ending
    if rules and not rules.endswith(b"\n"):
        return ending + line
    return line


def _read_settings(path: str) -> Settings:
    """A config as its file has it, once that is known to be a good one."""
    read_if_present(path)
    return read_object(path, "config") if os.path.exists(path) else {}


def _save_settings(path: str, settings: Settings, outcome: Initialised) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    mode = stat.S_IMODE(os.stat(path).st_mode) if os.path.exists(path) else 0o644
    write_atomically(path, f"{json.dumps(settings, indent=2, ensure_ascii=False)}\n".encode(errors="backslashreplace"))
    os.chmod(path, mode)
    outcome.written.append(path)


def _trust(root: str, outcome: Initialised) -> None:
    path = os.path.realpath(user_config_path())
    settings = _read_settings(path)
    settings[TRUSTED_PROJECTS.name] = [*(settings.get(TRUSTED_PROJECTS.name) or []), root]
    _save_settings(path, settings, outcome)
    outcome.trusted = True
