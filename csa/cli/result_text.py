"""A task's result, for people: in full for `result`, and as the short summary that `delegate` ends with.

What csa saw comes before the worker's own account, which may claim otherwise.
"""

import json
from typing import Any

from csa.cli.status_text import doing
from csa.cli.style import by_meaning, dollars, duration, paint, wrapped
from csa.evidence.summary import evidence_line
from csa.hints import denier
from csa.store.layout import VERIFY_LOG
from csa.system.text import clip, count, harmless, one_line
from csa.types.findings import findings_of, verdict_of
from csa.types.record import Record
from csa.types.task import Evidence, Held

# What `describe_result` returns.
Result = dict[str, Any]
# A path's added and removed lines.
LineCounts = dict[str, tuple[int, int]]

# A lead agent reads the summary, and pays for every byte. The worker's own answer comes on top.
SUMMARY_BYTES = 1900
REVIEW_LISTS = (("Checked", "verification"), ("Risks", "risks"))
LABEL_WIDTH = 9
MAX_DENIALS_SHOWN = 5
_WHY_HELD = {
    Held.CONFLICT: "it conflicts with your tree",
    Held.VERIFY_FAILED: "verify fails once it is merged with your tree",
    Held.OTHER_BRANCH: "you are on another branch",
    Held.GIT_BUSY: "git is in the middle of a merge, a rebase or the like",
    Held.UNTRUSTED_VERIFY: "the repository's verify command is not trusted, and did not run",
}


class Fact(Record):
    """One labelled entry. `text` may have several lines, and has not been made printable."""

    label: str
    text: str
    colour: str | None = None


class Room(Record):
    """How long a text may be, and how many entries a list may have."""

    characters: int
    entries: int


ALL = Room(2000, 20)
# Tried in turn, until the summary is short enough.
_SUMMARY_ROOMS = (Room(500, 8), Room(300, 5), Room(150, 3), Room(80, 1), Room(30, 1))


def plain(result: Result) -> str:
    """The whole result."""
    facts = facts_of(result, counts_of(result), ALL)
    if result["verify"] and not result["verify"]["ok"]:
        facts.append(Fact("log", f"{result['attempt_dir']}/{VERIFY_LOG}"))
    blocks = [_head(result, facts + outcome_facts(result)), _answer(result)]
    review = result["review"]
    if verdict_of(review) and (findings_of(review) or any(items_of(review, key) for _, key in REVIEW_LISTS)):
        blocks.append(_review(review, "The reviewer's verdict"))
    return _joined([*blocks, _next(result["hint"])])


def summary(result: Result) -> str:
    """The result in under `SUMMARY_BYTES`, beside the worker's own answer."""
    counts = counts_of(result)
    whole = facts_of(result, counts, ALL)
    _add_findings(whole, result["review"], ALL)
    more = f"`csa result --task {result['task']}` shows the rest."
    for room in _SUMMARY_ROOMS:
        facts = facts_of(result, counts, room)
        _add_findings(facts, result["review"], room)
        hint = result["hint"]
        if facts != whole:
            hint = f"{hint or ''} {more}".strip()
        if len(_joined([_head(result, facts), _next(hint)]).encode()) <= SUMMARY_BYTES:
            break
    else:
        # A hint holds commands, so it is shown whole or not at all.
        hint = more
    return _joined([_head(result, facts + outcome_facts(result)), _answer(result), _next(hint)])


def counts_of(result: Result) -> LineCounts:
    if not result["changed"]:
        return {}
    from csa.tasks.line_counts import line_counts

    return line_counts(result["attempt_dir"])


def facts_of(result: Result, counts: LineCounts, room: Room) -> list[Fact]:
    """What csa itself saw."""
    facts = []
    if result["error"] and not _is_told_elsewhere(result):
        lines = filter(str.strip, clip(result["error"], room.characters).split("\n"))
        facts.append(Fact("error", "\n".join(lines), "red"))
    for warning in _first(result["warnings"], room):
        facts.append(Fact("warning", one_line(warning), "yellow"))
    if result["denials"]:
        denials = result["denial_details"][: min(room.entries, MAX_DENIALS_SHOWN)]
        reasons = [one_line(clip(_denial(denial), room.characters)) for denial in denials]
        facts.append(Fact("denied", "\n".join([count(result["denials"], "tool call"), *reasons]), "yellow"))
    for refusal in _first([refusal["text"] for refusal in result["refused"]], room):
        facts.append(Fact("refused", one_line(refusal), "yellow"))
    if result["status"] == "running":
        return [*facts, Fact(result["phase"], one_line(doing(result)), "cyan")]
    if (result["mode"] == "write" and result["has_worker"]) or result["changed"]:
        facts.append(Fact("changed", _changes(result, counts, room)))
    facts += _verify_facts(result, room)
    if result["evidence"] and (line := evidence_line(Evidence.from_json(result["evidence"]))):
        facts.append(Fact("evidence", one_line(clip(line, room.characters))))
    if verdict_of(result["review"]):
        facts.append(_review_fact(result))
    return facts + _landing_facts(result)


def outcome_facts(result: Result) -> list[Fact]:
    """What a delegated worker says that it did and left."""
    output = result["structured_output"]
    if not is_outcome(output):
        return []
    facts = [Fact("worker", f"{output['outcome']}: {output['summary']}".strip())]
    if left := items_of(output, "left"):
        facts.append(Fact("left", "\n".join(f"- {item}" for item in left)))
    return facts


def is_outcome(output: object) -> bool:
    return isinstance(output, dict) and output.keys() == {"outcome", "summary", "left"}


def deliverable(result: Result) -> str:
    """The worker's answer as text, unless it is an outcome, which has its place among the facts."""
    output = result["structured_output"]
    if output is None:
        return str(result["result"] or "")
    if is_outcome(output):
        return ""
    return json.dumps(output, indent=2, ensure_ascii=False)


def place_of(finding: dict[str, object]) -> str:
    """A finding's `file:line`, if it has one."""
    if not finding.get("file"):
        return ""
    place = str(finding["file"])
    if finding.get("line"):
        place += f":{finding['line']}"
    if finding.get("located") is False:
        place += " (not found)"
    return place


def id_of(finding: dict[str, object]) -> str:
    """A finding under a schema of the caller's may have none."""
    if "id" not in finding:
        return ""
    return f"({finding['id']})"


def items_of(output: Any, key: str) -> list[str]:
    """A list in a worker's structured output, which under a schema of the caller's may be anything."""
    if not isinstance(output.get(key), list):
        return []
    return [str(item) for item in output[key]]


def earlier_findings(review: Any) -> list[tuple[str, str]]:
    """What `review --again` says of each earlier finding, and its title. Those that still stand come first."""
    standing, fixed = [], []
    for item in _objects_in(review, "earlier_findings"):
        if item.get("stands") is False:
            fixed.append(("fixed", str(item.get("title"))))
        else:
            standing.append(("still stands", str(item.get("title"))))
    dismissed = [("dismissed", str(item.get("title"))) for item in _objects_in(review, "dismissed_findings")]
    return standing + fixed + dismissed


def _objects_in(output: Any, key: str) -> list[dict[str, object]]:
    if not isinstance(output.get(key), list):
        return []
    return [item for item in output[key] if isinstance(item, dict)]


def _is_told_elsewhere(result: Result) -> bool:
    """Whether the error only repeats the worker's outcome or the reviewer's findings."""
    if result["reason"] == "not_done":
        return is_outcome(result["structured_output"])
    return result["reason"] == "review_rejected" and bool(findings_of(result["review"]))


def _first(texts: list[str], room: Room, total: int | None = None) -> list[str]:
    """As many texts as there is room for, and then a count of the rest."""
    shown = [clip(text, room.characters) for text in texts[: room.entries]]
    if rest := (total or len(texts)) - len(shown):
        shown.append(f"and {rest} more")
    return shown


def _changes(result: Result, counts: LineCounts, room: Room) -> str:
    when = ""
    if result["attempt"] > 1:
        when = f" in attempt {result['attempt']}"
    if not result["changed"]:
        return f"nothing{when}"
    total = count(result["changed_total"], "file") + when
    if counts:
        total += f", +{sum(added for added, _ in counts.values())} -{sum(removed for _, removed in counts.values())}"
    rows = []
    for path in result["changed"]:
        row = one_line(path)
        if path in counts and result["changed_total"] > 1:
            row += "  +{} -{}".format(*counts[path])
        rows.append(row)
    return "\n".join([total, *_first(rows, room, result["changed_total"])])


def _verify_facts(result: Result, room: Room) -> list[Fact]:
    verify = result["verify"]
    if verify is None:
        if result["delegated"] and result["has_changes"]:
            return [Fact("verify", "not run", "yellow")]
        return []
    command = one_line(clip(verify["command"], room.characters))
    if verify["ok"]:
        return [Fact("verify", f"passed: {command}", "green")]
    return [Fact("verify", f"failed: {command}", "red")]


def _denial(denial: dict[str, Any]) -> str:
    who = denier(denial["by"])
    if who == "csa":
        return f"{denial['tool']}: {denial['hint']}"
    return f"{denial['tool']}, by {who[0].lower()}{who[1:]}: {denial['hint']}"


def _landing_facts(result: Result) -> list[Fact]:
    landing = result["landing"] or {}
    if result["applied"]:
        if landing.get("held") or not landing.get("moved"):
            return [Fact("applied", "yes", "green")]
        if landing["verified"]:
            return [Fact("applied", "yes, merged with your newer changes and verified there", "green")]
        return [Fact("applied", "yes, merged with your newer changes but not verified there", "yellow")]
    if landing.get("held"):
        return [Fact("applied", f"no, held back: {_WHY_HELD[landing['held']]}", "yellow")]
    if result["branch"] and result["has_changes"]:
        return [Fact("applied", "no, the work is in its worktree", "yellow")]
    return []


def _review_fact(result: Result) -> Fact:
    review = result["review"]
    text = f"{result['reviewer']}: {verdict_of(review)}, {count(len(findings_of(review)), 'finding')}"
    if result["status"] == "complete":
        return Fact("review", text, "green")
    if result["reason"] in ("verify_failed", "not_done", "no_changes"):
        text += ", in an earlier round"
    return Fact("review", text, "red")


def _add_findings(facts: list[Fact], review: object, room: Room) -> None:
    """Puts a line for each of the reviewer's findings under its verdict."""
    lines = []
    for finding in findings_of(review):
        parts = (finding.get("severity"), place_of(finding), finding.get("title"))
        lines.append(one_line("  ".join(str(part) for part in parts if part)))
    for fact in facts:
        if fact.label == "review":
            fact.text = "\n".join([fact.text, *_first(lines, room)])


def _head(result: Result, facts: list[Fact]) -> str:
    """The line with the status, and the facts under it."""
    figures = []
    if result["reason"]:
        figures.append(result["reason"])
    if (result["rounds"] or 0) > 1:
        figures.append(count(result["rounds"], "round"))
    figures.append(duration(result["elapsed_s"]))
    if result["num_turns"]:
        figures.append(count(result["num_turns"], "turn"))
    if result["cost_usd"] is not None:
        figures.append(dollars(result["cost_usd"]))
    name, status = one_line(result["task"]), result["status"]
    details = one_line(f"({', '.join(figures)})")
    gap = " "
    if "\n" in wrapped(f"{name}: {status} {details}"):
        gap = "\n  "
    lines = [f"{paint(name, 'bold')}: {by_meaning(status)}{gap}{paint(wrapped(details, 2), 'dim')}"]
    for fact in facts:
        label = paint(fact.label.ljust(LABEL_WIDTH), fact.colour)
        lines.append(f"  {label}{wrapped(harmless(fact.text), 2 + LABEL_WIDTH)}")
    return "\n".join(lines)


def _answer(result: Result) -> str:
    if verdict_of(result["structured_output"]):
        return _review(result["structured_output"], "Verdict")
    return harmless(deliverable(result)).strip()


def _review(review: Any, heading: str) -> str:
    findings = findings_of(review)
    blocks = [f"{heading}: {by_meaning(one_line(str(review['verdict'])))}, {count(len(findings), 'finding')}"]
    if earlier := earlier_findings(review):
        lines = [f"  {by_meaning(state.ljust(14))}{wrapped(one_line(title), 16)}" for state, title in earlier]
        blocks.append("\n".join(["Earlier findings:", *lines]))
    blocks += map(_finding, findings)
    for title, key in REVIEW_LISTS:
        if items := items_of(review, key):
            blocks.append("\n".join([f"{title}:", *(f"  - {wrapped(harmless(item), 4)}" for item in items)]))
    return _joined(blocks)


def _finding(finding: dict[str, object]) -> str:
    severity = by_meaning(one_line(str(finding.get("severity"))).ljust(LABEL_WIDTH - 1))
    title = one_line(f"{place_of(finding)}  {finding.get('title')}  {id_of(finding)}".strip())
    lines = [f"{severity} {paint(wrapped(title, LABEL_WIDTH), 'bold')}"]
    for lead, key in (("", "evidence"), ("Fix: ", "recommendation")):
        if finding.get(key):
            lines.append(" " * LABEL_WIDTH + wrapped(harmless(f"{lead}{finding[key]}"), LABEL_WIDTH))
    return "\n".join(lines)


def _next(hint: str | None) -> str:
    if not hint:
        return ""
    return wrapped(f"Next: {one_line(hint)}")


def _joined(blocks: list[str]) -> str:
    return "\n\n".join(filter(None, blocks))
