"""What Claude Code can do, and how its login and sessions are found."""

import json
import os

from csa.errors import CapabilityUnsupportedError
from csa.providers.base import Brief, Capabilities, Dialogue, Login, Provider
from csa.providers.claude import sessions
from csa.providers.claude.browser import browser_server
from csa.providers.claude.dialogue import OLDEST_VERSION, ClaudeDialogue
from csa.providers.claude.settings_files import MANAGED_MCP, read_rules
from csa.providers.claude.tools import DEFAULT_RESULTS
from csa.providers.find_program import ask_program
from csa.types.options import Options
from csa.types.permission import Rule


class Claude(Provider):
    name = "claude"
    programs = ("claude",)
    install_hint = "Install it with `npm install -g @anthropic-ai/claude-code`."
    login_hint = "Log in with `claude auth login`, or set ANTHROPIC_API_KEY."
    oldest_version = OLDEST_VERSION
    tested_version = "2.1.358"
    tools = DEFAULT_RESULTS
    capabilities = Capabilities(
        permission_callback="native",
        rewrites_input=True,
        steering=True,
        reports_cost=True,
        counts_turns=True,
        enforces_caps=True,
        effort=True,
        browser=True,
        sandbox=True,
        inherit_settings=True,
    )

    def dialogue(self, brief: Brief) -> Dialogue:
        return ClaudeDialogue(brief)

    def check(self, options: Options, schema: dict[str, object] | None) -> None:
        if options.browser and os.path.exists(MANAGED_MCP):
            message = f"Your organisation's {MANAGED_MCP} lets Claude start no other server, and --browser needs one."
            raise CapabilityUnsupportedError(message, "Drop --browser.")
        if options.browser:
            browser_server()

    def take_over(self, session_id: str, task_folder: str) -> list[str]:
        return ["claude", "--resume", session_id]

    def login(self, program: str) -> Login:
        try:
            status = json.loads(ask_program(program, "auth", "status"))
            return Login(status["loggedIn"] is True, f"method: {status['authMethod']}")
        except (ValueError, LookupError, TypeError):
            return Login(False, "`claude auth status` gave no answer")

    def read_rules(self, brief: Brief) -> list[Rule]:
        return read_rules(brief)

    def has_session(self, session_id: str) -> bool:
        return sessions.has_session(session_id)

    def session_binds(self, brief: Brief) -> list[tuple[str, str]]:
        return sessions.session_binds(brief)


PROVIDER = Claude()
