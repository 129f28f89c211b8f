"""A shell word, and what bash does to it once the quotes are read: tildes, braces and wildcards."""

import re
from dataclasses import dataclass
from typing import NamedTuple

# Unquoted wildcards in a pattern. A command that holds control characters of its own is not understood.
ANY_TEXT = "\x01"
ANY_CHARACTER = "\x02"

_QUOTED = "\x03"
_BRACKETS = re.compile(r"\[[!^]?[\w.-]+\]", re.ASCII)
_INERT_BRACES = re.compile(r"\{(?:[\w-]|\.(?!\.))*\}")
_TILDE_IN_ASSIGNMENT = re.compile(r"[^=-][^=]*=(.*[:=])?~", re.DOTALL)
_ZSH_PROGRAM_PATH = re.compile(r"=\w")
_WILDCARDS = str.maketrans({"*": ANY_TEXT, "?": ANY_CHARACTER})


class Piece(NamedTuple):
    """A stretch of a word that is quoted, or bare, or an expansion whose value is not `known`."""

    text: str
    quoted: bool = True
    known: bool = True


@dataclass(frozen=True)
class Word:
    """One word of a command."""

    # Without its quotes. Unless the word is `known`, it holds an expansion as it was written.
    text: str
    known: bool = True
    # Set if the word has wildcards.
    pattern: str | None = None
    # Set once those have been found to match something.
    matches: tuple[str, ...] = ()

    @property
    def paths(self) -> tuple[str, ...]:
        return self.matches or (self.text,)


def assemble(pieces: list[Piece], home: str) -> tuple[Word, str | None]:
    """The word, and what about it is not understood."""
    bare = "".join(map(_bare_text, pieces))
    if bare.partition("/")[0] == "~":
        pieces = [Piece(home), Piece(pieces[0].text[1:], quoted=False), *pieces[1:]]
        bare = _QUOTED + bare[1:]
    text = "".join(piece.text for piece in pieces)
    doubt = _doubt(bare, text)
    known = all(piece.known for piece in pieces)
    pattern = "".join(map(_pattern_text, pieces))
    if pattern == text:
        return Word(text, known and not doubt), doubt
    if not known:
        doubt = "an expansion inside a pattern"
    return Word(text, not doubt, pattern), doubt


def _bare_text(piece: Piece) -> str:
    """What of a piece the shell can still give a meaning to."""
    if piece.quoted:
        return _QUOTED
    return piece.text


def _pattern_text(piece: Piece) -> str:
    if piece.quoted:
        return piece.text
    return _BRACKETS.sub("?", piece.text).translate(_WILDCARDS)


def _doubt(bare: str, text: str) -> str | None:
    if bare.startswith("~") or _TILDE_IN_ASSIGNMENT.match(bare):
        return "a tilde expansion"
    if _ZSH_PROGRAM_PATH.match(bare):
        return "an expansion"
    # Braces with no comma or range, as in `HEAD@{1}`, stay as they are.
    if "{" in bare and ("," in text or "{" in _INERT_BRACES.sub("", bare)):
        return "braces"
    if "]" in _BRACKETS.sub("?", bare).partition("[")[2]:
        return "a bracket pattern"
    return None
