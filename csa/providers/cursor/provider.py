"""What Cursor can do, and how its login is found."""

import os

from csa.errors import CapabilityUnsupportedError
from csa.providers.base import Brief, Capabilities, Dialogue, Login, Provider
from csa.providers.cursor.command import refuse_project_settings
from csa.providers.cursor.dialogue import CursorDialogue
from csa.providers.find_program import ask_program
from csa.providers.json_schema import require_enforceable
from csa.types.options import Options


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
        wishes = {"--allow-bash": options.allow_bash, "permission rules": [*options.rules, *options.config_rules]}
        for wish, given in wishes.items():
            if given:
                message = f"The provider cursor cannot honour {wish}: csa does not see its calls before they run."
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
        logged_in = "logged in" in status and "not logged in" not in status
        return Login(logged_in, "method: browser" if logged_in else "`cursor-agent status` found no login")


PROVIDER = Cursor()
