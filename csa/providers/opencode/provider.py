"""What opencode can do, and how its login is found."""

import glob
import os
import re
from collections.abc import Iterator
from itertools import chain

from csa.errors import CapabilityUnsupportedError
from csa.providers.base import Brief, Capabilities, Dialogue, Login, Provider
from csa.providers.json_schema import require_enforceable
from csa.providers.opencode import data_folder
from csa.providers.opencode.config import configured, read_jsonc
from csa.providers.opencode.dialogue import OpencodeDialogue
from csa.providers.project import ancestry, mentions
from csa.scope import contains
from csa.types.options import Options

CONFIGS = ("opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc")
_NAMES_PLUGINS = re.compile(rb'"plugins?"(?!\s*:\s*\[\s*\])')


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


def refuse_project_plugins(brief: Brief) -> None:
    """Refuses a repository that has plugins. A second loader heeds neither `--pure` nor `config.SWITCHES`."""
    for folder in ancestry(brief.workdir):
        if not contains(brief.tree, folder) and not contains(brief.source, folder):
            continue
        for found in chain.from_iterable(map(_plugin_sources, brief.places(folder))):
            message = f"opencode would run the plugins of {found}, and csa cannot switch that off."
            raise CapabilityUnsupportedError(message, "Move that away for the run, or choose another --provider.")


def _plugin_sources(folder: str) -> Iterator[str]:
    for place in glob.glob(f"{glob.escape(folder)}/.opencode/plugin*/"):
        if any(name.endswith((".js", ".ts")) for name in os.listdir(place)):
            yield place
    yield from (f"{folder}/{name}" for name in CONFIGS if mentions(f"{folder}/{name}", _NAMES_PLUGINS))


PROVIDER = Opencode()
