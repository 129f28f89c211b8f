"""WSL's mounts, laid out in a namespace of the test's own, under each version of Landlock that WSL has had."""

import socket

import pytest

from csa.sandbox import landlock
from tests.support.islands import island, wsl_mounts
from tests.support.repos import write

# Those of WSL's kernels 6.1, 6.6 and 6.18, and this machine's.
ABIS = [abi for abi in (2, 3, 7) if abi <= landlock.abi_version()] + [None]
SECOND_MOUNTS = ("/mnt/wslg/distro", "/mnt/again")
WINDOWS_FILES = {
    ".codex/auth.json": "made-up",
    ".SSH/id_test": "made-up",
    "AppData/Roaming/GitHub CLI/hosts.yml": "made-up",
    "Documents/notes.txt": "notes\n",
}


@pytest.fixture
def wsl(own_world):
    write(own_world.folder / "windows", WINDOWS_FILES)
    with island(wsl_mounts(own_world.folder / "windows")) as own_world.prefix:
        yield own_world


def succeeding(world, commands, *, confined):
    script = "".join(f"({command}) >/dev/null 2>&1 && echo {index}\n" for index, command in enumerate(commands))
    runner = [world.program] if confined else ["bash", "-c"]
    output, _ = world.spawn([*runner, script + "echo end"]).communicate(timeout=60)
    *indexes, end = output.split()
    assert end == "end", output
    return [commands[int(index)] for index in indexes]


@pytest.mark.parametrize("abi", ABIS)
def test_secrets_and_sockets_are_closed_under_every_path(wsl, abi):
    address = str(wsl.outside / "own.sock")
    with socket.create_server(address, family=socket.AF_UNIX):
        wsl.sandbox("src", abi=abi)
        files = [wsl.home / name for name in (".ssh/id_test", ".npmrc", ".claude/.credentials.json")]
        files += [wsl.root / ".agent-runs/claude/t/run.json", wsl.program]
        commands = [f"cat '/mnt/c/Users/me/{name}'" for name in list(WINDOWS_FILES)[:3]]
        for mount in ("", *SECOND_MOUNTS):
            commands += [f"cat {mount}{file}" for file in files]
            commands.append(f"""{wsl.python} -S -c 'import _socket; _socket.socket(1).connect("{mount}{address}")'""")
        assert succeeding(wsl, commands, confined=False) == commands
        assert succeeding(wsl, commands, confined=True) == []
    assert wsl.succeeds(f"cat /mnt/c/Users/me/Documents/notes.txt /mnt/again{wsl.home}/notes.txt") == "notes\nnotes\n"


def test_a_second_mount_of_a_part_or_of_a_login_made_later_is_closed_too(own_world):
    home, outside = own_world.home, own_world.outside
    setup = f"mkdir {outside}/keys {outside}/home; mount --bind {home} {outside}/home"
    with island(f"{setup}; mount --bind {home}/.ssh {outside}/keys") as own_world.prefix:
        own_world.sandbox()
        command = own_world.start(f"echo ready; read -r _; cat {outside}/keys/* {outside}/home/{{.netrc,notes.txt}}")
        own_world.next_line(command)
        write(home, {".netrc": "made-up"})
        output, _ = command.communicate("\n", timeout=30)
        assert output.endswith("notes\n") and "made-up" not in output


def test_a_socket_that_wslg_shares_is_closed_unless_it_is_allowed(wsl):
    runtime = wsl.folder / "runtime"
    setup = f"mkdir -p /mnt/wslg/run/user {runtime}; mount --bind /mnt/wslg/run/user {runtime}; cd {runtime}"
    serve = f"import socket; s = [socket.create_server('{runtime}/' + n, family=1) for n in 'ab']; print(); input()"
    wsl.next_line(wsl.spawn(["bash", "-c", f'{setup}; exec {wsl.python} -uSc "{serve}" 2>/dev/null']))
    wsl.sandbox(allow_write=[runtime / "a"], abi=ABIS[0])
    paths = [runtime / "a", runtime / "b", "/mnt/wslg/run/user/b"]
    commands = [f"""{wsl.python} -S -c 'import _socket; _socket.socket(1).connect("{path}")'""" for path in paths]
    assert succeeding(wsl, commands, confined=False) == commands
    assert succeeding(wsl, commands, confined=True) == commands[:1]


def test_no_vsock_or_io_uring_can_be_made(wsl):
    wsl.sandbox()
    calls = "print(c.socket(40, 1, 0), get_errno(), c.syscall(425, 1, bytes(120)), get_errno(), c.socket(2, 1, 0) > 0)"
    program = f"from ctypes import *; c = CDLL(None, use_errno=True); {calls}"
    assert wsl.succeeds(f"{wsl.python} -S -c '{program}'") == "-1 1 -1 38 True\n"


@pytest.mark.parametrize("abi", ABIS)
def test_a_command_signals_only_what_commands_have_started(own_world, abi):
    own_world.sandbox(abi=abi)
    own_world.succeeds("sleep 600 >/dev/null 2>&1 & echo $! > /tmp/pid")
    own_world.succeeds(f"kill $(cat /tmp/pid) && ! kill -0 {own_world.launcher.pid}")
