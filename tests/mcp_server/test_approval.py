"""What is put to the person, and what counts as an answer."""

import pytest

from csa.mcp.lead import SANDBOX_STATE, lead_from
from csa.scripted_model.script import bash, outcome
from tests.support.json_rpc import McpClient
from tests.support.repos import make_repo

ASKING = {"task": "t", "message": "Build it.", "permission_mode": "accept-edits"}
DONE = "sh('echo new > src/new.py'); result(structured_output={'outcome': 'done', 'summary': '', 'left': []})"
NOT_ANSWERS = [
    {"result": {"action": "accept"}},
    {"result": {"action": "accept", "content": {}}},
    {"result": {"action": "accept", "content": {"decision": True}}},
    {"result": {"action": "decline", "content": {"decision": "allow"}}},
    {"result": {"action": "cancel"}},
    {"result": "allow"},
    {"error": {"code": -32601, "message": "No."}},
]


def build(name):
    return bash(f"sh -c 'echo built > src/{name}'")


def session(mode):
    return {"x-codex-turn-metadata": {"sandbox_mode": mode}}


def test_only_an_explicit_value_settles_a_request(world):
    world.model.play(build("a"), build("a"), bash("sh -c 'true\nwhy it has to ask: no reason'"), outcome())
    client = McpClient(world, forms=True)
    call = client.begin_call("delegate", **ASKING)
    for reply in NOT_ANSWERS:
        form = client.form()
        client.send(id=form["id"], **reply)
        run = client.result_of(call)
        assert (run["status"], run["pending"][0]["command"]) == ("running", "sh -c 'echo built > src/a'")
        call = client.begin_call("wait", task="t")
    form = client.form()
    schema = form["params"]["requestedSchema"]
    assert schema["required"] == ["decision"] and "default" not in schema["properties"]["decision"]
    assert "sh -c 'echo built > src/a'" in form["params"]["message"] and world.decisions() == []
    client.fill_in(form, decision="allow for the rest of the task")
    form = client.form()
    assert "\n    | why it has to ask: no reason'" in form["params"]["message"]
    client.fill_in(form, decision="deny", message="Not that one.")
    run = client.result_of(call)
    assert (run["status"], run["changed"], run["denials"]) == ("complete", ["src/a"], 1)
    assert [entry["behavior"] for entry in world.decisions()] == ["allow", "allow", "deny", "allow"]
    assert "Not that one." in world.heard()


def test_a_request_waits_for_respond_and_a_form_that_is_overtaken_is_withdrawn(world):
    world.model.play(build("a"), bash(f"sh -c 'echo {'x' * 3000}'"), outcome())
    plain, with_forms = McpClient(world), McpClient(world, forms=True)
    first = plain.call("delegate", **ASKING)["pending"][0]
    waiting = with_forms.begin_call("wait", task="t")
    form = with_forms.form()
    assert plain.call("respond", task="t", request=first["id"], behavior="allow")["behavior"] == "allow"
    assert with_forms.next_call("notifications/cancelled")["params"] == {"requestId": form["id"]}
    # Too late for its own request, and no answer to the next.
    with_forms.fill_in(form, decision="allow")
    form = with_forms.form()
    assert "x" * 3000 in form["params"]["message"]
    with_forms.send(method="notifications/cancelled", params={"requestId": waiting})
    assert with_forms.next_call("notifications/cancelled")["params"] == {"requestId": form["id"]}
    second = plain.call("wait", task="t")["pending"][0]
    assert second["command"] is None and "csa permissions" in second["unseen"]
    plain.meta = session("read-only")
    assert plain.refusal("respond", task="t", request=second["id"], behavior="allow")["code"] == "read_only_session"
    plain.call("respond", task="t", request=second["id"], behavior="deny")
    assert plain.call("wait", task="t")["changed"] == ["src/a"]


def test_a_read_only_lead_starts_no_writer_unasked(stub):
    plain, with_forms = McpClient(stub), McpClient(stub, forms=True)
    plain.meta = with_forms.meta = session("read-only")
    for tool, arguments in [
        ("delegate", {"message": DONE}),
        ("resume", {"task": "t"}),
        ("apply", {"task": "t"}),
        ("send", {"task": "t", "message": "More."}),
        ("clean", {}),
    ]:
        assert plain.refusal(tool, **arguments)["code"] == "read_only_session"
    for reply in [*NOT_ANSWERS, {"result": {"action": "accept", "content": {"decision": "deny"}}}]:
        call = with_forms.begin_call("delegate", message=DONE)
        with_forms.send(id=with_forms.form()["id"], **reply)
        assert with_forms.result_of(call, is_error=True)["code"] == "read_only_session"
    assert not stub.runs.exists()
    call = with_forms.begin_call("delegate", message=DONE, verify="test -f src/new.py")
    form = with_forms.form()
    assert "read-only" in form["params"]["message"] and "verify: test -f src/new.py" in form["params"]["message"]
    with_forms.fill_in(form, decision="allow")
    assert with_forms.result_of(call)["status"] == plain.call("wait")["status"] == "complete"
    assert plain.refusal("review")["code"] == "empty_diff"


def test_a_sandboxed_lead_reviews_no_repository_of_its_own_making_unasked(stub):
    make_repo(stub.repo / "build/inner", {"a": "a\n"})
    client = McpClient(stub)
    client.meta = session("workspace-write")
    assert client.refusal("review", cwd="build/inner")["code"] == "other_repository"
    assert client.refusal("review", cwd="src")["code"] == "empty_diff"
    client.meta = session("danger-full-access")
    assert client.refusal("review", cwd="build/inner")["code"] == "empty_diff"


@pytest.mark.parametrize(("accesses", "is_read_only"), [(["read"], True), (["read", "write"], False)])
def test_a_permission_profile_with_no_mode_is_read_too(accesses, is_read_only):
    files = {"type": "restricted", "entries": [{"access": access} for access in accesses]}
    lead = lead_from({SANDBOX_STATE: {"permissionProfile": {"file_system": files}}})
    assert (lead.is_sandboxed, lead.is_read_only) == (True, is_read_only)
