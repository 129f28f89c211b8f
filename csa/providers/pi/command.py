"""pi's command line, and the files that it names."""

import json
import os

from csa.providers.base import Brief, Launch, launch_at_own_path
from csa.providers.pi import agent_folder
from csa.providers.pi.tools import offered
from csa.providers.project import first_file, instructions_file, project_notes
from csa.providers.tool_schema import tool_schema

GATE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "gate.js")
NOTES = ("AGENTS.override.md", "AGENTS.md", "CLAUDE.md")
FIXED = (
    *("--mode", "rpc", "--offline", "--no-approve", "--no-extensions", "--no-mcp", "--no-prompt-templates"),
    # pi would follow a repository's AGENTS.md wherever a link leads.
    "--no-context-files",
)


def command(program: str, brief: Brief, environment: dict[str, str]) -> Launch:
    values = {
        "--extension": GATE,
        "--tools": ",".join(offered(brief)),
        "--append-system-prompt": instructions_file(brief, project_notes(brief, NOTES)),
        # Named here, because pi reads a project's `sessionDir` setting even when it does not trust the project.
        "--session-dir": f"{brief.task_folder}/session",
        "--session-id": brief.session_id or f"csa-{os.urandom(8).hex()}",
        "--model": brief.options.model,
        "--thinking": brief.options.effort,
    }
    flags = []
    # The flag takes the place of the user's APPEND_SYSTEM.md.
    for names in (["APPEND_SYSTEM.md"], NOTES):
        if users_notes := first_file(agent_folder(), names):
            flags += ["--append-system-prompt", users_notes]
    for flag, value in values.items():
        if value is not None:
            flags += [flag, value]
    return launch_at_own_path(brief, [program, *FIXED, *flags], {**environment, "CSA_PI_SCHEMA": _schema_file(brief)})


def _schema_file(brief: Brief) -> str:
    if brief.schema is None:
        return ""
    path = f"{brief.attempt_folder}/schema.json"
    with open(path, "w") as file:
        json.dump(tool_schema(brief.schema), file)
    return path
