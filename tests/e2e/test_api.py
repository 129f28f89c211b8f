"""The Python API, through the real claude."""

import asyncio
import os
import queue

import pytest

import csa
from csa import PermissionResponse, Refusal, create_agent
from csa.scripted_model.script import Call, Say, bash, outcome, review, write_file
from tests.support.repos import git, write
from tests.support.world import DEADLINE_SECONDS, WRITE_SRC, Hold, wait_for


def test_a_handler_answers_and_listeners_see_it_all(in_process):
    world, seen = in_process, []

    def handler(request):
        if request.command == "node -v":
            raise RuntimeError("broken handler")
        return PermissionResponse("allow", updated_input={**request.raw, "content": "rewritten"})

    world.model.play(write_file(world.repo / "src/a", "original"), bash("node -v"), Say("First."), Say("Second."))
    with create_agent(cwd=world.repo, scopes=["src"], on_permission_request=handler) as session:
        for name in ("permission.requested", "permission.resolved", "message", "finished"):
            session.on(name, seen.append)
        session.on("tool", lambda event: 1 / 0)
        first = session.run("Go.")
        kinds = [(event.type, event.behavior or event.text) for event in seen if event.type != "message"]
        second = session.run("Again.")
    assert (first.status, first.text, first.changed, first.denials) == ("complete", "First.", ["src/a"], 1)
    assert (world.repo / "src/a").read_text() == "rewritten" and "broken handler" in world.heard()
    asked = ("permission.requested", None)
    assert kinds == [
        asked,
        ("permission.resolved", "allow"),
        asked,
        ("permission.resolved", "deny"),
        ("finished", None),
    ]
    assert [event.text for event in seen if event.type == "message"] == ["First.", "Second."]
    assert world.csa("result", "--task", session.task) == second.record and second.record["attempt"] == 2


def test_requests_are_answered_from_a_listener_another_thread_or_the_command_line(in_process):
    world, later = in_process, queue.Queue()

    def listener(event):
        if event.request.command.endswith("1"):
            session.respond(event.request.id, PermissionResponse("allow"))
        else:
            later.put(event.request.id)

    world.model.play(write_file(world.repo / "free", "x"), *(bash(f"node -p {n}") for n in range(1, 5)))
    with create_agent(cwd=world.repo) as session:
        session.on("permission.requested", listener)
        session.start("Go.")
        assert session.respond(later.get(timeout=DEADLINE_SECONDS), PermissionResponse("deny")) is False
        world.csa("respond", "--task", session.task, "--request", later.get(timeout=DEADLINE_SECONDS), "allow")
        later.get(timeout=DEADLINE_SECONDS)
        with pytest.raises(TimeoutError):
            session.wait(0.01)
        session.send("A note.")
        session.set_permission_mode("yolo")
        assert session.wait().changed == ["free"]
    assert [entry["by"] for entry in world.decisions(session.task)] == ["policy", "api", "api", "respond", "mode"]
    assert session.capabilities.permission_callback == "native" and "A note." in world.heard()


def test_leaving_the_block_cancels_and_leaves_no_descriptor_open(in_process):
    world, hold = in_process, Hold(Say("Late."))
    world.model.play(Call("StructuredOutput", {"n": 1}), hold)
    with create_agent(cwd=world.repo, mode="review", schema={"type": "object"}) as session:
        assert session.run("Go.").structured_output == {"n": 1}
        session.start("Again.")
        hold.wait()
    assert session.wait().status == "cancelled"
    targets = [os.path.realpath(f"/proc/self/fd/{name}") for name in os.listdir("/proc/self/fd")]
    assert not [target for target in targets if str(world.repo) in target or "inotify" in target]


@pytest.mark.parametrize(
    "arguments",
    [
        {"provider": "nonesuch"},
        {"scopes": "src"},
        {"allow_bash": "pytest"},
        {"scopes": ["../elsewhere"]},
        {"permission_mode": "lax"},
        {"budget_usd": float("nan")},
        {"rules": [{"result": "permit", "kind": "shell"}]},
    ],
)
def test_bad_arguments_are_refused_before_anything_is_recorded(in_process, arguments):
    with pytest.raises(Refusal) as refused:
        create_agent(cwd=in_process.repo, **arguments)
    assert refused.value.hint and not (in_process.repo / ".agent-runs").exists()


def test_python_goes_from_a_review_to_its_fix_and_takes_the_work(in_process):
    world = in_process
    finding = {"severity": "high", "title": "Off by one", "file": None, "line": None}
    write(world.repo, {"src/app.py": "mine\n"})
    world.model.play(review("request-changes", {**finding, "evidence": "e", "recommendation": "r"}))
    found = csa.review("Mind the sums.", cwd=world.repo)
    assert found.structured_output["verdict"] == "request-changes" and "Mind the sums." in world.heard()
    world.model.play(bash(r"printf 'caf\351\n' >> src/app.py"), outcome(), bash("touch src/ok"), outcome())
    fixed = csa.delegate(cwd=world.repo, from_review=found.task, verify="test -e src/ok", scope=["src"])
    assert (fixed.status, fixed.rounds, fixed.verify["ok"], fixed.applied) == ("complete", 2, True, False)
    assert "Off by one" in world.heard()
    session = csa.open_task(fixed.task, cwd=world.repo)
    assert session.diff() == world.text("diff", "--task", fixed.task) and "2 files changed" in session.diff(stat=True)
    assert session.clean().kept[0].task == fixed.task
    world.model.play(bash("touch src/more"), outcome())
    assert session.run(no_verify=True).verify is None and "Continue." in world.heard()
    assert session.apply().applied == ["src/app.py", "src/more", "src/ok"]
    assert (world.repo / "src/app.py").read_bytes() == b"mine\ncaf\xe9\n"
    assert csa.open_task(fixed.task, cwd=world.repo).wait().applied
    assert session.clean().removed == [fixed.task] and git(world.repo, "branch", "--list", "csa/*") == ""
    with pytest.raises(Refusal, match="no task"):
        csa.open_task(fixed.task, cwd=world.repo)


def test_a_detached_delegation_is_a_session(in_process):
    world, hold = in_process, Hold(outcome())
    world.model.play(bash("touch src/new"), hold)
    with csa.delegate(message="Add it.", cwd=world.repo, apply=True, detach=True) as session:
        hold.wait()
        with pytest.raises(Refusal, match="still running"):
            session.apply()
        hold.release()
        assert session.wait().applied and (world.repo / "src/new").exists()
    with pytest.raises(TypeError, match="verfy"):
        csa.delegate("Go.", cwd=world.repo, verfy="true")


def test_an_opened_task_is_answered_from_where_it_is_and_left_running(in_process):
    world, asked, hold = in_process, [], Hold(Say("Done."))
    world.model.play(bash("node -p 1"), bash("node -p 2"), hold)
    world.start(*WRITE_SRC, "--permission-mode", "ask", "--detach")
    with csa.open_task("t", cwd=world.repo) as session:
        (first,) = wait_for(session.pending)
        assert session.respond(first.id, {"behavior": "deny", "message": "Not that one."}) is False
        wait_for(session.pending)

    def handler(request):
        asked.append(request.command)
        return {"behavior": "allow", "updated_input": {"command": "node -p 40+2"}}

    with csa.open_task("t", cwd=world.repo, on_permission_request=handler) as session:
        hold.wait()
    assert asked == ["node -p 2"] and "Not that one." in world.heard() and '"42"' in world.heard()
    assert world.status()["status"] == "running"
    hold.release()
    assert session.wait().status == "complete"


async def answer_slowly(request):
    await asyncio.sleep(0)
    return {"behavior": "allow", "scope": "once"} if request.command == "node -p 1" else {"behaviour": "allow"}


@pytest.mark.parametrize("caller", ["plain", "holds up its loop"])
def test_an_async_handler_answers_with_a_dictionary(in_process, caller):
    world, heard = in_process, []

    async def listener(event):
        heard.append(event.behavior)

    def run():
        with create_agent(cwd=world.repo, on_permission_request=answer_slowly) as session:
            session.on("permission.resolved", listener)
            return session.run("Go.")

    async def run_in_loop():
        return run()

    world.model.play(bash("node -p 1"), bash("node -p 2"))
    result = run() if caller == "plain" else asyncio.run(run_in_loop())
    assert (result.status, heard) == ("complete", ["allow", "deny"])


def test_an_async_handler_can_use_the_caller_s_own_loop(in_process):
    async def main():
        questions = asyncio.Queue()
        loop = asyncio.get_running_loop()

        async def handler(request):
            answer = loop.create_future()
            await questions.put(answer)
            return await answer

        with create_agent(cwd=in_process.repo, on_permission_request=handler) as session:
            session.start("Go.")
            answer = await asyncio.wait_for(questions.get(), DEADLINE_SECONDS)
            with pytest.raises(Refusal, match="event loop"):
                session.wait()
            answer.set_result(PermissionResponse("allow"))
            return await asyncio.to_thread(session.wait)

    in_process.model.play(bash("node -v"))
    result = asyncio.run(main())
    assert (result.status, result.denials) == ("complete", 0)


def test_a_session_knows_that_it_has_applied_its_work(in_process):
    in_process.model.play(bash("touch src/new"), outcome())
    with csa.delegate("Add it.", cwd=in_process.repo, detach=True) as session:
        assert not session.wait().applied
        session.apply()
        assert session.wait().applied


def test_a_repository_is_made_ready_and_two_tasks_are_checked_and_committed_together(in_process, monkeypatch):
    world = in_process.use_stub()
    monkeypatch.setenv("CSA_CLAUDE", world.env["CSA_CLAUDE"])
    where = {"cwd": world.repo}
    assert csa.verify(verify=["true", "false"], **where).reason == "verify_failed"
    assert csa.init("test -f README.md", trust=True, **where).trusted and csa.verify(**where).verify["ok"]
    git(world.repo, "add", "-A")
    git(world.repo, "commit", "-qm", "Set up")
    for name in "ab":
        done = "result(structured_output={'outcome': 'done', 'summary': 's', 'left': []})"
        result = csa.delegate(f"sh('echo new > src/{name}'); {done}", task=name, evidence=name == "a", **where)
        assert (result.status, result.landing, result.refused) == ("complete", None, [])
    assert csa.open_task("a", **where).wait().evidence["without_change"] == "passed"
    assert csa.verify(task="b", verify="test -f src/b", **where).record["attempt"] == 2
    applied = csa.open_task("a", **where).apply(together_with=["b"], verify=True, commit=True, message="Add both")
    assert (applied.applied, applied.verified) == (["src/a", "src/b"], True)
    assert git(world.repo, "log", "-1", "--format=%s") == "Add both\n"
