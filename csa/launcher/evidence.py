"""Running the verify commands on other snapshots, to learn what their result on the work proves."""

from collections.abc import Callable

from csa.changes.snapshot import Snapshot
from csa.launcher.context import LaunchContext
from csa.types.task import Verification

# Runs the verify commands on the origin with a snapshot on top, under a name and a limit in seconds.
Trial = Callable[[Snapshot, str, float], Verification | None]


class Witness:
    """An attempt's evidence."""

    def __init__(self, context: LaunchContext, trial: Trial) -> None:
        self._context = context
        self._trial = trial

    def after_failure(self, work: Snapshot, checks: list[Verification], seconds: float) -> str | None:
        """What to add to the worker's feedback."""
        return None

    def after_pass(self, work: Snapshot, checks: list[Verification], seconds: float) -> str | None:
        """With --prove, why the work is unproven."""
        return None
