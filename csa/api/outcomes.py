"""What a session hands back: results and events."""

from dataclasses import dataclass, field
from typing import Any

from csa.store.records import ChangesFile, load_changes
from csa.tasks.describe import describe_result
from csa.tasks.reconcile import TaskState
from csa.types.permission import PermissionRequest

EVENT_TYPES = ("permission.requested", "permission.resolved", "message", "tool", "finished")


@dataclass(frozen=True)
class Result:
    """How an attempt ended. Only the status `complete` is success."""

    task: str
    status: str
    reason: str | None
    error: str | None
    hint: str | None
    text: str | None
    structured_output: Any
    changed: list[str]
    out_of_scope: list[str]
    denials: int
    cost_usd: float | None
    # What `csa result --json` prints.
    record: dict[str, Any] = field(repr=False)
    rounds: int = 0
    # The last `--verify`, and the last reviewer's structured output.
    verify: dict[str, Any] | None = None
    review: Any = None
    applied: bool = False
    # These are as in the record.
    landing: dict[str, Any] | None = None
    evidence: dict[str, Any] | None = None
    refused: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Event:
    """Something that happened in a task. `type` says which of the other fields are set."""

    type: str
    request: PermissionRequest | None = None
    policy: str | None = None
    rule: str | None = None
    mode: str | None = None
    behavior: str | None = None
    by: str | None = None
    text: str | None = None
    result: Result | None = None


def result_of(state: TaskState) -> Result:
    record = describe_result(state)
    # The record's lists of paths are cut, and these are whole.
    changes = load_changes(state.attempt_folder) or ChangesFile(out_of_scope=record["out_of_scope"])
    return result_from(record, changes)


def result_from(record: dict[str, Any], changes: ChangesFile) -> Result:
    return Result(
        task=record["task"] or "",
        status=record["status"],
        reason=record["reason"],
        error=record["error"],
        hint=record["hint"],
        text=record["result"],
        structured_output=record["structured_output"],
        changed=changes.changed,
        out_of_scope=changes.out_of_scope,
        denials=record["denials"],
        cost_usd=record["cost_usd"],
        record=record,
        rounds=record["rounds"] or 0,
        verify=record["verify"],
        review=record["review"],
        applied=bool(record["applied"]),
        landing=record["landing"],
        evidence=record["evidence"],
        refused=record["refused"],
        warnings=record["warnings"],
    )


def permission_event(entry: dict[str, Any]) -> Event:
    """The event for a line of the permissions log."""
    return Event(
        type=str(entry.get("event")),
        request=PermissionRequest.from_json(entry.get("request")),
        policy=entry.get("policy"),
        rule=entry.get("rule"),
        mode=entry.get("mode"),
        behavior=entry.get("behavior"),
        by=entry.get("by"),
        text=entry.get("message"),
    )
