"""The launcher process: wait for a turn, run the attempt, and then do what the caller asked for at its end.

It reads its job from stdin, and closes stdout once the task is queued or its first program is running.
"""

import json
import os
import sys
from collections.abc import Callable
from functools import partial

from csa.launcher.context import LaunchContext
from csa.launcher.job import Job
from csa.launcher.progress import Tracker
from csa.launcher.run_files import Displaced
from csa.launcher.supervisor import Supervisor
from csa.store.layout import runs_folder
from csa.store.locks import FolderLock
from csa.types.notes import Note
from csa.types.task import Phase

TYPE_CHECKING = False
if TYPE_CHECKING:
    from csa.worktrees.work import Work


def main() -> None:
    run_job(Job.from_json(json.loads(sys.stdin.buffer.readline())))


def run_job(job: Job) -> None:
    """Ends the process."""
    for descriptor in job.descriptors:
        os.set_inheritable(descriptor, False)
    try:
        _run(LaunchContext(job))
        # Tearing the interpreter down would only compete with the callers that have just been woken.
        os._exit(0)
    except Displaced:
        os.write(2, b"The repository was deleted, or the task's id used again, so this attempt ended unrecorded.\n")
        os._exit(1)


def _run(context: LaunchContext) -> None:
    attempt = context.task.attempt
    tracker = Tracker(context.task)
    supervisor = Supervisor(
        context.loop, context.run_files, tracker.facts, deadline=context.job.deadline, attached=context.job.attached
    )
    tracker.facts.stop = context.guarded(lambda: _wait_for_turn(context, supervisor)) or tracker.facts.stop
    # Most of the launcher's code is loaded only now, so that a queued task costs little memory.
    from csa.launcher.attempt import Launcher

    Launcher(context, supervisor, tracker).run(partial(_apply, context))
    context.run_files.close()
    if attempt.notifies:
        from csa.tasks.notify import notify

        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        notify(context.folder, context.task)


def _wait_for_turn(context: LaunchContext, supervisor: Supervisor) -> None:
    limit = context.task.attempt.max_parallel
    if limit is None:
        return
    from csa.launcher.queue import Ticket

    ticket = Ticket(context.folder, context.task.attempt.nonce)
    context.cleanup.callback(ticket.give_back)
    if ticket.count_ahead() >= limit:
        context.enter(Phase.QUEUED)
        context.job.has_fresh_origin = False
        context.release_caller()
        supervisor.pause_until(lambda: ticket.count_ahead() < limit, [ticket.queue])
        context.enter(Phase.SETUP)
        context.run_files.save()
        # Waits out an apply that took this task for one that has yet to look at its tree.
        with FolderLock(runs_folder(context.folder.root)):
            pass


def _apply(context: LaunchContext, work: "Work", is_still_right: Callable[[], bool]) -> list[Note] | None:
    from csa.tasks.applying import TreeMoved, apply_ended

    try:
        return apply_ended(context.folder, context.task, work, if_unmoved=is_still_right).warning_notes
    except TreeMoved:
        return None
