"""The review preset: the shape of a review, and what can be read from one."""

import os

from csa.run import Task
from csa.scope import contains

SEVERITIES = ("critical", "high", "medium", "low", "info")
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


PRESET = _object(
    {
        "verdict": {"type": "string", "enum": ["approve", "request-changes", "inconclusive"]},
        "findings": {"type": "array", "items": _object(dict(_FINDING))},
        "verification": {**_TEXTS, "description": "What you checked, and how."},
        "risks": {**_TEXTS, "description": "What you could not check."},
    }
)


def verdict_of(output: object) -> str | None:
    """None for structured output that is not a review."""
    is_review = isinstance(output, dict) and isinstance(output.get("findings"), list)
    return str(output["verdict"]) if is_review and isinstance(output, dict) and "verdict" in output else None


def rank(severity: object) -> int:
    """Lower is worse. A severity from some other scale counts as the worst, so that it cannot slip past a gate."""
    return SEVERITIES.index(severity) if isinstance(severity, str) and severity in SEVERITIES else 0


def findings_of(output: object) -> list[dict[str, object]]:
    """Worst first."""
    listed = output["findings"] if isinstance(output, dict) and verdict_of(output) else []
    return sorted((item for item in listed if isinstance(item, dict)), key=lambda item: rank(item.get("severity")))


def mark_located(output: object, task: Task, workdir: str) -> object:
    """Says of each finding of a `review` whether its file and line exist in what was reviewed."""
    if task.place == "snapshot":
        for finding in findings_of(output):
            finding["located"] = _locate(finding, workdir)
    return output


def _locate(finding: dict[str, object], workdir: str) -> bool:
    file, line = finding.get("file"), finding.get("line")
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
            return line is None or (isinstance(line, int) and 1 <= line <= sum(1 for _ in lines))
    except (OSError, ValueError):
        return False
