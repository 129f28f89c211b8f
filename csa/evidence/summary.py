"""The evidence in one line. It says only what was run."""

from csa.system.text import count, some
from csa.types.task import Evidence


def evidence_line(evidence: Evidence | None) -> str | None:
    """None if there is nothing to say. The line has file names in it as they are."""
    if evidence is None:
        return None
    parts = []
    if evidence.at_start is not None:
        parts.append(f"verify {evidence.at_start} before the task")
    if evidence.without_change == "passed":
        parts.append("verify passes without the change too")
    if evidence.without_change == "failed" and evidence.new_tests:
        parts.append(f"verify fails without the change, with the task's {count(len(evidence.new_tests), 'test file')}")
    elif evidence.without_change == "failed":
        parts.append("verify fails without the change")
    if tests := _of_old_tests(evidence):
        parts.append(tests)
    return "; ".join(parts) or None


def _of_old_tests(evidence: Evidence) -> str | None:
    names = some(evidence.put_back, limit=3)
    if evidence.old_tests == "failed":
        return f"the old tests fail: the pass rests on the changes to {names}"
    if evidence.old_tests == "passed":
        return "the old tests still pass"
    if evidence.put_back:
        return f"{names} changed, and whether the old tests pass is not known"
    if evidence.without_change is not None:
        return "no existing test was changed"
    return None
