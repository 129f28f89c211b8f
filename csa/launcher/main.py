"""The launcher process. It reads its job from stdin, and closes stdout once the worker has been spawned."""

import json
import os
import sys

from csa.launcher.job import Job
from csa.launcher.journal import Displaced
from csa.launcher.spawn import Spawn


def main() -> None:
    job = Job.from_json(json.loads(sys.stdin.buffer.readline()))
    for descriptor in (job.lock, job.inbox):
        os.set_inheritable(descriptor, False)
    try:
        spawn = Spawn(job)
        if spawn.worker is not None:
            os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        # The gate and the scope check are most of the launcher's code, and load while the worker starts up.
        from csa.launcher.attempt import Run

        Run(spawn).run()
        # Tearing the interpreter down would only compete with the callers that have just been woken.
        os._exit(0)
    except Displaced:
        sys.exit("The task's folder was deleted and its id used again, so this attempt was stopped unrecorded.")
