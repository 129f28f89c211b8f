"""A task's record, cut down to what the lead needs for its next step."""

import json
from typing import Any

from csa.evidence.summary import evidence_line
from csa.mcp.wording import reworded, worded
from csa.system.text import clip
from csa.tasks.describe import describe, describe_pending, describe_result, next_steps, warnings_of
from csa.tasks.reconcile import TaskState
from csa.types.findings import findings_of, verdict_of
from csa.types.task import Evidence

MAX_RECORD_BYTES = 1500
# Codex cuts the middle out of a tool's output at about 48,000 characters.
MAX_RESULT_BYTES = 31_500
# For each list of paths, so that they cannot crowd out the hint.
MAX_PATHS_BYTES = 300
MAX_TITLE = 50
# Shown only where they say something.
_IF_SET = ("reason", "error", "hint", "warnings", "refused", "denials", "resets_at", "queued", "phase", "cost_usd")
# Cut, these would mislead or be of no use.
_NEVER_CUT = ("task", "status", "reason", "id", "full_output", "hint")
MAX_NEVER_CUT_BYTES = 700

Data = dict[str, Any]


def short_record(state: TaskState, warnings: list[str], max_bytes: int | None = None) -> Data:
    """`warnings` are the call's own. The worker's answer comes last, with whatever room `max_bytes` leaves."""
    full = describe_result(state)
    in_tools = {warning.text: worded(warning) for warning in warnings_of(state, applied=full["applied"])}
    full["warnings"] = [in_tools.get(text) or reworded(text) for text in (*warnings, *full["warnings"])]
    full["hint"] = _hint(state, applied=full["applied"])
    if state.task is not None:
        full["refused"] = list(map(worded, state.task.attempt.refused))
    record = {"task": full["task"], "status": full["status"]}
    for name in _IF_SET:
        if full.get(name):
            record[name] = full[name]
    if full["out_of_scope"]:
        record.update(out_of_scope=_first_paths(full["out_of_scope"]), out_of_scope_total=full["out_of_scope_total"])
    if pending := describe_pending(state):
        record["pending"] = list(map(_short_request, pending))
    if not state.active and (full["mode"] == "write" or full["changed"]):
        record.update(_work(full))
    answer = {}
    if full["structured_output"] is not None:
        answer["structured_output"] = full["structured_output"]
    elif full["result"]:
        answer["result"] = full["result"]
    marks = {"truncated": True, "full_output": state.attempt_folder}
    room = min(max_bytes or MAX_RESULT_BYTES, MAX_RESULT_BYTES)
    record_room = min(room, MAX_RECORD_BYTES)
    short_answer = fitted(answer, room - min(_size(record), record_room), marks)
    if "truncated" in short_answer:
        record.update(marks)
    return {**fitted(record, record_room, marks), **short_answer}


def listed_record(state: TaskState) -> Data:
    """Enough to tell a task from the others, and whether it needs anything."""
    full = describe(state)
    record = {"task": full["task"], "status": full["status"], "title": clip(full["title"] or "", MAX_TITLE)}
    for name in ("reason", "phase"):
        if full.get(name):
            record[name] = full[name]
    if full.get("pending"):
        record["pending"] = len(full["pending"])
    if full["has_changes"] and full["branch"]:
        record["applied"] = full["applied"]
    return record


def _hint(state: TaskState, *, applied: bool) -> str:
    if describe_pending(state):
        return "Put each pending request to the user, give the answer to `respond`, then call `wait`."
    if state.active:
        return "Call `wait` for its ending."
    return " ".join(map(worded, next_steps(state, applied=applied)))


def _short_request(request: Data) -> Data:
    short = {"id": request["id"], "tool": request["tool"], "why": request["why"]}
    if request["command"]:
        short["command"] = request["command"]
    else:
        short["title"] = request["title"]
    return short


def _work(full: Data) -> Data:
    """What csa saw of a task that writes."""
    work = {"rounds": full["rounds"], "applied": full["applied"]}
    work.update(changed=_first_paths(full["changed"]), changed_total=full["changed_total"])
    if full["attempt"] > 1:
        # `changed` is the latest attempt's, and may be empty for a task that has work to take.
        work.update(attempt=full["attempt"], has_changes=full["has_changes"])
    if verify := full["verify"]:
        # The end of a failure's output is in `error`.
        work["verify"] = {"ok": verify["ok"], "stale": verify["stale"]}
    if full["evidence"]:
        work["evidence"] = _evidence(Evidence.from_json(full["evidence"]))
    if full["landing"]:
        work["landing"] = full["landing"]
    if verdict := verdict_of(full["review"]):
        findings = []
        for finding in findings_of(full["review"]):
            findings.append({key: finding.get(key) for key in ("id", "severity", "title")})
        work["review"] = {"verdict": verdict, "findings": findings}
    return work


def _evidence(evidence: Evidence) -> Data:
    found = {
        "summary": evidence_line(evidence),
        "at_start": evidence.at_start,
        "without_change": evidence.without_change,
        "old_tests": evidence.old_tests,
        "tests_changed": _first_paths(evidence.tests_changed),
    }
    return {name: value for name, value in found.items() if value}


def _first_paths(paths: list[str]) -> list[str]:
    count = 1
    while count < len(paths) and _size(paths[: count + 1]) <= MAX_PATHS_BYTES:
        count += 1
    return paths[:count]


def fitted(data: Data, max_bytes: int, marks: Data) -> Data:
    """The data, or if that is too large, a copy with `marks` whose longest texts and lists are cut."""
    if _size(data) <= max_bytes:
        return data
    characters = max_bytes
    while characters >= 20:
        shorter = {**_cut(data, characters), **marks}
        if _size(shorter) <= max_bytes:
            return shorter
        characters = characters * 4 // 5
    # Only an object with a great many keys, or very little room, gets here.
    return {**{key: data[key] for key in _NEVER_CUT if key in data}, **marks}


def _cut(value: Any, characters: int) -> Any:
    if isinstance(value, str):
        return clip(value, characters)
    if isinstance(value, list):
        return [_cut(item, characters) for item in value[: max(1, characters // 20)]]
    if not isinstance(value, dict):
        return value
    shorter = {}
    for key, item in value.items():
        if key in _NEVER_CUT and _size(item) < MAX_NEVER_CUT_BYTES:
            shorter[key] = item
        elif key == "error" and isinstance(item, str) and len(item) > characters:
            # It begins with what failed, and ends with the last lines of that command's output.
            part = characters // 3
            shorter[key] = f"{item[:part]} ... {item[-2 * part :]}"
        elif key == "command" and isinstance(item, str) and len(item) > characters:
            # Nobody should be asked to approve a command whose end they cannot see.
            shorter.update(command=None, unseen="Too long to show. Read it whole with `csa permissions`.")
        else:
            shorter[key] = _cut(item, characters)
    return shorter


def _size(data: object) -> int:
    return len(json.dumps(data, ensure_ascii=False).encode(errors="replace"))
