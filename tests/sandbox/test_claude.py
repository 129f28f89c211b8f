"""The real `claude`, with a scripted model, running its Bash tool through the sandbox."""

import json
import os
import select
from pathlib import Path

import pytest

from csa.providers.base import Confined
from csa.providers.claude.settings import variables
from csa.providers.shell import system_bash
from csa.sandbox.lifecycle import EXEMPT_VARIABLE
from csa.scripted_model.environment import scripted_environment
from csa.scripted_model.script import bash, write_file
from csa.scripted_model.server import ScriptedModel
from tests.support.repos import write
from tests.support.tools import unavailable

TOOLS = Path(__file__).parents[2] / ".tools/claude/node_modules/.bin"
FLAGS = (
    "-p go --output-format stream-json --verbose --setting-sources user --strict-mcp-config --allowedTools Bash,Write"
)


@pytest.fixture
def sandbox(own_world):
    if not (TOOLS / "claude").exists():
        unavailable("claude is not installed; run tests/install-tools")
    own_world.sandbox("src", "notes/new.md")
    return Confined(own_world.program, system_bash(), str(own_world.temp), {EXEMPT_VARIABLE: own_world.nonce})


@pytest.fixture
def start_claude(own_world, sandbox):
    def start(*steps, flags=()):
        model.play(*steps)
        confining = variables(sandbox)
        # Without this, Claude tracks `cd` through a file, which shows that a confined command can write it.
        del confining["CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR"]
        env = {**scripted_environment(str(own_world.home), model.url, [str(TOOLS)]), **confining}
        settings = json.dumps({"env": confining})
        argv = [TOOLS / "claude", *FLAGS.split(), "--settings", settings, *flags]
        process = own_world.spawn(argv, env={**env, "CSA_RUN": "marker"}, stderr=None)
        process.stdin.close()
        return process

    with ScriptedModel() as model:
        yield start


def tool_results(process):
    events = [json.loads(line) for line in process.stdout]
    return [block["content"] for event in events if event["type"] == "user" for block in event["message"]["content"]]


def test_bash_works_confined_whatever_the_users_settings_say(own_world, start_claude):
    user_settings = {"env": {"CLAUDE_CODE_SHELL_PREFIX": "", "TMPDIR": "/nowhere", "GEMINI_API_KEY": "made-up"}}
    rc = "export OPENAI_API_KEY=made-up\ngreet() { echo from-snapshot; }\n"
    write(own_world.home, {".claude/settings.json": json.dumps(user_settings), ".bashrc": rc})
    edit, cwd, blocked, secrets, _ = tool_results(
        start_claude(
            bash("echo new > src/new.py && cd src && greet > /dev/stderr"),
            bash("pwd"),
            bash("echo x > ../README.md || exit 7"),
            bash("env; cat /proc/$CLAUDE_PID/environ; ls $TMPDIR/cc-socks; touch $TMPDIR/claude-$UID/new"),
            write_file(own_world.tree / "notes/new.md", "by the Write tool"),
        )
    )
    assert (edit, cwd) == ("from-snapshot", f"{own_world.tree}/src")
    assert blocked.startswith("Exit code 7")
    assert "README.md: Read-only file system" in blocked
    assert "CSA_RUN=marker" in secrets
    assert "new': Read-only file system" in secrets
    assert [word for word in ("made-up", "placeholder-key", ".sock") if word in secrets] == []
    assert (own_world.tree / "src/new.py").read_text() == "new\n"
    assert (own_world.tree / "notes/new.md").read_text() == "by the Write tool"


def test_sigterm_to_claude_ends_the_confined_command(own_world, start_claude):
    os.mkfifo(fifo := own_world.tree / "src/alive")
    with open(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as alive:
        claude = start_claude(bash("{ echo started; tail -f /dev/null; } > src/alive"))
        assert select.select([alive], [], [], 30)[0]
        assert alive.read(100) == b"started\n"
        claude.terminate()
        assert select.select([alive], [], [], 30)[0]
        assert alive.read(100) == b""
    claude.wait(30)
    own_world.launcher.communicate(timeout=30)
    assert not (own_world.tree / "notes").exists()


def test_an_mcp_server_is_confined_unless_it_is_exempt(own_world, sandbox, start_claude):
    servers = {
        name: {"command": "touch", "args": [f"src/{name}", str(own_world.outside / name)], "env": env}
        for name, env in (("confined", {}), ("exempt", sandbox.exempt))
    }
    tool_results(start_claude(flags=["--mcp-config", json.dumps({"mcpServers": servers})]))
    assert (own_world.tree / "src/confined").exists()
    assert sorted(os.listdir(own_world.outside)) == ["exempt", "file"]
