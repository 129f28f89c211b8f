"""Streams that the real binaries will not produce on demand."""

import json

import pytest

from csa.providers import load_provider
from csa.providers.base import Brief
from csa.providers.codex.items import unwrap
from csa.providers.failures import api_reason
from csa.providers.opencode.session import rules
from csa.types import events
from csa.types.options import Caps, Options
from csa.types.status import Reason

BRIEF = Brief(Options(), None, None, *["/repo"] * 5)
THREAD = {"thread": {"id": "T"}, "approvalPolicy": "untrusted", "approvalsReviewer": "user"}
PI_STATE = {"sessionId": "S", "messageCount": 0, "thinkingLevel": "high", "model": {"cost": {"input": 1}}}
PI_GATE = {"type": "extension_ui_request", "message": "csa:gate"}


def feed(dialogue, *messages):
    return [event for message in messages for event in dialogue.feed(json.dumps(message).encode() + b"\n")]


def begin(provider, *messages, **options):
    dialogue = load_provider(provider).dialogue(BRIEF.copy(options=Options(**options)))
    return dialogue, feed(dialogue, *messages)


def of(kind, found):
    return [event for event in found if isinstance(event, kind)]


def reasons(found):
    return [event.reason for event in of(events.Fault | events.Report, found)]


def codex(method, **params):
    return {"method": method, "params": {"threadId": "T", **params}}


def pi_state(**changes):
    return {"type": "response", "command": "get_state", "success": True, "data": {**PI_STATE, **changes}}


def answer(purpose, body):
    return {"type": "csa.response", "id": purpose, "status": 200, "body": body}


def opencode(kind, **properties):
    return {"type": kind, "properties": {"sessionID": "S", **properties}}


def tool_part(call, status, **state):
    state = {"status": status, "input": {"command": f"run {call}"}, **state}
    part = {"id": call, "callID": call, "messageID": "A", "type": "tool", "tool": "bash", "state": state}
    return opencode("message.part.updated", part=part)


def question(call):
    return opencode("permission.asked", id=f"q-{call}", permission="bash", tool={"callID": call})


CODEX = [{"id": "thread/start 2", "result": THREAD}, codex("turn/started", turn={"id": "U"})]
OPENCODE = [
    answer("models", {"p/m": {"variants": ["high"], "priced": False}}),
    answer("session", {"id": "S", "permission": rules(BRIEF)}),
    opencode(
        "message.updated",
        info={"id": "U", "sessionID": "S", "role": "user", "model": {"providerID": "p", "modelID": "m"}},
    ),
    opencode("session.status", status={"type": "busy"}),
    opencode(
        "message.updated",
        info={"id": "A", "parentID": "U", "sessionID": "S", "role": "assistant", "time": {"created": 0}},
    ),
]
PI_CALL = {"toolCallId": "c", "toolName": "bash", "args": {"command": "ls"}, "result": {}, "isError": False}
UNASKED = [
    ("codex", [*CODEX, codex("item/started", item={"id": "c", "type": "commandExecution", "processId": "1"})]),
    ("codex", [*CODEX, codex("item/started", item={"id": "c", "type": "imageView"})]),
    (
        "codex",
        [
            *CODEX,
            *(
                codex(f"item/{step}", item={"id": "c", "type": "fileChange", "status": step})
                for step in ("started", "completed")
            ),
        ],
    ),
    ("opencode", [*OPENCODE, tool_part("c", "completed", output="")]),
    ("pi", [{"type": f"tool_execution_{step}", **PI_CALL} for step in ("start", "end")]),
]


@pytest.mark.parametrize(("provider", "stream"), UNASKED)
def test_a_call_that_ran_unasked_is_a_fault(provider, stream):
    (fault,) = of(events.Fault, begin(provider, *stream)[1])
    assert "without csa's consent" in fault.error


@pytest.mark.parametrize(
    ("provider", "message"),
    [
        ("codex", {"id": "thread/start 2", "result": {**THREAD, "approvalPolicy": "never"}}),
        ("opencode", answer("session", {"id": "S", "permission": []})),
        ("pi", pi_state()),
    ],
)
def test_the_prompt_waits_for_proof_of_the_guards(provider, message):
    (fault,) = begin(provider, message)[1]
    assert fault.reason is Reason.SPAWN_FAILED


@pytest.mark.parametrize(
    ("provider", "stream", "options", "reason"),
    [
        ("pi", [PI_GATE, pi_state()], {"effort": "max"}, Reason.SPAWN_FAILED),
        ("opencode", OPENCODE, {"effort": "low"}, Reason.SPAWN_FAILED),
        ("opencode", OPENCODE, {"caps": Caps(budget_usd=1)}, Reason.SPAWN_FAILED),
        ("opencode", OPENCODE[:1], {"model": "p/other"}, Reason.MODEL_NOT_FOUND),
    ],
)
def test_a_flag_that_the_model_cannot_honour_ends_the_attempt(provider, stream, options, reason):
    assert reasons(begin(provider, *stream, **options)[1]) == [reason]


@pytest.mark.parametrize(
    ("provider", "stream"),
    [
        ("codex", [*CODEX, codex("turn/completed", turn={"id": "U", "status": "interrupted"})]),
        ("opencode", [*OPENCODE, opencode("session.status", status={"type": "idle"})]),
        ("pi", [{"type": "agent_settled", "aborted": False}]),
        ("cursor", [{"type": "result", "subtype": "success"}]),
    ],
)
def test_an_ending_without_a_finished_reply_is_no_success(provider, stream):
    (reason,) = reasons(begin(provider, *stream)[1])
    assert reason is not None


@pytest.mark.parametrize(
    "asked",
    [
        codex("item/permissions/requestApproval"),
        codex("item/commandExecution/requestApproval", itemId="c", kind="writeStdin"),
    ],
)
def test_codex_is_granted_nothing_but_commands_and_patches(asked):
    dialogue, _ = begin("codex", *CODEX, codex("item/started", item={"id": "c", "type": "commandExecution"}))
    assert feed(dialogue, {**asked, "id": 0}) == [] and "error" in dialogue.outbox[-1]


def test_opencode_is_sent_no_rejection_while_another_call_is_undecided():
    dialogue, found = begin("opencode", *OPENCODE, question("a"), tool_part("a", "running"), tool_part("b", "pending"))
    assert [event.request.command for event in of(events.Requested, found)] == ["run a"]
    dialogue.outbox.clear()
    dialogue.deny("a", "No.")
    feed(dialogue, answer("lull", None), tool_part("b", "running"), question("b"))
    assert dialogue.outbox == []
    dialogue.allow("b", None)
    feed(dialogue, answer("lull", None))
    assert [order["body"]["reply"] for order in dialogue.outbox if "body" in order] == ["once", "reject"]


def test_opencode_does_not_wait_hours_for_a_limit():
    retry = opencode("session.status", status={"type": "retry", "attempt": 1, "message": "Wait.", "next": 7_200_000})
    assert reasons(begin("opencode", *OPENCODE, retry)[1]) == [Reason.RATE_LIMIT]


@pytest.mark.parametrize(
    ("command", "script"),
    [
        ("/bin/bash -lc 'ls -l'", "ls -l"),
        ("/usr/bin/sh -c ls", "ls"),
        (r"""/bin/bash -c "echo 'a' \""'$HOME"' """, "echo 'a' \"$HOME\""),
        ("./bash -c ls", None),
        ("/bin/bash -c ls extra", None),
        ("/bin/bash -ic ls", None),
        ("/bin/sh -c 'ls &>/dev/null make'", None),
        (r'/bin/bash -c "echo \$HOME"', None),
        ("/bin/bash -c 'ls", None),
    ],
)
def test_a_shell_wrapper_is_removed_exactly_or_not_at_all(command, script):
    assert unwrap(command) == (script or command)


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        ("No API key found for anthropic.", Reason.AUTH),
        ('429 {"message": "check your API key\'s plan"}', Reason.RATE_LIMIT),
        ("503 the authentication service is down", Reason.API_ERROR),
        ("400 The model `x` does not exist", Reason.MODEL_NOT_FOUND),
        ("Connection error.", Reason.API_ERROR),
        ("400 You're out of extra usage. Add more at claude.ai/settings/usage", Reason.BILLING),
        ("429 You're out of extra usage, resets 3pm", Reason.RATE_LIMIT),
        ("403 Key limit exceeded (total limit)", Reason.BILLING),
        ("400 This organization has been disabled.", Reason.AUTH),
        ("unexpected status 413 Payload Too Large", Reason.CONTEXT_FULL),
    ],
)
def test_an_error_in_words_gets_its_reason(message, reason):
    assert api_reason(message) is reason


def test_pi_names_a_node_that_is_too_old():
    dialogue, _ = begin("pi")
    assert "needs Node 22.19" in dialogue.explain_exit("SyntaxError: no such export\n\nNode.js v20.20.2\n").error
    assert dialogue.explain_exit("TypeError\n\nNode.js v22.19.0\n") is None


def test_a_server_error_ends_codex_s_turn_as_an_api_error():
    error = {"message": "Try again.", "codexErrorInfo": "internalServerError"}
    ended = codex("turn/completed", turn={"id": "U", "status": "failed", "error": error})
    assert reasons(begin("codex", *CODEX, ended)[1]) == [Reason.API_ERROR]
