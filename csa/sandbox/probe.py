"""Whether this machine can confine a command, found by confining a fork."""

import importlib.util
import os
import subprocess
import sys

from csa.errors import Refusal
from csa.providers.shell import system_bash
from csa.sandbox import private_folder
from csa.sandbox.spec import Attempting, ConfiningError
from csa.system.files import names_in
from csa.system.process import python_main
from csa.types.record import Record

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
    "close vsock": "Use a kernel that was built with CONFIG_SECCOMP_FILTER.",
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
        folder = os.path.dirname(private_folder.new_folder_path("trial"))
    except Refusal as refusal:
        return Gap(f"{WRITES}: {refusal.message.rstrip('.')}", refusal.hint)
    if failure := _try_steps(folder, allow_network):
        return gap_for(failure)
    return None


def _try_steps(folder: str, allow_network: bool) -> str:
    """Returns what failed, if anything did."""
    if len(names_in("/proc/self/task")) > 1:
        # A fork could wait for ever for a lock that another thread held.
        argv = [*python_main(__name__), folder, str(allow_network)]
        tried = subprocess.run(argv, cwd="/", stdin=subprocess.DEVNULL, capture_output=True)
        return os.fsdecode(tried.stdout + tried.stderr).strip().rpartition("\n")[2]
    report, reporting = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            _take_the_steps(folder, allow_network)
            os._exit(0)
        except ConfiningError as error:
            os.write(reporting, os.fsencode(str(error)))
        finally:
            os._exit(1)
    os.close(reporting)
    with open(report, "rb") as file:
        failure = os.fsdecode(file.read())
    _, status = os.waitpid(child, 0)
    if status == 0:
        return ""
    return failure or "make a system call: the process was killed for it"


def main() -> None:
    folder, allow_network = sys.argv[1:]
    sys.stdout.buffer.write(os.fsencode(_try_steps(folder, allow_network == "True")))


def _take_the_steps(folder: str, allow_network: bool) -> None:
    """Asks the kernel for each thing that confining a command needs. Starting the real program costs ten times more."""
    from csa.sandbox import kernel, landlock, mount_steps, namespaces, seccomp

    with Attempting("create a user namespace"):
        namespaces.enter_user_namespace()
    with Attempting("set up the mounts"):
        namespaces.enter_mount_namespace()
        kernel.restrict_mount("/", kernel.READ_ONLY)
        mount_steps.cover(folder, keep=[])
        mount_steps.bind(folder, folder, kernel.READ_ONLY)
        kernel.mount_new("devpts", folder, "newinstance")
    with Attempting("create a network namespace"):
        if not allow_network:
            namespaces.enter_own_network()
    with Attempting("drop privileges"):
        namespaces.drop_capabilities()
    with Attempting("apply Landlock"):
        landlock.restrict(landlock.abi_version(), [], 0)
    with Attempting("close vsock"):
        seccomp.close_vsock(thoroughly=False)
    with Attempting("start the shell"):
        os.stat(system_bash())


def gap_for(failure: str) -> Gap:
    """The gap that the message of a `ConfiningError` stands for."""
    step = failure.partition(":")[0]
    guarantee = WRITES
    if step == "create a network namespace":
        guarantee = NETWORK
    fix = FIXES.get(step) or namespace_fix()
    return Gap(f"{guarantee}: cannot {failure}", fix)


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
