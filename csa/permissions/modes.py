"""How a permission mode and remembered answers settle a policy result."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto

from csa import scope
from csa.errors import Refusal
from csa.types.permission import Grant, Kind, PermissionMode, PolicyResult
from csa.types.record import Record

# The command line needs the names of the modes, and should not have to load the policy for them.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal

    from csa.permissions.judgement import Judgement

_SPELLINGS = {
    **{mode.value: mode for mode in PermissionMode},
    "manual": PermissionMode.ACCEPT_EDITS,
    "yolo": PermissionMode.FULL_AUTO,
}
MODE_NAMES = tuple(_SPELLINGS)


class _Cell(Enum):
    RUN = auto()
    PEND = auto()
    DENY = auto()
    RUN_READS_ELSE_DENY = auto()
    PEND_EDITS_ELSE_RUN = auto()
    RUN_SAFE_ELSE_PEND = auto()
    RUN_COVERABLE_ELSE_DENY = auto()


_COLUMNS = (PolicyResult.ALLOW, PolicyResult.ASK, PolicyResult.DENY, PolicyResult.BLOCK)
# fmt: off
_TABLE = {
    #                allow                      ask                       deny                           block
    "read-only":    (_Cell.RUN_READS_ELSE_DENY, _Cell.DENY,               _Cell.DENY,                    _Cell.DENY),
    "dont-ask":     (_Cell.RUN,                 _Cell.DENY,               _Cell.DENY,                    _Cell.DENY),
    "ask":          (_Cell.PEND_EDITS_ELSE_RUN, _Cell.PEND,               _Cell.PEND,                    _Cell.DENY),
    "accept-edits": (_Cell.RUN,                 _Cell.PEND,               _Cell.PEND,                    _Cell.DENY),
    "auto":         (_Cell.RUN,                 _Cell.RUN_SAFE_ELSE_PEND, _Cell.PEND,                    _Cell.DENY),
    "full-auto":    (_Cell.RUN,                 _Cell.RUN,                _Cell.RUN_COVERABLE_ELSE_DENY, _Cell.DENY),
}
# fmt: on

# Neither of `dont-ask` and `ask` is within the other: one edits unasked, and the other lets a person approve more.
_TIGHTER = {
    "read-only": (),
    "dont-ask": ("read-only",),
    "ask": ("read-only",),
    "accept-edits": ("read-only", "dont-ask", "ask"),
    "auto": ("read-only", "dont-ask", "ask", "accept-edits"),
    "full-auto": ("read-only", "dont-ask", "ask", "accept-edits", "auto"),
}


class Settlement(Record):
    """What becomes of a call, and what decided that."""

    action: Literal["allow", "deny", "pending"]
    by: Literal["policy", "mode", "classifier", "grant"]
    # A sentence for a call that is denied or has to wait, also where policy alone would allow it.
    why: str = ""


def parse_mode(text: object) -> PermissionMode:
    if not isinstance(text, str) or text not in _SPELLINGS:
        raise Refusal(
            "bad_permission_mode", f"{text!r} is not a permission mode", f"Use one of: {', '.join(MODE_NAMES)}."
        )
    return _SPELLINGS[text]


def is_no_looser(mode: PermissionMode, than: PermissionMode) -> bool:
    """Whether a repository that may only tighten can put `mode` in the place of `than`."""
    return mode is than or mode.value in _TIGHTER[than.value]


def settle(judgement: Judgement, mode: PermissionMode, grants: Sequence[Grant]) -> Settlement:
    cell = _TABLE[mode.value][_COLUMNS.index(judgement.result)]
    settlement = _read_cell(cell, judgement)
    if settlement.action != "allow" and _is_grantable(judgement, mode) and _is_granted(judgement, grants):
        return Settlement("allow", "grant")
    return settlement


def _read_cell(cell: _Cell, judgement: Judgement) -> Settlement:
    match cell:
        case _Cell.RUN:
            return _run(judgement)
        case _Cell.RUN_READS_ELSE_DENY if judgement.only_reads:
            return _run(judgement)
        case _Cell.PEND_EDITS_ELSE_RUN if not judgement.changes_files:
            return _run(judgement)
        case _Cell.RUN_COVERABLE_ELSE_DENY if judgement.coverable:
            return _run(judgement)
        case _Cell.RUN_SAFE_ELSE_PEND if judgement.safe:
            return Settlement("allow", "classifier")
        case _Cell.PEND | _Cell.PEND_EDITS_ELSE_RUN | _Cell.RUN_SAFE_ELSE_PEND:
            why = judgement.why or "Changes to files need approval in this permission mode."
            return Settlement("pending", "mode", why)
    return _deny(judgement)


def _run(judgement: Judgement) -> Settlement:
    if judgement.result is PolicyResult.ALLOW:
        return Settlement("allow", "policy")
    return Settlement("allow", "mode")


def _deny(judgement: Judgement) -> Settlement:
    why = judgement.why or "The permission mode is read-only."
    if judgement.result in (PolicyResult.DENY, PolicyResult.BLOCK):
        return Settlement("deny", "policy", why)
    return Settlement("deny", "mode", why)


def _is_grantable(judgement: Judgement, mode: PermissionMode) -> bool:
    return judgement.result is not PolicyResult.BLOCK and (judgement.only_reads or mode is not PermissionMode.READ_ONLY)


def _is_granted(judgement: Judgement, grants: Sequence[Grant]) -> bool:
    if judgement.grants and all(needed in grants for needed in judgement.grants):
        return True
    readable = [grant.target for grant in grants if grant.kind is Kind.FILE_READ and grant.target.startswith("/")]
    reads = judgement.unapproved_reads
    return bool(reads) and all(scope.covers(readable, path) for path in reads)
