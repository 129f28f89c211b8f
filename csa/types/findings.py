"""The shapes of a review and of a delegated task's outcome, and what can be read from a review."""

import os

from csa.scope import contains

Finding = dict[str, object]

SEVERITIES = ("critical", "high", "medium", "low", "info")
MAX_EVIDENCE_REMEMBERED = 300
_TEXTS = {"type": "array", "items": {"type": "string"}}
_FINDING = {
    "severity": {"type": "string", "enum": list(SEVERITIES)},
    "title": {"type": "string"},
    "file": {"type": ["string", "null"], "description": "Path relative to the working directory."},
    "line": {"type": ["integer", "null"], "description": "Line in the file as it is now."},
    "evidence": {"type": "string", "description": "What goes wrong, and for which input."},
    "recommendation": {"type": "string"},
}


def _object(properties: dict[str, object]) -> dict[str, object]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


_REVIEW: dict[str, object] = {
    "verdict": {"type": "string", "enum": ["approve", "request-changes", "inconclusive"]},
    "findings": {"type": "array", "items": _object(dict(_FINDING))},
    "verification": {**_TEXTS, "description": "What you checked, and how."},
    "risks": {**_TEXTS, "description": "What you could not check."},
}
PRESET = _object(_REVIEW)

# For `review --again`. The list is optional, so that an answer in the preset's shape is still a review.
_EARLIER = _object({"title": {"type": "string"}, "stands": {"type": "boolean"}})
AGAIN = {**PRESET, "properties": {**_REVIEW, "earlier_findings": {"type": "array", "items": _EARLIER}}}
# What a delegated worker ends with.
OUTCOME = _object(
    {
        "outcome": {
            "type": "string",
            "enum": ["done", "partial", "blocked"],
            "description": "done only if all that was asked for is in place.",
        },
        "summary": {
            "type": "string",
            "description": "What the whole task changed and why, in a few sentences: not only the latest round.",
        },
        "left": {**_TEXTS, "description": "What is still to do, or what stood in the way."},
    }
)


def verdict_of(output: object) -> str | None:
    """A review's verdict, or None for structured output that is not a review."""
    if isinstance(output, dict) and isinstance(output.get("findings"), list) and "verdict" in output:
        return str(output["verdict"])
    return None


def rank(severity: object) -> int:
    """A severity's place in `SEVERITIES`, where lower is worse."""
    if isinstance(severity, str) and severity in SEVERITIES:
        return SEVERITIES.index(severity)
    # A severity from some other scale counts as the worst, so that it cannot slip past a gate.
    return 0


def findings_of(output: object) -> list[Finding]:
    """A review's findings, worst first."""
    if not isinstance(output, dict) or not verdict_of(output):
        return []
    findings = [item for item in output["findings"] if isinstance(item, dict)]
    return sorted(findings, key=lambda finding: rank(finding.get("severity")))


def serious_findings(output: object) -> list[Finding]:
    """A review's findings of medium severity or worse."""
    return [finding for finding in findings_of(output) if rank(finding.get("severity")) <= rank("medium")]


def is_approval(output: object) -> bool:
    return verdict_of(output) == "approve" and not serious_findings(output)


def number_findings(output: object, taken: int = 0) -> None:
    """Gives each finding that lacks one an id, worst first. `taken` numbers have been used by earlier reviews."""
    for finding in findings_of(output):
        if "id" not in finding:
            taken += 1
            finding["id"] = f"f{taken}"


def settle_findings(output: object, earlier: list[Finding]) -> None:
    """Numbers a review's findings, and sets apart those that have been dismissed.

    `earlier` has all the findings of the reviews before it in its chain. One that is reported again keeps its id.
    """
    if not isinstance(output, dict) or not verdict_of(output):
        return
    _recognise(findings_of(output), earlier)
    number_findings(output, len(earlier))
    dismissed = {finding["id"]: finding for finding in earlier if finding.get("dismissed")}
    if not dismissed:
        return
    reported = findings_of(output)
    output["findings"] = [finding for finding in reported if finding["id"] not in dismissed]
    output["dismissed_findings"] = [{"id": name, "title": finding["title"]} for name, finding in dismissed.items()]
    had_dismissed = len(output["findings"]) < len(reported)
    if had_dismissed and output["verdict"] == "request-changes" and not serious_findings(output):
        output["verdict"] = "approve"


def remember_findings(earlier: list[Finding], findings: list[Finding]) -> list[Finding]:
    """A chain's findings, with those of one more review. What has been dismissed stays so."""
    known = {finding["id"]: finding for finding in earlier}
    for finding in findings:
        old = known.get(finding["id"], {})
        known[finding["id"]] = {key: finding.get(key) for key in ("id", "title", "file", "line")}
        known[finding["id"]]["evidence"] = str(finding.get("evidence"))[:MAX_EVIDENCE_REMEMBERED]
        if old.get("dismissed") and _name_of(old) == _name_of(finding):
            known[finding["id"]]["dismissed"] = True
    return list(known.values())


def _recognise(findings: list[Finding], earlier: list[Finding]) -> None:
    """Lines move, so the title and the file have to be the same, and the line only tells namesakes apart."""
    pairs = []
    for finding in findings:
        for old in earlier:
            if _name_of(finding) == _name_of(old):
                pairs.append((abs(_line_of(finding) - _line_of(old)), finding, old))
    claimed = set()
    for _, finding, old in sorted(pairs, key=lambda pair: pair[0]):
        if "id" not in finding and old["id"] not in claimed:
            finding["id"] = old["id"]
            claimed.add(old["id"])


def _name_of(finding: Finding) -> tuple[object, list[str]]:
    return finding.get("file"), str(finding.get("title")).casefold().rstrip(". ").split()


def _line_of(finding: Finding) -> int:
    line = finding.get("line")
    return line if isinstance(line, int) else 0


def mark_located(output: object, workdir: str) -> None:
    """Says of each finding whether its file and line exist in what was reviewed."""
    for finding in findings_of(output):
        finding["located"] = _locate(finding, workdir)


def _locate(finding: Finding, workdir: str) -> bool:
    file = finding.get("file")
    line = finding.get("line")
    if not isinstance(file, str) or not file:
        return False
    try:
        path = os.path.normpath(os.path.join(workdir, file))
        if contains(workdir, path):
            # The snapshot is about to go, so a path into it would lead nowhere.
            finding["file"] = os.path.relpath(path, workdir)
        if not contains(workdir, os.path.realpath(path)) or not os.path.isfile(path):
            return False
        with open(path, "rb") as lines:
            if line is None:
                return True
            return isinstance(line, int) and 1 <= line <= sum(1 for _ in lines)
    except (OSError, ValueError):
        return False
