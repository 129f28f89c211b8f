"""opencode, through `opencode serve` and a bridge that turns its HTTP API into JSON lines."""

import os

from csa.providers.base import Brief, Capabilities, Dialogue, Login, Provider
from csa.providers.json_schema import require_enforceable
from csa.providers.opencode.config import configured, data_folder, read_jsonc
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
        """From files and variables, because any opencode command that loads the configuration also writes to it."""
        stored = list(read_jsonc(self.credential_files()[0]))
        sources = [*stored, *configured("provider"), *(name for name in os.environ if name.endswith("_API_KEY"))]
        return Login(bool(sources), f"from: {', '.join(sources)}" if sources else "no login, provider or API key found")

    def credential_files(self) -> list[str]:
        return [f"{data_folder()}/auth.json", f"{data_folder()}/mcp-auth.json"]


PROVIDER = Opencode()
