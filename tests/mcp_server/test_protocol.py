"""The server as a JSON-RPC peer: its list of tools, bad messages, and how it ends."""

import json
import os
import signal
import subprocess
from unittest.mock import Mock

import pytest

from csa.mcp import progress
from csa.mcp.connection import MAX_MESSAGE_BYTES
from csa.mcp.tools import TOOLS
from csa.types.options import options_of
from tests.support.json_rpc import McpClient
from tests.support.tools import TOOLS as INSTALLED
from tests.support.tools import unavailable
from tests.support.world import CSA, DEADLINE_SECONDS, wait_for

NAMES = ["review", "delegate", "resume", "wait", "list", "diff", "apply", "respond", "send", "cancel", "clean"]
DONE = "result(structured_output={'outcome': 'done', 'summary': 'Made.', 'left': []})"
OFFICIAL_CLIENT = """\
import asyncio, json, os, sys
from mcp import Client, StdioServerParameters

async def main():
    server = StdioServerParameters(command=sys.argv[2], args=[*sys.argv[3:], "mcp"], env=dict(os.environ))
    async with Client(server) as client:
        print(json.dumps([tool.name for tool in (await client.list_tools()).tools]))
        for name, arguments in json.loads(sys.argv[1]):
            result = await client.call_tool(name, arguments)
            print(json.dumps([result.is_error, result.structured_content]))

asyncio.run(main())
"""


def held_until(gate):
    return f"wait_for({str(gate)!r}); sh('echo new > src/new.py'); {DONE}"


def test_the_list_of_tools_is_short_and_honest(world):
    client = McpClient(world)
    listing = client.request("tools/list")
    tools = {tool["name"]: tool for tool in listing["tools"]}
    assert list(tools) == NAMES and len(json.dumps(listing)) < 9000
    hints = {name: tool["annotations"] for name, tool in tools.items()}
    assert [name for name in NAMES if hints[name]["readOnlyHint"]] == ["wait", "list", "diff"]
    assert [name for name in NAMES if hints[name].get("destructiveHint") is False] == ["review"]
    assert all(hints[name]["openWorldHint"] for name in ("review", "delegate", "resume", "respond", "send"))
    arguments = tools["delegate"]["inputSchema"]["properties"]
    kinds = [arguments[name]["type"] for name in ("cwd", "message", "scope", "verify", "apply", "task", "rounds")]
    assert kinds == ["string", "string", "array", "string", "boolean", "string", "integer"]
    assert client.hello["protocolVersion"] == "2025-06-18" and "complete" in client.hello["instructions"]


@pytest.mark.parametrize("verb", ["delegate", "resume"])
def test_every_option_in_the_table_is_an_argument(verb):
    tool = TOOLS[verb]
    assert {entry.keyword for entry in options_of(verb)} <= {*tool.listed, *tool.unlisted}


def test_the_official_client_lists_and_calls_the_tools(stub):
    python = INSTALLED / "mcp-client/bin/python"
    if not python.exists():
        unavailable("the mcp client is not installed; run tests/install-tools")
    calls = [
        ("delegate", {"task": "t", "message": f"sh('echo new > src/new.py'); {DONE}", "verify": "test -f src/new.py"}),
        ("wait", {}),
        ("diff", {"task": "t"}),
        ("apply", {"task": "t", "clean": True}),
        ("cancel", {"task": "t"}),
    ]
    argv = [python, "-c", OFFICIAL_CLIENT, json.dumps(calls), *CSA]
    printed = subprocess.check_output(argv, cwd=stub.repo, env=stub.env, timeout=DEADLINE_SECONDS)
    names, delegated, waited, diff, applied, cancelled = map(json.loads, printed.splitlines())
    assert names == NAMES and delegated == waited and delegated[1]["status"] == "complete"
    assert "+new" in diff[1]["diff"] and applied[1]["cleaned"] and (stub.repo / "src/new.py").exists()
    assert (cancelled[0], cancelled[1]["code"]) == (True, "no_such_task")


def test_a_bad_message_gets_an_error_and_the_server_goes_on(world):
    def call(params):
        return b'{"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": %s}' % params

    client = McpClient(world)
    for line, request_id, code in [
        (b"{not json", None, -32700),
        (b'"\xff"', None, -32700),
        (b"[" * 200_000, None, -32700),
        (call(b"NaN"), None, -32700),
        (b"[]", None, -32600),
        (b"{}", None, -32600),
        (b'{"jsonrpc": "2.0", "id": [1], "method": "ping"}', None, -32600),
        (b'{"id": 7, "method": "ping"}', 7, -32600),
        (b'{"jsonrpc": "2.0", "id": 7, "method": 3}', 7, -32600),
        (b'{"jsonrpc": "2.0", "id": 0, "method": "server/discover"}', 0, -32601),
        (call(b"[]"), 7, -32602),
        (call(b'{"name": "start"}'), 7, -32602),
        (call(b'{"name": ["wait"]}'), 7, -32602),
        (call(b'{"name": "wait", "arguments": "t"}'), 7, -32602),
        (call(b'{"name": "send", "arguments": {"message": "%s"}}' % (b"x" * 2 * MAX_MESSAGE_BYTES)), 7, -32600),
        (b"x" * MAX_MESSAGE_BYTES, None, -32600),
    ]:
        client.write(line + b"\n")
        assert client.answer_to(request_id)["error"]["code"] == code, line[:80]
    count = len(client.received)
    client.write(b'\r\n{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": []}}\n')
    client.write(b'{"jsonrpc": "2.0", "id": "unasked", "result": {}}\n')
    client.write(b'\xef\xbb\xbf{"jsonrpc": "2.0", "id": "last", "method": "ping"}\r\n')
    assert client.answer_to("last")["result"] == {} and len(client.received) == count + 1
    assert client.close() == 0 and client.process.stderr.read() == b""


def test_a_bad_argument_is_a_refusal_that_names_it(stub):
    client = McpClient(stub)
    for tool, arguments, named in [
        ("delegate", {"message": "x", "scope": "src"}, "scope"),
        ("delegate", {"message": "x", "scope": [1]}, "scope"),
        ("delegate", {"message": "x", "apply": "false"}, "apply"),
        ("delegate", {"message": "x", "rounds": 0}, "rounds"),
        ("delegate", {"message": "x", "budget_usd": 10**400}, "budget_usd"),
        ("delegate", {"message": "x", "verfy": "true"}, "verfy"),
        ("delegate", {"message": "\ud800"}, "message is not valid Unicode"),
        ("delegate", {"message": "x", "scope": ["\ud800"]}, "scope is not valid Unicode"),
        ("wait", {"cwd": "\ud800"}, "cwd is not valid Unicode"),
        ("delegate", {"message": "x", "policy": "-"}, f"{stub.repo}/-"),
        ("delegate", {}, "prompt"),
        ("resume", {"task": None}, "task"),
        ("respond", {"task": "t", "request": "r1-1", "behavior": "yes"}, "behavior"),
        ("wait", {"wait": -1}, "wait"),
        ("wait", {"cwd": "\0"}, "NUL"),
        ("clean", {"task": ["t"], "undo": True, "purge": True}, "purge"),
    ]:
        assert named in client.refusal(tool, **arguments)["error"]
    assert not stub.runs.exists()


def test_calls_run_at_once_and_a_cancelled_one_leaves_its_task_running(stub):
    client, gate = McpClient(stub), stub.folder / "gate"
    first = client.begin_call("delegate", task="a", message=held_until(gate))
    second = client.begin_call("delegate", task="b", message=held_until(gate))
    wait_for(lambda: (stub.runs / "a/run.json").exists() and (stub.runs / "b/run.json").exists())
    assert client.call("wait", task="a", wait=0)["status"] == "running"
    client.send(id=second, method="tools/call", params={"name": "wait"})
    assert client.answer_to(second)["error"]["code"] == -32600
    client.send(method="notifications/cancelled", params={"requestId": first})
    client.request("ping")
    gate.touch()
    assert client.result_of(second)["status"] == client.call("wait", task="a")["status"] == "complete"
    children = f"/proc/{client.process.pid}/task/{client.process.pid}/children"
    wait_for(lambda: not os.path.exists(children) or not open(children).read(), "the launchers to be reaped")  # noqa: SIM115
    assert client.close() == 0 and first not in [message.get("id") for message in client.received]


@pytest.mark.parametrize("ending", ["end of input", signal.SIGTERM, signal.SIGKILL])
def test_the_task_outlives_the_server(stub, ending):
    client, gate = McpClient(stub, start_new_session=True), stub.folder / "gate"
    call = client.begin_call("delegate", task="t", message=held_until(gate), apply=True)
    wait_for(lambda: (stub.runs / "t/run.json").exists() and stub.record()["session_id"])
    if ending != "end of input":
        # Codex ends the server's whole process group.
        os.killpg(client.process.pid, ending)
        client.process.wait(DEADLINE_SECONDS)
    if client.close() != -signal.SIGKILL:
        assert (client.process.returncode, client.result_of(call)["status"]) == (0, "running")
    gate.touch()
    assert McpClient(stub).call("wait")["applied"] and (stub.repo / "src/new.py").exists()


def test_a_call_in_the_revision_without_a_handshake_is_refused_before_anything_runs(stub):
    client = McpClient(stub)
    client.meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}
    error = client.answer_to(client.begin_call("delegate", message=DONE))["error"]
    assert error["code"] == -32022 and "2025-11-25" in error["data"]["supported"] and not stub.runs.exists()


@pytest.mark.parametrize("ending", ["end of input", signal.SIGTERM])
def test_the_server_ends_though_its_client_has_stopped_reading(world, ending):
    server = world.spawn("mcp", stdin=subprocess.PIPE)
    for number in range(40):
        server.stdin.write(json.dumps({"jsonrpc": "2.0", "id": number, "method": "tools/list"}).encode() + b"\n")
    server.stdin.flush()
    server.stdout.read(1)
    if ending == "end of input":
        server.stdin.close()
        server.stdin = None
    else:
        server.send_signal(ending)
    assert server.wait(DEADLINE_SECONDS) == 0


def test_several_tasks_are_listed_and_waited_for_with_progress(stub):
    def statuses(result):
        return {record["task"]: record["status"] for record in result["tasks"]}

    client = McpClient(stub)
    assert client.call("list") == {"tasks": [], "total": 0} and client.call("wait", all=True) == {"tasks": []}
    for name in "abc":
        client.call("delegate", task=name, message=held_until(stub.folder / name), detach=True, sandbox=False)
    assert statuses(client.call("list")) == statuses(client.call("wait", all=True, wait=0))
    assert "a, b" in client.refusal("wait", tasks=["a", "nope"])["hint"].replace("b, a", "a, b")
    (stub.folder / "a").touch()
    assert statuses(client.call("wait", tasks=["a", "b"])) == {"a": "complete", "b": "running"}
    assert list(statuses(client.call("list", active=True))) == ["c", "b"]
    assert not any(message.get("method") for message in client.received)

    client.meta = {"progressToken": "p"}
    waiting = client.begin_call("wait", all=True)
    (stub.folder / "b").touch()
    client.take(lambda message: "b: complete" in message.get("params", {}).get("message", ""))
    (stub.folder / "c").touch()
    assert statuses(client.result_of(waiting)) == {"b": "complete", "c": "complete"}
    told = [message["params"] for message in client.received if message.get("method") == "notifications/progress"]
    assert [(each["progressToken"], each["progress"]) for each in told] == [("p", n + 1) for n in range(len(told))]
    assert len(json.dumps(client.call("wait", task="a", max_bytes=400))) <= 400
    listed = client.call("list", limit=1)
    assert (listed["total"], listed["tasks"][0]["applied"], len(listed["tasks"])) == (3, False, 1)


def test_calls_that_are_piped_in_are_carried_out_and_answered(stub):
    call = {"name": "delegate", "arguments": {"task": "t", "message": f"sh('echo new > src/new.py'); {DONE}"}}
    line = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
    answer = json.loads(stub.text("mcp", stdin=line.encode()))
    assert answer["result"]["structuredContent"]["task"] == "t" and stub.finished()["status"] == "complete"


def test_stdout_carries_only_the_protocol(stub):
    noisy = "sys.stderr.write('noise'); print('noise'); sh('touch \"$(printf \"src/\\\\377\")\"'); " + DONE
    client = McpClient(stub)
    run = client.call("delegate", message=noisy, verify="echo noise; cat", on_finish="echo noise; cat")
    assert (run["status"], run["changed"]) == ("complete", ["src/?"])
    assert client.close() == 0 and [message["jsonrpc"] for message in client.received] == ["2.0", "2.0"]


def test_a_call_with_no_news_still_reports_progress(monkeypatch):
    monkeypatch.setattr(progress, "HEARTBEAT_SECONDS", 0.01)
    connection = Mock()
    with progress.ProgressReporter(connection, 7) as reporter:
        wait_for(lambda: connection.notify.call_count > 1)
    sent = connection.notify.call_count
    reporter.update("t", "complete")
    assert connection.notify.call_count == sent
