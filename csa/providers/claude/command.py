"""Claude's command line, and the files that it names."""

import json
import os
import shlex

from csa.providers.base import Brief, Confined, Message
from csa.providers.claude.browser import mcp_entry
from csa.providers.claude.settings_files import MANAGED_MCP, users_variable
from csa.providers.claude.tools import BROWSER_SERVER, EDITING, READING
from csa.providers.project import folders_down_to_workdir, instructions_file
from csa.providers.shell import exports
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

# Claude runs the prelude before each command, after its snapshot of the user's interactive shell. The gate reads a
# command as a plain bash would, so this undoes the snapshot. Claude's own `rg` stands in where there is no other.
PLAIN_BASH = """\
\\builtin unalias -a
for _name in $(\\builtin compgen -A function); do
    case $_name in {kept}) ;; *) \\builtin unset -f -- "$_name" ;; esac
done
if type -P rg >/dev/null; then unset -f rg; fi
unset _name CDPATH GLOBIGNORE
set +aefkuCP +o pipefail +o posix -B
shopt -u cdable_vars dotglob expand_aliases extglob failglob globstar lastpipe nocaseglob nocasematch nullglob xpg_echo
"""


def command(program: str, brief: Brief, settings: Message, notes: list[str], confined: Confined | None) -> list[str]:
    options = brief.options
    tools: tuple[str, ...] = READING
    if options.mode is Mode.WRITE:
        tools += EDITING
    values: dict[str, object] = {
        "--tools": ",".join(tools),
        "--settings": _write(f"{brief.attempt_folder}/settings.json", settings),
        "--append-system-prompt-file": instructions_file(brief, notes),
        "--resume": brief.session_id,
        "--model": options.model,
        "--effort": options.effort,
        "--max-turns": options.caps.max_turns,
        "--max-budget-usd": options.caps.budget_usd,
    }
    if not options.inherit_settings:
        values["--setting-sources"] = "user"
    if options.browser:
        values["--mcp-config"] = _browser_config(brief, confined)
    if brief.schema is not None:
        values["--json-schema"] = json.dumps(tool_schema(brief.schema), separators=(",", ":"))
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
    server = {**mcp_entry(output), "env": {}}
    if confined:
        # Claude starts MCP servers through the shell prefix too, where a browser would have no network.
        server["env"] = confined.exempt
    return _write(f"{brief.attempt_folder}/mcp.json", {"mcpServers": {BROWSER_SERVER: server}})


def prelude_path(brief: Brief) -> str:
    """Where the shell text is that Claude runs before each command. The worker cannot write there."""
    return f"{brief.attempt_folder}/prelude.sh"


def write_prelude(brief: Brief, confined: Confined | None) -> None:
    text = exports(brief.shell_variables) + "\n"
    users_own = users_variable("CLAUDE_ENV_FILE")
    # In the sandbox, it could export again the credentials that were just dropped.
    if os.path.isabs(users_own) and confined is None:
        text = f". {shlex.quote(users_own)} 2>/dev/null\n{text}"
    kept = "rg|pkill"
    if confined:
        # The sandbox has a `mkdir` of its own.
        kept += "|mkdir"
    text += PLAIN_BASH.format(kept=kept)
    with open(prelude_path(brief), "wb") as file:
        file.write(os.fsencode(text))
