"""Whether this machine can confine a command, found by confining one."""

import importlib.util
import os
import select
import subprocess
from collections.abc import Callable

from csa.errors import Refusal
from csa.sandbox import private_folder
from csa.sandbox.spec import NOT_CONFINED_MESSAGE
from csa.types.record import Record

TRIAL_TIMEOUT_S = 30
APPARMOR_SWITCH = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
DEBIAN_SWITCH = "/proc/sys/kernel/unprivileged_userns_clone"
NAMESPACE_LIMIT = "/proc/sys/user/max_user_namespaces"
OWN_STATUS = "/proc/self/status"
CONTAINER_MARKS = ("/.dockerenv", "/run/.containerenv", "/run/secrets/kubernetes.io")
WRITES = "Commands write only inside the scopes"
NETWORK = "Commands reach no outside network"
NAMESPACE_FIX = (
    "Allow user namespaces: `sysctl user.max_user_namespaces` must be above 0 and, on Debian, "
    "`kernel.unprivileged_userns_clone` must be 1. Another sandbox must not surround csa."
)
CONTAINER_FIX = (
    "A container's seccomp or AppArmor profile refuses user namespaces or mounts here. Start it with profiles that "
    "permit them, as with `docker run --security-opt seccomp=unconfined --security-opt apparmor=unconfined`."
)
APPARMOR_FIX = (
    "AppArmor restricts user namespaces here, as it does on Ubuntu 24.04: give this Python an AppArmor profile with "
    "`userns,`, or run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`."
)
# By the step of the confining program that failed.
FIXES = {
    "create a network namespace": "Raise `sysctl user.max_net_namespaces` above 0, or pass --allow-network.",
    "start the shell": "Install bash.",
    "apply Landlock": "Run csa outside any other sandbox, and let a container use the landlock system calls.",
}


# By whether the network was allowed. One admission may ask twice, and each trial starts a process.
_passed_trials: set[bool] = set()


class Gap(Record):
    """A promise that cannot be kept here, with the reason, and what to do about it."""

    guarantee: str
    fix: str


def missing_guarantees(*, allow_network: bool) -> list[Gap]:
    if importlib.util.find_spec("_ctypes") is None:
        return [Gap(f"{WRITES}: this Python has no ctypes", "Use a Python that was built with libffi.")]
    if gap := _landlock_gap():
        return [gap]
    if allow_network not in _passed_trials and (gap := _trial_gap(allow_network)):
        return [gap]
    _passed_trials.add(allow_network)
    return []


def require_support(*, allow_network: bool) -> None:
    if gaps := missing_guarantees(allow_network=allow_network):
        raise Refusal(
            "sandbox_unavailable",
            "--sandbox cannot give this guarantee here. " + " ".join(f"{gap.guarantee}." for gap in gaps),
            " ".join([*(gap.fix for gap in gaps), "Or run without --sandbox."]),
        )


def _landlock_gap() -> Gap | None:
    from csa.sandbox import landlock

    abi = landlock.abi_version()
    if abi == 0:
        return Gap(
            f"{WRITES}: the kernel offers no Landlock",
            "Use Linux 5.19 or later with landlock in its `lsm=` boot option; on WSL, run `wsl --update`.",
        )
    if abi < landlock.OLDEST_ABI:
        return Gap(
            f"Commands can move files inside the scopes: the kernel's Landlock ABI is {abi}",
            "Use Linux 5.19 or later; on WSL, run `wsl --update`.",
        )
    return None


def _trial_gap(allow_network: bool) -> Gap | None:
    try:
        failure = _try_a_command(allow_network)
    except Refusal as refusal:
        return Gap(f"{WRITES}: {refusal.message.rstrip('.')}", refusal.hint)
    except OSError as error:
        return Gap(
            f"{WRITES}: a trial command failed: {error}", f"Check that {private_folder.PLACES[0]} has free space."
        )
    if failure is None:
        return None
    return gap_for(failure)


def _try_a_command(allow_network: bool) -> str | None:
    """What the confining program said, if it failed."""
    from csa.sandbox.lifecycle import Sandbox
    from csa.sandbox.plan import Terms
    from csa.sandbox.step import SandboxStep

    nonce = os.urandom(8).hex()
    nowhere = f"/nonexistent/{nonce}"
    terms = Terms(nowhere, nowhere, nowhere, allow_network=allow_network)
    loop = SimpleLoop()
    with Sandbox(nonce) as sandbox, SandboxStep(sandbox, terms, loop):
        argv = [sandbox.confined.program, ': > "$TMPDIR/trial"']
        with subprocess.Popen(argv, cwd="/", stdin=subprocess.DEVNULL, stderr=subprocess.PIPE) as command:
            assert command.stderr is not None
            if not loop.run_until_readable(command.stderr.fileno()):
                command.kill()
            complaint = command.stderr.read().decode(errors="replace")
    if command.returncode == 0:
        return None
    return complaint.strip().rpartition("\n")[2] or f"exit status {command.returncode}"


class SimpleLoop:
    """Stands in for the launcher's."""

    def __init__(self) -> None:
        self.helpers: set[int] = set()
        self._callbacks: dict[int, Callable[[], None]] = {}

    def watch(self, descriptor: int, callback: Callable[[], None]) -> None:
        self._callbacks[descriptor] = callback

    def forget(self, descriptor: int) -> None:
        self._callbacks.pop(descriptor, None)

    def run_until_readable(self, awaited: int) -> bool:
        """False if nothing has happened for too long."""
        while True:
            poll = select.poll()
            for descriptor in (awaited, *self._callbacks):
                poll.register(descriptor, select.POLLIN)
            ready = [descriptor for descriptor, _ in poll.poll(TRIAL_TIMEOUT_S * 1000)]
            if not ready or awaited in ready:
                return bool(ready)
            self._callbacks[ready[0]]()


def gap_for(failure: str) -> Gap:
    """The gap that a complaint of the confining program stands for."""
    step = failure.removeprefix(NOT_CONFINED_MESSAGE).partition(":")[0]
    guarantee = WRITES
    if step == "create a network namespace":
        guarantee = NETWORK
    fix = FIXES.get(step) or namespace_fix()
    return Gap(f"{guarantee}: {failure.replace(NOT_CONFINED_MESSAGE, 'cannot ')}", fix)


def namespace_fix() -> str:
    """What to do when the kernel has refused a user namespace, or a mount in one."""
    fixes = []
    if _read(NAMESPACE_LIMIT) == "0" or _read(DEBIAN_SWITCH) == "0":
        fixes.append(NAMESPACE_FIX)
    is_filtered = "Seccomp:\t2" in _read(OWN_STATUS)
    is_contained = any(map(os.path.exists, CONTAINER_MARKS))
    if is_filtered or (is_contained and not fixes):
        fixes.append(CONTAINER_FIX)
    # A container shows its host's switch, though it is the container's own profile that refuses.
    if _read(APPARMOR_SWITCH) == "1" and not (is_contained and is_filtered):
        fixes.append(APPARMOR_FIX)
    return " ".join(fixes) or NAMESPACE_FIX


def _read(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read().strip()
    except OSError:
        return ""
