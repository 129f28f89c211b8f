"""Claude's command line, and the files that it names."""

import json
import os

from csa.providers.base import Brief, Confined, Message
from csa.providers.claude.browser import mcp_entry
from csa.providers.claude.layers import MANAGED_MCP
from csa.providers.claude.tools import BROWSER_SERVER, EDITING, READING
from csa.providers.project import folders_down_to_workdir, instructions_file
from csa.providers.tool_schema import tool_schema
from csa.types.options import Mode

FIXED = (
    *("-p", "--output-format", "stream-json", "--verbose", "--input-format", "stream-json"),
    *("--permission-prompt-tool", "stdio", "--permission-mode", "manual"),
    # Otherwise nothing is heard while a long reply or tool call is being written.
    "--include-partial-messages",
    # Otherwise a resumed session keeps its first instructions, with the old scopes in them.
    *("--system-prompt-snapshot", "off"),
)


def command(program: str, brief: Brief, settings: Message, notes: list[str], confined: Confined | None) -> list[str]:
    options = brief.options
    values = {
        "--tools": ",".join(READING + EDITING if options.mode is Mode.WRITE else READING),
        "--setting-sources": None if options.inherit_settings else "user",
        "--settings": _write(f"{brief.attempt_folder}/settings.json", settings),
        "--mcp-config": _browser_config(brief, confined) if options.browser else None,
        "--append-system-prompt-file": instructions_file(brief, notes),
        "--json-schema": None if brief.schema is None else json.dumps(tool_schema(brief.schema), separators=(",", ":")),
        "--resume": brief.session_id,
        "--model": options.model,
        "--effort": options.effort,
        "--max-turns": options.caps.max_turns,
        "--max-budget-usd": options.caps.budget_usd,
    }
    # With `=`, a value that starts with a dash is still a value.
    flags = [f"{flag}={value}" for flag, value in values.items() if value is not None]
    # Claude refuses this flag where an organisation names the servers. Those are denied in the settings.
    if not os.path.exists(MANAGED_MCP):
        flags.append("--strict-mcp-config")
    return [program, *FIXED, *flags, *(f"--add-dir={folder}" for folder in folders_down_to_workdir(brief))]


def _write(path: str, data: object) -> str:
    with open(path, "w") as file:
        json.dump(data, file)
    return path


def _browser_config(brief: Brief, confined: Confined | None) -> str:
    output = f"{brief.attempt_folder}/browser"
    os.makedirs(output, exist_ok=True)
    # Claude starts MCP servers through the shell prefix too, where a browser would have no network.
    server = {**mcp_entry(output), "env": confined.exempt if confined else {}}
    return _write(f"{brief.attempt_folder}/mcp.json", {"mcpServers": {BROWSER_SERVER: server}})
