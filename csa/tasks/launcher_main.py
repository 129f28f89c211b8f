"""The launcher process: wait for a turn, run the attempt, and then do what the caller asked for at its end.

It reads its job from stdin, and closes stdout once the task is queued or its first program is running.
"""

import json
import os
import sys

from csa.errors import Refusal
from csa.launcher.context import Spawn
from csa.launcher.job import Job
from csa.launcher.progress import Tally
from csa.launcher.run_files import Displaced
from csa.launcher.supervisor import Supervisor
from csa.system.text import some
from csa.types.status import Status
from csa.types.task import Phase


def main() -> None:
    job = Job.from_json(json.loads(sys.stdin.buffer.readline()))
    for descriptor in job.descriptors:
        os.set_inheritable(descriptor, False)
    try:
        _run(Spawn(job))
        # Tearing the interpreter down would only compete with the callers that have just been woken.
        os._exit(0)
    except Displaced:
        sys.exit("The repository was deleted, or the task's id used again, so this attempt was stopped unrecorded.")


def _run(spawn: Spawn) -> None:
    attempt = spawn.task.attempt
    tally = Tally(spawn.task)
    supervisor = Supervisor(
        spawn.loop, spawn.journal, tally.facts, deadline=spawn.job.deadline, attached=spawn.job.attached
    )
    tally.facts.stop = spawn.guarded(lambda: _wait_for_turn(spawn, supervisor)) or tally.facts.stop
    # Most of the launcher's code is loaded only now, so that a queued task costs little memory.
    from csa.launcher.attempt import Run

    Run(spawn, supervisor, tally).run()
    if attempt.apply and attempt.status is Status.COMPLETE:
        _apply(spawn)
    spawn.journal.close()
    if attempt.on_finish is not None:
        from csa.tasks.notify import notify

        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        notify(spawn.folder, spawn.task)


def _wait_for_turn(spawn: Spawn, supervisor: Supervisor) -> None:
    limit = spawn.task.attempt.max_parallel
    if limit is None:
        return
    from csa.launcher.queue import Ticket

    ticket = Ticket(spawn.folder, spawn.task.attempt.nonce)
    spawn.cleanup.callback(ticket.give_back)
    if ticket.count_ahead() >= limit:
        spawn.enter(Phase.QUEUED)
        spawn.release_caller()
        supervisor.pause_until(lambda: ticket.count_ahead() < limit, [ticket.queue])


def _apply(spawn: Spawn) -> None:
    """The task's lock is still held, so that whoever waits for the ending finds the work applied."""
    from csa.changes.byproducts import byproduct_test
    from csa.tasks.diff_apply import LEFT_BEHIND, apply_ended

    task, attempt = spawn.task, spawn.task.attempt
    # Stored first: a crash must not leave applied work under any other status.
    spawn.journal.save()
    try:
        outcome = apply_ended(spawn.folder, task)
    except Refusal as refusal:
        spawn.warn(f"The work was not applied. {refusal.message}")
        three_way = " --3way" if refusal.code == "apply_conflict" else ""
        attempt.hint = f"Take the work with `csa apply --task {task.task}{three_way}`."
        return
    task.applied = True
    attempt.warnings += [warning for warning in outcome.warnings if not warning.startswith(LEFT_BEHIND)]
    is_cache = byproduct_test(attempt.byproducts)
    if left := [path for path in outcome.left_behind if not is_cache(path)]:
        spawn.warn(f"{LEFT_BEHIND} {some(left, limit=20)}. Copy what you need from {spawn.folder.own_tree}.")
    attempt.hint = f"The work is in your tree, uncommitted. `csa clean --task {task.task}` removes the worktree."
