"""Tasks and their pending requests, for people."""

from typing import Any

from csa.cli.style import by_meaning, dollars, duration, paint, table
from csa.system.text import harmless, one_line, some


def task_table(tasks: list[dict[str, Any]]) -> str:
    if not tasks:
        return "No tasks."
    rows = [
        [t["task"], t["status"], t["mode"] or "-", duration(t["elapsed_s"]), dollars(t["cost_usd"]), doing(t)]
        for t in tasks
    ]
    return table(["TASK", "STATUS", "MODE", "TIME", "COST", "DETAIL"], rows)


def doing(task: dict[str, Any]) -> str:
    if task.get("pending"):
        return f"waits for permission: {task['pending'][0]['title']}"
    if activity := task.get("activity"):
        return f"{activity['detail']} ({duration(activity['age_s'])})"
    if task["status"] == "running":
        return "thinking"
    denials = f"{task['denials']} denied" if task["denials"] else ""
    return ": ".join(filter(None, (task["reason"], task["error"]))) or denials


def request_text(request: dict[str, Any]) -> str:
    """A command is shown whole, with its line breaks marked, so that none of it can pose as csa's own words."""
    subject = harmless(request["command"]).replace("\n", "\n    | ") if request["command"] else None
    title = f"{one_line(request['tool'])}: {subject}" if subject else one_line(request["title"])
    return f"{paint(title, 'bold')}\n  {one_line(request['why'])}"


def pending_text(pending: list[dict[str, Any]]) -> list[str]:
    return [
        f"\n{request['task']} asks: {request_text(request)}\n  {one_line(request['respond'])}" for request in pending
    ]


def foreign_text(report: dict[str, Any]) -> list[str]:
    if "foreign" not in report:
        return []
    names = some([run["task"] for run in report["foreign"]], report["foreign_total"])
    return [paint(f"Left alone, as another program's runs: {names}", "dim")]


def status_text(report: dict[str, Any], *, detailed: bool) -> str:
    tasks = report["tasks"]
    lines = [f"{ending['task']} ended: {by_meaning(ending['to'])}" for ending in report["transitions"]]
    lines += [*([""] if lines else []), task_table(tasks)]
    if report["total"] > len(tasks):
        lines.append(paint(f"{report['total'] - len(tasks)} more in `csa list`", "dim"))
    lines += foreign_text(report)
    if detailed:
        notes = [
            *(("Warning", text) for text in tasks[0]["warnings"]),
            ("Error", tasks[0]["error"]),
            ("Next", tasks[0]["hint"]),
        ]
        lines += [f"\n{label}: {one_line(text)}" for label, text in notes if text]
    return "\n".join([*lines, *pending_text(report["pending"])])
