"""`apply --clean`: removing a task once its work has been taken."""

from csa.tasks.applying import Applied
from csa.tasks.clean import clean
from csa.types.notes import note


def clean_applied(root: str, outcome: Applied) -> bool:
    """Removes the tasks, unless there were conflicts, and returns whether all went. The warnings join the outcome's."""
    if outcome.conflicts:
        return False
    cleaning = clean(root, outcome.tasks)
    outcome.warn(*cleaning.warning_notes)
    for kept in cleaning.kept:
        outcome.warn(note("task_kept", "The task {task} was kept: {reason}.", task=kept.task, reason=kept.reason))
    return not cleaning.kept
