"""How each agent CLI is pointed at the scripted model, and what it calls its tools."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from importlib import import_module

from csa.scripted_model.script import Step


class ScriptedAgent(ABC):
    """One CLI's set-up, and the steps that make it use its tools. Paths are absolute."""

    @abstractmethod
    def configure(self, home: str, model_url: str) -> dict[str, str]:
        """Writes the CLI's configuration into a throwaway home, and returns the variables that it needs."""

    @abstractmethod
    def shell(self, command: str) -> Step: ...

    @abstractmethod
    def read(self, path: str) -> Step: ...

    @abstractmethod
    def write(self, path: str, content: str) -> Step: ...

    @abstractmethod
    def answer(self, output: Mapping[str, object]) -> Step:
        """Gives the structured output."""


def load_agent(provider: str) -> ScriptedAgent | None:
    """None for a CLI that cannot be pointed at another model."""
    try:
        agent: ScriptedAgent = import_module(f"csa.scripted_model.agents.{provider}").AGENT
    except ModuleNotFoundError:
        return None
    return agent
