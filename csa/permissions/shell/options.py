"""Reading a program's arguments against the options that are known to be harmless."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from csa.permissions.judgement import Unclear, quoted
from csa.permissions.shell.words import Word

_COUNT = re.compile(r"-[0-9]+")
_NEGATIVE_OR_DASH = re.compile(r"-[0-9]*")
_PATTERN_OPTIONS = ("-e", "--regexp")


@dataclass
class Arguments:
    """A command's words, sorted into options with their values, and operands."""

    options: dict[str, list[str]] = field(default_factory=dict)
    operands: list[Word] = field(default_factory=list)
    # How many operands come before `--`, if there is one.
    separator: int | None = None

    def has(self, *names: str) -> bool:
        return any(name in self.options for name in names)

    def values(self, *names: str) -> list[str]:
        return [value for name in names for value in self.options.get(name, ())]


class CommandOptions:
    """A program's harmless options.

    `-a` takes no value, `-n=` needs one, `--color?` may have one attached, and `-NUM` is any count.
    """

    def __init__(self, *listings: str) -> None:
        # Each option, and the mark after its name.
        self._takes = {}
        for entry in " ".join(listings).split():
            name = entry.rstrip("=?")
            self._takes[name] = entry[len(name) :]

    def parse(self, words: Sequence[Word]) -> Arguments:
        arguments, rest = Arguments(), iter(words)
        for word in rest:
            if word.text == "--":
                arguments.separator = len(arguments.operands)
                arguments.operands += map(known, rest)
            elif not is_option(word):
                arguments.operands.append(word)
            elif "-NUM" not in self._takes or not _COUNT.fullmatch(word.text):
                for name, value in self._split(word.text, rest):
                    arguments.options.setdefault(name, []).append(value)
        return arguments

    def _split(self, text: str, rest: Iterator[Word]) -> Iterator[tuple[str, str]]:
        if text.startswith("--"):
            name, equals, value = text.partition("=")
            if not self._look_up(name) and equals:
                raise unknown_option(text)
            if not equals:
                value = self._detached_value(name, rest)
            yield name, value
            return
        for end, letter in enumerate(text[1:], 2):
            name = f"-{letter}"
            if self._look_up(name):
                yield name, text[end:] or self._detached_value(name, rest)
                return
            yield name, ""

    def _look_up(self, name: str) -> str:
        if name not in self._takes:
            raise unknown_option(name)
        return self._takes[name]

    def _detached_value(self, name: str, rest: Iterator[Word]) -> str:
        if self._takes[name] != "=":
            return ""
        value = exact(next(rest, Word("")))
        # Should some version of the program take no value here, this would be an option that nobody checked.
        if value.startswith("-") and name not in _PATTERN_OPTIONS and not _NEGATIVE_OR_DASH.fullmatch(value):
            raise Unclear(f"the value {quoted(value)} looks like an option")
        return value


def is_option(word: Word) -> bool:
    if any(match.startswith("-") for match in known(word).matches):
        raise Unclear(f"{quoted(word.text)} matches a file whose name looks like an option")
    return word.text.startswith("-") and word.text != "-"


def known(word: Word) -> Word:
    if not word.known:
        raise Unclear(f"the value of {quoted(word.text)} is not known beforehand")
    return word


def exact(word: Word) -> str:
    """The text of a word that has to stay one word, since its place gives it its meaning."""
    if known(word).matches:
        raise Unclear(f"the shell would expand {quoted(word.text)} unless it is quoted")
    return word.text


def unknown_option(name: str) -> Unclear:
    return Unclear(f"the option {quoted(name)} is not known to be harmless")
