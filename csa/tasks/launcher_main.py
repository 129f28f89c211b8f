"""The launcher process: wait for a turn, run the attempt, and then do what the caller asked for at its end.

It reads its job from stdin, and closes stdout once the task is queued or its first program is running.
"""

import json
import os
import sys

from csa.errors import Refusal
from csa.launcher.context import LaunchContext
from csa.launcher.job import Job
from csa.launcher.progress import Tracker
from csa.launcher.run_files import Displaced
from csa.launcher.supervisor import Supervisor
from csa.system.text import some
from csa.types.status import Status
from csa.types.task import Phase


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

    Launcher(context, supervisor, tracker).run()
    if attempt.apply and attempt.status is Status.COMPLETE:
        _apply(context)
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


def _apply(context: LaunchContext) -> None:
    """The task's lock is still held, so that whoever waits for the ending finds the work applied."""
    from csa.changes.byproducts import byproduct_test
    from csa.tasks.describe import NOT_APPLIED
    from csa.tasks.diff_apply import LEFT_BEHIND, apply_ended

    task, attempt = context.task, context.task.attempt
    # Stored first: a crash must not leave applied work under any other status.
    context.run_files.save()
    try:
        outcome = apply_ended(context.folder, task)
    except Refusal as refusal:
        context.warn(f"{NOT_APPLIED} {refusal.message}")
        three_way = " --3way" if refusal.code == "apply_conflict" else ""
        attempt.hint = f"Take the work with `csa apply --task {task.task}{three_way}`."
        return
    task.applied = True
    attempt.warnings += [warning for warning in outcome.warnings if not warning.startswith(LEFT_BEHIND)]
    is_cache = byproduct_test(attempt.byproducts)
    if left := [path for path in outcome.left_behind if not is_cache(path)]:
        context.warn(f"{LEFT_BEHIND} {some(left, limit=20)}. Copy what you need from {context.folder.own_tree}.")
    attempt.hint = f"The work is in your tree, uncommitted. `csa clean --task {task.task}` removes the worktree."
