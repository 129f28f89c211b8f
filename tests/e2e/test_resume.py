"""`resume`: what it inherits, and what it cannot wash away."""

import shutil

import pytest

from csa.scripted_model.script import Say, bash, review, write_file
from tests.support.repos import git, write
from tests.support.world import PROSE, WRITE_SRC, Hold, ending

STRAY = "sh('echo stray >> docs/guide.md'); result()"


def test_grants_caps_and_cost_carry_over(world):
    world.model.play(bash("python3 -V"))
    first = world.start(*PROSE, "--max-turns", 7)
    assert "--allow-bash 'python3 -V'" in first["hint"]
    world.model.play(bash("python3 -V"))
    world.resume("--allow-bash", "python3 -V")
    world.model.play(bash("python3 -V"))
    last = world.resume("--timeout-min", 3)
    assert (first["denials"], last["denials"], last["session_id"]) == (1, 0, first["session_id"])
    assert last["cost_usd"] > 2 * first["cost_usd"]
    attempts = world.record()["attempts"]
    assert [attempt["allow_bash"] for attempt in attempts] == [[], ["python3 -V"], ["python3 -V"]]
    assert (attempts[2]["caps"]["max_turns"], attempts[2]["caps"]["timeout_min"]) == (7, 3)
    assert (world.runs / "t/a1/prompt.md").read_text() == "Do the task."


def test_a_review_can_become_a_fix(world):
    world.model.play(review("approve"), write_file(world.repo / "src/new.py", "x"))
    world.start()
    run = world.resume(*WRITE_SRC)
    assert (run["status"], run["mode"], run["changed"], run["model_resolved"][:6]) == (
        "complete",
        "write",
        ["src/new.py"],
        "claude",
    )
    assert "You may change only these paths" in world.heard()


def test_a_lost_session_is_named_and_can_be_replaced(world):
    world.start(*PROSE, prompt="The first prompt.")
    shutil.rmtree(world.home / ".claude/projects")
    lost = world.resume()
    assert ending(lost) == ("failed", "session_lost") and "--new-session" in lost["hint"]
    assert world.resume("--new-session")["status"] == "complete" and "The first prompt." in world.heard()


def test_a_session_that_never_existed_is_started_with_both_prompts(world):
    world.start(*PROSE, prompt="The first prompt.", env={**world.env, "CSA_CLAUDE": "/bin/false"})
    run = world.resume(prompt="The second prompt.")
    assert run["status"] == "complete" and "new session" in run["warnings"][0]
    assert "The first prompt." in world.heard() and "The second prompt." in world.heard()


@pytest.mark.parametrize("remedy", [("--scope", "docs"), ("--accept-changes",), "undo"])
def test_a_violation_stands_until_it_is_dealt_with(stub, remedy):
    stub.start(*WRITE_SRC, prompt=STRAY)
    again = stub.resume(prompt="result()")
    assert (again["status"], again["out_of_scope"], again["changed"]) == ("scope-violation", ["docs/guide.md"], [])
    if remedy == "undo":
        git(stub.repo, "apply", "-R", stub.runs / "t/a1/changes.patch")
    assert stub.resume(*(() if remedy == "undo" else remedy), prompt="result()")["status"] == "complete"
    assert stub.resume(prompt="result()")["status"] == "complete"


def test_a_violation_outlasts_an_attempt_that_never_started(stub):
    stub.start(*WRITE_SRC, prompt=STRAY)
    stub.resume(env={**stub.env, "CSA_CLAUDE": "/bin/false"})
    assert stub.resume(prompt="result()")["out_of_scope"] == ["docs/guide.md"]


def test_changes_that_nobody_has_seen_keep_a_task_from_completing(stub):
    stub.start(*WRITE_SRC, prompt=STRAY)
    (stub.runs / "t/a1/changes.json").unlink()
    for _ in range(2):
        assert ending(stub.resume(prompt="result()")) == ("failed", "scope_check_failed")
    assert stub.resume("--accept-changes", prompt="result()")["status"] == "complete"


def test_diff_covers_all_attempts_and_spares_the_user_s_own_edits(stub):
    write(stub.repo, {"src/app.py": "mine\n"})
    stub.start(*WRITE_SRC, prompt="sh('echo one >> src/app.py'); result()")
    stub.resume(prompt="sh('echo two >> src/app.py; echo new > src/b.py'); result()")
    assert "2 files changed, 3 insertions" in stub.text("diff", "--stat")
    (stub.folder / "net.patch").write_text(stub.text("diff"))
    git(stub.repo, "apply", "-R", stub.folder / "net.patch")
    assert (stub.repo / "src/app.py").read_text() == "mine\n" and not (stub.repo / "src/b.py").exists()


def test_only_a_task_that_has_ended_can_be_resumed(stub):
    assert stub.refusal("resume", "--task", "t", "-m", "x")["code"] == "no_such_task"
    stub.start(*PROSE, "--detach", prompt="hang()")
    assert stub.refusal("resume", "--task", "t", "-m", "x")["code"] == "task_running"
    assert stub.refusal("start", "--task", "t", "-m", "x")["code"] == "task_exists"


def test_a_prompt_or_message_that_the_worker_missed_is_sent_again(world):
    hold = Hold(Say("Late."))
    world.model.play(bash("ls"), hold)
    world.start(*PROSE, "--detach")
    hold.wait()
    world.csa("send", "--task", "t", "-m", "The unread message.")
    world.csa("cancel", "--task", "t")
    world.resume(prompt="The second prompt.", env={**world.env, "CSA_CLAUDE": "/bin/false"})
    assert "sent again" in world.resume()["warnings"][0]
    assert "The unread message.\\n\\nThe second prompt.\\n\\nGo on." in world.heard()
    assert world.resume()["warnings"] == []


def test_a_fix_can_become_a_review(world):
    world.start(*WRITE_SRC)
    world.model.play(review("request-changes"))
    assert world.resume("--mode", "review", "--check", code=4)["scopes"] == []


def test_a_schema_that_claude_rejects_can_be_replaced(world):
    write(world.folder, {"bad.json": '{"type": "object", "properties": {"a": {"type": "strng"}}}'})
    run = world.start("--schema", world.folder / "bad.json")
    assert run["reason"] == "spawn_failed" and "--schema FILE" in run["hint"]
    assert world.resume(*PROSE)["status"] == "complete" and "Do the task." in world.heard()
