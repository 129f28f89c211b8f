"""Codex, pointed at the scripted model."""

import json
import os
import shlex
from collections.abc import Mapping

from csa.scripted_model.agent import ScriptedAgent
from csa.scripted_model.script import Call, Say, Step

# A model that Codex does not know gets no `apply_patch`.
CONFIG = """model = "gpt-5.5"
model_provider = "loopback"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false

[model_providers.loopback]
name = "loopback"
base_url = "{url}/v1"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 2
"""


class CodexAgent(ScriptedAgent):
    def configure(self, home: str, model_url: str) -> dict[str, str]:
        os.makedirs(f"{home}/.codex", exist_ok=True)
        with open(f"{home}/.codex/config.toml", "w") as file:
            file.write(CONFIG.format(url=model_url))
        return {}

    def shell(self, command: str) -> Step:
        return Call("exec_command", {"cmd": command})

    def read(self, path: str) -> Step:
        return self.shell(shlex.join(["cat", path]))

    def write(self, path: str, content: str) -> Step:
        lines = "".join(f"+{line}\n" for line in content.splitlines())
        return Call("apply_patch", f"*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch\n")

    def answer(self, output: Mapping[str, object]) -> Step:
        return Say(json.dumps(output))


AGENT = CodexAgent()
