"""Claude's command line, and the files that it names."""

import json
import os

from csa.model import Mode
from csa.providers.base import Brief, Confined
from csa.providers.claude.browser import mcp_entry
from csa.providers.claude.tools import BROWSER_SERVER, EDITING, READING
from csa.providers.instructions import instructions
from csa.providers.project import folders_down_to_workdir

FIXED = (
    *("-p", "--output-format", "stream-json", "--verbose", "--input-format", "stream-json"),
    *("--permission-prompt-tool", "stdio", "--permission-mode", "manual", "--strict-mcp-config"),
    # Otherwise a resumed session keeps its first instructions, with the old scopes in them.
    *("--system-prompt-snapshot", "off"),
)


def command(program: str, brief: Brief, settings: dict[str, object], confined: Confined | None) -> list[str]:
    options = brief.options
    values = {
        "--tools": ",".join(READING + EDITING if options.mode is Mode.WRITE else READING),
        "--setting-sources": None if options.inherit_settings else "user",
        "--settings": _write(f"{brief.attempt_folder}/settings.json", settings),
        "--mcp-config": _browser_config(brief, confined) if options.browser else '{"mcpServers":{}}',
        "--append-system-prompt": instructions(brief),
        "--json-schema": None if brief.schema is None else _schema_text(brief.schema),
        "--resume": brief.session_id,
        "--model": options.model,
        "--effort": options.effort,
        "--max-turns": options.caps.max_turns,
        "--max-budget-usd": options.caps.budget_usd,
    }
    # With `=`, a value that starts with a dash is still a value.
    flags = [f"{flag}={value}" for flag, value in values.items() if value is not None]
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


def _schema_text(schema: dict[str, object]) -> str:
    # Claude rejects a `$schema` line that names a draft later than 07.
    return json.dumps({key: value for key, value in schema.items() if key != "$schema"}, separators=(",", ":"))
