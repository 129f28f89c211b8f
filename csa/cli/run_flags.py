"""The flags of the verbs that start a worker, made from the table of options."""

from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from typing import Any

from csa.cli.flags import add_check, add_max_bytes, positive, positive_whole
from csa.permissions.modes import MODE_NAMES
from csa.tasks.admission import Launched
from csa.tasks.choices import Choices, choices_from
from csa.types.options import SUBJECT, TABLE, CallOptions, FromConfig, Option, options_of
from csa.types.permission import PermissionMode

_TAKING_BACK = "Put no- before a flag, as in --no-verify, to take back what a config or an earlier attempt set."


def add_provider(parser: ArgumentParser) -> None:
    entry = TABLE["provider"]
    parser.add_argument(entry.flag, default=entry.default, **_settings(entry))


def add_options(parser: ArgumentParser, verb: str) -> None:
    parser.description = f"{parser.description}\n\n{_TAKING_BACK}"
    groups: dict[str, Any] = {}
    subjects = None
    for entry in options_of(verb):
        if entry.group not in groups:
            groups[entry.group] = parser.add_argument_group(entry.group)
        group = groups[entry.group]
        if entry.group == SUBJECT:
            group = subjects = subjects or group.add_mutually_exclusive_group()
        group.add_argument(entry.flag, dest=entry.keyword, **_settings(entry))
        if _can_be_taken_back(entry, verb):
            parser.add_argument(f"--no-{entry.flag[2:]}", action="store_true", help=SUPPRESS)
    parser.add_argument("--detach", action="store_true", help="return as soon as the task is running")
    add_check(parser)
    add_max_bytes(parser)


def choices_of(arguments: Namespace, verb: str) -> Choices:
    names = [name for entry in options_of(verb) for name in (entry.keyword, f"no_{entry.keyword}")]
    return choices_from(verb, {name: getattr(arguments, name, None) for name in names})


def attend(launched: Launched, arguments: Namespace, *, as_json: bool) -> int:
    # Loaded only now, while the worker starts up.
    from csa.cli.foreground import see_through

    return see_through(launched, arguments, as_json=as_json)


def _settings(entry: Option) -> dict[str, Any]:
    if entry.type is bool:
        return {"action": BooleanOptionalAction, "help": entry.help}
    settings: dict[str, Any] = {"metavar": entry.metavar, "help": entry.help}
    if entry.is_list:
        settings.update(action="append", help=f"{entry.help}; repeatable")
    elif entry.type is PermissionMode:
        settings["choices"] = MODE_NAMES
    elif entry.choices:
        settings["choices"] = list(map(str, entry.choices))
    elif entry.type is int:
        settings["type"] = positive_whole
    elif entry.type is float:
        settings["type"] = positive
    return settings


def _can_be_taken_back(entry: Option, verb: str) -> bool:
    """A switch has its own negative."""
    if entry.type is bool:
        return False
    return entry.config is not FromConfig.NEVER or (verb == "resume" and entry not in CallOptions.fields)
