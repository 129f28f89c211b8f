"""Parting the check settings in a manifest from the rest, so that putting them back undoes no new dependency."""

import json
import os
import re
from collections.abc import Callable, Collection
from difflib import SequenceMatcher

from csa.types.record import Record

_CHECK_KEYS = ("jest", "mocha", "ava", "tap", "c8", "nyc", "eslintConfig", "eslintIgnore", "scripts", "tasks", "test")
_HEADER = re.compile(r"^(?=\[+[\w.:\"' *,-]+\]+[ \t]*(?:#.*)?\r?$)", re.MULTILINE)
_CHECK_SECTION = re.compile(
    r"\[+\s*(tool[.:]|workspace\.|profile\.)?"
    r"(pytest|coverage|tox|test|testenv|ruff|mypy|flake8|pyright|pylint|black|isort|lints"
    r"|ty|basedpyright|pycodestyle|pixi\.tasks|rye\.scripts"
    r"|poe|taskipy|hatch\.envs|pdm\.scripts)\b"
)
# Cargo's switches lie in sections that are not about checks.
_TESTS_OFF = re.compile(r"(?m)^[ \t]*(auto|doc)?tests?[ \t]*=[ \t]*false")
_ABOUT_CHECKS = re.compile(r"(?i)test|check|lint|skip|ignore|exclude|disable|werror|will_fail")
_DEPENDENCY = re.compile(r"(?i)implementation|dependency|PackageReference|find_package")


class Parted(Record):
    """A changed manifest as each trial needs it."""

    # The task's, with the check settings as they were.
    old_checks: str
    # The task's, with its lists of sources as they were.
    old_sources: str
    changes_checks: bool
    # Whether `old_sources` still has a change that is not to the checks.
    changes_more: bool


def part(path: str, before: str, after: str, sources: Collection[str], *, is_runner_file: bool) -> Parted | None:
    """None if it cannot be read. `sources` are the source files that the task has added or removed."""
    name = os.path.basename(path)
    if name.endswith(".json"):
        return _part_json(before, after)
    if name in ("pyproject.toml", "setup.cfg", "Cargo.toml"):
        return _part_sections(before, after)
    return _part_lines(before, after, sources, is_runner_file=is_runner_file)


def _part_json(before: str, after: str) -> Parted | None:
    try:
        old, new = (json.loads(text.removeprefix("\ufeff") or "{}") for text in (before, after))
    except (ValueError, RecursionError):
        return None
    if not isinstance(old, dict) or not isinstance(new, dict):
        return None
    mixed = dict(new)
    for key in _CHECK_KEYS:
        if key in old:
            mixed[key] = old[key]
        else:
            mixed.pop(key, None)
    if mixed == old:
        return Parted(before, after, mixed != new, False)
    return Parted(json.dumps(mixed, indent=2) + "\n", after, mixed != new, True)


def _part_sections(before: str, after: str) -> Parted:
    switched_on = _undo(_hunks(before, after), lambda old, new: bool(_TESTS_OFF.search(new)))
    (old_checks, old_rest), (new_checks, new_rest) = _sections(before), _sections(switched_on)
    changes_checks = switched_on != after or old_checks.split() != new_checks.split()
    if old_rest.split() == new_rest.split():
        return Parted(before, after, changes_checks, False)
    return Parted(f"{new_rest}\n{old_checks}", after, changes_checks, True)


def _sections(text: str) -> tuple[str, str]:
    """The sections of a TOML or INI file that are check settings, and the others."""
    checks = rest = ""
    for section in _HEADER.split(text):
        if _CHECK_SECTION.match(section):
            checks += section
        else:
            rest += section
    return checks, rest


def _part_lines(before: str, after: str, sources: Collection[str], *, is_runner_file: bool) -> Parted:
    stems = {os.path.basename(path).partition(".")[0] for path in sources}

    def lists_sources(old: str, new: str) -> bool:
        return not stems.isdisjoint(set(re.findall(r"[\w-]+", old)) ^ set(re.findall(r"[\w-]+", new)))

    def is_check(old: str, new: str) -> bool:
        if lists_sources(old, new):
            return False
        return is_runner_file or bool(_ABOUT_CHECKS.search(old + new) and not _DEPENDENCY.search(old + new))

    hunks = _hunks(before, after)
    old_checks = _undo(hunks, is_check)
    neither = _undo(hunks, lambda old, new: is_check(old, new) or lists_sources(old, new))
    return Parted(old_checks, _undo(hunks, lists_sources), old_checks != after, neither != before)


def _hunks(before: str, after: str) -> list[tuple[str, str]]:
    """The whole of both texts, in matching pieces."""
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    hunks = []
    for _, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        hunks.append(("".join(old[old_start:old_end]), "".join(new[new_start:new_end])))
    return hunks


def _undo(hunks: list[tuple[str, str]], is_undone: Callable[[str, str], bool]) -> str:
    return "".join(old if is_undone(old, new) else new for old, new in hunks)
