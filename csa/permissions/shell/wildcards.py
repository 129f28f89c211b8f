"""Expanding a word's wildcards. The result may hold more than bash would find, but never less."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from csa.permissions.access import Access
from csa.permissions.context import EntryKind
from csa.permissions.judgement import Unclear, quoted
from csa.permissions.shell.words import ANY_CHARACTER, ANY_TEXT, Word

_MAX_PATTERN = 1024
_ANY_DEPTH = ANY_TEXT * 2
_TO_FNMATCH = str.maketrans({ANY_TEXT: "*", ANY_CHARACTER: "?", "*": "[*]", "?": "[?]", "[": "[[]"})


@dataclass
class Expansion:
    """What a word's wildcards match."""

    matches: list[str] = field(default_factory=list)
    # Each real folder that was looked through, with the pattern that was looked for.
    listings: list[tuple[str, str]] = field(default_factory=list)


def expand(word: Word, cwd: str, access: Access) -> Expansion:
    if word.pattern is None:
        return Expansion()
    if len(word.pattern) > _MAX_PATTERN:
        raise Unclear("a pattern in it is too long")
    expansion, stems = Expansion(), [""]
    for name in word.pattern.split("/"):
        if ANY_TEXT in name or ANY_CHARACTER in name:
            stems = [found for stem in stems for found in _descend(stem, name, cwd, access, expansion)]
        elif name == ".." and expansion.listings:
            raise Unclear(f"{quoted(word.text)} has `..` after a wildcard")
        else:
            stems = [f"{stem}{name}/" for stem in stems]
    paths = (stem[:-1] for stem in dict.fromkeys(stems))
    expansion.matches = [path for path in paths if path and access.disk.entry(posixpath.join(cwd, path))]
    # Where these matches are generous, bash may find none and pass the word on as it is.
    if expansion.matches and (ANY_CHARACTER in word.pattern or _ANY_DEPTH in word.pattern):
        expansion.matches.append(word.text)
    return expansion


def fits(name: str, pattern: str) -> bool:
    if name.startswith(".") and not pattern.startswith("."):
        return False
    # How many characters a name has outside ASCII depends on the locale.
    if not name.isascii():
        pattern = pattern.replace(ANY_CHARACTER, ANY_TEXT)
    return fnmatchcase(name, pattern.translate(_TO_FNMATCH))


def _descend(stem: str, pattern: str, cwd: str, access: Access, expansion: Expansion) -> Iterator[str]:
    """`stem` extended by each name that fits. `**` is read both as bash reads it and as zsh does."""
    ahead = [stem]
    if pattern == _ANY_DEPTH:
        yield stem
    while ahead:
        stem = ahead.pop()
        folder = access.disk.resolve(posixpath.join(cwd, stem))
        if folder is None:
            raise Unclear(f"csa cannot tell where {quoted(stem)} leads")
        expansion.listings.append((folder, pattern))
        # Before version 5.2, bash matches these two as well.
        for name, entry in {".": EntryKind.FOLDER, "..": EntryKind.FOLDER, **access.entries(folder)}.items():
            if fits(name, pattern):
                yield f"{stem}{name}/"
                if pattern == _ANY_DEPTH and entry is EntryKind.FOLDER:
                    ahead.append(f"{stem}{name}/")
