"""The approval round-trip through the real claude, in each way of answering but the terminal and the API."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys

import pytest

from csa.scripted_model.script import Call, Say, bash, read_file, write_file
from tests.support.repos import write
from tests.support.world import CSA, PROSE, WRITE_SRC, Hold, ending

ASKING = ("--detach", "--permission-mode", "manual", *WRITE_SRC)
MAKE = "python3 -c \"open('src/made', 'a').write('x')\""


def respond(world, request, *args):
    return world.csa("respond", "--task", "t", "--request", request["id"], *args)


def settled(world):
    return [(entry["policy"], entry["behavior"], entry["by"]) for entry in world.decisions()]


def test_wait_wakes_for_a_request_and_shows_the_command_that_answers_it(world):
    world.model.play(bash(MAKE))
    world.start(*ASKING)
    status = world.csa("status", "--wait", 600)
    (request,) = status["pending"]
    assert (request["task"], request["kind"], request["command"]) == ("t", "shell", MAKE)
    assert status["tasks"][0]["status"] == "running" and request["respond"] in world.text("status")
    assert world.csa("status", "--wait", 0.2)["waited_s"] >= 0.2
    subprocess.run([sys.executable, *shlex.split(request["respond"])[1:]], cwd="/", env=world.env, check=True)
    assert world.finished()["changed"] == ["src/made"]
    log = [json.loads(line) for line in (world.runs / "t/a1/permissions.jsonl").read_text().splitlines()]
    assert [entry["event"] for entry in log] == ["permission.requested", "permission.resolved"]
    assert {"policy": "ask", "mode": "accept-edits", "behavior": "allow", "by": "respond"}.items() <= log[1].items()


def test_several_requests_wait_at_once_and_the_first_answer_wins(world):
    write(world.folder, {"a.txt": "text-of-a", "b.txt": "text-of-b"})
    hold = Hold(Say("Done."))
    world.model.play([read_file(world.folder / "a.txt"), read_file(world.folder / "b.txt")], hold)
    world.start(*ASKING)
    first, second = sorted(world.pending(count=2), key=lambda request: request["paths"])
    respond(world, second, "deny", "-m", "Use the wiki instead.")
    assert world.refusal("respond", "--task", "t", "--request", second["id"], "allow")["code"] == "not_pending"
    respond(world, first, "allow")
    hold.wait()
    hold.release()
    assert world.finished()["denials"] == 1
    assert (
        "text-of-a" in world.heard() and "Use the wiki instead." in world.heard() and "text-of-b" not in world.heard()
    )


def test_a_rewritten_input_runs_in_place_of_the_original_unless_it_is_blocked(world):
    world.model.play(bash(MAKE), bash(MAKE))
    world.start(*ASKING)
    blocked = respond(world, world.pending()[0], "allow", "--updated-input", '{"command": "touch docs/x"}')
    assert blocked["behavior"] == "deny" and "outside the scopes" in blocked["message"]
    respond(world, world.pending()[0], "allow", "--updated-input", '{"command": "touch src/other"}')
    assert world.finished()["changed"] == ["src/other"]
    assert settled(world) == [("block", "deny", "policy"), ("ask", "allow", "respond")]


def test_session_answers_last_across_resume_and_reads_stay_reads(world):
    notes = world.folder / "notes"
    write(notes, {"deep/n.txt": "text-of-n"})
    world.model.play(bash(MAKE), Call("Glob", {"pattern": "*", "path": str(notes)}), bash(MAKE))
    world.start(*ASKING)
    for _ in range(2):
        respond(world, world.pending()[0], "allow", "--session")
    world.finished()
    world.model.play(bash(MAKE), bash(MAKE + " again"), read_file(notes / "deep/n.txt"), write_file(notes / "w", "x"))
    world.resume("--permission-mode", "dont-ask")
    assert (world.repo / "src/made").read_text() == "xxx" and not (notes / "w").exists()
    expected = [
        ("ask", "allow", "grant"),
        ("ask", "deny", "mode"),
        ("ask", "allow", "grant"),
        ("block", "deny", "policy"),
    ]
    assert settled(world)[3:] == expected


def test_a_command_answers_and_its_failures_deny(world):
    handler = """if True:
        import json, sys
        word = json.load(sys.stdin)["command"].split()[-1]
        replies = {"yes": {"behavior": "allow"}, "no": {"behavior": "deny", "message": "Not today."},
                   "typo": {"behavior": "allow", "updated_input": {}}, "later": {"behavior": "ask"}}
        print(json.dumps(replies[word]))"""
    world.model.play(*(bash(f"{MAKE} {word}") for word in ("yes", "no", "typo", "crash", "later")))
    world.start("--detach", *WRITE_SRC, "--on-permission", shlex.join([sys.executable, "-c", handler]))
    while not (request := world.pending()[0])["command"].endswith("later"):
        pass
    respond(world, request, "allow")
    assert world.finished()["permission_mode"] == "ask"
    by_handler = [("ask", behavior, "handler") for behavior in ("allow", "deny", "deny", "deny")]
    assert settled(world) == [*by_handler, ("ask", "allow", "respond")] and "Not today." in world.heard()


@pytest.mark.parametrize(("by", "status"), [("cancel", "cancelled"), ("timeout", "timeout"), ("stop", "interrupted")])
def test_an_ending_resolves_what_is_pending(world, by, status):
    world.model.play(bash(MAKE))
    if by == "timeout":
        world.start(*ASKING, "--timeout-min", 0.05)
        # On a slow machine the deadline can come before the call does.
        for minutes in (0.2, 0.8):
            if world.finished()["denials"] == 0:
                world.model.play(bash(MAKE))
                world.resume("--detach", "--timeout-min", minutes)
    else:
        world.start(*ASKING)
        world.pending()
    if by == "cancel":
        world.csa("cancel", "--task", "t")
    elif by == "stop":
        os.kill(world.status()["launcher_pid"], signal.SIGKILL)
    run = world.finished()
    assert (run["status"], run["changed"], settled(world)) == (status, [], [("ask", "deny", by)])
    assert run["reason"] != "stalled" and world.csa("permissions")["pending"] == []
    assert world.refusal("respond", "--task", "t", "--request", "r1-1", "allow")["code"] == "not_running"


def test_a_mode_change_settles_what_waits_but_never_a_block(world):
    write(world.folder, {"policy.json": '{"rules": [{"result": "block", "kind": "shell", "match": "git push"}]}'})
    world.model.play(write_file(world.repo / "src/a", "x"), bash("ls && git push"), write_file(world.repo / "b", "x"))
    world.start("--detach", *WRITE_SRC, "--permission-mode", "ask", "--policy", world.folder / "policy.json")
    assert world.pending()[0]["changes"] == [{"path": str(world.repo / "src/a"), "action": "write"}]
    assert world.csa("permissions", "--task", "t", "--set-mode", "yolo")["permission_mode"] == "full-auto"
    assert world.finished()["changed"] == ["src/a"]
    assert settled(world) == [("allow", "allow", "policy"), *[("block", "deny", "policy")] * 2]
    assert "git push" in world.text("permissions")


def test_auto_runs_a_test_runner_and_asks_about_the_rest(world):
    world.model.play(bash("python3 -m unittest"), bash(MAKE))
    world.start("--detach", *WRITE_SRC, "--permission-mode", "auto")
    assert world.pending()[0]["command"] == MAKE and settled(world) == [("ask", "allow", "classifier")]


def test_read_only_denies_even_what_is_allowed(world):
    world.model.play(bash("ls"), write_file(world.repo / "src/a", "x"), bash(MAKE))
    run = world.start(*WRITE_SRC, "--permission-mode", "read-only", "--allow-bash", "python3")
    assert settled(world) == [("allow", "allow", "policy"), *[("allow", "deny", "mode")] * 2]
    assert "--permission-mode dont-ask" in run["hint"]


def test_everyday_edits_run_and_a_denial_teaches(world):
    script = "cat > src/run.sh <<'EOF'\necho \"$1\" 'a!'\nEOF\nchmod +x src/run.sh && sed -i 's/sum/max/' src/app.py"
    world.model.play(bash(script), bash("git mv src/app.py src/b.py"), bash("rm README.md"))
    run = world.start(*WRITE_SRC, "--allow-bash", "uv run pytest", "--verify", "test -x src/run.sh")
    assert (run["status"], run["changed"]) == ("complete", ["src/app.py", "src/run.sh"])
    assert (world.repo / "src/run.sh").read_text() == "echo \"$1\" 'a!'\n"
    assert "test -x src/run.sh" in json.dumps(world.model.requests[0])
    taught, final = (json.dumps(request["messages"]) for request in world.model.requests[-2:])
    assert "Use plain mv" in taught and "uv run pytest" in taught and "another way" not in taught
    assert "another way" in final


@pytest.mark.parametrize("mode", ["dont-ask", "read-only"])
def test_the_hint_works_when_followed_from_a_subfolder(world, mode):
    calls = [bash("touch made ../docs/made"), bash("python3 -c \"open('made', 'a').write('x')\"")]
    world.model.play(*calls)
    hint = world.start(*PROSE, "--cwd", "src", "--permission-mode", mode)["hint"]
    world.model.play(*calls)
    run = world.csa(*shlex.split(hint.split("`")[1])[1:])
    assert (run["status"], run["denials"], run["changed"]) == ("complete", 0, ["docs/made", "src/made"])


def test_a_review_has_a_scratch_folder_and_may_be_given_the_runners(world):
    def use_scratch(request):
        folder = re.search(r'your own folder \\"(.*?)\\"', json.dumps(request))[1]
        return bash(f"cp README.md {folder}/a && sed -i s/shop/from-scratch/ {folder}/a && cat {folder}/a")

    world.model.play(use_scratch, bash("python3 -m unittest -q"), bash(MAKE))
    run = world.start(*PROSE, "--allow-runners")
    assert (run["status"], run["changed"]) == ("complete", []) and "# from-scratch" in world.heard()
    assert [entry["behavior"] for entry in world.decisions()] == ["allow", "allow", "deny"]


def test_a_worker_cannot_start_or_answer_by_accident(world):
    csa = shlex.join(CSA)
    world.model.play(bash(f"{csa} start --task inner -m x; {csa} respond --task t --request r1-1 allow"))
    assert ending(world.start(*PROSE, "--permission-mode", "full-auto")) == ("complete", None)
    assert world.heard().count("inside_run") == 2


def test_a_sandboxed_writer_may_do_unasked_what_cannot_reach_the_user(world):
    write(world.home, {".claude/settings.json": json.dumps({"permissions": {"deny": ["Edit(src/frozen.py)"]}})})
    world.configure(rules=[{"result": "allow", "kind": "network"}])
    own_path = world.repo / ".agent-runs/wt/t"
    allowed = [
        "mkdir -p build && echo x > build/o && echo private > /tmp/o",
        "echo changed > src/app.py && git stash -q && cat src/app.py /tmp/o && git stash pop -q",
        "git mv src/app.py src/shop.py",
    ]
    denied = [write_file(world.repo / "src/tests/test_a.py", "x"), write_file(own_path / "src/frozen.py", "x")]
    world.model.play(*map(bash, allowed), *denied)
    flags = ("--worktree", "--sandbox", "--protect", "src/tests")
    run = world.start(*WRITE_SRC, *flags)
    assert (run["status"], run["changed"], run["denials"]) == ("complete", ["src/app.py", "src/shop.py"], 2)
    assert "sum(prices)\\nprivate" in world.heard() and '[\\"src/tests\\"]' in world.heard()
    assert any("no subagent or web tool" in warning for warning in run["warnings"])


def test_a_persons_denial_offers_no_way_round(world):
    world.model.play(bash("make docs"), write_file(world.repo / "docs/a", "x"))
    world.start(*ASKING)
    respond(world, world.pending()[0], "deny")
    by_person, by_policy = world.finished()["denial_details"]
    assert (by_person["by"], by_person["hint"]) == ("respond", "The caller denied this.")
    assert by_policy["by"] == "policy" and "--scope docs/a" in by_policy["hint"]
