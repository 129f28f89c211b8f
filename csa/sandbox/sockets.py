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

    def for_command(self, spec: SandboxSpec) -> dict[str, str]:
        """The link for each path that leads to a closed socket."""
        decoys = {}
        closed = [path for path in bound_sockets() if not spec.opens(path) and not within(spec.hidden, path)]
        table = MountTable()
        for socket in closed:
            if socket not in self._links:
                os.makedirs(self._folder, exist_ok=True)
                self._links[socket] = link = f"{self._folder}/{os.urandom(8).hex()}"
                os.symlink("/dev/null", link)
                os.utime(link, (0, 0), follow_symlinks=False)
            for path in table.with_aliases([socket]):
                if not spec.opens(path):
                    decoys[path] = self._links[socket]
        return decoys

    def take_tried(self) -> list[str]:
        """The sockets that a command has looked for since the last call."""
        found = []
        for socket, link in self._links.items():
            if os.lstat(link).st_atime and not within(SYSTEM_SERVICES, socket):
                found.append(socket)
                os.utime(link, (0, 0), follow_symlinks=False)
        return found
