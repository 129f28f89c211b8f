"""Every status and reason. The real claude is used wherever it will produce the fault."""

import json
import os
import shlex
import shutil
import signal
import time

import pytest

from csa.scripted_model.script import Call, Fail, Say, bash, review
from tests.support.repos import write
from tests.support.world import PROSE, WRITE_SRC, Hold, ending, is_running


def follow_hint(world, run, **options):
    """Runs the last `csa resume` that the hint names."""
    command = [part for part in run["hint"].split("`") if part.startswith("csa resume")][-1]
    return world.csa(*shlex.split(command)[1:], **options)


def test_max_turns_and_the_hint_lifts_it(world):
    world.model.play(*[bash("ls")] * 3)
    run = world.start(*PROSE, "--max-turns", 2)
    assert (*ending(run), run["is_error"]) == ("failed", "max_turns", True)
    assert follow_hint(world, run)["status"] == "complete"


def test_budget(world):
    world.model.play(*[bash("ls")] * 3)
    assert ending(world.start(*PROSE, "--budget-usd", "0.0001")) == ("failed", "budget")


@pytest.mark.parametrize(
    ("status", "reason"), [(404, "model_not_found"), (429, "rate_limit"), (500, "api_error"), (403, "auth")]
)
def test_an_http_error_is_no_success(world, status, reason):
    world.env["CLAUDE_CODE_MAX_RETRIES"] = "0"
    world.model.play(Fail(status))
    run = world.start(*PROSE, "--model", "claude-nonesuch-1")
    assert (*ending(run), run["is_error"]) == ("failed", reason, True)
    assert run["error"] and "csa resume --task t" in run["hint"]


def test_a_rejected_key_is_not_retried_ten_times(world):
    world.model.play(Fail(401))
    run = world.start(*PROSE)
    assert ending(run) == ("failed", "auth") and "claude auth login" in run["hint"]
    assert len(world.model.requests) <= 3


def test_no_login(world):
    del world.env["ANTHROPIC_API_KEY"]
    assert ending(world.start(*PROSE)) == ("failed", "auth")


def test_a_usage_limit_gives_its_reset_time(world):
    del world.env["ANTHROPIC_API_KEY"]
    world.env.update(CLAUDE_CODE_OAUTH_TOKEN="placeholder", CLAUDE_CODE_MAX_RETRIES="0")
    reset = int(time.time()) + 7200
    limit = {"status": "rejected", "reset": str(reset), "representative-claim": "five_hour"}
    world.model.play(Fail(429, headers={f"anthropic-ratelimit-unified-{key}": value for key, value in limit.items()}))
    run = world.start(*PROSE)
    assert ending(run) == ("failed", "rate_limit")
    assert time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(reset)) in run["error"]


def test_a_review_in_prose_fails_and_keeps_the_prose(world):
    world.model.play(Say("Looks fine."), Say("Still fine."), review("approve"))
    run = world.start()
    assert (*ending(run), run["result"]) == ("failed", "no_structured_output", "Still fine.")
    assert follow_hint(world, run)["structured_output"]["verdict"] == "approve"


def test_output_that_breaks_the_schema_fails(world):
    world.model.play(*[Call("StructuredOutput", {"verdict": "maybe"})] * 8)
    assert ending(world.start()) == ("failed", "no_structured_output")


def test_deadline(world):
    world.model.play(Hold(Say("Late.")))
    run = world.start(*PROSE, "--timeout-min", 0.04)
    assert ending(run) == ("timeout", "deadline") and "--timeout-min 0.08" in run["hint"]


def test_silence_is_a_stall(world):
    world.model.play(Hold(Say("Late.")))
    assert ending(world.start(*PROSE, "--idle-min", 0.04)) == ("timeout", "stalled")


def test_cancel_then_resume_in_the_same_session(world):
    hold = Hold(Say("Late."))
    world.model.play(bash("ls"), hold)
    started = world.start(*PROSE, "--detach", prompt="The first prompt.")
    hold.wait()
    cancelled = world.csa("cancel", "--task", "t")
    assert ending(cancelled) == ("cancelled", "cancelled") and not is_running(started["pid"])
    assert world.csa("cancel", "--task", "t") == cancelled
    resumed = world.resume()
    assert (resumed["status"], resumed["session_id"], resumed["attempt"]) == ("complete", cancelled["session_id"], 2)
    assert "The first prompt." in world.heard()


@pytest.mark.parametrize(
    ("victim", "number", "reason"),
    [
        ("pid", signal.SIGKILL, "worker_died"),
        ("pid", signal.SIGTERM, "worker_died"),
        ("launcher_pid", signal.SIGKILL, "launcher_lost"),
        ("launcher_pid", signal.SIGTERM, "launcher_signalled"),
    ],
)
def test_interruptions(world, victim, number, reason):
    hold = Hold(Say("Late."))
    world.model.play(hold)
    started = world.start(*PROSE, "--detach")
    hold.wait()
    os.kill(started[victim], number)
    run = world.finished()
    assert (*ending(run), run["launcher_lost"]) == ("interrupted", reason, reason == "launcher_lost")
    assert not is_running(started["pid"])
    assert follow_hint(world, run)["status"] == "complete"


@pytest.mark.parametrize(
    ("number", "reason"), [(signal.SIGINT, "launcher_signalled"), (signal.SIGKILL, "launcher_lost")]
)
def test_a_foreground_run_ends_with_its_caller(world, number, reason):
    hold = Hold(Say("Late."))
    world.model.play(hold)
    caller = world.spawn("start", "--task", "t", "-m", "Go.", *PROSE)
    hold.wait()
    caller.send_signal(number)
    printed = caller.communicate()[0]
    assert ending(world.finished()) == ("interrupted", reason)
    assert number == signal.SIGKILL or json.loads(printed)["reason"] == reason


def test_a_violation_outranks_success_and_nothing_is_reverted(world):
    write(world.repo, {"build/run.sh": "echo changed >> docs/guide.md; echo x > src/new.py; touch build/out"})
    world.model.play(bash("sh build/run.sh"))
    run = world.start(*WRITE_SRC, "--allow-bash", "sh")
    assert (*ending(run), run["out_of_scope"]) == ("scope-violation", None, ["docs/guide.md"])
    assert "cannot tell who" in run["hint"] and "changed" in (world.repo / "docs/guide.md").read_text()
    changes = json.loads((world.runs / "t/a1/changes.json").read_text())
    assert (changes["changed"], changes["ignored_changes"]) == (["docs/guide.md", "src/new.py"], ["build/out"])
    (world.runs / "t/run.json").write_text("")
    assert world.status()["status"] == "unknown"


@pytest.mark.parametrize(
    ("program", "expected", "said"),
    [
        ("sys.exit(0)", ("failed", "no_result"), "no result"),
        ("sys.exit('out of cheese')", ("failed", "worker_error"), "out of cheese"),
        ("result(); sys.exit(3)", ("failed", "worker_error"), "code 3"),
        ("result(structured_output=json.loads('[' * 600 + ']' * 600))", ("failed", "no_structured_output"), "nested"),
        ("result(is_error=None)", ("failed", "worker_error"), "ok"),
        ("sh('rm -r .git'); result()", ("scope-violation", None), ".git"),
        ("sh('touch new'); result(subtype='error_max_turns')", ("scope-violation", "max_turns"), "new"),
    ],
)
def test_faults_that_claude_will_not_produce(stub, program, expected, said):
    run = stub.start(*PROSE, prompt=program)
    assert ending(run) == expected and said in run["error"] and "csa " in run["hint"]


def test_a_tree_that_cannot_be_examined_gets_no_prompt(world):
    write(
        world.folder,
        {"bin/git": f'#!/bin/sh\ncase "$*" in *diff-files*) exit 1;; esac\nexec {shutil.which("git")} "$@"\n'},
    )
    (world.folder / "bin/git").chmod(0o755)
    world.env["PATH"] = f"{world.folder}/bin:{world.env['PATH']}"
    assert ending(world.start(*PROSE)) == ("failed", "scope_check_failed") and world.model.requests == []


def test_a_worker_that_cannot_start(stub):
    (stub.folder / "stub-claude").write_text("#!/bin/sh\necho 'unknown option' >&2; exit 1\n")
    run = stub.start()
    assert ending(run) == ("failed", "spawn_failed") and "unknown option" in run["error"]
    (stub.folder / "stub-claude").write_text("#!/no/such/interpreter\n")
    assert ending(stub.start("--detach", task="u")) == ("failed", "spawn_failed")


def test_a_hang_after_the_result_is_complete(stub):
    run = stub.start(*PROSE, prompt="signal.signal(signal.SIGTERM, signal.SIG_IGN); result(); hang()")
    assert (run["status"], run["exit_code"]) == ("complete", -signal.SIGKILL)


def test_a_huge_or_odd_stream_leaves_the_launcher_small(stub):
    program = (
        "print('not json'); emit(type='nobody-knows'); emit(type='assistant', message=7); print('[' * 100_000)\n"
        "for _ in range(200): sys.stdout.write('x' * 1_000_000)\n"
        "print(); emit(type='user', message={'content': 'y' * 20_000_000})\n"
        "for _ in range(5): emit(type='assistant', message={'content': [{'type': 'text', 'text': 'z' * 8_000_000}]})\n"
        "result([line for line in open(f'/proc/{os.getppid()}/status') if 'VmHWM' in line][0].split()[1])"
    )
    run = stub.start(*PROSE, prompt=program)
    stream = stub.runs / "t/a1/stream.jsonl"
    assert run["status"] == "complete" and int(run["result"]) < 100_000 and stream.stat().st_size > 260_000_000
    stream.unlink()


def test_a_message_that_cannot_be_read_is_logged_and_named(stub):
    run = stub.start(*PROSE, "--idle-min", 0.02, prompt="emit(type='assistant', message=7); hang()")
    assert run["reason"] == "stalled" and "could not read the worker's `assistant` message" in run["error"]
    assert "Traceback" in (stub.runs / "t/a1/launcher.log").read_text()
    assert "could not read" in stub.text("logs", "--task", "t")
    run = stub.start(*PROSE, task="u", prompt="result(is_error=True, errors=7); hang()")
    assert run["reason"] == "worker_error" and "could not read the worker's `result` message" in run["error"]
