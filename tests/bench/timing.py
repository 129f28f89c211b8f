"""How everything is timed: as the median of runs that alternate with the baseline's."""

import statistics
import subprocess
import sys
import time
from contextlib import contextmanager

from csa.scripted_model.server import ScriptedModel
from tests.support.tools import PROJECT
from tests.support.world import World

# The test environment's Python loads no `.pth` files, whose start-up cost would flatter every ratio.
PYTHON = sys.executable
CSA = [PYTHON, str(PROJECT / "skill/scripts/csa.py")]
BARE_PYTHON = [PYTHON, "-c", "import argparse, json"]


@contextmanager
def world_in(folder):
    (folder / "home").mkdir(parents=True)
    with ScriptedModel() as model:
        world = World(folder, folder / "home", model)
        try:
            yield world
        finally:
            world.close()


def timed(world, argv, stdin=b"", cwd=None):
    argv = list(map(str, argv))
    began = time.perf_counter()
    subprocess.run(argv, cwd=cwd or world.repo, env=world.env, input=stdin, check=True, stdout=subprocess.PIPE)
    return time.perf_counter() - began


def medians(rounds, *measures):
    """The first round warms the caches, and is dropped."""
    samples = [[measure() for measure in measures] for _ in range(rounds + 1)][1:]
    return [statistics.median(column) for column in zip(*samples, strict=True)]
