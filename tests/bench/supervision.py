"""What csa's own processes cost."""

import json
import re
import shutil
import subprocess
import time
from itertools import count
from pathlib import Path

from csa.launcher.descendants import parents_of_all
from tests.bench.timing import BARE_PYTHON, CSA, medians, timed, world_in
from tests.support.islands import mock_internet
from tests.support.sandboxed import outputs, running
from tests.support.world import PROSE, wait_for

HISTORY = 5000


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


def idle_launchers(scratch, seconds=10):
    with world_in(scratch) as world:
        world.use_stub().configure(max_parallel=1)
        running = world.start(*PROSE, "--detach", prompt="hang()")["launcher_pid"]
        queued = world.start(*PROSE, "--detach", task="waits", prompt="hang()")["launcher_pid"]
        wait_for(lambda: world.status()["session_id"])
        assert world.status("waits")["queued"]
        before = {pid: _figure(pid, "voluntary_ctxt_switches") for pid in (running, queued)}
        time.sleep(seconds)
        lines = []
        for name, pid in (("an idle", running), ("a queued", queued)):
            rate = (_figure(pid, "voluntary_ctxt_switches") - before[pid]) / seconds
            megabytes = _figure(pid, "VmRSS") / 1024
            lines.append(f"{name} launcher: {rate:.1f} wake-ups a second (goal 2), {megabytes:.1f} MB (goal 25)")
        return "\n".join(lines)


def _figure(pid, name):
    return int(re.search(rf"^{name}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)[1])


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


def proxy_download(scratch):
    with world_in(scratch) as world, mock_internet(scratch) as island:
        world.use_stub()
        peaks = []
        for task, path in (("small", "hosts"), ("big", "big")):
            fetch = f"curl -sf -o /dev/null -w '%{{size_download}}' http://index.test/{path}"
            env = running(world, fetch, then="hang()")
            flags = ("--sandbox", "--allow-domain", "index.test", "--detach", *PROSE)
            launcher = world.start(*flags, task=task, env=env, prefix=[*island, "env", "-C", world.repo])[
                "launcher_pid"
            ]
            size = int(wait_for(lambda: outputs(world))[0])
            children = [pid for pid, parent in parents_of_all().items() if parent == launcher]
            (relay,) = [pid for pid in children if b"csa.sandbox.relay" in Path(f"/proc/{pid}/cmdline").read_bytes()]
            peaks.append((_figure(launcher, "VmHWM") / 1024, _figure(relay, "VmHWM") / 1024))
            world.csa("cancel", "--task", task)
        added = sum(peaks[1]) - sum(peaks[0])
        return f"a download of {size >> 20} MB adds {added:.1f} MB (goal 20); the proxy peaks at {peaks[1][1]:.1f} MB"
