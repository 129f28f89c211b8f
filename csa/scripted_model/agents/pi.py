"""pi, pointed at the scripted model."""

import json
import os
from collections.abc import Mapping

from csa.scripted_model.agent import ScriptedAgent
from csa.scripted_model.script import Call, Step

MODEL = {"id": "scripted", "reasoning": True, "cost": {"input": 3, "output": 15, "cacheRead": 0, "cacheWrite": 0}}
SETTINGS = {"defaultProvider": "loopback", "defaultModel": "scripted", "retry": {"maxRetries": 1, "baseDelayMs": 10}}


class PiAgent(ScriptedAgent):
    def configure(self, home: str, model_url: str) -> dict[str, str]:
        provider = {"baseUrl": model_url, "api": "anthropic-messages", "apiKey": "placeholder-key", "models": [MODEL]}
        os.makedirs(f"{home}/.pi/agent", exist_ok=True)
        for name, content in (("models", {"providers": {"loopback": provider}}), ("settings", SETTINGS)):
            with open(f"{home}/.pi/agent/{name}.json", "w") as file:
                json.dump(content, file)
        return {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"}

    def shell(self, command: str) -> Step:
        return Call("bash", {"command": command})

    def read(self, path: str) -> Step:
        return Call("read", {"path": path})

    def write(self, path: str, content: str) -> Step:
        return Call("write", {"path": path, "content": content})

    def answer(self, output: Mapping[str, object]) -> Step:
        return Call("StructuredOutput", output)


AGENT = PiAgent()
