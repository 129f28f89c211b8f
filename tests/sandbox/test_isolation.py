"""Network, sockets, credentials and other processes. Every server here is one that the test starts."""

import os
import socket

import pytest

from csa.sandbox import landlock

OWN_LOOPBACK = "import socket as s; a = s.create_server(('127.0.0.1', 0)); s.create_connection(a.getsockname())"
OWN_SOCKET = "import socket as s; a = s.socket(1); a.bind('/tmp/own'); a.listen(); s.socket(1).connect('/tmp/own')"


def connect(world, server):
    return f'{world.python} -S -c "import socket; socket.socket({server.family:d}).connect({server.getsockname()!r})"'


def needs_abi(abi):
    return pytest.mark.skipif(landlock.abi_version() < abi, reason=f"needs Landlock ABI {abi}")


def test_a_command_has_its_own_loopback_and_no_other(world):
    world.sandbox()
    world.succeeds(f'{world.python} -S -c "{OWN_LOOPBACK}; {OWN_SOCKET}"')
    assert world.succeeds("tail -n +3 /proc/net/dev | grep -c lo:; tail -n +2 /proc/net/route") == "1\n"
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert "Connection refused" in world.run(connect(world, server)).output


def test_allow_network_reaches_the_hosts_loopback(world):
    world.sandbox(allow_network=True)
    with socket.create_server(("127.0.0.1", 0)) as server:
        world.succeeds(connect(world, server))
    assert world.confinement.network


@pytest.mark.parametrize("abi", [None, landlock.OLDEST_ABI])
def test_a_named_socket_is_closed_unless_it_is_allowed(world, abi):
    paths = [str(world.outside / name) for name in ("closed.sock", "open.sock")]
    with (
        socket.create_server(paths[0], family=socket.AF_UNIX) as closed,
        socket.create_server(paths[1], family=socket.AF_UNIX) as opened,
    ):
        world.sandbox(allow_write=paths[1:], allow_network=True, abi=abi)
        world.succeeds(connect(world, opened))
        world.all_fail(connect(world, closed))


@pytest.mark.parametrize("allow_network", [False, pytest.param(True, marks=needs_abi(landlock.SIGNAL_ABI))])
def test_an_abstract_socket_is_closed(own_world, allow_network):
    own_world.sandbox(allow_network=allow_network)
    with socket.create_server(f"\0{own_world.nonce}", family=socket.AF_UNIX) as server:
        own_world.all_fail(connect(own_world, server))


def test_the_oldest_landlock_keeps_the_promise_about_writes(own_world):
    own_world.sandbox("src", abi=landlock.OLDEST_ABI)
    own_world.succeeds("mkdir src/a && ln src/app.py src/a/")
    own_world.all_fail("touch new", f"""{own_world.python} -S -c 'import os; os.truncate("README.md", 0)'""")


CREDENTIAL_VARIABLES = [
    *("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS", "CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_MESSAGING_SOCKET"),
    *("OPENAI_ORG_ID", "CODEX_ACCESS_TOKEN", "OPENCODE_AUTH_CONTENT", "OPENCODE_SERVER_PASSWORD", "GEMINI_API_KEY"),
    *("AWS_SECRET_ACCESS_KEY", "AWS_BEARER_TOKEN_BEDROCK", "GOOGLE_APPLICATION_CREDENTIALS", "AZURE_CLIENT_SECRET"),
    "GH_TOKEN",
]
OTHER_VARIABLES = ["CSA_RUN", "AWS_REGION", "CLAUDE_CODE_EXECPATH", "SECRET_KEY"]


def test_which_variables_are_credentials(own_world):
    own_world.sandbox()
    given = dict.fromkeys([*CREDENTIAL_VARIABLES, *OTHER_VARIABLES], "made-up")
    assert set(own_world.succeeds("compgen -e", env=given).split()) & set(given) == set(OTHER_VARIABLES)


def test_credentials_leave_the_environment_and_the_marker_stays(own_world):
    (own_world.home / "rc").write_text("export OPENAI_API_KEY=made-up\n")
    own_world.sandbox("missing")
    env = {"ANTHROPIC_API_KEY": "made-up", "CSA_RUN": "marker", "BASH_ENV": str(own_world.home / "rc")}
    output = own_world.succeeds("env; cat /proc/$$/environ /proc/$PPID/environ; true", env=env)
    assert "CSA_RUN=marker" in output
    assert "made-up" not in output


def test_hidden_paths_are_unreadable(world):
    world.sandbox(".")
    world.all_fail("cat ~/.ssh/id_test", "cat ~/.npmrc", "cat ~/.claude/.credentials.json", "grep -r made-up ~")
    assert world.succeeds("cat ~/notes.txt ~/.claude/settings.json") == "notes\n{}\n"


def test_a_login_that_is_replaced_or_made_during_a_command_stays_hidden(own_world):
    own_world.sandbox()
    command = own_world.start("echo ready; read -r _; cat ~/.claude/.credentials.json ~/.netrc ~/notes.txt")
    own_world.next_line(command)
    for name in (".claude/.credentials.json", ".netrc"):
        (own_world.home / "fresh").write_text("made-up-again\n")
        (own_world.home / "fresh").replace(own_world.home / name)
    output, _ = command.communicate("\n", timeout=30)
    assert output.endswith("notes\n")
    assert "made-up" not in output


def test_the_launcher_cannot_be_looked_into(world):
    world.sandbox()
    process = f"/proc/{world.launcher.pid}"
    os.chmod(f"{process}/fd/0", 0o666)  # The pipe is the suite's, and the launcher may be another user's.
    world.all_fail(f"cat {process}/environ", f"ls {process}/root/", f"ls {process}/cwd/", f"exec 3> {process}/fd/0")


@needs_abi(landlock.SIGNAL_ABI)
def test_the_launcher_cannot_be_signalled(world):
    world.sandbox()
    world.all_fail(f"kill -0 {world.launcher.pid}")


def test_inherited_descriptors_are_closed(own_world):
    own_world.sandbox()
    with open(own_world.outside / "file", "a") as file:
        assert "Bad file descriptor" in own_world.run(f"echo x >&{file.fileno()}", pass_fds=[file.fileno()]).output


def test_the_callers_terminal_is_left_behind(own_world):
    own_world.sandbox()
    master, slave = os.openpty()
    script = (
        f": < {os.ttyname(slave)}; : < /dev/tty && echo outside; {own_world.program} ': < /dev/tty && echo inside'; :"
    )
    output, _ = own_world.spawn(["bash", "-c", script], start_new_session=True).communicate(timeout=30)
    os.close(master)
    os.close(slave)
    assert output.startswith("outside\n")
    assert "inside" not in output.split()
