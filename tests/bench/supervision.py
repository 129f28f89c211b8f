"""What csa's own processes cost. Each figure is the median of runs that alternate with its baseline's."""

import json
import re
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from csa.scripted_model.script import bash
from csa.scripted_model.server import ScriptedModel
from tests.support.tools import PROJECT
from tests.support.world import PROSE, World, wait_for

# The test environment's Python loads no `.pth` files, whose start-up cost would flatter every ratio.
PYTHON = sys.executable
CSA = [PYTHON, str(PROJECT / "skill/scripts/csa.py")]
BARE_PYTHON = [PYTHON, "-c", "import argparse, json"]
HISTORY = 5000


@contextmanager
def world_in(folder):
    (folder / "home").mkdir(parents=True)
    with ScriptedModel() as model:
        world = World(folder, folder / "home", model)
        try:
            yield world
        finally:
            world.close()


def timed(world, argv, stdin=b""):
    began = time.perf_counter()
    subprocess.run(list(map(str, argv)), cwd=world.repo, env=world.env, input=stdin, check=True, stdout=subprocess.PIPE)
    return time.perf_counter() - began


def medians(rounds, *measures):
    """The first round warms the caches, and is dropped."""
    samples = [[measure() for measure in measures] for _ in range(rounds + 1)][1:]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def status(scratch):
    with world_in(scratch / "one") as one, world_in(scratch / "many") as many:
        for world in (one, many):
            world.use_stub().start(*PROSE, prompt="result()")
        for number in range(HISTORY - 1):
            shutil.copytree(many.runs / "t", many.runs / f"review-0101-1200-{number:06}")

        def start(world):
            seconds = timed(world, [*CSA, "start", "--task", "new", "--detach", *PROSE, "-m", "result()"])
            world.finished("new")
            world.csa("clean", "--task", "new")
            return seconds

        command = [*CSA, "status", "--json"]
        bare, short, long = medians(
            41, lambda: timed(one, BARE_PYTHON), lambda: timed(one, command), lambda: timed(many, command)
        )
        size = len(many.text("status", "--json"))
        return [
            ("status --json, one task / bare Python", short, bare, 1.5),
            (f"status --json, {HISTORY:,} tasks ({size:,} bytes) / one task", long, short, 1.3),
            (
                f"start --detach, {HISTORY:,} tasks / one task",
                *medians(15, lambda: start(many), lambda: start(one)),
                1.3,
            ),
        ]


def whole_runs(scratch):
    with world_in(scratch) as world:
        ids = count()

        def compare(calls, rounds):
            def run(argv, stdin=b""):
                world.model.play(*[bash("cat README.md")] * calls)
                world.model.requests.clear()
                seconds = timed(world, argv, stdin)
                assert len(world.model.requests) == calls + 1 and "# shop" in world.heard()
                return seconds

            def supervised():
                flags = (*PROSE, "--max-turns", 999, "--check")
                return run([*CSA, "start", "--task", f"t{next(ids)}", *flags, "-m", "Go."])

            bare = ["claude", "-p", "--output-format", "stream-json", "--verbose", "--permission-mode", "dontAsk"]
            return medians(rounds, supervised, lambda: run(bare, b"Go."))

        return [
            ("a foreground run, one tool call / bare claude -p", *compare(1, 15), 1.5),
            ("a foreground run, 200 tool calls / bare claude -p", *compare(200, 5), 1.2),
        ]


def waking(scratch):
    with world_in(scratch) as world:
        world.use_stub()
        ids = count()

        def wake():
            task, go = f"t{next(ids)}", scratch / "go"
            world.start(*PROSE, "--detach", task=task, prompt=f"wait_for({str(go)!r}); result()")
            argv = [*CSA, "status", "--wait", "60", "--json"]
            waiter = subprocess.Popen(argv, cwd=world.repo, env=world.env, stdout=subprocess.PIPE)
            wait_for(lambda: "poll" in Path(f"/proc/{waiter.pid}/wchan").read_text())
            go.touch()
            assert json.loads(waiter.communicate()[0])["transitions"][0]["task"] == task
            exited = time.time()
            go.unlink()
            return exited - world.record(task)["attempts"][0]["finished_at"]

        woke, bare = medians(21, wake, lambda: timed(world, BARE_PYTHON))
        return [("a run's end to status --wait exiting / bare Python", woke, bare, 1.5)]


def idle_launcher(scratch, seconds=10):
    with world_in(scratch) as world:
        launcher = world.use_stub().start(*PROSE, "--detach", prompt="hang()")["launcher_pid"]
        wait_for(lambda: world.status()["session_id"])

        def figure(name):
            return int(re.search(rf"^{name}:\s+(\d+)", Path(f"/proc/{launcher}/status").read_text(), re.MULTILINE)[1])

        before = figure("voluntary_ctxt_switches")
        time.sleep(seconds)
        rate = (figure("voluntary_ctxt_switches") - before) / seconds
        return f"an idle launcher: {rate:.1f} wake-ups a second (goal 2), {figure('VmRSS') / 1024:.1f} MB (goal 25)"


def crowd(scratch, size=50):
    with world_in(scratch) as world:
        world.use_stub()
        prompt = f"wait_for({str(scratch / 'go')!r}); result()"
        for caller in [world.spawn("start", "--task", f"t{n}", "--detach", *PROSE, "-m", prompt) for n in range(size)]:
            caller.communicate()
        active, told = world.csa("status")["active"], []
        (scratch / "go").touch()
        while (report := world.csa("status", "--wait", 60))["transitions"] or report["active"]:
            told += [transition["task"] for transition in report["transitions"] if transition["to"] == "complete"]
        return f"{active} stub tasks at once: {len(set(told))} endings told, {len(told) - len(set(told))} told twice"
