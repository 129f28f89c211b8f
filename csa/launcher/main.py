"""The launcher process. It reads its job from stdin, and closes stdout once the task's first program is running."""

import json
import os
import sys

from csa.launcher.attempt import Run
from csa.launcher.job import Job
from csa.launcher.journal import Displaced
from csa.launcher.spawn import Spawn


def main() -> None:
    job = Job.from_json(json.loads(sys.stdin.buffer.readline()))
    for descriptor in job.descriptors:
        os.set_inheritable(descriptor, False)
    try:
        Run(Spawn(job)).run()
        # Tearing the interpreter down would only compete with the callers that have just been woken.
        os._exit(0)
    except Displaced:
        sys.exit("The repository was deleted, or the task's id used again, so this attempt was stopped unrecorded.")
