"""The server: MCP's methods, a thread for each tool call, and the one error boundary of those calls."""

import json
import signal
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress

from csa import __version__
from csa.errors import Refusal
from csa.mcp.approval import WRITING_TOOLS, require_consent
from csa.mcp.call import McpCall
from csa.mcp.connection import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    UNSUPPORTED_VERSION,
    Connection,
    Message,
    RequestId,
    RpcError,
)
from csa.mcp.lead import SANDBOX_STATE
from csa.mcp.short_record import MAX_RECORD_BYTES, fitted
from csa.mcp.tools import INSTRUCTIONS, TOOLS, Tool
from csa.mcp.wording import reworded
from csa.system.text import clip
from csa.tasks.late_notices import distrust_stored_commands

# Oldest first.
PROTOCOL_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
# From 2026-07-28 there is no handshake, and each request names its revision under this key of its `_meta`.
VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)


class McpServer:
    """`explain` gives the refusal for a failure that comes from the machine, and None for a bug."""

    def __init__(self, explain: Callable[[Exception], Refusal | None]) -> None:
        self._explain = explain
        self._connection = Connection()
        self._can_ask = False
        self._calls: dict[RequestId, McpCall] = {}
        self._threads: list[threading.Thread] = []

    def serve(self) -> None:
        """Returns at the end of the input, or at a signal, once each call has answered."""
        distrust_stored_commands()
        for number in ENDING_SIGNALS:
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, signal.default_int_handler)
        try:
            with suppress(KeyboardInterrupt):
                for message in self._connection.messages():
                    self._handle(message)
        finally:
            # A call that waits gives up. One that changes files, such as `apply`, goes on to its end.
            for number in ENDING_SIGNALS:
                signal.signal(number, lambda *_: None)
            for call in list(self._calls.values()):
                call.stopped.set()
            for thread in self._threads:
                thread.join()
            self._connection.close()

    def _handle(self, message: Message) -> None:
        method, params = message["method"], message.get("params")
        if params is None:
            params = {}
        if "id" not in message:
            if method == "notifications/cancelled" and isinstance(params, dict):
                self._cancel(params.get("requestId"))
            return
        try:
            self._answer(message["id"], method, params)
        except RpcError as error:
            self._connection.fail(message["id"], error.code, str(error), error.data)
        except Exception as error:
            traceback.print_exc()
            self._connection.fail(message["id"], INTERNAL_ERROR, f"{type(error).__name__}: {error}")

    def _answer(self, request_id: RequestId, method: str, params: object) -> None:
        if not isinstance(params, dict):
            raise RpcError(INVALID_PARAMS, "params is not an object.")
        if method == "initialize":
            self._connection.reply(request_id, self._initialize(params))
        elif method == "ping":
            self._connection.reply(request_id, {})
        elif method == "tools/list":
            _check_revision(params)
            self._connection.reply(request_id, {"tools": [tool.describe() for tool in TOOLS.values()]})
        elif method == "tools/call":
            _check_revision(params)
            self._begin_call(request_id, params)
        else:
            raise RpcError(METHOD_NOT_FOUND, f"There is no method {clip(method, 60)}.")

    def _initialize(self, params: Message) -> Message:
        capabilities = params.get("capabilities")
        if isinstance(capabilities, dict) and isinstance(modes := capabilities.get("elicitation"), dict):
            # Forms were the only kind of elicitation before the kinds had names.
            self._can_ask = "form" in modes or not modes
        version = params.get("protocolVersion")
        if version not in PROTOCOL_VERSIONS:
            version = PROTOCOL_VERSIONS[-1]
        return {
            "protocolVersion": version,
            "capabilities": {"tools": {}, "experimental": {SANDBOX_STATE: {}}},
            "serverInfo": {"name": "csa", "version": __version__},
            "instructions": INSTRUCTIONS,
        }

    def _begin_call(self, request_id: RequestId, params: Message) -> None:
        name, arguments = params.get("name"), params.get("arguments")
        if arguments is None:
            arguments = {}
        if not isinstance(name, str) or name not in TOOLS:
            raise RpcError(INVALID_PARAMS, f"There is no such tool. The tools are {', '.join(TOOLS)}.")
        if not isinstance(arguments, dict):
            raise RpcError(INVALID_PARAMS, "arguments is not an object.")
        if request_id in self._calls:
            raise RpcError(INVALID_REQUEST, "A call with this id is still under way.")
        call = McpCall(self._connection, arguments, params.get("_meta"), can_ask=self._can_ask)
        self._calls[request_id] = call
        thread = threading.Thread(target=self._run_call, args=(request_id, TOOLS[name], call))
        thread.start()
        self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]

    def _cancel(self, request_id: object) -> None:
        """Ends the waiting, and not the task. Codex sends this for its own timeout too."""
        if isinstance(request_id, int | str) and (call := self._calls.get(request_id)):
            call.is_cancelled = True
            call.stopped.set()

    def _run_call(self, request_id: RequestId, tool: Tool, call: McpCall) -> None:
        is_error = False
        try:
            tool.check(call.arguments)
            with call.progress:
                require_consent(call, tool.name)
                call.settle_apply(may_write=tool.name in WRITING_TOOLS)
                data = tool.run(call)
        except Exception as error:
            refusal = self._as_refusal(error)
            data = fitted({**refusal.to_json(), "hint": reworded(refusal.hint)}, MAX_RECORD_BYTES, {})
            is_error = True
        del self._calls[request_id]
        if not call.is_cancelled:
            content = [{"type": "text", "text": json.dumps(data, ensure_ascii=False)}]
            self._connection.reply(request_id, {"content": content, "structuredContent": data, "isError": is_error})

    def _as_refusal(self, error: Exception) -> Refusal:
        if isinstance(error, Refusal):
            return error
        if refusal := self._explain(error):
            return refusal
        traceback.print_exception(error)
        hint = f"This is a bug in csa {__version__}. Please report it, with what the server wrote to stderr."
        return Refusal("internal", f"{type(error).__name__}: {error}", hint)


def _check_revision(params: Message) -> None:
    """A client of a later revision could not read the answer, so nothing is done for it.

    Its `server/discover` is an unknown method, which is what has it fall back to the handshake.
    """
    meta = params.get("_meta")
    if not isinstance(meta, dict) or VERSION_KEY not in meta or meta[VERSION_KEY] in PROTOCOL_VERSIONS:
        return
    requested = clip(str(meta[VERSION_KEY]), 40)
    message = f"csa does not speak revision {requested} of MCP. Begin with `initialize`, in {PROTOCOL_VERSIONS[-1]}."
    raise RpcError(UNSUPPORTED_VERSION, message, {"supported": PROTOCOL_VERSIONS, "requested": requested})
