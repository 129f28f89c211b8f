"""What policy concludes: a finding for each thing that a request does, and one judgement of the whole."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from csa.types.permission import Grant, PolicyResult, Rule

STRICTNESS = {PolicyResult.ALLOW: 0, PolicyResult.ASK: 1, PolicyResult.DENY: 2, PolicyResult.BLOCK: 3}
NO_RULE = "no rule matches"
_QUOTED_CHARACTERS = 120


class Unclear(Exception):
    """csa cannot tell what something would do. The message is a clause that says what stood in the way."""


class Finding(NamedTuple):
    """Policy's result for one thing that a request does."""

    result: PolicyResult
    rule: str
    why: str = ""
    # Whether `full-auto` may run it, though it is denied.
    coverable: bool = False
    # Whether the classifier takes the command for a well-known runner.
    safe: bool = False
    by_user_rule: bool = False
    # The real path, if this is about a read.
    read: str | None = None
    # The scope or the --allow-bash prefix that would have allowed it.
    scope: str | None = None
    prefix: str | None = None
    # A path from the top of the tree. The finding falls if the scope check would pass over a change to it.
    unless_free: str | None = None
    # Tells the worker what would work instead.
    advice: str = ""

    @property
    def is_open(self) -> bool:
        """Whether this is `ask` only for want of a rule, so that anything which allows it prevails."""
        return self.rule == NO_RULE


class Judgement(NamedTuple):
    """Policy's result for one request, and the facts that the mode table needs to settle it."""

    result: PolicyResult
    rule: str
    why: str = ""
    # The arguments to `csa resume` that would make the result `allow`.
    flags: tuple[str, ...] = ()
    # What an answer for the session remembers.
    grants: tuple[Grant, ...] = ()
    # The real paths whose reading is all that stands in the way.
    unapproved_reads: tuple[str, ...] = ()
    changes_files: bool = False
    # True of a command or tool whose effects csa does not know.
    runs_command: bool = False
    # As in `Finding`: whether every denial is coverable, every obstacle is safe, and any obstacle is a user's rule.
    coverable: bool = False
    safe: bool = False
    by_user_rule: bool = False
    # Follows `why` in what a denied worker is told.
    advice: str = ""

    @property
    def only_reads(self) -> bool:
        return not (self.changes_files or self.runs_command)


def allowed(rule: str) -> Finding:
    return Finding(PolicyResult.ALLOW, rule)


def blocked(rule: str, why: str, scope: str | None = None, advice: str = "") -> Finding:
    return Finding(PolicyResult.BLOCK, rule, why, scope=scope, advice=advice)


def unapproved(why: str, read: str | None = None) -> Finding:
    return Finding(PolicyResult.ASK, NO_RULE, why, read=read)


def strictest(findings: Iterable[Finding]) -> Finding:
    """The earliest of the strictest."""
    return max(findings, key=lambda finding: STRICTNESS[finding.result])


def name_of(rule: Rule) -> str:
    name = f"{rule.result} {rule.kind}"
    if rule.match is not None:
        name += f" {json.dumps(rule.match)}"
    if rule.source:
        name += f" in {rule.source}"
    return name


def quoted(text: str) -> str:
    """The worker's text, made short and printable for a message."""
    shown = printable(text[:_QUOTED_CHARACTERS])
    if len(text) > _QUOTED_CHARACTERS:
        shown += "..."
    return f"`{shown}`"


def printable(text: str) -> str:
    for character in set(text):
        if not character.isprintable():
            text = text.replace(character, "?")
    return text
