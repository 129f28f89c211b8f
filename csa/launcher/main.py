"""The launcher process. It reads its job from stdin, and closes stdout once the worker has been spawned."""

import json
import os
import sys

from csa.launcher.attempt import Run
from csa.launcher.job import Job
from csa.launcher.journal import Displaced


def main() -> None:
    job = Job.from_json(json.loads(sys.stdin.buffer.readline()))
    for descriptor in (job.lock, job.inbox):
        os.set_inheritable(descriptor, False)
    try:
        Run(job, _release_caller).run()
    except Displaced:
        sys.exit("The task's folder was deleted and its id used again, so this attempt was stopped unrecorded.")


def _release_caller() -> None:
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
