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
    return words if all(any(piece.text for piece in word) for word in words) else [pieces]


def _choices(piece: Piece) -> list[Piece]:
    """Empty if the piece is not understood."""
    if piece.quoted:
        return [piece] if piece.known else []
    fields = _LIST.split(piece.text)
    lists = [field.split(",") if place % 2 else [field] for place, field in enumerate(fields)]
    if any("{" in field or "}" in field for field in fields) or math.prod(map(len, lists)) > _MAX_WORDS:
        return []
    return [Piece("".join(texts), quoted=False) for texts in product(*lists)]
