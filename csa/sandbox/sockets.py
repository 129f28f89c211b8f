"""The machine's Unix sockets, for kernels whose Landlock cannot refuse connections to them."""

import os
import stat

# A socket that was bound in another network namespace is not in this one's table.
WELL_KNOWN = (
    "/run/docker.sock",
    "/var/run/docker.sock",
    "/run/podman/podman.sock",
    "/run/containerd/containerd.sock",
    "/run/dbus/system_bus_socket",
)


def bound_sockets() -> set[str]:
    paths = {*WELL_KNOWN, os.environ.get("SSH_AUTH_SOCK", "")}
    with open("/proc/self/net/unix", "rb") as table:
        for line in table:
            _, found, rest = line.removesuffix(b"\n").partition(b" /")
            if found:
                paths.add(os.fsdecode(b"/" + rest))
    return {os.path.realpath(path) for path in paths if _is_socket(path)}


def _is_socket(path: str) -> bool:
    try:
        return stat.S_ISSOCK(os.stat(path).st_mode)
    except OSError:
        return False
