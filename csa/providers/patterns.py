"""A schema's regular expressions, which are JavaScript's, as Python's."""

import re

_SPACES = r"\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
_NOT_SPACES = (
    r"\x00-\x08\x0e-\x1f!-\x9f\xa1-\u167f\u1681-\u1fff\u200b-\u2027\u202a-\u202e\u2030-\u205e\u2060-\u2fff"
    r"\u3001-\ufefe\uff00-\U0010ffff"
)
_IN_CLASS = {r"\s": _SPACES, r"\S": _NOT_SPACES}
_OUTSIDE_CLASS = {
    "$": r"\Z",
    ".": r"[^\n\r\u2028\u2029]",
    r"\s": f"[{_SPACES}]",
    r"\S": f"[{_NOT_SPACES}]",
    "(?<": "(?P<",
}
_TOKEN = re.compile(r"\\c[A-Za-z]|\\.|\[(?:\\.|[^\]\\])*\]|\(\?<(?![=!])|.", re.DOTALL)

_ESCAPE = r"\\[dDwWsSfnrtv^$\\.*+?()\[\]{}|/]"
_STRICT = re.compile(
    rf"(?:{_ESCAPE}|\\[bB]|\[(?:{_ESCAPE}|\\-|[^\\\]])+\]|\(\?[:=!]|\((?!\?)|\{{\d+(?:,\d*)?\}}|[^\\\[\](){{}}]|\))*"
)


def is_strict(pattern: str) -> bool:
    """Whether JavaScript surely takes it in Unicode mode, which refuses much that pydantic passes on."""
    return _STRICT.fullmatch(pattern) is not None


def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(_TOKEN.sub(_translated, pattern), re.ASCII)


def is_pattern(pattern: str) -> bool:
    try:
        compiled(pattern)
    except (re.error, OverflowError):
        return False
    return True


def repeats_a_group(pattern: str) -> bool:
    return re.search(r"\)[*+{]", re.sub(r"\\.", "_", pattern)) is not None


def _translated(token: re.Match[str]) -> str:
    text = token[0]
    if text.startswith("["):
        return re.sub(r"\\.", lambda escape: _IN_CLASS.get(escape[0], escape[0]), text)
    if text.startswith(r"\c") and len(text) == 3:
        return f"\\x{ord(text[2]) % 32:02x}"
    return _OUTSIDE_CLASS.get(text, text)
