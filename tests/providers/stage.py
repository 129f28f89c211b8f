"""A world whose worker is any one of the providers."""

import json
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from csa.providers import load_provider
from csa.providers.pi.dialogue import OLDEST_NODE
from csa.scripted_model.agent import ScriptedAgent, load_agent
from csa.scripted_model.script import Call, Say
from csa.types.options import PROVIDERS
from tests.support.tools import TOOLS, npm_bin, unavailable
from tests.support.world import World

REVIEW = {"verdict": "approve", "findings": [], "verification": ["read it"], "risks": []}
FULL_AUTO = ("--permission-mode", "full-auto")


class StandInAgent(ScriptedAgent):
    def configure(self, home, model_url):
        program = Path(home) / "cursor-agent"
        program.write_text(f"#!{sys.executable} -IS\n" + (Path(__file__).parent / "stand_in_cursor.py").read_text())
        program.chmod(0o755)
        address = model_url.removeprefix("http://")
        return {"CSA_CURSOR": str(program), "CURSOR_API_KEY": "placeholder-key", "STAND_IN_MODEL": address}

    def shell(self, command):
        return Call("shell", {"command": command})

    def read(self, path):
        return Call("read", {"path": path})

    def write(self, path, content):
        return Call("write", {"path": path, "fileText": content})

    def answer(self, output):
        return Say(json.dumps(output))


@cache
def node_for_pi():
    for node in filter(None, (shutil.which("node", path=TOOLS / "node22/bin"), shutil.which("node"))):
        version = subprocess.run([node, "--version"], capture_output=True, text=True).stdout
        if tuple(map(int, version.lstrip("v").split(".")[:2])) >= OLDEST_NODE:
            return Path(node).parent
    return unavailable("pi needs Node 22.19 or later, which .ci/run installs")


class Stage(World):
    def __init__(self, folder, home, model, provider):
        self.can = load_provider(provider).capabilities
        self.gated = self.can.permission_callback != "none"
        folders = [] if provider == "cursor" else [*([node_for_pi()] if provider == "pi" else []), npm_bin(provider)]
        super().__init__(folder, home, model, provider, folders)
        self.agent = load_agent(provider) or StandInAgent()
        self.env.update(self.agent.configure(str(home), model.url))

    def start(self, *args, **options):
        return super().start("--provider", self.provider, *args, **options)

    def refused_start(self, *args):
        return self.refusal("start", "--task", "t", "-m", "Do it.", "--provider", self.provider, *args)

    def write(self, name, content="x\n"):
        return self.agent.write(str(self.repo / name), content)

    def script(self, text):
        """A command that the gate cannot see into."""
        (self.folder / "script.sh").write_text(text)
        return self.agent.shell(f"sh {self.folder}/script.sh")

    def behaviors(self):
        return [decision["behavior"] for decision in self.decisions()]

    def saved(self):
        """All that the run left in its records."""
        return "".join(path.read_text(errors="replace") for path in self.runs.rglob("*") if path.is_file())


def providers(condition=lambda can: True):
    """Runs a test for each provider whose declared capabilities meet the condition."""
    return only(*(name for name in PROVIDERS if condition(load_provider(name).capabilities)))


def only(*names):
    return pytest.mark.parametrize("stage", names, indirect=True)


def gated(can):
    return can.permission_callback != "none"
