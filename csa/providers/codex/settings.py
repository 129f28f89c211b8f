"""The command line, thread settings and shell under which every call of Codex's has to ask."""

import json
import os
import re
import shlex

from csa.errors import Refusal
from csa.providers.base import Brief, Message
from csa.providers.codex.home import note_names, users_config
from csa.providers.find_program import ask_program
from csa.providers.instructions import instructions
from csa.providers.json_schema import subschemas
from csa.providers.project import ancestry, project_notes
from csa.providers.shell import exports, runner
from csa.providers.structured_output import ask_for_json
from csa.system.process import RUN_VARIABLE

FEATURES_OFF = (
    # Tools that never ask.
    *("apps", "plugins", "tool_suggest", "view_image", "image_generation", "browser_use", "computer_use"),
    *("multi_agent", "multi_agent_v2", "goals", "sleep_tool", "memories", "skill_mcp_dependency_install"),
    # Without a terminal a command's stdin is closed, so nothing can be typed into a shell that was allowed.
    "unified_exec_tty",
    # Hooks can answer an approval, and a snapshot brings in the user's aliases.
    *("hooks", "shell_snapshot"),
    "unbounded_connection_retries",
    # The message that explains a denial would cut short a script of calls, and the output of the others with it.
    "instant_interrupt",
)
SWITCHES = (
    *(f"features.{name}=false" for name in FEATURES_OFF),
    *("agents.enabled=false", "tools.experimental_request_user_input.enabled=false"),
    *('web_search="disabled"', "allow_login_shell=false", "notify=[]"),
)
# Codex says nothing while a call is being written, except in this log of the API's events.
TRACE = "error,codex_api::sse=trace,codex_api::endpoint::responses_websocket=trace"
TRACE_LINE = re.compile(rb".{0,50}(TRACE|DEBUG|INFO).{0,12}codex_api::")
APPROVALS = {"approvalPolicy": "untrusted", "approvalsReviewer": "user"}
# An accepted command leaves Codex's sandbox anyway, so the model is not told that there is one.
NO_SANDBOX = {"type": "externalSandbox", "networkAccess": "enabled"}
STRICT_KEYWORDS = {"type", "properties", "required", "additionalProperties", "items", "enum", "description", "title"}

# Set for Codex or for the shell's start-up files alone.
RESTORED = ("RUST_LOG", "ZDOTDIR")


def command(program: str, brief: Brief) -> list[str]:
    # Untrusted, a project's `.codex` is not loaded, and Codex does not mark it trusted in the user's config.toml.
    folders = dict.fromkeys([*ancestry(brief.workdir), *ancestry(brief.source)])
    projects = ",".join(f'{json.dumps(path, ensure_ascii=False)}={{trust_level="untrusted"}}' for path in folders)
    return [program, "app-server", *_overrides(), f"--config=projects={{{projects}}}"]


def thread_settings(program: str, brief: Brief, environment: dict[str, str]) -> Message:
    # The user's config can keep variables from commands, and these have to reach them.
    passed_on = {name: environment[name] for name in (RUN_VARIABLE, "GIT_OPTIONAL_LOCKS") if name in environment}
    passed_on.update(brief.shell_variables)
    passed_on.update(startup_variables(brief, environment))
    # csa's instructions take the place of the user's own, so those are passed on.
    texts = [users_config("developer_instructions"), guidance(brief), *project_notes(brief, note_names())]
    servers = {name: {"enabled": False} for name in _mcp_servers(program)}
    return {
        **APPROVALS,
        "cwd": brief.workdir,
        "sandbox": "read-only",
        "model": brief.options.model,
        "developerInstructions": "\n\n".join(filter(None, texts)),
        "config": {"mcp_servers": servers, "shell_environment_policy": {"set": passed_on}},
    }


def guidance(brief: Brief) -> str:
    return f"{instructions(brief)} Commands run in bash, whatever the user's shell is.{ask_for_json(brief.schema)}"


def turn_settings(brief: Brief) -> Message:
    forwarded = None
    if brief.schema is not None and all(map(_suits_strict_mode, subschemas(brief.schema))):
        forwarded = brief.schema
    return {"sandboxPolicy": NO_SANDBOX, "effort": brief.options.effort, "outputSchema": forwarded}


def _suits_strict_mode(part: Message) -> bool:
    """Whether the API takes this part of a schema. Codex forwards it as strict, with no optional property."""
    if "type" not in part or not part.keys() <= STRICT_KEYWORDS:
        return False
    if "array" in part["type"] and not isinstance(part.get("items"), dict):
        return False
    if "object" not in part["type"]:
        return True
    names = set(part.get("properties", ()))
    return part.get("additionalProperties") is False and bool(names) and names == set(part.get("required", ()))


def _overrides() -> list[str]:
    return [f"--config={switch}" for switch in SWITCHES]


def _mcp_servers(program: str) -> list[str]:
    """The names of the user's MCP servers. They are asked apart from the saved stream, as the answer has secrets."""
    listing = ask_program(program, *_overrides(), "mcp", "list", "--json")
    try:
        return [server["name"] for server in json.loads(listing)]
    except (ValueError, LookupError, TypeError):
        message = "`codex mcp list --json` failed, so csa cannot switch the MCP servers off."
        raise Refusal("provider_failed", message, "Run it to see why.") from None


def startup_variables(brief: Brief, environment: dict[str, str]) -> dict[str, str]:
    """Writes start-up files that make a plain bash of the user's login shell, which is the one that Codex chooses.

    Returns the variables that lead a shell to them. The worker cannot write there.
    """
    folder = f"{brief.attempt_folder}/shell"
    os.makedirs(folder, exist_ok=True)
    users_own = {name: environment[name] for name in RESTORED if name in environment}
    files = {
        # The gate reads a command as bash does, and to zsh `>! file` is a redirection to that file.
        ".zshenv": f'exec {shlex.join(runner(None))} "$ZSH_EXECUTION_STRING"\n',
        "bashenv": f"unset BASH_ENV {' '.join(RESTORED)}; {exports(users_own)}\n",
    }
    for name, text in files.items():
        with open(f"{folder}/{name}", "wb") as file:
            file.write(os.fsencode(text))
    # bash expands this one's value.
    return {"ZDOTDIR": folder, "BASH_ENV": re.sub(r"[\\$`]", r"\\\g<0>", f"{folder}/bashenv")}
