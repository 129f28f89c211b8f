"""Spelling out plain brace lists, as in `src/{a,b}.py`, the way bash does before any other expansion."""

import math
import re
from itertools import product

from csa.permissions.shell.words import Piece

_MAX_WORDS = 32
_CHOICE = r"[\w./*-]*"
_LIST = re.compile(rf"\{{({_CHOICE}(?:,{_CHOICE})+)\}}", re.ASCII)


def spell_out(pieces: list[Piece]) -> list[list[Piece]]:
    """The pieces of each resulting word. With any other use of braces, such as a range, the word stays as it is."""
    choices = [_choices(piece) for piece in pieces]
    if not all(choices) or math.prod(map(len, choices)) > _MAX_WORDS:
        return [pieces]
    words = [list(word) for word in product(*choices)]
    # bash drops an empty word and zsh keeps it.
    if not all(any(piece.text for piece in word) for word in words):
        return [pieces]
    return words


def _choices(piece: Piece) -> list[Piece]:
    """What a piece can stand for. Nothing, if it is not understood."""
    if piece.quoted and piece.known:
        return [piece]
    fields = _LIST.split(piece.text)
    if piece.quoted or any("{" in field or "}" in field for field in fields):
        return []
    # Plain text and the insides of lists take turns.
    lists = [[field] for field in fields]
    lists[1::2] = [field.split(",") for field in fields[1::2]]
    if math.prod(map(len, lists)) > _MAX_WORDS:
        return []
    return [Piece("".join(texts), quoted=False) for texts in product(*lists)]
