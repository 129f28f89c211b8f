"""Races, damage, reboots and full disks lose no task and no ending."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from csa.system.process import identify
from tests.support.repos import commit, git, write
from tests.support.tools import unavailable
from tests.support.world import PROSE, WRITE_SRC, ending, is_running, wait_for

UNSHARE = ["unshare", "--user", "--map-root-user", "--mount"]


@pytest.fixture
def namespaces():
    if subprocess.run([*UNSHARE, "true"], capture_output=True).returncode != 0:
        unavailable("this kernel gives no user namespaces")


def until_go(stub, then="result()"):
    return f"wait_for({str(stub.folder / 'go')!r}); {then}"


def go(stub):
    (stub.folder / "go").touch()


def is_watching(pid):
    try:
        return any("inotify" in os.readlink(link) for link in Path(f"/proc/{pid}/fd").iterdir())
    except FileNotFoundError:
        return False


def race(stub, ids, *flags):
    callers = [stub.spawn("start", "--task", name, "--detach", "-m", until_go(stub), *flags) for name in ids]
    return sorted(json.loads(caller.communicate()[0]).get("code", "started") for caller in callers)


def test_twenty_starts_with_one_id(stub):
    assert race(stub, ["t"] * 20, *WRITE_SRC, "--worktree") == ["started"] + ["task_exists"] * 19
    assert (stub.repo / ".agent-runs/wt/t/src/app.py").exists()


def test_twenty_writers(stub):
    assert race(stub, map("w{}".format, range(20)), *WRITE_SRC) == ["started"] + ["tree_busy"] * 19
    assert stub.refusal("start", "--task", "review", "-m", "x")["code"] == "tree_busy"
    assert len(list(stub.runs.iterdir())) == 1


@pytest.mark.parametrize(("count", "flags"), [(50, PROSE), (20, (*WRITE_SRC, "--worktree"))])
def test_many_tasks_run_at_once_and_each_ending_is_told_once(stub, count, flags):
    ids = [f"t{number}" for number in range(count)]
    assert race(stub, ids, *flags) == ["started"] * count
    assert stub.csa("status")["active"] == count
    go(stub)
    told = []
    while (status := stub.csa("status", "--wait", 60))["transitions"] or status["active"]:
        told += [(transition["task"], transition["to"]) for transition in status["transitions"]]
    assert sorted(told) == sorted((name, "complete") for name in ids)


def test_a_writer_waits_for_a_review(stub):
    stub.start(*PROSE, "--detach", prompt="hang()")
    refusal = stub.refusal("start", "--task", "w", "-m", "x", *WRITE_SRC)
    assert refusal["code"] == "tree_busy" and "--worktree" in refusal["hint"]


def test_an_ending_between_two_waits_is_in_the_second(stub):
    stub.start(*PROSE, "--detach", task="slow", prompt="hang()")
    stub.start(*PROSE, "--detach", prompt=until_go(stub))
    assert stub.csa("status", "--wait", 0.1)["transitions"] == []
    go(stub)
    wait_for(lambda: stub.status()["status"] == "complete")
    second = stub.csa("status", "--wait", 600)
    assert (second["transitions"], second["active"]) == ([{"task": "t", "from": "running", "to": "complete"}], 1)
    third = stub.csa("status", "--wait", 0.3)
    assert third["transitions"] == [] and third["waited_s"] >= 0.3
    assert stub.csa("status", "--task", "t", "--wait", 600)["transitions"] == second["transitions"]


def test_wait_all_goes_through_endings(stub):
    stub.start(*PROSE, "--detach", task="quick", prompt="sys.exit(0)")
    stub.start(*PROSE, "--detach", prompt=until_go(stub))
    waiter = stub.spawn("status", "--wait", 60, "--all", "--check", "--json")
    wait_for(lambda: stub.status("quick")["status"] == "failed")
    go(stub)
    status = json.loads(waiter.communicate()[0])
    assert ({t["task"]: t["to"] for t in status["transitions"]}, waiter.returncode) == (
        {"quick": "failed", "t": "complete"},
        3,
    )


def test_history_is_bounded_and_follows_folders_moved_by_hand(stub):
    stub.start(*PROSE, "--detach", prompt="sys.exit('e' * 5000)")
    wait_for(lambda: not stub.csa("status")["active"])
    names = [f"{number:064}" for number in range(150)]
    for name in names:
        shutil.copytree(stub.runs / "t", stub.runs / name)
    assert len(stub.text("status", "--json")) < 20_000
    shutil.rmtree(stub.runs / "t")
    told = []
    while transitions := json.loads(text := stub.text("status", "--wait", 1, "--json"))["transitions"]:
        assert len(text) < 20_000
        told += [transition["task"] for transition in transitions]
    assert sorted(told) == names and stub.csa("status")["total"] == 150
    assert (len(stub.csa("list")["tasks"]), len(stub.csa("list", "--limit", 3)["tasks"])) == (150, 3)
    shutil.rmtree(stub.runs / names[0])
    stub.start(*PROSE, "--detach", task=names[0], prompt="hang()")
    stub.resume("--detach", task=names[1], prompt="hang()")
    assert sorted(task["task"] for task in stub.csa("list", "--active")["tasks"]) == names[:2]


def test_a_damaged_record_is_unknown_and_harms_no_other(stub):
    stub.start(*PROSE, task="good", prompt="result()")
    whole = (stub.runs / "good/run.json").read_text()
    damages = ["", whole[:200], "null", "{}", "[1]", "[" * 100_000, whole.replace('"version":1', '"version":99')]
    for number, damage in enumerate(damages):
        shutil.copytree(stub.runs / "good", stub.runs / f"d{number}")
        (stub.runs / f"d{number}/run.json").write_text(damage)
    statuses = [(task["status"], bool(task["error"])) for task in stub.csa("list")["tasks"]]
    assert statuses == [("complete", False)] + [("unknown", True)] * len(damages)
    for verb in ("status", "result", "cancel"):
        assert "unknown" in stub.text(verb, "--task", "d1")
    for verb in (("logs",), ("diff",), ("apply",), ("permissions",), ("resume", "-m", "x")):
        assert stub.refusal(*verb, "--task", "d1")["code"] == "damaged_record"
    assert stub.start(*WRITE_SRC, prompt="result()")["status"] == "complete"
    assert len(stub.csa("clean")["kept"]) == len(damages)
    stub.csa("clean", "--task", "d1", "--discard")
    assert stub.start(*PROSE, task="d1", prompt="result()")["status"] == "complete"


def test_another_program_s_runs_are_named_and_left_alone(stub):
    files = {"claude/old/run.json": '{"schema": 1, "status": "complete"}', "claude/bare/a1/log": "", "wt/old/work": "x"}
    write(stub.repo / ".agent-runs", files)
    status = stub.csa("status", "--check")
    assert (status["tasks"], [run["task"] for run in status["foreign"]]) == ([], ["bare", "old"])
    assert "another program's runs: bare, old" in stub.text("list")
    assert stub.refusal("result", "--task", "old")["code"] == "foreign_run"
    for flags in ((), ("--task", "old", "--task", "bare", "--discard")):
        assert [kept["reason"] for kept in stub.csa("clean", *flags)["kept"]] == ["it is another program's run"] * 2
    assert all((stub.repo / ".agent-runs" / name).exists() for name in files)


def test_a_reason_from_a_later_release_is_readable(stub):
    stub.start(*PROSE, prompt="sys.exit(0)")
    record = stub.runs / "t/run.json"
    record.write_text(record.read_text().replace('"no_result"', '"yet_to_come"'))
    assert ending(stub.status()) == ("failed", "yet_to_come") and "yet_to_come" in stub.text("result")
    assert stub.resume(prompt="result()")["status"] == "complete"
    assert stub.record()["attempts"][0]["reason"] == "yet_to_come"


def test_a_live_task_with_a_damaged_record_can_be_cancelled(stub):
    started = stub.start(*PROSE, "--detach", prompt="sh('mkdir build'); hang()")
    wait_for((stub.repo / "build").exists)
    os.kill(started["launcher_pid"], signal.SIGSTOP)
    (stub.runs / "t/run.json").write_text("{}")
    status = stub.csa("status")
    assert (status["active"], status["tasks"][0]["status"], status["tasks"][0]["lock_held"]) == (1, "unknown", True)
    canceller = stub.spawn("cancel", "--task", "t")
    os.kill(started["launcher_pid"], signal.SIGCONT)
    assert json.loads(canceller.communicate()[0])["status"] == "cancelled"


@pytest.mark.parametrize(
    "vandalism",
    [
        "git clean -ffdxq",
        "rm -r .agent-runs/claude/t",
        "find .agent-runs -type f | while read f; do echo {} > $f; done",
        "cd .agent-runs/claude/t/a1; mkdir result.json; mkfifo changes.json; rm stream.jsonl",
    ],
)
def test_the_verdict_survives_the_worker_s_attack_on_its_files(stub, vandalism):
    run = stub.start(*WRITE_SRC, prompt=f"sh('echo x >> docs/guide.md; {vandalism}'); result('said')")
    assert (run["status"], run["out_of_scope"], run["result"]) == ("scope-violation", ["docs/guide.md"], "said")
    assert stub.status()["status"] == "scope-violation" and "reported success" in stub.text("logs")


def test_a_forged_ending_is_not_believed(stub):
    started = stub.start(*PROSE, "--detach", prompt="sh('mkdir build'); hang()")
    wait_for((stub.repo / "build").exists)
    os.kill(started["launcher_pid"], signal.SIGSTOP)
    record = stub.runs / "t/run.json"
    record.write_text(record.read_text().replace('"running"', '"complete"'))
    seen = stub.status()["status"]
    os.kill(started["launcher_pid"], signal.SIGCONT)
    assert seen == "running"


def test_a_running_task_comes_back_after_its_folder_is_deleted(stub):
    stub.start(*PROSE, "--detach", prompt="sh('rm -rf .agent-runs; mkdir build'); hang()")
    wait_for(lambda: (stub.repo / "build").exists() and stub.csa("status")["active"])
    assert stub.csa("cancel", "--task", "t")["status"] == "cancelled"
    assert git(stub.repo, "status", "--porcelain") == ""


def test_a_wait_outlasts_the_deletion_of_the_run_folder(stub):
    stub.start(*PROSE, "--detach", prompt=until_go(stub, "sh('git clean -ffdxq'); hang()"))
    waiter = stub.spawn("status", "--task", "t", "--wait", 60, "--json")
    wait_for(lambda: is_watching(waiter.pid))
    write(stub.runs, {"witness": ""})
    go(stub)
    wait_for(lambda: not (stub.runs / "witness").exists() and (stub.runs / "t/run.json").exists())
    stub.csa("cancel", "--task", "t")
    assert json.loads(waiter.communicate()[0])["transitions"] == [{"task": "t", "from": "running", "to": "cancelled"}]


def test_a_task_whose_id_was_taken_over_stops_and_writes_nothing(stub):
    old = stub.start(*PROSE, "--detach", prompt="sh('mkdir build'); hang()")
    wait_for((stub.repo / "build").exists)
    os.kill(old["launcher_pid"], signal.SIGSTOP)
    shutil.rmtree(stub.runs / "t")
    new = stub.start(*PROSE, prompt="result('new')")
    os.kill(old["launcher_pid"], signal.SIGCONT)
    wait_for(lambda: not is_running(old["launcher_pid"]) and not is_running(old["pid"]))
    assert stub.csa("result") == new


def test_after_a_reboot_the_check_is_done_and_no_stranger_is_signalled(stub):
    started = stub.start(*WRITE_SRC, "--detach", prompt="sh('touch docs/new'); hang()")
    wait_for((stub.repo / "docs/new").exists)
    os.kill(started["launcher_pid"], signal.SIGKILL)
    wait_for(lambda: not is_running(started["launcher_pid"]) and not is_running(started["pid"]))
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
        record = stub.record()
        before_the_reboot = identify(stranger.pid).copy(boot_id="another").to_json()
        record["attempts"][0].update(worker=before_the_reboot, launcher=before_the_reboot)
        (stub.runs / "t/run.json").write_text(json.dumps(record))
        with (stub.runs / "t/a1/stream.jsonl").open("a") as stream:
            stream.write('{"type": "result", "subtype": "succ')
        run = stub.csa("result")
        assert stranger.poll() is None
    assert (*ending(run), run["out_of_scope"]) == ("interrupted", "launcher_lost", ["docs/new"])


def test_readers_in_another_namespace_or_read_only_report_and_do_not_finalise(stub, namespaces):
    elsewhere = [*UNSHARE, "--pid", "--fork", "--mount-proc"]
    read_only = [*UNSHARE, "sh", "-c", 'mount --bind -o ro "$PWD" "$PWD" && cd "$PWD" && exec "$@"', "sh"]
    stub.start(*PROSE, "--detach", task="done", prompt="result()")
    started = stub.start(*PROSE, "--detach", prompt="hang()")
    wait_for(lambda: stub.status("done")["status"] == "complete")
    for prefix in (elsewhere, read_only):
        assert stub.csa("status", "--task", "t", prefix=prefix)["tasks"][0]["status"] == "running"
    for _ in range(2):
        told = stub.csa("status", "--wait", 0.2, prefix=read_only)
        assert told["transitions"][0]["task"] == "done" and told["waited_s"] >= 0.2
    os.kill(started["launcher_pid"], signal.SIGKILL)
    wait_for(lambda: not is_running(started["launcher_pid"]))
    for prefix in (elsewhere, read_only):
        assert "provisional" in stub.csa("result", "--task", "t", prefix=prefix)["error"]
    assert stub.record()["status"] == "running"
    assert ending(stub.status()) == ("interrupted", "launcher_lost") and stub.record()["status"] == "interrupted"


@pytest.mark.parametrize("end", ["cancel", "output"])
def test_a_full_disk(stub, namespaces, end):
    mount = "mkdir .agent-runs && mount -t tmpfs -o size=2m none .agent-runs && echo && exec cat"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*UNSHARE, "sh", "-c", mount], cwd=stub.repo, **pipes) as holder:
        holder.stdout.readline()
        inside = {"prefix": ["nsenter", "-t", holder.pid, "--user", "--mount", "--preserve-credentials", "--wd"]}
        stub.start(*PROSE, task="earlier", prompt="result()", **inside)
        fill = "sh('trap : INT; cat /dev/zero > .agent-runs/filler 2>/dev/null; mkdir build')"
        stub.start(*PROSE, "--detach", prompt=f"{fill}; {until_go(stub, 'result(chr(120) * 99999)')}", **inside)
        wait_for((stub.repo / "build").exists)
        stub.csa("cancel", "--task", "t", **inside) if end == "cancel" else go(stub)
        run = stub.csa("status", "--task", "t", "--wait", 60, **inside)["tasks"][0]
        assert run["status"] in ("cancelled", "failed") and "disk is full" in run["error"]
        assert end == "cancel" or run["reason"] == "disk_full"
        assert (
            stub.refusal("start", "--task", "u", "-m", "x" * 120_000, "--allow-bash", "y" * 120_000, **inside)["code"]
            == "disk_full"
        )
        os.unlink(f"/proc/{holder.pid}/cwd/.agent-runs/filler")
        assert [task["task"] for task in stub.csa("list", **inside)["tasks"]] == ["t", "earlier"]
        assert stub.resume("--accept-changes", prompt="result()", **inside)["status"] == "complete"


def test_clean_frees_space_on_a_full_disk(stub, namespaces):
    commit(stub.repo, {"large": os.urandom(500_000)})
    mount = "mount -t tmpfs -o size=4m none ../disk && cp -a . ../disk && cd ../disk && echo && exec cat"
    (stub.folder / "disk").mkdir()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*UNSHARE, "sh", "-c", mount], cwd=stub.repo, **pipes) as holder:
        holder.stdout.readline()
        enter = ["nsenter", "-t", str(holder.pid), "--user", "--mount", "--preserve-credentials", "--wd"]
        disk = Path(f"/proc/{holder.pid}/cwd")
        stub.start(*WRITE_SRC, "--worktree", prompt="sh('echo work > src/a'); result()", prefix=enter)
        subprocess.run([*enter, "sh", "-c", "cat /dev/zero > filler"], capture_output=True)
        assert shutil.disk_usage(disk).free == 0
        cleaning = stub.csa("clean", "--task", "t", "--discard", prefix=enter)
        assert (cleaning["removed"], cleaning["warnings"]) == (["t"], []) and shutil.disk_usage(disk).free > 400_000
        (disk / "filler").unlink()
        stub.csa("clean", "--undo", "--task", "t", prefix=enter)
        assert stub.csa("apply", "--task", "t", prefix=enter)["applied"] == ["src/a"]


def test_records_that_came_with_a_clone_are_not_acted_on(stub):
    planted = {"version": 1, "task": "x", "provider": "claude", "place": "snapshot", "attempts": [{}]}
    write(stub.folder, {"notes/mine": "x", "repo/.agent-runs/claude/notes/run.json": json.dumps(planted)})
    (stub.repo / ".agent-runs/wt").symlink_to("../..")
    commit(stub.repo)
    assert stub.status("notes")["status"] == "unknown"
    for verb in (
        ("review", "--commit", "HEAD"),
        ("clean", "--task", "notes", "--discard"),
        ("apply", "--task", "notes"),
    ):
        assert stub.refusal(*verb)["code"] == "runs_tracked"
    assert (stub.folder / "notes/mine").exists()


def test_check_fails_beside_a_failure_that_was_already_reported(stub):
    stub.start(*PROSE, task="bad", prompt="sys.exit(0)")
    stub.start(*PROSE, "--detach", prompt="result()")
    stub.csa("status", "--wait", 60, "--all", "--check", code=3)
    stub.csa("status", "--task", "t", "--check")
    assert stub.csa("result", "--task", "t", "--fail-on", "low", code=4)["structured_output"] is None
