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
    text: str
    quoted: bool = True
    known: bool = True


@dataclass(frozen=True)
class Word:
    """`text` has no quotes. Unless the word is `known`, it holds an expansion as it was written.

    `pattern` is set if the word has wildcards, and `matches` once they have been found to match something.
    """

    text: str
    known: bool = True
    pattern: str | None = None
    matches: tuple[str, ...] = ()

    @property
    def paths(self) -> tuple[str, ...]:
        return self.matches or (self.text,)


def assemble(pieces: list[Piece], home: str) -> tuple[Word, str | None]:
    """The word, and what about it is not understood."""
    bare = "".join(_QUOTED if piece.quoted else piece.text for piece in pieces)
    if bare.partition("/")[0] == "~":
        pieces, bare = [Piece(home), Piece(pieces[0].text[1:], quoted=False), *pieces[1:]], _QUOTED + bare[1:]
    text = "".join(piece.text for piece in pieces)
    doubt = _doubt(bare, text)
    pattern = "".join(
        piece.text if piece.quoted else _BRACKETS.sub("?", piece.text).translate(_WILDCARDS) for piece in pieces
    )
    known = all(piece.known for piece in pieces)
    if pattern != text and not known:
        doubt = "an expansion inside a pattern"
    return Word(text, known and not doubt, None if pattern == text else pattern), doubt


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
