"""Claude Code, pointed at the scripted model."""

from collections.abc import Mapping

from csa.scripted_model.agent import ScriptedAgent
from csa.scripted_model.script import Call, Step, bash, read_file, write_file


class ClaudeAgent(ScriptedAgent):
    def configure(self, home: str, model_url: str) -> dict[str, str]:
        return {
            "ANTHROPIC_BASE_URL": model_url,
            "ANTHROPIC_API_KEY": "placeholder-key",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
        }

    def shell(self, command: str) -> Step:
        return bash(command)

    def read(self, path: str) -> Step:
        return read_file(path)

    def write(self, path: str, content: str) -> Step:
        return write_file(path, content)

    def answer(self, output: Mapping[str, object]) -> Step:
        return Call("StructuredOutput", output)


AGENT = ClaudeAgent()
