"""The machine's Unix sockets. A link stands in for each, which closes it and shows whether a command tried it."""

import os
import stat
from contextlib import suppress

from csa.sandbox.aliases import MountTable
from csa.sandbox.placeholders import leads_through_link
from csa.sandbox.spec import SandboxSpec, below, within
from csa.scope import rebase

# A socket that was bound in another network namespace is not in this one's table.
WELL_KNOWN = (
    "/run/docker.sock",
    "/var/run/docker.sock",
    "/run/podman/podman.sock",
    "/run/containerd/containerd.sock",
    "/run/dbus/system_bus_socket",
)
# The C library and others try these in passing, and do without them.
SYSTEM_SERVICES = ["/run/systemd", "/run/dbus", "/run/nscd", "/var/lib/sss", "/run/avahi-daemon", "/run/samba", "/dev"]


def bound_sockets() -> set[str]:
    paths = {*WELL_KNOWN, os.environ.get("SSH_AUTH_SOCK", "")}
    with open("/proc/self/net/unix", "rb") as table:
        for line in table:
            _, found, rest = line.removesuffix(b"\n").partition(b" /")
            if found:
                paths.add(os.fsdecode(b"/" + rest))
    return {os.path.realpath(path) for path in paths if is_socket(path)}


def is_socket(path: str) -> bool:
    try:
        return stat.S_ISSOCK(os.stat(path).st_mode)
    except OSError:
        return False


def lent_sockets(allowed: list[str], closed: list[str], users_path: str, tree: str, window: str) -> dict[str, str]:
    """The allowed sockets of the user's tree that a view shows, by their paths in the task's."""
    lent = {}
    for path in filter(is_socket, {*allowed, *bound_sockets()}):
        if below(users_path, path) and within(allowed, path) and not within(closed, path):
            shown_at = rebase(path, users_path, tree)
            if is_socket(window + shown_at) and not leads_through_link(shown_at, window):
                lent[shown_at] = path
    return lent


class Decoys:
    """The links of one step, in `folder`. Following a link updates its access time. `moved` is as in a `Plan`."""

    def __init__(self, folder: str, moved: dict[str, str]) -> None:
        self._folder = folder
        self._moved = moved
        # The socket that each link stands for.
        self._sockets: dict[str, str] = {}
        # For each socket that has been seen, the link for each closed path that leads to it.
        self._decoys: dict[str, dict[str, str]] = {}

    def for_command(self, spec: SandboxSpec) -> dict[str, str]:
        """The link to mount on each path that leads to a closed socket."""
        bound = bound_sockets()
        if new := bound - self._decoys.keys():
            table = MountTable()
            for socket in new:
                self._decoys[socket] = self._decoys_for(socket, table, spec)
        decoys = {}
        for socket in bound:
            decoys.update(self._decoys[socket])
        return decoys

    def plant_in_tmp(self, spec: SandboxSpec) -> None:
        """For the sockets in the real /tmp, which are out of sight. Call while no command is alive."""
        for socket in bound_sockets():
            if spec.private_tmp is None or not below("/tmp", socket) or within(spec.emptied, socket):
                continue
            link = spec.private_tmp + socket.removeprefix("/tmp")
            if _needs_decoy(socket, spec) and not leads_through_link(os.path.dirname(link), ""):
                with suppress(OSError):  # A command has taken the path.
                    self._make_link(link, socket)

    def take_tried(self) -> list[str]:
        """The sockets that a command has looked for, each once."""
        found = set()
        for link, socket in self._sockets.items():
            with suppress(OSError):
                info = os.lstat(link)
                if stat.S_ISLNK(info.st_mode) and info.st_atime and not within(SYSTEM_SERVICES, socket):
                    found.add(socket)
        self._sockets = {link: socket for link, socket in self._sockets.items() if socket not in found}
        return sorted(found)

    def _decoys_for(self, socket: str, table: MountTable, spec: SandboxSpec) -> dict[str, str]:
        if not _needs_decoy(socket, spec):
            return {}
        link = f"{self._folder}/{os.urandom(8).hex()}"
        self._make_link(link, socket)
        paths = [path for path in table.with_aliases([socket]) if not spec.opens(path)]
        paths += [rebase(socket, folder, shown_at) for folder, shown_at in self._moved.items()]
        return dict.fromkeys(paths, link)

    def _make_link(self, link: str, socket: str) -> None:
        os.makedirs(os.path.dirname(link), exist_ok=True)
        if not os.path.islink(link):
            os.symlink("/dev/null", link)
        os.utime(link, (0, 0), follow_symlinks=False)
        self._sockets[link] = socket


def _needs_decoy(socket: str, spec: SandboxSpec) -> bool:
    return not spec.opens(socket) and not within(spec.hidden, socket)
