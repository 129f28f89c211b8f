"""opencode, pointed at the scripted model."""

import json
import os
from collections.abc import Mapping

from csa.scripted_model.agent import ScriptedAgent
from csa.scripted_model.script import Call, Say, Step

MODEL = {
    "reasoning": True,
    "cost": {"input": 3, "output": 15},
    "limit": {"context": 200_000, "output": 32_000},
    "variants": {"low": {"thinking": {"type": "enabled", "budgetTokens": 1024}}},
}


class OpencodeAgent(ScriptedAgent):
    def configure(self, home: str, model_url: str) -> dict[str, str]:
        options = {"baseURL": f"{model_url}/v1", "apiKey": "placeholder-key"}
        provider = {"npm": "@ai-sdk/anthropic", "options": options, "models": {"scripted": MODEL}}
        config = {
            "model": "loopback/scripted",
            "enabled_providers": ["loopback"],
            "provider": {"loopback": provider},
        }
        os.makedirs(f"{home}/.config/opencode", exist_ok=True)
        with open(f"{home}/.config/opencode/opencode.json", "w") as file:
            json.dump(config, file)
        # Reading the built-in catalogue of models takes most of opencode's start-up.
        with open(f"{home}/no-models.json", "w") as file:
            file.write("{}")
        return {
            "OPENCODE_MODELS_PATH": f"{home}/no-models.json",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
            "npm_config_offline": "true",
        }

    def shell(self, command: str) -> Step:
        return Call("bash", {"command": command})

    def read(self, path: str) -> Step:
        return Call("read", {"filePath": path})

    def write(self, path: str, content: str) -> Step:
        return Call("write", {"filePath": path, "content": content})

    def answer(self, output: Mapping[str, object]) -> Step:
        return Say(json.dumps(output))


AGENT = OpencodeAgent()
