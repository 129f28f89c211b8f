"""Tables of tasks, for people: the text of `status` and `list`."""

from typing import Any

from csa.cli.style import by_meaning, dollars, duration, paint, table, wrapped
from csa.system.text import clip, count, one_line, some

Description = dict[str, Any]
MAX_NOTE = 200
# What a task needs from the person, most urgent first.
_NEEDS = ("asking", "failed", "not applied", "running", None)
# What a running task is doing when no call is under way.
_DOING_IN_PHASE = {
    "queued": "waiting for its turn",
    "setup": "getting ready",
    "verify": "checking the tree",
    "evidence": "finding out what the result proves",
    "land": "bringing the work into your tree",
    "limit": "waiting for a usage limit to lift",
}


def task_table(tasks: list[Description]) -> str:
    if not tasks:
        return "No tasks."
    rows = []
    for task in tasks:
        figures = [duration(task["elapsed_s"]), dollars(task["cost_usd"])]
        rows.append([task["task"], task["status"], _work(task), *figures, task["title"] or ""])
    notes = [clip(_note(task), MAX_NOTE) for task in tasks]
    return table(["TASK", "STATUS", "WORK", "TIME", "COST", "FOR"], rows, notes)


def list_text(report: dict[str, Any]) -> str:
    tasks = sorted(report["tasks"], key=_urgency)
    lines = [task_table(tasks), *_foreign_lines(report)]
    if tasks:
        lines.append(f"\n{wrapped(_totals(report))}")
    return "\n".join(lines)


def status_text(report: dict[str, Any], *, detailed: bool) -> str:
    """`detailed` adds each task's warnings, error and hint."""
    tasks = report["tasks"]
    lines = [f"{ending['task']} ended: {by_meaning(ending['to'])}" for ending in report["transitions"]]
    if lines:
        lines.append("")
    lines.append(task_table(tasks))
    if report["total"] > len(tasks):
        lines.append(paint(f"{report['total'] - len(tasks)} more in `csa list`", "dim"))
    lines += _foreign_lines(report)
    if detailed:
        for task in tasks:
            lines += _details(task, named=len(tasks) > 1)
    return "\n".join(lines)


def _details(task: Description, *, named: bool) -> list[str]:
    notes = [("Warning", warning) for warning in task["warnings"]]
    notes += [("Error", task["error"]), ("Next", task["hint"])]
    whose = f" ({task['task']})" if named else ""
    return ["\n" + wrapped(one_line(f"{label}{whose}: {text}")) for label, text in notes if text]


def doing(task: Description) -> str:
    """What a running task is busy with."""
    if task["pending"]:
        return f"waits for permission: {task['pending'][0]['title']}"
    if activity := task["activity"]:
        return f"{activity['detail']} ({duration(activity['age_s'])})"
    if task["phase"] == "limit" and task["resets_at"]:
        return f"waiting until {task['resets_at']} for a usage limit to lift"
    return _DOING_IN_PHASE.get(task["phase"], "thinking")


def is_unapplied(task: Description) -> bool:
    """Whether the task has ended with work that is only in its worktree."""
    return bool(task["branch"] and task["has_changes"] and not task["applied"] and task["status"] != "running")


def _work(task: Description) -> str:
    """Where the task's work is."""
    if task["mode"] == "review":
        return "review"
    if task["mode"] is None or task["status"] == "running":
        return "-"
    if task["applied"]:
        return "applied"
    if is_unapplied(task):
        return "not applied"
    if task["has_changes"]:
        return "in place"
    return "no change"


def _note(task: Description) -> str:
    if task["status"] == "running" and task["pending"]:
        return doing(task)
    if task["status"] == "running":
        return f"{task['phase']}: {doing(task)}"
    if task["reason"] or task["error"]:
        problem = ": ".join(filter(None, (task["reason"], task["error"])))
        return " ".join(problem.split())
    if task["denials"]:
        return f"{count(task['denials'], 'call')} denied"
    return ""


def _need(task: Description) -> str | None:
    if task.get("pending"):
        return "asking"
    if task["status"] == "running":
        return "running"
    if task["status"] not in ("complete", "cancelled") and not task["applied"]:
        return "failed"
    if is_unapplied(task):
        return "not applied"
    return None


def _urgency(task: Description) -> int:
    return _NEEDS.index(_need(task))


def _totals(report: dict[str, Any]) -> str:
    totals = report["totals"]
    line = f"{count(totals['tasks'], 'task')}, {dollars(totals['cost_usd'])}"
    needs = [_need(task) for task in report["tasks"]]
    counted = [f"{needs.count(need)} {need}" for need in _NEEDS if need and need in needs]
    if counted:
        line += f": {', '.join(counted)}"
    return line


def _foreign_lines(report: dict[str, Any]) -> list[str]:
    if "foreign" not in report:
        return []
    names = some([run["task"] for run in report["foreign"]], report["foreign_total"])
    return [paint(wrapped(one_line(f"Left alone, as another program's runs: {names}")), "dim")]
