"""No descendant is alive when a status turns terminal."""

import os
import signal
import subprocess
import sys

import pytest

from csa.scripted_model.script import Say, bash
from tests.support.repos import write
from tests.support.world import PROSE, WRITE_SRC, Hold, ending, is_running, wait_for

STRAGGLERS = """\
cd build; stay='echo $$ >> pids; exec sleep 300'
sh -c "$stay" &
nohup sh -c "$stay" &
setsid sh -c "$stay" &
(setsid sh -c "trap '' TERM HUP INT; $stay" &)
until [ "$(wc -l < pids)" -ge 4 ]; do sleep 0.02; done
"""


@pytest.mark.parametrize(
    ("end", "status"),
    [("exit", "complete"), ("cancel", "cancelled"), ("pid", "interrupted"), ("launcher_pid", "interrupted")],
)
def test_stragglers_end_with_the_run(world, end, status):
    write(world.repo, {"build/leave.sh": STRAGGLERS, "build/pids": ""})
    hold = Hold(Say("Done."))
    world.model.play(bash("sh build/leave.sh >/dev/null 2>&1"), hold)
    started = world.start(*PROSE, "--allow-bash", "sh", "--detach")
    hold.wait()
    pids = (world.repo / "build/pids").read_text().split()
    assert len(pids) == 4 and all(map(is_running, pids))
    bystander = subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE)
    if end == "exit":
        hold.release()
    elif end == "cancel":
        world.csa("cancel", "--task", "t")
    else:
        os.kill(started[end], signal.SIGKILL)
    assert world.finished()["status"] == status
    assert not any(map(is_running, pids)) and bystander.poll() is None
    bystander.communicate(b"\n")


def test_stragglers_end_at_the_deadline_even_without_the_marker(stub):
    write(stub.repo, {"build/leave.sh": STRAGGLERS, "build/pids": ""})
    run = stub.start(*PROSE, "--timeout-min", 0.05, prompt="sh('env -i PATH=$PATH sh build/leave.sh'); hang()")
    pids = (stub.repo / "build/pids").read_text().split()
    assert run["status"] == "timeout" and len(pids) == 4 and not any(map(is_running, pids))


def test_a_straggler_s_last_write_is_seen(stub):
    script = "trap 'echo late > docs/late.md; exit' TERM; touch build/ready; while :; do sleep 0.02; done"
    write(stub.repo, {"build/late.sh": script})
    run = stub.start(*WRITE_SRC, prompt="sh('setsid sh build/late.sh &'); wait_for('build/ready'); result()")
    assert run["out_of_scope"] == ["docs/late.md"]


def test_cancel_climbs_from_sigint_to_sigkill(stub):
    program = (
        "note = lambda number, _: sh(f'echo {number} >> build/signals')\n"
        "signal.signal(signal.SIGINT, note); signal.signal(signal.SIGTERM, note); sh('mkdir build'); hang()"
    )
    stub.start(*PROSE, "--detach", prompt=program)
    wait_for((stub.repo / "build").exists)
    cancelled = stub.csa("cancel", "--task", "t")
    assert (cancelled["status"], cancelled["exit_code"]) == ("cancelled", -signal.SIGKILL)
    assert (stub.repo / "build/signals").read_text().split() == ["2", "15"]


@pytest.mark.parametrize(
    ("work", "flags", "expected"),
    [
        ("touch src/new", (), ("complete", None)),
        ("touch docs/new", (), ("interrupted", "launcher_lost")),
        ("touch src/new", ("--verify", "true"), ("interrupted", "launcher_lost")),
    ],
)
def test_a_result_saved_before_the_launcher_died(stub, work, flags, expected):
    started = stub.start(*WRITE_SRC, *flags, "--detach", prompt=f"sh('{work}'); result('kept'); hang()")
    wait_for(lambda: b"kept" in (stub.runs / "t/a1/stream.jsonl").read_bytes())
    os.kill(started["launcher_pid"], signal.SIGKILL)
    run = stub.finished()
    assert (*ending(run), run["launcher_lost"], run["exit_code"], run["result"]) == (*expected, True, None, "kept")
    violations = ["docs/new"] if "docs" in work else []
    assert run["out_of_scope"] == stub.resume(prompt="result()")["out_of_scope"] == violations
