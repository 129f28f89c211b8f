"""What a caller said about the options, from any front end, checked against the table."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from csa.errors import Refusal
from csa.permissions.modes import parse_mode
from csa.system.text import clip
from csa.types.options import TABLE, Option, options_of
from csa.types.permission import PermissionMode
from csa.types.record import MalformedRecord, Record, decode

# A command is run as one argument, which Linux limits to 128 KiB, with a few words of csa's around it.
MAX_TEXT_BYTES = 125_000
MAX_NUMBER = 1e30
MAX_PORT = 65535
_DOMAIN = r"(\*\.)?(?=.{1,253}\Z)[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*"


class Choices(Record):
    """A caller's options, by name. One that is missing from `said` was not said, which differs from being empty."""

    verb: str
    said: dict[str, Any] = {}
    # Taken back, as by `--no-verify`: nothing from a config or an earlier attempt counts for them.
    cleared: list[str] = []
    # The front end's own defaults, which every config outranks.
    defaults: dict[str, Any] = {}
    # Whether a function of the caller's answers permission requests.
    has_handler: bool = False
    # The calling Codex thread, from a front end that is told it. A shell call has it in its environment.
    thread: str | None = None
    # Whether the calling process is csa's own and has one thread, so that a launcher may be forked from it.
    may_fork: bool = False


def choices_from(verb: str, arguments: Mapping[str, object]) -> Choices:
    """`arguments` go by the flags' names with underscores, and None is not said. An unknown one is a TypeError."""
    by_keyword = {"rules": TABLE["rules"]}
    for entry in options_of(verb):
        by_keyword.update({entry.name: entry, entry.keyword: entry})
    choices = Choices(verb)
    for keyword, value in arguments.items():
        named = by_keyword.get(keyword) or by_keyword.get(keyword.removeprefix("no_"))
        if named is None:
            raise TypeError(f"{verb} has no option {keyword!r}")
        if value is None:
            continue
        if keyword in by_keyword:
            choices.said[named.name] = checked_value(named, value, keyword, f"the {keyword} argument")
            if verb == "resume" and choices.said[named.name] == []:
                choices.cleared.append(named.name)
        elif value and named.type is bool:
            choices.said[named.name] = False
        elif value:
            choices.cleared.append(named.name)
    return choices


def checked_value(entry: Option, value: object, label: str, source: str) -> Any:
    """The value as the option stores it. `label` is what the caller calls the option, and `source` where it stood."""
    if entry.name == "rules":
        from csa.permissions.rules import parse_rules

        return parse_rules(list(value) if isinstance(value, tuple) else value, source)
    if entry.type is PermissionMode:
        return parse_mode(value)
    if entry.name == "verify":
        return _checked_commands(entry, value, label)
    if entry.is_list:
        # A lone string is a sequence too, and its letters would each be allowed.
        if isinstance(value, str | os.PathLike | Mapping) or not hasattr(value, "__iter__"):
            raise Refusal("bad_option", f"{label} is a single value.", f"Pass a list, as in [{_shown(value)}].")
        check_item = _ITEM_CHECKS.get(entry.name, _checked_text)
        return [check_item(entry, item, label) for item in value]
    if entry.choices and value not in entry.choices:
        raise Refusal("bad_option", f"{label} is {_shown(value)}.", f"Choose from {', '.join(entry.choices)}.")
    if entry.type in (int, int | None, float):
        kinds = (int, float) if entry.type is float else (int,)
        if not isinstance(value, kinds) or isinstance(value, bool) or not 0 < value < MAX_NUMBER:
            hint = f"Give it a positive, finite number, below {MAX_NUMBER:g}."
            raise Refusal("bad_option", f"{label} is {_shown(value)}.", hint)
    if entry.type == str | None:
        return _checked_text(entry, value, label)
    try:
        return decode(entry.type, str(value) if entry.choices else value)
    except MalformedRecord as error:
        raise Refusal("bad_option", f"{label}: {error}.", "Correct that value.") from None


def _checked_text(entry: Option, value: object, label: str) -> str:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    # A scope has refusals of its own.
    if not isinstance(text, str) or (entry.name != "scopes" and (not text.strip() or "\0" in text)):
        raise Refusal("bad_option", f"{label} is empty or is not text.", "Give it a value, or leave it out.")
    _check_size(text, label)
    return text


def _check_size(text: str, label: str) -> None:
    if len(text.encode(errors="replace")) > MAX_TEXT_BYTES:
        message = f"{label} is longer than the limit of {MAX_TEXT_BYTES:,} bytes."
        raise Refusal("bad_option", message, "Shorten it. A long command can go in a script.")


def _checked_commands(entry: Option, value: object, label: str) -> tuple[str, ...]:
    """A tuple, because a list would be added to those of the configs."""
    if not isinstance(value, list | tuple):
        value = [value]
    commands = tuple(dict.fromkeys(_checked_text(entry, item, label) for item in value))
    _check_size(" && ".join(commands), label)
    return commands


def _checked_port(_: Option, value: object, label: str) -> int:
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,5}", value):
        value = int(value)
    if type(value) is not int or not 0 < value <= MAX_PORT:
        raise Refusal("bad_option", f"{label} has {_shown(value)}.", f"Give a port's number, from 1 to {MAX_PORT}.")
    return value


def _checked_domain(entry: Option, value: object, label: str) -> str:
    """The name as a client would send it."""
    name = _checked_text(entry, value, label).strip().lower().removesuffix(".")
    with suppress(UnicodeError):
        name = name.encode("idna").decode()
    if not re.fullmatch(_DOMAIN, name):
        hint = "Give a host's name alone, with no scheme, port or path: pypi.org, or *.example.com for its subdomains."
        raise Refusal("bad_option", f"{label} has {_shown(value)}.", hint)
    if _is_this_machine(name):
        hint = "For a server on this machine, pass its port with --allow-port."
        raise Refusal("bad_option", f"{label} has {name}, which is a loopback or link-local address.", hint)
    return name


def _is_this_machine(name: str) -> bool:
    return re.fullmatch(r"(.*\.)?localhost|(0|127|169\.254)(\.[0-9]+){2,3}", name) is not None


def _checked_variable(entry: Option, value: object, label: str) -> str:
    name = _checked_text(entry, value, label)
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        # What follows an equals sign is likely to be a secret.
        message = f"{label} has {_shown(name.partition('=')[0])}, which is not a variable's name alone."
        raise Refusal("bad_option", message, "Export the variable, and pass only its name.")
    return name


_ITEM_CHECKS = {"allow_port": _checked_port, "allow_domain": _checked_domain, "allow_env": _checked_variable}


def _shown(value: object) -> str:
    # Python will not print a whole number of thousands of digits.
    if isinstance(value, int) and abs(value) >= MAX_NUMBER:
        return "a number that is too large"
    return clip(repr(value), 100)
