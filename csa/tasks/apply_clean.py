"""`apply --clean`: removing a task once its work has been taken."""

from csa.tasks.clean import clean
from csa.tasks.diff_apply import Applied


def clean_applied(root: str, outcome: Applied) -> bool:
    """Removes the task, unless there were conflicts, and returns whether it did. Its warnings join the outcome's."""
    if outcome.conflicts:
        return False
    cleaning = clean(root, [outcome.task])
    outcome.warnings += cleaning.warnings
    outcome.warnings += [f"The task was kept: {kept.reason}." for kept in cleaning.kept]
    return bool(cleaning.removed)
