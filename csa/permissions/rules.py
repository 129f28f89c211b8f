"""A user's rules: reading them from JSON, and matching them to tools, paths and commands."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from csa.errors import Refusal
from csa.permissions.judgement import Finding, name_of, strictest
from csa.permissions.shell.syntax import plain_words
from csa.types.permission import Kind, PolicyResult, Rule

_KEYS = ("result", "kind", "match", "coverable")
_EXAMPLE = '{"result": "block", "kind": "shell", "match": "git push"}'
_VERBS = {
    PolicyResult.ALLOW: "is allowed",
    PolicyResult.ASK: "needs approval",
    PolicyResult.DENY: "is denied",
    PolicyResult.BLOCK: "is blocked",
}
_TAKES_NO_VALUE = ("--no-pager", "--")


def parse_rules(data: object, source: str) -> list[Rule]:
    """The rules in `data`, which is the value of the `rules` key in the file that `source` names."""
    if not isinstance(data, list):
        raise _bad(source, '"rules" must be a list', f'For example: "rules": [{_EXAMPLE}]')
    return [_parse_rule(item, source, f"{source}: rule {number}") for number, item in enumerate(data, 1)]


def _parse_rule(data: object, source: str, where: str) -> Rule:
    if not isinstance(data, dict):
        raise _bad(where, "must be an object", f"For example: {_EXAMPLE}")
    for key in data:
        if key not in _KEYS:
            raise _bad(where, f"unknown key {key!r}", f"The keys of a rule are: {', '.join(_KEYS)}.")
    result = PolicyResult(_choice(data, "result", list(PolicyResult), where))
    kind = Kind(_choice(data, "kind", list(Kind), where))
    coverable = data.get("coverable", False)
    if not isinstance(coverable, bool):
        raise _bad(where, f'"coverable" is {coverable!r}', "Use true or false.")
    if coverable and result is not PolicyResult.DENY:
        raise _bad(where, f'"coverable" is set on a rule whose result is {result}', "Only deny can be coverable.")
    match = None
    if "match" in data:
        match = _parse_match(data["match"], kind, where)
    return Rule(result, kind, match, coverable, source)


def _choice(data: dict[object, object], key: str, choices: Sequence[str], where: str) -> str:
    hint = f'"{key}" is one of: {", ".join(choices)}.'
    if key not in data:
        raise _bad(where, f'"{key}" is missing', hint)
    value = data[key]
    if not isinstance(value, str) or value not in choices:
        raise _bad(where, f"unknown {key} {value!r}", hint)
    return value


def _parse_match(match: object, kind: Kind, where: str) -> str:
    if not isinstance(match, str) or not match.strip():
        raise _bad(where, f'"match" is {match!r}', "Give a command prefix, path glob or tool name, or leave it out.")
    # Such a rule would never match, and a block that silently does nothing is worse than an error.
    if re.search("[\u00a0\u200b\u202f\ufeff]", match):
        raise _bad(where, f"{match!a} has an invisible character", "Type it again, with plain spaces.")
    if kind is Kind.SHELL and (not plain_words(match, "~") or match.rstrip().endswith("*")):
        raise _bad(where, f"{match!r} is not a command prefix", 'Give the first words of one command: "git push".')
    return match


def _bad(where: str, problem: str, hint: str) -> Refusal:
    return Refusal("bad_config", f"{where}: {problem}", hint)


def finding_of(rule: Rule, subject: str, read: str | None = None) -> Finding:
    """The finding of a user's rule that matched. `subject` opens its sentence, as in "Reading `a.txt`"."""
    name = name_of(rule)
    why = f"{subject} {_VERBS[rule.result]} by the rule {name}."
    return Finding(rule.result, name, why, rule.coverable, by_user_rule=True, read=read)


def combine(default: Finding, matched: Sequence[Finding]) -> list[Finding]:
    """The findings that count on one subject. Every rule's stays, since each denial has its own `coverable`."""
    if default.is_open and matched and strictest(matched).result is PolicyResult.ALLOW:
        return list(matched)
    return [*matched, default]


def matches_tool(rule: Rule, tool: str) -> bool:
    return rule.match is None or fnmatchcase(tool, rule.match)


def resembles(prefix: Sequence[str], words: Sequence[str]) -> bool:
    """Whether a command is one that `prefix` means to stop, however its program and options are spelt or placed."""
    if not prefix or not words or posixpath.basename(prefix[0]) != posixpath.basename(words[0]):
        return False
    operands = [word for word in prefix[1:] if not word.startswith("-")]
    return _options(prefix[1:]) <= _options(words[1:]) and _leads(operands, words[1:])


def _options(words: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for word in words:
        if word.startswith("--"):
            found.update((word, word.partition("=")[0]))
        elif word.startswith("-"):
            found.update(word[1:])
    return found


def _leads(operands: Sequence[str], words: Sequence[str]) -> bool:
    """Whether `operands` come first in `words`, given that a word after an option may be that option's value."""
    # Each number of the operands that the words so far can have matched.
    counts = {0}
    may_be_value = False
    for word in words:
        if len(operands) in counts:
            break
        if word.startswith(("-", "+")) and word not in operands:
            may_be_value = word.startswith("-") and "=" not in word and word not in _TAKES_NO_VALUE
            continue
        advanced = {count + 1 for count in counts if operands[count] == word}
        if may_be_value:
            counts |= advanced
        else:
            counts = advanced
        may_be_value = False
    return len(operands) in counts
