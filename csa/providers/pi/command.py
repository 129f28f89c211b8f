"""pi's command line, and the files that it names."""

import json
import os

from csa.providers.base import Brief, Launch
from csa.providers.instructions import instructions
from csa.providers.pi.tools import offered
from csa.providers.project import project_notes

GATE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "gate.js")
FIXED = (
    *("--mode", "rpc", "--offline", "--no-approve", "--no-extensions", "--no-mcp", "--no-prompt-templates"),
    # pi would follow a repository's AGENTS.md wherever a link leads.
    "--no-context-files",
)


def agent_folder() -> str:
    return os.path.abspath(os.path.expanduser(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent"))


def command(program: str, brief: Brief, environment: dict[str, str]) -> Launch:
    values = {
        "--extension": GATE,
        "--tools": ",".join(offered(brief)),
        "--append-system-prompt": _instructions_file(brief),
        # Named here, because pi reads a project's `sessionDir` setting even when it does not trust the project.
        "--session-dir": f"{brief.task_folder}/session",
        "--session-id": brief.session_id or f"csa-{os.urandom(8).hex()}",
        "--model": brief.options.model,
        "--thinking": brief.options.effort,
    }
    flags = [word for flag, value in values.items() if value is not None for word in (flag, value)]
    if os.path.isfile(users_notes := f"{agent_folder()}/AGENTS.md"):
        flags = ["--append-system-prompt", users_notes, *flags]
    return Launch([program, *FIXED, *flags], {**environment, "CSA_PI_SCHEMA": _schema_file(brief)})


def _instructions_file(brief: Brief) -> str:
    path = f"{brief.attempt_folder}/instructions.md"
    with open(path, "w", encoding="utf-8", errors="replace") as file:
        file.write("\n\n".join([instructions(brief), *project_notes(brief)]))
    return path


def _schema_file(brief: Brief) -> str:
    if brief.schema is None:
        return ""
    path = f"{brief.attempt_folder}/schema.json"
    with open(path, "w") as file:
        json.dump({"type": "object", **{key: brief.schema[key] for key in brief.schema if key != "$schema"}}, file)
    return path
