"""What Codex can do, and how its login is found."""

from csa.providers.base import Brief, Capabilities, Dialogue, Login, Provider
from csa.providers.codex.dialogue import CodexDialogue
from csa.providers.codex.home import require_reachable_login, users_config
from csa.providers.find_program import ask_program
from csa.providers.json_schema import require_enforceable
from csa.types.options import Options


class Codex(Provider):
    name = "codex"
    programs = ("codex",)
    install_hint = "Install it with `npm install -g @openai/codex`."
    login_hint = "Log in with `codex login`."
    oldest_version = (0, 177)
    tested_version = "0.177.3"
    capabilities = Capabilities(permission_callback="native", steering=True, counts_turns=True, effort=True)

    def dialogue(self, brief: Brief) -> Dialogue:
        return CodexDialogue(brief)

    def check(self, options: Options, schema: dict[str, object] | None) -> None:
        require_enforceable(schema, self.name)
        require_reachable_login()

    def take_over(self, session_id: str, task_folder: str) -> list[str]:
        return ["codex", "resume", session_id]

    def login(self, program: str) -> Login:
        status = ask_program(program, "login", "status").lower()
        if "not logged in" not in status and ("logged in" in status or "api key configured" in status):
            if "chatgpt" in status:
                return Login(True, "method: ChatGPT")
            return Login(True, "method: API key")
        if users_config("model_provider") not in (None, "openai"):
            return Login(True, "config.toml names another model provider, whose key was not checked")
        return Login(False, "`codex login status` found no login")


PROVIDER = Codex()
