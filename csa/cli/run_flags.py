"""The flags of the verbs that start a worker, made from the table of options."""

from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from typing import Any

from csa.cli import flags
from csa.permissions.modes import MODE_NAMES
from csa.tasks.admission import Launched
from csa.tasks.choices import Choices, choices_from
from csa.types.options import SUBJECT, TABLE, CallOptions, FromConfig, Option, options_of
from csa.types.permission import PermissionMode

_TAKING_BACK = "Put no- before a flag, as in --no-verify, to take back what a config or an earlier attempt set."


def add_provider(parser: ArgumentParser) -> None:
    entry = TABLE["provider"]
    parser.add_argument(entry.flag, default=entry.default, **_settings(entry, entry.help))


def add_options(parser: ArgumentParser, verb: str, own_help: dict[str, str] | None = None) -> None:
    """Adds the verb's options. `own_help` has, by name, the help of those for which it has another default."""
    parser.epilog = f"{_TAKING_BACK}\n\n{parser.epilog}"
    groups: dict[str, Any] = {}
    for entry in options_of(verb):
        if entry.group not in groups:
            groups[entry.group] = parser.add_argument_group(entry.group)
            if entry.group == SUBJECT:
                groups[SUBJECT] = groups[SUBJECT].add_mutually_exclusive_group()
        help_text = (own_help or {}).get(entry.name, entry.help)
        groups[entry.group].add_argument(entry.flag, dest=entry.keyword, **_settings(entry, help_text))
        if _needs_a_negative(entry, verb):
            parser.add_argument(f"--no-{entry.flag[2:]}", action="store_true", help=SUPPRESS)
    output = parser.add_argument_group("waiting and output")
    output.add_argument("--detach", action="store_true", help="return as soon as the task is running")
    flags.add_check(output)
    if verb in ("review", "delegate", "resume"):
        flags.add_format(output)
    flags.add_max_bytes(output)


def choices_of(arguments: Namespace, verb: str) -> Choices:
    given = {}
    for entry in options_of(verb):
        for name in (entry.keyword, f"no_{entry.keyword}"):
            given[name] = getattr(arguments, name, None)
    choices = choices_from(verb, given)
    choices.may_fork = True
    return choices


def wait_and_print(launched: Launched, arguments: Namespace, *, as_json: bool) -> int:
    """Prints the attempt's ending, or with `--detach` its start. Returns the exit code."""
    # Loaded only now, while the worker starts up.
    from csa.cli.foreground import wait_and_show

    return wait_and_show(launched, arguments, as_json=as_json)


def _settings(entry: Option, help_text: str | None) -> dict[str, Any]:
    """An option as the arguments of `add_argument`."""
    if entry.type in (bool, bool | None):
        return {"action": BooleanOptionalAction, "help": help_text}
    settings: dict[str, Any] = {"metavar": entry.metavar, "help": help_text}
    if entry.is_repeatable:
        settings.update(action="append", help=f"{help_text}; repeatable")
    elif entry.type is PermissionMode:
        settings["choices"] = MODE_NAMES
    elif entry.choices:
        settings["choices"] = list(map(str, entry.choices))
    elif entry.type is int:
        settings["type"] = flags.positive_whole
    elif entry.type is float:
        settings["type"] = flags.positive
    return settings


def _needs_a_negative(entry: Option, verb: str) -> bool:
    """Whether a config or an earlier attempt can set the option, and argparse gives it no `--no-` form."""
    if entry.type in (bool, bool | None):
        return False
    if entry.config is not FromConfig.NEVER:
        return True
    return verb == "resume" and (entry not in CallOptions.fields or entry.name == "schema")
