"""`create_agent` through the real claude."""

import os
import queue

import pytest

from csa import PermissionResponse, Refusal, create_agent
from csa.scripted_model.script import Call, Say, bash, write_file
from tests.support.world import DEADLINE_SECONDS, Hold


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
