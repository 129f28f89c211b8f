"""What a session hands back."""

from dataclasses import dataclass, field
from typing import Any

from csa.store.records import ChangesFile, load_changes
from csa.tasks.describe import describe_result
from csa.tasks.reconcile import TaskState
from csa.types.permission import PermissionRequest

EVENT_TYPES = ("permission.requested", "permission.resolved", "message", "tool", "finished")


@dataclass(frozen=True)
class Result:
    """How an attempt ended. Only the status `complete` is success. `record` is what `csa result --json` prints."""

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
    record: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Event:
    """`type` says which of the other fields are set."""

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
    changes = load_changes(state.attempt_folder) or ChangesFile(out_of_scope=record["out_of_scope"])
    same = ("task", "status", "reason", "error", "hint", "structured_output", "denials", "cost_usd")
    whole: dict[str, Any] = {"changed": changes.changed, "out_of_scope": changes.out_of_scope}
    return Result(**{name: record[name] for name in same}, **whole, text=record["result"], record=record)


def permission_event(entry: dict[str, Any]) -> Event:
    details = {name: entry.get(name) for name in ("policy", "rule", "mode", "behavior", "by")}
    request = PermissionRequest.from_json(entry.get("request"))
    return Event(str(entry.get("event")), request, **details, text=entry.get("message"))
