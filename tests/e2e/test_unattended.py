"""`max_parallel`, `--on-finish`, `--wait-for-reset`, and what `list` adds up."""

import json
import os
import signal
import time

import pytest

from csa.scripted_model.script import Fail, Say
from tests.support.world import PROSE, WRITE_SRC, ending, wait_for, workers_of


def test_twelve_tasks_all_end_and_never_more_than_three_work_at_once(stub):
    stub.configure(max_parallel=3)
    began = stub.folder / "began"

    def order():
        return began.read_text().split() if began.exists() else []

    def until(count):
        def reached():
            assert len(workers_of(stub)) <= 3
            return len(order()) >= count

        wait_for(reached)

    started = []
    for number in range(12):
        # The worker ignores SIGTERM, so that it outlives a launcher that is killed.
        prompt = f"signal.signal(15, signal.SIG_IGN); print({number}, file=open({str(began)!r}, 'a'), flush=True); "
        prompt += f"wait_for({str(stub.folder / f'go{number}')!r}); result()"
        flags = ("--timeout-min", 0.1) if number == 11 else ()
        started.append(stub.start(*PROSE, *flags, "--detach", task=f"t{number}", prompt=prompt))
    until(3)
    tasks = {task["task"]: task for task in stub.csa("list")["tasks"]}
    assert [(tasks[f"t{n}"]["status"], tasks[f"t{n}"]["queued"]) for n in range(12)] == [
        ("running", number >= 3) for number in range(12)
    ]
    assert stub.csa("cancel", "--task", "t4")["status"] == "cancelled"
    os.kill(started[5]["launcher_pid"], signal.SIGKILL)
    os.kill(started[0]["launcher_pid"], signal.SIGKILL)
    until(4)
    # The last one has by now waited for longer than its whole deadline.
    wait_for(lambda: stub.status("t11")["elapsed_s"] > 6)
    for count, number in enumerate((1, 2, 3, 6, 7, 8), 5):
        (stub.folder / f"go{number}").touch()
        until(count)
    for number in (9, 10, 11):
        (stub.folder / f"go{number}").touch()
    stub.csa("status", "--wait", 80, "--all")
    assert order()[3:] == ["3", "6", "7", "8", "9", "10", "11"]
    statuses = {task["task"]: task["status"] for task in stub.csa("list")["tasks"] if task["status"] != "complete"}
    assert statuses == {"t0": "interrupted", "t4": "cancelled", "t5": "interrupted"}


def test_a_message_to_a_queued_task_is_not_lost(stub):
    stub.configure(max_parallel=1)
    stub.start(*PROSE, "--detach", task="first", prompt="hang()")
    stub.start(*PROSE, "--detach", prompt="Wait.")
    stub.csa("send", "--task", "t", "-m", "result('heard')")
    stub.csa("cancel", "--task", "first")
    assert stub.finished()["result"] == "heard"


@pytest.mark.parametrize("end", ["complete", "cancelled", "interrupted"])
def test_on_finish_runs_once_with_the_record(stub, end):
    heard = stub.folder / "heard"
    flags = (*WRITE_SRC, "--on-finish", f"cat >> {heard}; touch stray; exit 1")
    if end == "complete":
        stub.start(*flags, prompt="result()")
        assert heard.exists()
    else:
        started = stub.start(*flags, "--detach", prompt="hang()")
        if end == "cancelled":
            stub.csa("cancel", "--task", "t")
        else:
            os.kill(started["launcher_pid"], signal.SIGKILL)
    stub.finished()
    log = stub.runs / "t/a1/on-finish.log"
    wait_for(lambda: log.exists() and "code 1" in log.read_text())
    assert stub.status()["status"] == end
    assert [json.loads(line)["status"] for line in heard.read_text().splitlines()] == [end]


def test_a_usage_limit_is_waited_out_only_if_asked(world):
    world.env.pop("ANTHROPIC_API_KEY")
    world.env.update(CLAUDE_CODE_OAUTH_TOKEN="placeholder-token", CLAUDE_CODE_MAX_RETRIES="0")
    limit = {}

    def limited(_):
        limit.setdefault("lifts", int(time.time()) + 5)
        if time.time() >= limit["lifts"]:
            return Say("Done at last.")
        headers = {"status": "rejected", "reset": str(limit["lifts"]), "representative-claim": "five_hour"}
        return Fail(429, headers={f"anthropic-ratelimit-unified-{name}": value for name, value in headers.items()})

    world.model.play(*[limited] * 9)
    run = world.start(*PROSE, task="plain")
    assert ending(run) == ("failed", "rate_limit") and run["resets_at"] and "--wait-for-reset" in run["hint"]
    limit.clear()
    world.start(*PROSE, "--wait-for-reset", "--detach")
    wait_for(lambda: world.status()["phase"] == "limit")
    run = world.finished()
    assert (run["status"], run["result"], run["rounds"], run["resets_at"]) == ("complete", "Done at last.", 1, None)


def test_list_adds_up(stub):
    cost = "result(total_cost_usd=0.25)"
    stub.start(*WRITE_SRC, "--worktree", task="unapplied", prompt=f"Add a file\n\nsh('touch src/a'); {cost}")
    stub.start(*WRITE_SRC, "--verify", "false", task="failed", prompt=cost)
    stub.start(*WRITE_SRC, "--worktree", "--apply", task="landed", prompt=f"sh('touch src/b'); {cost}")
    listing = stub.csa("list")
    assert [task["task"] for task in listing["tasks"]] == ["landed", "failed", "unapplied"]
    assert listing["totals"] == {"tasks": 3, "cost_usd": 0.75}
