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
        spec = SandboxSpec(**marshal.loads(file.read()))
    with ConfiningStep("stand in for missing paths"):
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, FORWARDED_SIGNALS)
        placeholders = Placeholders(f"{folder}/placeholders", spec.tree)
        standing = placeholders.hold(spec)
        if standing or spec.layer:
            _fork_and_tidy_up(placeholders, spec.layer, folder)
        placeholders.close()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    _confine(spec)
    with ConfiningStep("start the shell"):
        _exec_shell(spec, _tolerate_mkdir(standing) + command)


def _fork_and_tidy_up(placeholders: Placeholders, layer: str | None, folder: str) -> None:
    """Returns only in a child. This process stays outside the sandbox, to tidy up when the child has ended."""
    child = os.fork()
    if child == 0:
        return
    code = _wait_for(child)
    # The last command to end tidies up for all, and keeps new ones waiting meanwhile.
    if placeholders.release() and layer:
        _have_layer_sorted(layer, f"{folder}/{LAYER_SOCKET}")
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


def _have_layer_sorted(layer: str, address: str) -> None:
    """Has the launcher decide which writes may stay. What it says of the others ends the command's output."""

    try:
        if not os.listdir(f"{layer}/upper"):
            return
        import _socket  # `socket` takes several times as long to import.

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
        mounts = SandboxMounts(spec)
        mounts.build()
    with ConfiningStep("enter the working directory"):
        # The inherited one lies underneath the new mounts.
        os.chdir(cwd)
    with ConfiningStep("create a network namespace"):
        if not spec.network:
            namespaces.enter_own_network()
    with ConfiningStep("drop privileges"):
        namespaces.drop_capabilities()
    with ConfiningStep("apply Landlock"):
        landlock.restrict(spec.landlock_abi, mounts.grants)


def _tolerate_mkdir(standing: list[str]) -> str:
    """Shell text with which `mkdir` accepts the placeholder folders."""
    quoted = ["'" + path.replace("'", "'\\''") + "'" for path in standing if os.path.isdir(path)]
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
