"""What policy concludes: a finding for each thing that a request does, and one judgement of the whole."""

from collections.abc import Iterable
from dataclasses import dataclass

from csa.types.permission import Grant, PolicyResult

STRICTNESS = {PolicyResult.ALLOW: 0, PolicyResult.ASK: 1, PolicyResult.DENY: 2, PolicyResult.BLOCK: 3}
NO_RULE = "no rule matches"
_QUOTED_CHARACTERS = 120


class Unclear(Exception):
    """csa cannot tell what something would do. The message is a clause that says what stood in the way."""


@dataclass(frozen=True)
class Finding:
    """`read` is the real path, if this is about a read. `scope` or `prefix` is what would have allowed it.

    `advice` tells the worker what would work instead.
    """

    result: PolicyResult
    rule: str
    why: str = ""
    coverable: bool = False
    safe: bool = False
    by_user_rule: bool = False
    read: str | None = None
    scope: str | None = None
    prefix: str | None = None
    advice: str = ""

    @property
    def is_open(self) -> bool:
        """Whether this is `ask` only for want of a rule, so that anything which allows it prevails."""
        return self.rule == NO_RULE


@dataclass(frozen=True)
class Judgement:
    """Policy's result for one request, and the facts that the mode table needs to settle it.

    `flags` are the arguments to `csa resume` that would make the result `allow`. `grants` is what an answer for
    the session remembers. `unapproved_reads` are the real paths whose reading is all that stands in the way.
    `runs_command` is true of a command or tool whose effects csa does not know. `safe` is the classifier's opinion.
    `by_user_rule` is true if one of the user's rules is among what stands in the way. `advice` follows `why` in what a
    denied worker is told.
    """

    result: PolicyResult
    rule: str
    why: str = ""
    flags: tuple[str, ...] = ()
    grants: tuple[Grant, ...] = ()
    unapproved_reads: tuple[str, ...] = ()
    changes_files: bool = False
    runs_command: bool = False
    coverable: bool = False
    safe: bool = False
    by_user_rule: bool = False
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


def quoted(text: str) -> str:
    """The worker's text, made short and printable for a message."""
    shown = "".join(char if char.isprintable() else "?" for char in text[:_QUOTED_CHARACTERS])
    return f"`{shown}...`" if len(text) > _QUOTED_CHARACTERS else f"`{shown}`"
