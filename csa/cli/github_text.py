"""A task's result for GitHub: `--format markdown` for a job's summary or a comment, and `--format github` for
annotations. Neither lets the worker's text act as markup or as a workflow command.
"""

import os
import re
from collections import Counter
from typing import Any

from csa.cli.result_text import (
    ALL,
    REVIEW_LISTS,
    Result,
    counts_of,
    deliverable,
    earlier_findings,
    facts_of,
    id_of,
    items_of,
    outcome_facts,
    place_of,
)
from csa.system.text import clip, count, harmless, one_line
from csa.types.findings import findings_of, rank, verdict_of

# GitHub drops the whole of a step's summary if it is past 1 MiB.
MAX_MARKDOWN_BYTES = 1_000_000
# A step keeps its first ten annotations of each level, and the first 4,096 characters of each.
ANNOTATIONS_PER_LEVEL = 10
MAX_MESSAGE = 4096
MAX_TITLE = 255
MAX_RECOMMENDATION = 1000
# In the order of `SEVERITIES`.
_LEVELS = ("error", "error", "warning", "notice", "notice")
_MARKUP = re.compile(r"[\\`*_\[\]#|~!$]|^[-+=:]|(?<=\d)[.)](?= )|:(?=//)|(?<=www)\.")


def markdown(result: Result) -> str:
    review = _review_in(result)
    heading = f"## csa {result['task']}: {result['status']}"
    if verdict_of(review):
        heading += f", {_inert(verdict_of(review))}"
    facts = []
    for fact in (*facts_of(result, counts_of(result), ALL), *outcome_facts(result)):
        first, *rest = fact.text.split("\n")
        facts.append(f"- **{fact.label}**: {_inert(first)}")
        facts += [f"  - {_inert(line.removeprefix('- '))}" for line in rest if line.strip()]
    blocks = [heading, "\n".join(facts)]
    if not verdict_of(result["structured_output"]):
        blocks.append(_fenced(deliverable(result)))
    if verdict_of(review):
        blocks += _review_blocks(review)
    return "\n\n".join(filter(None, blocks))


def annotations(result: Result, subdir: str) -> str:
    """One for each finding, worst first, and a last one for the task. That one names the findings that had no room."""
    review = _review_in(result)
    findings = findings_of(review)
    last_level, last_message = _ending(result, review)
    used = Counter([last_level])
    lines, left_out = [], []
    for finding in findings:
        level = _LEVELS[rank(finding.get("severity"))]
        used[level] += 1
        if used[level] <= ANNOTATIONS_PER_LEVEL:
            lines.append(_annotation(level, finding, subdir))
        else:
            left_out.append(f"{place_of(finding)} {_title(finding)}".strip())
    if left_out:
        last_message += f"\n{len(left_out)} of the findings are past GitHub's limit on annotations:\n"
        last_message += "\n".join(left_out)
    lines.append(_command(last_level, {"title": f"csa {result['task']}"}, last_message))
    return "\n".join(lines)


def _review_in(result: Result) -> Any:
    """The review that the task gave, or else the one that it was given."""
    if verdict_of(result["structured_output"]):
        return result["structured_output"]
    return result["review"]


def _review_blocks(review: Any) -> list[str]:
    blocks = []
    for finding in findings_of(review):
        blocks.append(f"### {_inert(finding.get('severity'))}: {_inert(finding.get('title'))}")
        blocks.append(f"{_code(place_of(finding))} {_inert(id_of(finding))}".strip())
        blocks.append(_inert(finding.get("evidence") or ""))
        if finding.get("recommendation"):
            blocks.append(f"**Fix:** {_inert(finding['recommendation'])}")
    if not blocks:
        blocks.append("No findings.")
    if earlier := earlier_findings(review):
        blocks += ["### Earlier findings", "\n".join(f"- **{state}**: {_inert(title)}" for state, title in earlier)]
    for heading, key in REVIEW_LISTS:
        if items := items_of(review, key):
            blocks += [f"### {heading}", "\n".join(f"- {_inert(item)}" for item in items)]
    return blocks


def _inert(text: object) -> str:
    """Worker text that makes no link, image, tag, heading, mention or workflow command."""
    flat = one_line(" ".join(str(text).split()))
    escaped = _MARKUP.sub(r"\\\g<0>", flat)
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("@", "@&#8203;")


def _ticks(text: str, least: int) -> str:
    """A run of backticks that is longer than any in the text."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(least, longest + 1)


def _code(text: str) -> str:
    if not text:
        return ""
    ticks = _ticks(text, 1)
    if "`" in text:
        text = f" {text} "
    return f"{ticks}{_without_commands(one_line(text))}{ticks}"


def _fenced(text: str) -> str:
    if not text:
        return ""
    ticks = _ticks(text, 3)
    return f"{ticks}\n{_without_commands(harmless(text))}\n{ticks}"


def _without_commands(text: str) -> str:
    """In a workflow's log, `::` at the start of a line and `##[` anywhere begin a command, even inside code."""
    text = re.sub(r"^([^\S\n]*):(?=:)", "\\1:\u200b", text, flags=re.MULTILINE)
    return text.replace("##[", "##\u200b[")


def _ending(result: Result, review: object) -> tuple[str, str]:
    """The level and the message of the annotation for the task itself."""
    if result["status"] != "complete":
        return "error", ": ".join(filter(None, (result["status"], result["error"])))
    if verdict_of(review):
        return "notice", f"{verdict_of(review)}, {count(len(findings_of(review)), 'finding')}"
    return "notice", "complete"


def _title(finding: dict[str, object]) -> str:
    return clip(f"{finding.get('severity')}: {finding.get('title')}", MAX_TITLE)


def _annotation(level: str, finding: dict[str, object], subdir: str) -> str:
    properties: dict[str, object] = {}
    parts = []
    if finding.get("file") and finding.get("located") is not False:
        properties["file"] = os.path.normpath(os.path.join(subdir, str(finding["file"])))
        properties["line"] = finding.get("line")
    else:
        parts.append(clip(place_of(finding), MAX_TITLE))
    properties["title"] = _title(finding)
    # Long evidence must not push the fix past the end.
    parts.append(clip(str(finding.get("evidence") or ""), MAX_MESSAGE - MAX_RECOMMENDATION - MAX_TITLE - 2))
    parts.append(str(finding.get("recommendation") or ""))
    return _command(level, properties, "\n".join(filter(None, parts)) or _title(finding))


def _command(level: str, properties: dict[str, object], message: str) -> str:
    pairs = []
    for name, value in properties.items():
        if value:
            pairs.append(f"{name}={_escaped(str(value)).replace(':', '%3A').replace(',', '%2C')}")
    return f"::{level} {','.join(pairs)}::{_escaped(clip(harmless(message), MAX_MESSAGE))}"


def _escaped(text: str) -> str:
    return harmless(text).replace("%", "%25").replace("\n", "%0A")
