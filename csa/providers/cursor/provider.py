"""What Cursor can do, and how its login is found."""

import os
import re
from itertools import chain

from csa.errors import CapabilityUnsupportedError
from csa.providers.base import Brief, Capabilities, Dialogue, Login, Provider
from csa.providers.cursor.dialogue import CursorDialogue
from csa.providers.find_program import ask_program
from csa.providers.json_schema import require_enforceable
from csa.providers.project import folders_down_to_workdir, mentions
from csa.types.options import Options

# These allow calls or run programs, and no documented flag keeps Cursor from loading them.
PROJECT_FILES = (".cursor/cli.json", ".cursor/hooks.json", ".cursor/mcp.json", ".cursor/sandbox.json")
# Cursor runs the hooks in these too.
CLAUDE_FILES = (".claude/settings.json", ".claude/settings.local.json")
_HOOKS = re.compile(rb'"hooks"')


class Cursor(Provider):
    name = "cursor"
    programs = ("cursor-agent", "agent")
    install_hint = "Install it from cursor.com/cli; the npm package `cursor-agent` is something else."
    login_hint = "Log in with `cursor-agent login`, or set CURSOR_API_KEY."
    oldest_version = (2026,)
    tested_version = None
    caveat = (
        "Cursor support is unverified, and csa cannot gate its calls: in write mode any command runs, and read-only "
        "is best effort. The scope check is the only guard."
    )
    capabilities = Capabilities(permission_callback="none", inherit_settings=True)

    def dialogue(self, brief: Brief) -> Dialogue:
        return CursorDialogue(brief)

    def check(self, options: Options, schema: dict[str, object] | None) -> None:
        require_enforceable(schema, self.name)
        gated = {"--allow-bash": options.allow_bash, "permission rules": [*options.rules, *options.config_rules]}
        for name, given in gated.items():
            if given:
                message = f"The provider cursor cannot honour {name}: csa does not see its calls before they run."
                raise CapabilityUnsupportedError(message, "Choose another --provider.")

    def check_project(self, brief: Brief) -> None:
        if not brief.options.inherit_settings:
            refuse_project_settings(brief)

    def take_over(self, session_id: str, task_folder: str) -> list[str]:
        return ["cursor-agent", "--resume", session_id]

    def login(self, program: str) -> Login:
        if os.environ.get("CURSOR_API_KEY"):
            return Login(True, "method: CURSOR_API_KEY")
        status = ask_program(program, "status").lower()
        if "logged in" in status and "not logged in" not in status:
            return Login(True, "method: browser")
        return Login(False, "`cursor-agent status` found no login")


def refuse_project_settings(brief: Brief) -> None:
    for folder in chain.from_iterable(map(brief.places, folders_down_to_workdir(brief))):
        found = [name for name in PROJECT_FILES if os.path.lexists(f"{folder}/{name}")]
        found += [name for name in CLAUDE_FILES if mentions(f"{folder}/{name}", _HOOKS)]
        if found:
            message = f"Cursor would obey {folder}/{found[0]}, and csa cannot switch that off."
            raise CapabilityUnsupportedError(message, "If you trust the file, add --inherit-settings.")


PROVIDER = Cursor()
