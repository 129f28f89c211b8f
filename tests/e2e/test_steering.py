"""Seeing and steering a running worker."""

import pytest

from csa.scripted_model.script import Fail, Say, bash
from tests.support.repos import write
from tests.support.world import PROSE, Hold, wait_for


def test_activity_logs_and_a_message_during_a_tool_call(world):
    write(world.repo, {"build/wait.sh": "until [ -e build/go ]; do sleep 0.02; done; echo released"})
    world.model.play([Say("I will wait."), bash("sh build/wait.sh")], Say("Finished."))
    world.start(*PROSE, "--allow-bash", "sh", "--detach")
    follower = world.spawn("logs", "--follow")
    activity = wait_for(lambda: world.status()["activity"])
    assert (activity["kind"], activity["detail"]) == ("tool", "Bash: sh build/wait.sh") and activity["age_s"] >= 0
    assert [follower.stdout.readline().split()[0] for _ in range(3)] == [b"start", b"say", b"tool"]
    world.csa("send", "--task", "t", "-m", "/clear is only text")
    wait_for(lambda: (world.runs / "t/a1/stream.jsonl").read_text().count('"queued"') == 2)
    (world.repo / "build/go").touch()
    rest = follower.communicate()[0].decode().splitlines()
    assert rest == ["output released", "say    Finished.", "end    the worker reported success", "status complete"]
    assert "/clear is only text" in world.heard()
    assert world.refusal("send", "--task", "t", "-m", "late")["code"] == "not_running"


def test_a_message_during_the_final_reply_gets_its_own_answer(world):
    hold = Hold(Say("First answer."))
    world.model.play(hold, bash("ls"), Say("Second answer."))
    world.start(*PROSE, "--detach")
    hold.wait()
    world.csa("send", "--task", "t", "-m", "One more thing.")
    hold.release()
    run = world.finished()
    assert (run["status"], run["result"], run["num_turns"], run["denials"]) == ("complete", "Second answer.", 3, 0)


def test_activity_shows_an_api_retry(world):
    world.model.play(Fail(429))
    world.start(*PROSE, "--detach")
    assert "HTTP 429" in wait_for(lambda: world.status()["activity"])["detail"]


@pytest.mark.parametrize("verb", ["result", "logs", "status", "list", "permissions", "diff"])
def test_max_bytes(stub, verb):
    program = (
        "sh('seq 9999 > src/big'); [emit(type='assistant', message={'content': [{'type': 'text', 'text': 'é' * 99}]})"
    )
    stub.start("--mode", "write", "--scope", "src", prompt=f"{program} for _ in range(99)]; result('é' * 50_000)")
    for limit in (400, 3000):
        assert len(stub.text(verb, "--json", "--max-bytes", limit)) <= limit
        assert len(stub.text(verb, "--max-bytes", limit).encode()) <= limit
    cut = stub.csa(verb, "--max-bytes", 3000)
    assert cut["truncated"] == (verb in ("result", "logs", "diff"))
    assert not cut["truncated"] or cut["full_output"].startswith(str(stub.runs / "t/a1"))


def test_a_queued_message_does_not_hide_a_cap(world):
    hold = Hold(bash("ls"))
    world.model.play(hold, bash("ls"))
    world.start(*PROSE, "--detach", "--max-turns", 1)
    hold.wait()
    world.csa("send", "--task", "t", "-m", "One more thing.")
    hold.release()
    assert world.finished()["reason"] == "max_turns"


def test_a_command_that_is_cut_short_is_not_offered_for_approval(world):
    world.model.play(bash("node -p " + "1" * 9000))
    world.start(*PROSE, "--detach", "--permission-mode", "ask")
    world.pending()
    assert world.csa("status", "--max-bytes", 20_000)["pending"][0]["respond"]
    assert world.csa("status", "--max-bytes", 5000)["pending"][0]["respond"] is None
