"""What opencode can do, and how its login is found."""

import os

from csa.providers.base import Brief, Capabilities, Dialogue, Login, Provider
from csa.providers.json_schema import require_enforceable
from csa.providers.opencode import data_folder
from csa.providers.opencode.config import configured, read_jsonc
from csa.providers.opencode.dialogue import OpencodeDialogue
from csa.providers.opencode.plugins import refuse_project_plugins
from csa.types.options import Options


class Opencode(Provider):
    name = "opencode"
    programs = ("opencode",)
    install_hint = "Install it with `npm install -g opencode-ai`."
    login_hint = "Log in with `opencode auth login`, or set your model provider's API key."
    oldest_version = (1, 19)
    tested_version = "1.19.5"
    capabilities = Capabilities(
        permission_callback="native", steering=True, reports_cost=True, counts_turns=True, effort=True, sandbox=True
    )

    def dialogue(self, brief: Brief) -> Dialogue:
        return OpencodeDialogue(brief)

    def check(self, options: Options, schema: dict[str, object] | None) -> None:
        require_enforceable(schema, self.name)

    def check_project(self, brief: Brief) -> None:
        refuse_project_plugins(brief)

    def take_over(self, session_id: str, task_folder: str) -> list[str]:
        return ["opencode", "--session", session_id]

    def login(self, program: str) -> Login:
        # From files and variables, because any opencode command that loads the configuration also writes to it.
        sources = [*read_jsonc(f"{data_folder()}/auth.json"), *configured("provider")]
        sources += [name for name in os.environ if name.endswith("_API_KEY")]
        if not sources:
            return Login(False, "no login, provider or API key found")
        return Login(True, f"from: {', '.join(sources)}")


PROVIDER = Opencode()
