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
    """`why` is a sentence for a call that is denied or has to wait, also where policy alone would allow it."""

    action: Literal["allow", "deny", "pending"]
    by: Literal["policy", "mode", "classifier", "grant"]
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
    settlement = _read_cell(_TABLE[mode.value][_COLUMNS.index(judgement.result)], judgement)
    if settlement.action != "allow" and _is_grantable(judgement, mode) and _is_granted(judgement, grants):
        return Settlement("allow", "grant")
    return settlement


def _read_cell(cell: _Cell, judgement: Judgement) -> Settlement:
    forbidden = judgement.result in (PolicyResult.DENY, PolicyResult.BLOCK)
    run = Settlement("allow", "policy" if judgement.result is PolicyResult.ALLOW else "mode")
    pend = Settlement("pending", "mode", judgement.why or "Changes to files need approval in this permission mode.")
    deny = Settlement("deny", "policy" if forbidden else "mode", judgement.why or "The permission mode is read-only.")
    return {
        _Cell.RUN: run,
        _Cell.PEND: pend,
        _Cell.DENY: deny,
        _Cell.RUN_READS_ELSE_DENY: run if judgement.only_reads else deny,
        _Cell.PEND_EDITS_ELSE_RUN: pend if judgement.changes_files else run,
        _Cell.RUN_SAFE_ELSE_PEND: Settlement("allow", "classifier") if judgement.safe else pend,
        _Cell.RUN_COVERABLE_ELSE_DENY: run if judgement.coverable else deny,
    }[cell]


def _is_grantable(judgement: Judgement, mode: PermissionMode) -> bool:
    return judgement.result is not PolicyResult.BLOCK and (judgement.only_reads or mode is not PermissionMode.READ_ONLY)


def _is_granted(judgement: Judgement, grants: Sequence[Grant]) -> bool:
    if judgement.grants and all(needed in grants for needed in judgement.grants):
        return True
    readable = [grant.target for grant in grants if grant.kind is Kind.FILE_READ and grant.target.startswith("/")]
    reads = judgement.unapproved_reads
    return bool(reads) and all(scope.covers(readable, path) for path in reads)
