"""What pi can do, and how its login is found."""

import os

from csa.errors import CapabilityUnsupportedError
from csa.providers.base import Brief, Capabilities, Dialogue, Login, Provider
from csa.providers.find_program import ask_program
from csa.providers.json_schema import require_enforceable
from csa.providers.pi.dialogue import PiDialogue
from csa.providers.structured_output import ANSWER_TOOL
from csa.types.options import Options
from csa.types.permission import PolicyResult


class Pi(Provider):
    name = "pi"
    programs = ("pi",)
    install_hint = "Install it with `npm install -g @earendil-works/pi-coding-agent`; it needs Node 22.19 or later."
    login_hint = "Run `pi` and log in with `/login`, or set your model provider's API key."
    oldest_version = (1, 10)
    tested_version = "1.10.0"
    tools = {ANSWER_TOOL: PolicyResult.ALLOW}
    capabilities = Capabilities(
        permission_callback="emulated",
        rewrites_input=True,
        steering=True,
        reports_cost=True,
        counts_turns=True,
        effort=True,
        sandbox=True,
    )

    def dialogue(self, brief: Brief) -> Dialogue:
        return PiDialogue(brief)

    def check(self, options: Options, schema: dict[str, object] | None) -> None:
        require_enforceable(schema, self.name)

    def check_project(self, brief: Brief) -> None:
        old, new = f"{brief.workdir}/.pi/commands", f"{brief.workdir}/.pi/prompts"
        if any(map(os.path.exists, brief.places(old))) and not os.path.exists(brief.on_disk(new)):
            message = f"pi would rename {old} to prompts as it starts, and csa cannot switch that off."
            raise CapabilityUnsupportedError(message, "Rename it yourself, or choose another --provider.")

    def take_over(self, session_id: str, task_folder: str) -> list[str]:
        return ["pi", "--session-dir", f"{task_folder}/session", "--session-id", session_id]

    def login(self, program: str) -> Login:
        """The login, from pi's list of models, which has only those that it has credentials for."""
        table = ask_program(program, "--offline", "--no-extensions", "--list-models").splitlines()
        if len(table) < 2 or not table[0].startswith("provider"):
            return Login(False, "`pi --list-models` found no model with credentials")
        providers = dict.fromkeys(row.split()[0] for row in table[1:] if row.strip())
        return Login(True, f"providers: {', '.join(providers)}")


PROVIDER = Pi()
