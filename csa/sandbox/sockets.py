"""The machine's Unix sockets. A link stands in for each, which closes it and shows whether a command tried it."""

import os
import stat

from csa.sandbox.aliases import MountTable
from csa.sandbox.spec import SandboxSpec, within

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


class Decoys:
    """The links of one step, in `folder`. Following a link updates its access time."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._links: dict[str, str] = {}
        # For each socket, the paths that lead to it and are closed.
        self._paths: dict[str, list[str]] = {}

    def for_command(self, spec: SandboxSpec) -> dict[str, str]:
        """The link for each path that leads to a closed socket."""
        bound = bound_sockets()
        if new := bound - self._paths.keys():
            table = MountTable()
            for socket in new:
                self._add(socket, table, spec)
        decoys = {}
        for socket in bound.intersection(self._links):
            decoys.update(dict.fromkeys(self._paths[socket], self._links[socket]))
        return decoys

    def _add(self, socket: str, table: MountTable, spec: SandboxSpec) -> None:
        paths = []
        if not spec.opens(socket) and not within(spec.hidden, socket):
            paths = [path for path in table.with_aliases([socket]) if not spec.opens(path)]
            link = f"{self._folder}/{os.urandom(8).hex()}"
            os.makedirs(self._folder, exist_ok=True)
            os.symlink("/dev/null", link)
            os.utime(link, (0, 0), follow_symlinks=False)
            self._links[socket] = link
        self._paths[socket] = paths

    def take_tried(self) -> list[str]:
        """The sockets that a command has looked for since the last call."""
        found = []
        for socket, link in self._links.items():
            if os.lstat(link).st_atime and not within(SYSTEM_SERVICES, socket):
                found.append(socket)
                os.utime(link, (0, 0), follow_symlinks=False)
        return found
