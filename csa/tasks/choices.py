"""What a caller said about the options, from any front end, checked against the table."""

import math
import os
from collections.abc import Mapping
from typing import Any

from csa.errors import Refusal
from csa.permissions.modes import parse_mode
from csa.types.options import TABLE, Option, options_of
from csa.types.permission import PermissionMode
from csa.types.record import MalformedRecord, Record, decode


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
    if entry.is_list:
        # A lone string is a sequence too, and its letters would each be allowed.
        if isinstance(value, str | os.PathLike | Mapping) or not hasattr(value, "__iter__"):
            raise Refusal("bad_option", f"{label} is a single value.", f"Pass a list, as in [{value!r}].")
        return [_checked_text(entry, item, label) for item in value]
    if entry.choices and value not in entry.choices:
        raise Refusal("bad_option", f"{label} is {value!r}.", f"Choose from {', '.join(entry.choices)}.")
    if entry.type in (int, int | None, float):
        kinds = (int, float) if entry.type is float else (int,)
        if not isinstance(value, kinds) or isinstance(value, bool) or not 0 < value < math.inf:
            raise Refusal("bad_option", f"{label} is {value!r}.", "Give it a positive, finite number.")
    if entry.type == str | None:
        return _checked_text(entry, value, label)
    try:
        return decode(entry.type, str(value) if entry.choices else value)
    except MalformedRecord as error:
        raise Refusal("bad_option", f"{label}: {error}.", "Correct that value.") from None


def _checked_text(entry: Option, value: object, label: str) -> str:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    # A scope has refusals of its own.
    if isinstance(text, str) and (entry.name == "scopes" or (text.strip() and "\0" not in text)):
        return text
    raise Refusal("bad_option", f"{label} is empty or is not text.", "Give it a value, or leave it out.")
