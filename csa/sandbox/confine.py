"""The program that runs one command confined. It runs from a private copy, and every import slows every command."""

import marshal
import os
import sys

from csa.sandbox import landlock, namespaces
from csa.sandbox.environment import confined_environment
from csa.sandbox.mounts import SandboxMounts
from csa.sandbox.placeholders import Placeholders
from csa.sandbox.sockets import bound_sockets
from csa.sandbox.spec import LAYER_SOCKET, NOT_CONFINED, NOT_CONFINED_MESSAGE, SandboxSpec

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # The same functions without `enum`.

FORWARDED_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT}
# To the worker a placeholder folder does not exist yet, so making it must not fail.
TOLERANT_MKDIR = (
    'mkdir() { local a p; for a; do for p in %s; do if [ "$a" -ef "$p" ]; then command mkdir -p "$@"; return; fi; '
    'done; done; command mkdir "$@"; }; '
)


class ConfiningStep:
    """Ends the process if the block fails in any way, so that the command never runs half confined."""

    def __init__(self, goal: str) -> None:
        self._goal = goal

    def __enter__(self) -> None:
        return None

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if error is not None:
            print(f"{NOT_CONFINED_MESSAGE}{self._goal}: {error}", file=sys.stderr, flush=True)
            os._exit(NOT_CONFINED)


def main(folder: str, arguments: list[str]) -> None:
    # Python changes these for itself, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)
    with ConfiningStep("take the shell text as the one argument"):
        (command,) = arguments
    with ConfiningStep("read the spec"), open(f"{folder}/spec", "rb") as file:
        spec = SandboxSpec(**marshal.load(file))
    with ConfiningStep("stand in for missing paths"):
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, FORWARDED_SIGNALS)
        placeholders = Placeholders(f"{folder}/placeholders", spec.tree)
        standing = placeholders.hold([*spec.writable, *spec.reserved])
        if (standing or spec.layer) and (child := os.fork()):
            code = _wait_for(child)
            # The last command to end tidies up for all, and keeps new ones waiting meanwhile.
            if placeholders.release() and spec.layer:
                _have_layer_sorted(spec.layer, f"{folder}/{LAYER_SOCKET}")
            os._exit(code)
        placeholders.close()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    _confine(spec)
    with ConfiningStep("start the shell"):
        _exec_shell(spec, _tolerate_mkdir(standing) + command)


def _wait_for(child: int) -> int:
    for number in FORWARDED_SIGNALS:
        signal.signal(number, lambda received, _frame: os.kill(child, received))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, FORWARDED_SIGNALS)
    # The child is reaped only once forwarding has stopped, so that its pid cannot pass to another process.
    os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
    signal.pthread_sigmask(signal.SIG_BLOCK, FORWARDED_SIGNALS)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return code if code >= 0 else 128 - code


def _have_layer_sorted(layer: str, address: str) -> None:
    """Only the launcher knows which writes may stay. What it says of the others ends the command's output."""
    import _socket  # `socket` takes several times as long to import.

    try:
        if not os.listdir(f"{layer}/upper"):
            return
        connection = _socket.socket(_socket.AF_UNIX)
        connection.connect(address)
        while notice := connection.recv(4096):
            os.write(2, notice)
    except OSError:
        pass  # There is no layer or no launcher. One that lives sorts the layer again before --verify.


def _confine(spec: SandboxSpec) -> None:
    with ConfiningStep("list the machine's sockets"):
        if spec.landlock_abi < landlock.SOCKET_ABI:
            spec.hidden += [path for path in bound_sockets() if not spec.opens(path)]
    with ConfiningStep("leave the terminal"):
        namespaces.leave_terminal()
    with ConfiningStep("create a user namespace"):
        namespaces.enter_user_namespace()
    with ConfiningStep("set up the mounts"):
        cwd = os.getcwd()
        namespaces.enter_mount_namespace()
        view = SandboxMounts(spec)
        view.build()
    with ConfiningStep("enter the working directory"):
        # The inherited one lies underneath the new mounts.
        os.chdir(cwd)
    with ConfiningStep("create a network namespace"):
        if not spec.network:
            namespaces.enter_own_network()
    with ConfiningStep("drop privileges"):
        namespaces.drop_capabilities()
    with ConfiningStep("apply Landlock"):
        landlock.restrict(spec.landlock_abi, view.grants)


def _tolerate_mkdir(standing: list[str]) -> str:
    quoted = ["'" + path.replace("'", "'\\''") + "'" for path in standing if os.path.isdir(path)]
    return TOLERANT_MKDIR % " ".join(quoted) if quoted else ""


def _exec_shell(spec: SandboxSpec, text: str) -> None:
    # `os.environ` also holds the locale that Python chose for itself.
    with open("/proc/self/environ", "rb") as file:
        pairs = (os.fsdecode(entry).partition("=") for entry in file.read().split(b"\0"))
    environment = confined_environment({name: value for name, _, value in pairs if name}, spec)
    os.closerange(3, max(map(int, os.listdir("/proc/self/fd"))) + 1)
    # When stdin is a socket, as Claude's is, bash would read ~/.bashrc and so export its credentials again.
    os.execve(spec.shell, ["bash", "--norc", "-c", "--", text], environment)
