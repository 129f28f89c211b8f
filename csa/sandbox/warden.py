"""The namespaces that a step's commands share, and the process that makes and keeps them.

They end when the launcher lets go of that process, or dies. The kernel then kills whatever still runs in them.
"""

import gc
import json
import os
import select
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress

from csa.sandbox import kernel, namespaces, network
from csa.sandbox.aliases import MountTable
from csa.sandbox.caches import CachePlan, mount_caches
from csa.sandbox.mount_steps import bind, cover, mount_overlay
from csa.sandbox.spec import Attempting, ConfiningError, below
from csa.types.record import Record

MAX_DESCRIPTORS = 253
GRACE_SECONDS = 2.0
PR_SET_PDEATHSIG = 1
MS_NODEV_NOEXEC = 12


class WardenPlan(Record):
    caches: CachePlan
    # Files and folders to show in place of others, by the latter.
    binds: dict[str, str]
    # For some folders, the only entries that they are to have.
    entries: dict[str, list[str]]
    # A folder for a write layer and the tree that it is to lie on, if one is wanted.
    layer: str | None
    bare_tree: str
    # In a view, the folder that holds the submodules' git folders.
    moved_git: str | None
    own_network: bool
    ports: list[int]
    has_proxy: bool


class _Report(Record):
    failure: str | None = None
    # What each of the descriptors is that come with the report.
    namespaces: list[str] = []
    sockets: list[str] = []
    caches: list[str] = []
    can_layer: bool = False
    init: int | None = None


class Warden:
    """A running warden. `join` takes a new child into the view, if there is one."""

    def __init__(self, plan: WardenPlan, join: Callable[[str], None] | None) -> None:
        self._lifeline, its_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with its_end:
            self.pid = os.fork()
            if self.pid == 0:
                try:
                    _keep(plan, join, its_end)
                finally:
                    os._exit(0)
        message, descriptors, _, _ = socket.recv_fds(self._lifeline, 1 << 17, MAX_DESCRIPTORS)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        report = _Report("make the namespaces: their process was killed")
        if message:
            report = _Report.from_json(json.loads(message))
        self.namespaces = dict(zip(report.namespaces, descriptors, strict=False))
        self.sockets: list[tuple[str, socket.socket]] = []
        for purpose, descriptor in zip(report.sockets, descriptors[len(self.namespaces) :], strict=True):
            self.sockets.append((purpose, socket.socket(fileno=descriptor)))
        self.caches = report.caches
        self.can_layer = report.can_layer
        self.init = report.init
        if report.failure:
            self.close()
            raise ConfiningError(report.failure)

    @property
    def is_alive(self) -> bool:
        poll = select.poll()
        poll.register(self._lifeline, select.POLLIN)
        return not poll.poll(0)

    def close(self) -> None:
        for descriptor in self.namespaces.values():
            os.close(descriptor)
        for _, its_socket in self.sockets:
            its_socket.close()
        self._lifeline.close()
        with suppress(ChildProcessError):
            os.waitpid(self.pid, 0)


def _keep(plan: WardenPlan, join: Callable[[str], None] | None, lifeline: socket.socket) -> None:
    try:
        with Attempting("enter the view"):
            if join is not None:
                join("/")
            _leave_launcher_behind(lifeline.fileno())
        report, descriptors = _build(plan, in_view=join is not None)
    except ConfiningError as error:
        report, descriptors = _Report(str(error)), []
    try:
        socket.send_fds(lifeline, [json.dumps(report.to_json()).encode()], descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        lifeline.recv(1)
    except KeyboardInterrupt:
        if report.init is not None:
            # The commands have been asked to end too, and get their time for it.
            _wait_until(lambda: sum(map(str.isdigit, os.listdir("/proc"))) <= 1)
    finally:
        if init := report.init:
            os.kill(init, signal.SIGKILL)
            _wait_until(lambda: os.waitpid(init, os.WNOHANG)[0] != 0)


def _leave_launcher_behind(kept: int) -> None:
    """A fork has the launcher's locks, pipes and signal handlers."""
    gc.disable()
    os.setsid()
    os.chdir("/")
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)
    _close_descriptors(kept)


def _close_descriptors(kept: int | None = None) -> None:
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        if descriptor != kept:
            with suppress(OSError):
                os.close(descriptor)


def _build(plan: WardenPlan, *, in_view: bool) -> tuple[_Report, list[int]]:
    report = _Report()
    with Attempting("create a user namespace"):
        # The view's mounts count as the machine's in any other user namespace, and would rule out the overlays.
        if not in_view:
            namespaces.enter_user_namespace()
    with Attempting("set up the mounts"):
        namespaces.enter_mount_namespace()
        kernel.restrict_mount("/", 0)
        _mount(plan, report)
    with Attempting("create a user namespace"):
        # A command starts in the view's, with no rights there. It has all rights in one that is made below it.
        if in_view:
            namespaces.enter_user_namespace()
            namespaces.enter_mount_namespace()
        kernel.call("unshare", namespaces.CLONE_NEWIPC)
    report.namespaces = ["user", "mnt", "ipc"]
    sockets = []
    with Attempting("create a network namespace"):
        if plan.own_network:
            namespaces.enter_own_network()
            report.namespaces.append("net")
            sockets = network.open_sockets(plan.ports, has_proxy=plan.has_proxy)
    with Attempting("create a PID namespace"):
        own = os.open("/proc/self/ns", os.O_RDONLY)
        descriptors = [os.open(kind, os.O_RDONLY, dir_fd=own) for kind in report.namespaces]
        report.init = _start_init()
        if report.init is not None:
            report.namespaces.append("pid")
            descriptors.append(os.open("pid_for_children", os.O_RDONLY, dir_fd=own))
    for purpose, opened in sockets:
        report.sockets.append(purpose)
        descriptors.append(opened.detach())
    return report, descriptors


def _mount(plan: WardenPlan, report: _Report) -> None:
    if plan.layer is not None:
        report.can_layer = _can_layer(plan.layer, plan.bare_tree)
    for folder, names in sorted(plan.entries.items()):
        if os.path.isdir(folder):
            cover(folder, names)
    report.caches = mount_caches(plan.caches)
    if plan.moved_git is not None:
        report.caches += _cover_submodules(plan.moved_git, plan.caches.store)
    for target, source in plan.binds.items():
        bind(source, target)


def _cover_submodules(moved_git: str, store: str) -> list[str]:
    """Lets git write in them, until the step ends. The view's own layers last, and git outside could run in those."""
    covered = []
    for folder in {mount.point for mount in MountTable().mounts if below(f"{moved_git}/modules", mount.point)}:
        scratch = f"{store}/work/{os.urandom(8).hex()}"
        with suppress(OSError):
            mount_overlay(folder, [folder], f"{scratch}.upper", scratch)
            covered.append(folder)
    return covered


def _can_layer(layer: str, tree: str) -> bool:
    trial = f"{layer}/work/{os.urandom(8).hex()}"
    try:
        mount_overlay(trial, [tree], f"{trial}.upper", trial)
    except OSError:
        return False
    kernel.call("umount2", os.fsencode(trial), 0)
    return True


def _start_init() -> int | None:
    """Starts the first process of a new PID namespace. None where that could have no /proc, as in some containers."""
    try:
        kernel.call("unshare", namespaces.CLONE_NEWPID)
    except OSError:
        return None
    ready, tell = os.pipe()
    init = os.fork()
    if init == 0:
        try:
            kernel.call("prctl", PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
            kernel.call("mount", b"proc", b"/proc", b"proc", kernel.MS_NOSUID | MS_NODEV_NOEXEC, None)
            # So the kernel reaps the orphans. With no handler, no signal from a command reaches this process.
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            os.write(tell, b".")
            _close_descriptors()
            while True:
                signal.pause()
        finally:
            os._exit(0)
    os.close(tell)
    if os.read(ready, 1):
        return init
    os.waitpid(init, 0)
    return None


def _wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + GRACE_SECONDS
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.001)
