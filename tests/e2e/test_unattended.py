"""`max_parallel`, `--on-finish`, `--wait-for-reset`, and what `list` adds up."""

import json
import os
import signal
import threading
import time

import pytest

from csa.scripted_model.script import Fail, Say
from tests.support.repos import git
from tests.support.world import DEADLINE_SECONDS, PROSE, WRITE_SRC, ending, is_running, wait_for, workers_of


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
    (stub.folder / "go11").touch()
    for count, number in enumerate((1, 2, 3, 6, 7, 8), 5):
        (stub.folder / f"go{number}").touch()
        until(count)
    for number in (9, 10):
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
    lifted = threading.Event()

    def limited(_):
        if lifted.is_set():
            return Say("Done at last.")
        headers = {"status": "rejected", "reset": str(int(time.time()) + 4), "representative-claim": "five_hour"}
        return Fail(429, headers={f"anthropic-ratelimit-unified-{name}": value for name, value in headers.items()})

    world.model.play(*[limited] * 9)
    run = world.start(*PROSE, task="plain")
    assert ending(run) == ("failed", "rate_limit") and run["resets_at"] and "--wait-for-reset" in run["hint"]
    world.start(*PROSE, "--wait-for-reset", "--detach")
    wait_for(lambda: world.status()["phase"] == "limit")
    lifted.set()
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


def test_a_notice_that_a_killed_launcher_owed_is_given_once_by_the_next_verb(stub):
    heard, waking = stub.folder / "heard", stub.folder / "waking"
    # The launcher wakes the thread after it has stored the ending, and before it runs the command.
    codex = stub.folder / "codex"
    codex.write_text(f"#!/bin/sh\necho $PPID >> {waking}; kill -9 $PPID\n")
    codex.chmod(0o755)
    stub.env.update(CSA_CODEX=str(codex), CODEX_THREAD_ID="thread")
    started = stub.start(*PROSE, "--wake", "--on-finish", f"cat >> {heard}", "--detach", prompt="result()")
    wait_for(lambda: waking.exists() and not is_running(started["launcher_pid"]))
    assert not heard.exists()
    for reader in [stub.spawn("status", "--task", "t") for _ in range(3)]:
        reader.communicate()
    wait_for(lambda: heard.exists() and heard.read_text().endswith("\n"))
    assert stub.status()["status"] == json.loads(heard.read_text())["status"] == "complete"
    assert len(waking.read_text().split()) == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_an_on_finish_that_hangs(stub, number):
    pid = stub.folder / "pid"
    command = f"sleep 600 & echo $! > {pid}.new; mv {pid}.new {pid}; wait"
    verb = stub.spawn("start", "--task", "t", *PROSE, "--on-finish", command, "-m", "result()")
    wait_for(pid.exists)
    verb.send_signal(number)
    verb.communicate(timeout=DEADLINE_SECONDS)
    wait_for(lambda: not is_running(pid.read_text()))
    assert stub.status()["status"] == "complete"
    assert "stopped by a signal" in (stub.runs / "t/a1/on-finish.log").read_text()


def test_git_clean_does_not_let_queued_tasks_start(stub):
    stub.configure(max_parallel=1)
    stub.start(*PROSE, "--detach", task="first", prompt="hang()")
    stub.start(*PROSE, "--detach", task="second", prompt="hang()")
    git(stub.repo, "clean", "-fdxq")
    stub.start(*PROSE, "--detach", prompt="result()")
    assert stub.status("second")["queued"] and stub.status()["queued"]
    stub.csa("cancel", "--task", "second")
    stub.csa("cancel", "--task", "first")
    assert stub.finished()["status"] == "complete"


def test_the_cost_adds_up_over_sessions_and_a_new_one_gets_only_its_budget(stub):
    stub.start(*WRITE_SRC, prompt="result(total_cost_usd=0.5)")
    assert stub.resume(prompt="result(total_cost_usd=0.75)")["cost_usd"] == 0.75
    stub.env["STUB_SCRIPT"] = "sh('date +%N >> src/tries'); result(total_cost_usd=0.25)"
    run = stub.resume("--new-session", "--budget-usd", 0.15, "--verify", "false", "--rounds", 3)
    assert (run["reason"], run["rounds"], run["cost_usd"]) == ("budget", 1, 1.0)
    # As an earlier release stored it.
    record = stub.record()
    for attempt in record["attempts"]:
        del attempt["own_cost_usd"]
    (stub.runs / "t/run.json").write_text(json.dumps(record))
    assert stub.status()["cost_usd"] == 1.0
