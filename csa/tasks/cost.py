"""What a task has cost, over all its attempts and sessions."""

from csa.types.task import Attempt, Task

# Releases that stored no attempt's own cost left no other sign of a new session than this warning.
_NEW_SESSION = "this attempt has a new session"


def total_cost(task: Task) -> float | None:
    """That of its workers and reviewers. None if none was reported."""
    costs = [attempt.review_cost_usd for attempt in task.attempts if attempt.review_cost_usd]
    of_session = 0.0
    for attempt in task.attempts:
        if _counts_afresh(attempt, task.provider):
            of_session = 0.0
        if attempt.own_cost_usd is not None:
            costs.append(attempt.own_cost_usd)
        elif attempt.cost_usd is not None:
            costs.append(max(0.0, attempt.cost_usd - of_session))
        if attempt.cost_usd is not None:
            of_session = attempt.cost_usd
    if not costs:
        return None
    return round(sum(costs), 6)


def _counts_afresh(attempt: Attempt, provider: str) -> bool:
    """Whether an attempt of an earlier release holds the cost of a new session, and nothing of the one before."""
    if attempt.own_cost_usd is not None or not any(_NEW_SESSION in warning for warning in attempt.warnings):
        return False
    from csa.providers import load_provider  # `status` does without the adapters.

    # Where csa does the adding, those releases went on from the last session's cost.
    return load_provider(provider).capabilities.enforces_caps
