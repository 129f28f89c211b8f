"""The program that runs one command confined. It runs from a private copy, and every import slows every command."""

import marshal
import os
import sys

from csa.sandbox import kernel, landlock, namespaces, seccomp
from csa.sandbox.environment import confined_environment
from csa.sandbox.mounts import SandboxMounts
from csa.sandbox.spec import (
    LAUNCHER_SOCKET,
    NOT_CONFINED,
    NOT_CONFINED_MESSAGE,
    Attempting,
    ConfiningError,
    SandboxSpec,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    import socket
else:
    # The same functions without `enum`.
    import _signal as signal
    import _socket as socket

FORWARDED_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT}
# To the worker a placeholder folder does not exist yet, so making it must not fail.
TOLERANT_MKDIR = (
    'mkdir() { local a p; for a; do for p in %s; do if [ "$a" -ef "$p" ]; then command mkdir -p "$@"; return; fi; '
    'done; done; command mkdir "$@"; }; '
)


def main(folder: str, arguments: list[str]) -> None:
    try:
        _run(folder, arguments)
    except ConfiningError as error:
        print(f"{NOT_CONFINED_MESSAGE}{error}", file=sys.stderr, flush=True)
        os._exit(NOT_CONFINED)


def _run(folder: str, arguments: list[str]) -> None:
    # Python changes these for itself, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)
    with Attempting("take the shell text as the one argument"):
        (command,) = arguments
    with Attempting("reach the launcher"):
        launcher = socket.socket(socket.AF_UNIX)
        launcher.connect(f"{folder}/{LAUNCHER_SOCKET}")
        spec, placeholders, shared = _receive_terms(launcher)
    with Attempting("join the sandbox"):
        cwd = os.getcwd()
        # Only a child can be in the PID namespace, and only there do the sandbox's mounts have a /proc/self.
        for kind in ("user", "pid"):
            if kind in shared:
                kernel.call("setns", shared.pop(kind), 0)
        _fork_and_report(launcher)
        for namespace in shared.values():
            kernel.call("setns", namespace, 0)
    _confine(spec, cwd)
    with Attempting("start the shell"):
        _exec_shell(spec, _tolerate_mkdir(placeholders) + command)


def _receive_terms(launcher: socket.socket) -> tuple[SandboxSpec, list[str], dict[str, int]]:
    """The spec, the placeholder folders that now stand, and a descriptor for each kind of namespace."""
    complaint, attached, _, _ = launcher.recvmsg(4096, socket.CMSG_SPACE(64))
    if not attached:
        raise ConfiningError(os.fsdecode(complaint) or "reach the launcher: it has ended")
    terms, *descriptors = memoryview(attached[0][2]).cast("i")
    fields, placeholders = marshal.loads(os.pread(terms, os.fstat(terms).st_size, 0))
    spec = SandboxSpec(**fields)
    return spec, placeholders, dict(zip(spec.namespaces, descriptors, strict=True))


def _fork_and_report(launcher: socket.socket) -> None:
    """Returns only in a child. This process stays outside the sandbox, to tell the launcher when that has ended."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, FORWARDED_SIGNALS)
    child = os.fork()
    if child == 0:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return
    code = _wait_for(child)
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)
    try:
        # The launcher tidies up, and what it has to say of that ends the command's output.
        launcher.shutdown(socket.SHUT_WR)
        while notice := launcher.recv(4096):
            os.write(2, notice)
    except OSError:
        pass
    os._exit(code)


def _wait_for(child: int) -> int:
    """Passes signals on until the child ends. Returns its exit code as a shell would."""
    for number in FORWARDED_SIGNALS:
        signal.signal(number, lambda received, _frame: os.kill(child, received))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, FORWARDED_SIGNALS)
    # The child is reaped only once forwarding has stopped, so that its pid cannot pass to another process.
    os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
    signal.pthread_sigmask(signal.SIG_BLOCK, FORWARDED_SIGNALS)
    _, status = os.waitpid(child, 0)
    if os.WIFSIGNALED(status):
        return 128 + os.WTERMSIG(status)
    return os.WEXITSTATUS(status)


def _confine(spec: SandboxSpec, cwd: str) -> None:
    with Attempting("leave the terminal"):
        namespaces.leave_terminal()
    with Attempting("set up the mounts"):
        namespaces.enter_mount_namespace()
        mounts = SandboxMounts(spec)
        mounts.build()
    with Attempting("enter the working directory"):
        os.chdir(cwd)
    with Attempting("drop privileges"):
        namespaces.drop_capabilities()
    with Attempting("apply Landlock"):
        # A namespace does the same for all commands together, so that they can still reach each other.
        scopes = 0
        if "pid" not in spec.namespaces:
            scopes |= landlock.SIGNALS
        if "net" not in spec.namespaces:
            scopes |= landlock.ABSTRACT_SOCKETS
        landlock.restrict(spec.landlock_abi, mounts.grants, scopes)
    with Attempting("close vsock"):
        seccomp.close_vsock(thoroughly=spec.is_wsl)


def _tolerate_mkdir(placeholders: list[str]) -> str:
    """Shell text with which `mkdir` accepts the placeholder folders."""
    quoted = ["'" + path.replace("'", "'\\''") + "'" for path in placeholders]
    if not quoted:
        return ""
    return TOLERANT_MKDIR % " ".join(quoted)


def _inherited_environment() -> dict[str, str]:
    """The variables that this process was started with. `os.environ` also has the locale that Python chose."""
    with open("/proc/self/environ", "rb") as file:
        entries = os.fsdecode(file.read()).split("\0")
    environment = {}
    for entry in entries:
        name, _, value = entry.partition("=")
        if name:
            environment[name] = value
    return environment


def _exec_shell(spec: SandboxSpec, text: str) -> None:
    environment = confined_environment(_inherited_environment(), spec)
    highest = max(map(int, os.listdir("/proc/self/fd")))
    os.closerange(3, highest + 1)
    # When stdin is a socket, as an agent's may be, bash would read ~/.bashrc and so export its credentials again.
    os.execve(spec.shell, ["bash", "--norc", "-c", "--", text], environment)
