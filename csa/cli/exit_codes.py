"""`--check` and `--fail-on`: the verdict as an exit code."""

from argparse import Namespace
from collections.abc import Iterable

from csa.store.records import load_answer
from csa.tasks.reconcile import TaskState
from csa.types.findings import findings_of, rank, verdict_of
from csa.types.options import Mode
from csa.types.status import Status

NOT_COMPLETE, NOT_APPROVED, STILL_RUNNING = 3, 4, 5


def exit_code(states: Iterable[TaskState], arguments: Namespace) -> int:
    """The code for these tasks together. A failure outranks a task that is still running."""
    if not arguments.check and arguments.fail_on is None:
        return 0
    codes = [_code(state, arguments.fail_on) for state in states]
    return min(filter(None, codes), default=0)


def _code(state: TaskState, fail_on: str | None) -> int:
    if state.active:
        return STILL_RUNNING
    answer = load_answer(state.attempt_folder)
    if state.status is not Status.COMPLETE or answer is None:
        return NOT_COMPLETE
    verdict = verdict_of(answer.structured_output)
    if fail_on is None:
        if verdict in (None, "approve"):
            return 0
        return NOT_APPROVED
    # A review in prose, or one that did not look, has no findings, and must not pass a gate for that.
    is_prose_review = verdict is None and state.readable().attempt.mode is Mode.REVIEW
    if verdict == "inconclusive" or is_prose_review:
        return NOT_APPROVED
    for finding in (*findings_of(answer.structured_output), *findings_of(answer.review)):
        if rank(finding.get("severity")) <= rank(fail_on):
            return NOT_APPROVED
    return 0
