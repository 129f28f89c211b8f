"""A task's result, for people, for a comment, and for a GitHub workflow."""

import json
import os
import re
import textwrap
from argparse import Namespace
from typing import Any

from csa.cli.output import show_json, show_text
from csa.cli.style import by_meaning, dollars, duration, paint, terminal_columns
from csa.store.records import ENDING, mark_reported
from csa.system.text import count, harmless, one_line, some
from csa.tasks.describe import describe_result
from csa.tasks.reconcile import TaskState
from csa.types.findings import findings_of, rank, verdict_of

Result = dict[str, Any]
REVIEW_LISTS = (("Checked", "verification"), ("Risks", "risks"))


def show_result(state: TaskState, arguments: Namespace, *, as_json: bool) -> None:
    result = describe_result(state)
    form, rest = getattr(arguments, "format", None), f"{state.attempt_folder}/result.json"
    if as_json:
        show_json(result, arguments.max_bytes, rest)
    elif form == "github":
        show_text(annotations(result, state.task.subdir if state.task else "."), arguments.max_bytes, rest)
    else:
        show_text(markdown(result) if form else plain(result), arguments.max_bytes, rest)
    if state.final:
        mark_reported(state.attempt_folder, ENDING)


def _facts(result: Result) -> list[tuple[str, str]]:
    """What csa saw, which leads the worker's own account."""
    facts = [("error", result["error"]), *(("warning", warning) for warning in result["warnings"])]
    if result["denials"]:
        facts.append(("denied", count(result["denials"], "tool call")))
        facts += [("", f"{denial['tool']}: {denial['hint']}") for denial in result["denial_details"][:5]]
    if result["status"] != "running" and (result["mode"] == "write" or result["changed"]):
        facts.append(("changed", some(result["changed"], result["changed_total"], limit=20) or "nothing"))
    if verify := result["verify"]:
        facts.append(("verify", f"{'passed' if verify['ok'] else 'failed'}: {verify['command']}"))
    return [(label, text) for label, text in facts if text]


def _place(finding: dict[str, object]) -> str:
    place = ":".join(str(finding[key]) for key in ("file", "line") if finding.get(key)) if finding.get("file") else ""
    return f"{place} (not found)" if place and finding.get("located") is False else place


def _items(output: Any, key: str) -> list[str]:
    return [str(item) for item in output[key]] if isinstance(output.get(key), list) else []


def _deliverable(result: Result) -> str:
    output = result["structured_output"]
    return result["result"] or "" if output is None else json.dumps(output, indent=2, ensure_ascii=False)


def plain(result: Result) -> str:
    turns = [count(result["num_turns"], "turn")] if result["num_turns"] else []
    cost = [] if result["cost_usd"] is None else [dollars(result["cost_usd"])]
    figures = ", ".join(
        [*filter(None, [one_line(result["reason"] or "")]), duration(result["elapsed_s"]), *turns, *cost]
    )
    lines = [f"{paint(result['task'], 'bold')}: {by_meaning(result['status'])} {paint(f'({figures})', 'dim')}"]
    lines += [f"  {label:8} {one_line(text)}" for label, text in _facts(result)]
    output = result["structured_output"]
    body = _plain_review(output) if verdict_of(output) else harmless(_deliverable(result)).strip()
    # A complete task's hint says to read this very result, unless it has more to say.
    is_news = result["hint"] and not result["hint"].startswith("Read `csa result")
    return "\n\n".join(filter(None, ("\n".join(lines), body, f"Next: {one_line(result['hint'])}" if is_news else "")))


def _plain_review(output: Any) -> str:
    findings = findings_of(output)
    blocks = [f"Verdict: {by_meaning(one_line(str(output['verdict'])))}, {count(len(findings), 'finding')}"]
    for finding in findings:
        severity = by_meaning(f"{one_line(str(finding.get('severity'))):8}")
        title = "  ".join(filter(None, (paint(one_line(_place(finding)), "bold"), one_line(str(finding.get("title"))))))
        fix = finding.get("recommendation") and f"Fix: {finding['recommendation']}"
        details = (_indented(str(text), " " * 9) for text in (finding.get("evidence"), fix) if text)
        blocks.append("\n".join([f"{severity} {title}", *details]))
    for heading, key in REVIEW_LISTS:
        if items := _items(output, key):
            blocks.append("\n".join([f"{heading}:", *(f"  - {_indented(item, ' ' * 4).lstrip()}" for item in items)]))
    return "\n\n".join(blocks)


def _indented(text: str, indent: str) -> str:
    width = min(terminal_columns(1) or 100, 100)
    lines = harmless(text).splitlines()
    wrapper = textwrap.TextWrapper(width, indent, indent, break_long_words=False)
    return "\n".join(map(wrapper.fill, lines))


def markdown(result: Result) -> str:
    output = result["structured_output"]
    verdict = verdict_of(output)
    blocks = [f"## csa {result['task']}: {result['status']}" + (f", {_inert(verdict)}" if verdict else "")]
    blocks.append("\n".join(f"- **{label}**: {_inert(text)}" for label, text in _facts(result) if label))
    if verdict is None:
        return "\n\n".join(filter(None, (*blocks, _fenced(_deliverable(result)))))
    for finding in findings_of(output):
        blocks += [f"### {_inert(finding.get('severity'))}: {_inert(finding.get('title'))}", _code(_place(finding))]
        blocks.append(_inert(finding.get("evidence") or ""))
        blocks.append(f"**Fix:** {_inert(finding['recommendation'])}" if finding.get("recommendation") else "")
    if not findings_of(output):
        blocks.append("No findings.")
    for heading, key in REVIEW_LISTS:
        if items := _items(output, key):
            blocks += [f"### {heading}", "\n".join(f"- {_inert(item)}" for item in items)]
    return "\n\n".join(filter(None, blocks))


def _inert(text: object) -> str:
    """Worker text that makes no link, image, tag, heading, mention or workflow command."""
    flat = one_line(" ".join(str(text).split()))
    escaped = re.sub(r"[\\`*_\[\]#|~!$]|^[-+=:]|(?<=\d)[.)](?= )|:(?=//)|(?<=www)\.", r"\\\g<0>", flat)
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("@", "@&#8203;")


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    padding = " " if "`" in text else ""
    return text and f"{_ticks(text, 1)}{padding}{one_line(text)}{padding}{_ticks(text, 1)}"


def _fenced(text: str) -> str:
    # In a workflow's log, a line that starts with `::` is a command, fenced or not.
    body = re.sub(r"^([^\S\n]*):(?=:)", "\\1:\u200b", harmless(text), flags=re.MULTILINE).replace("##[", "##\u200b[")
    return text and f"{_ticks(text, 3)}\n{body}\n{_ticks(text, 3)}"


def annotations(result: Result, subdir: str) -> str:
    output, name = result["structured_output"], f"csa {result['task']}"
    lines = []
    for finding in findings_of(output):
        level = ("error", "error", "warning", "notice", "notice")[rank(finding.get("severity"))]
        where: dict[str, object] = {}
        body = [finding.get("evidence"), finding.get("recommendation")]
        if finding.get("file") and finding.get("located") is not False:
            where = {"file": os.path.normpath(os.path.join(subdir, str(finding["file"]))), "line": finding.get("line")}
        else:
            body.insert(0, _place(finding))
        title = f"{finding.get('severity')}: {finding.get('title')}"
        lines.append(_command(level, {**where, "title": title}, "\n".join(str(part) for part in body if part) or title))
    if result["status"] == "complete":
        summary = f"{verdict_of(output)}, {count(len(lines), 'finding')}" if verdict_of(output) else "complete"
        return "\n".join([*lines, _command("notice", {"title": name}, summary)])
    problem = ": ".join(filter(None, (result["status"], result["error"])))
    return "\n".join([*lines, _command("error", {"title": name}, problem)])


def _command(level: str, properties: dict[str, object], message: str) -> str:
    def escaped(text: object) -> str:
        return harmless(str(text)).replace("%", "%25").replace("\n", "%0A")

    pairs = (f"{k}={escaped(v).replace(':', '%3A').replace(',', '%2C')}" for k, v in properties.items() if v)
    return f"::{level} {','.join(pairs)}::{escaped(message)}"
