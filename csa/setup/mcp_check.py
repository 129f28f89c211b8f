"""`doctor`'s check of the MCP server: it starts the configured command as Codex would, and calls a tool."""

import json
import os
import subprocess
import tempfile
from typing import Any

from csa import __version__
from csa.errors import Refusal
from csa.setup.check import Check, failure, warning
from csa.setup.mcp_config import ConfiguredServer, config_path, configured_server
from csa.setup.mcp_variables import ALWAYS_GIVEN, variables_to_forward
from csa.system.files import json_bytes
from csa.system.text import some

NAME = "mcp"
FIX = "Run `csa install --mcp`."
SECONDS_TO_ANSWER = 30


def mcp_check() -> Check:
    try:
        server = configured_server()
    except Refusal as refusal:
        return warning(NAME, refusal.message, refusal.hint)
    except (OSError, ValueError) as error:
        return warning(NAME, f"{config_path()} cannot be read: {error}.", "Correct it.")
    if server is None:
        return warning(NAME, f"The MCP server is not in {config_path()}.", FIX)
    if not server.is_enabled:
        return warning(NAME, f"The MCP server is switched off in {config_path()}.", "Remove `enabled = false`.")
    try:
        version, tool_count = _call(server)
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        return failure(NAME, f"The MCP server in {config_path()} does not work: {error}", FIX)
    if version != __version__:
        return warning(NAME, f"The MCP server is csa {version}, and this is {__version__}.", FIX)
    if not server.has_timeout:
        return warning(NAME, "The MCP server has no tool_timeout_sec, so Codex gives up on a call after 300 s.", FIX)
    if not server.is_waited_for:
        return warning(NAME, "Codex goes on without csa's tools whenever the server takes over a second to start.", FIX)
    if not server.is_called_in_parallel:
        return warning(NAME, "Codex calls csa's tools one at a time, so it cannot run tasks side by side.", FIX)
    given = _environment(server)
    if lost := [name for name in variables_to_forward() if name in os.environ and name not in given]:
        return warning(NAME, f"The MCP server works, but Codex would not pass it {some(lost)}.", FIX)
    return Check(NAME, True, f"The configured MCP server starts, lists {tool_count} tools and answers a call.")


def _environment(server: ConfiguredServer) -> dict[str, str]:
    environment = {}
    for name in (*ALWAYS_GIVEN, *server.forwarded):
        if name in os.environ:
            environment[name] = os.environ[name]
    return {**environment, **server.variables}


def _call(server: ConfiguredServer) -> tuple[str, int]:
    """Returns the server's version and how many tools it has. Raises ValueError if it does not answer as it should."""
    if not server.argv:
        raise ValueError("it has no command.")
    with tempfile.TemporaryDirectory(prefix="csa-") as repository:
        only_path = {"PATH": os.environ.get("PATH", os.defpath)}
        subprocess.run(["git", "init", "-q"], cwd=repository, env=only_path, capture_output=True)
        done = subprocess.run(
            server.argv,
            cwd=server.cwd or "/",
            env=_environment(server),
            input=_requests(repository),
            capture_output=True,
            timeout=SECONDS_TO_ANSWER,
        )
    try:
        results = {}
        for line in done.stdout.splitlines():
            answer = json.loads(line)
            results[answer["id"]] = answer["result"]
        if results["call"]["isError"]:
            raise ValueError(results["call"]["structuredContent"]["error"])
        return results["hello"]["serverInfo"]["version"], len(results["list"]["tools"])
    except (json.JSONDecodeError, LookupError, TypeError):
        printed = (done.stderr or done.stdout).decode(errors="replace").strip()
        raise ValueError(f"it exited with code {done.returncode}, and not the answers. {printed[-400:]}") from None


def _requests(repository: str) -> bytes:
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "csa", "version": __version__}}
    call = {"name": "clean", "arguments": {"cwd": repository, "dry_run": True, "allow_windows_fs": True}}
    messages: list[dict[str, Any]] = [
        {"id": "hello", "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": "list", "method": "tools/list"},
        {"id": "call", "method": "tools/call", "params": call},
    ]
    return b"".join(json_bytes({"jsonrpc": "2.0", **message}) for message in messages)
