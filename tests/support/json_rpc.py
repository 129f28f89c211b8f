"""Clients for programs that speak JSON-RPC on stdio: `csa mcp`, and `codex app-server`."""

import itertools
import json
import subprocess
import threading

from tests.support.world import wait_for


class Peer:
    """Every line that the program prints has to be a JSON object."""

    def __init__(self, process):
        self.process = process
        self._lines = []
        self._taken = set()
        self._ids = itertools.count(1000)
        self._reader = threading.Thread(target=self._read, args=(process.stdout,), daemon=True)
        self._reader.start()
        # The streams are this object's from here on.
        self._input, process.stdin, process.stdout = process.stdin, None, None

    def _read(self, stream):
        with stream:
            for line in stream:
                self._lines.append(line)

    @property
    def received(self):
        return [json.loads(line) for line in list(self._lines)]

    def write(self, data):
        self._input.write(data)
        self._input.flush()

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def begin(self, method, **params):
        request_id = next(self._ids)
        self.send(id=request_id, method=method, params=params)
        return request_id

    def take(self, matches):
        """The first matching message that has not been taken yet."""

        def found():
            for number, message in enumerate(self.received):
                if number not in self._taken and matches(message):
                    self._taken.add(number)
                    return message
            assert self._reader.is_alive(), self.received[-3:]
            return None

        return wait_for(found, "a message")

    def answer_to(self, request_id):
        return self.take(lambda message: "method" not in message and message["id"] == request_id)

    def next_call(self, method):
        return self.take(lambda message: message.get("method") == method)

    def request(self, method, **params):
        answer = self.answer_to(self.begin(method, **params))
        assert "error" not in answer, answer
        return answer["result"]

    def close(self):
        """Ends the program's input, and returns its exit code."""
        self._input.close()
        self._reader.join(30)
        return self.process.wait(30)


class McpClient(Peer):
    """`meta` goes with every tool call."""

    def __init__(self, world, *, forms=False, program=None, **options):
        if program is None:
            process = world.spawn("mcp", stdin=subprocess.PIPE, **options)
        else:
            process = subprocess.Popen([*program, "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options)
        super().__init__(process)
        self.meta = {}
        capabilities = {"elicitation": {}} if forms else {}
        self.hello = self.request("initialize", protocolVersion="2025-06-18", capabilities=capabilities)
        self.send(method="notifications/initialized")

    def begin_call(self, tool, **arguments):
        return self.begin("tools/call", name=tool, arguments=arguments, _meta=self.meta)

    def result_of(self, request_id, is_error=False):
        result = self.answer_to(request_id)["result"]
        data = result["structuredContent"]
        assert result["isError"] == is_error and data.get("code") != "internal", data
        assert json.loads(result["content"][0]["text"]) == data
        return data

    def call(self, tool, **arguments):
        return self.result_of(self.begin_call(tool, **arguments))

    def refusal(self, tool, **arguments):
        return self.result_of(self.begin_call(tool, **arguments), is_error=True)

    def form(self):
        return self.next_call("elicitation/create")

    def fill_in(self, form, **content):
        self.send(id=form["id"], result={"action": "accept", "content": content})
