"""The namespaces that a command runs in, and the privileges that it leaves behind."""

import errno
import fcntl
import os

from csa.sandbox import kernel

CLONE_NEWNS, CLONE_NEWIPC, CLONE_NEWUSER = 0x20000, 0x8000000, 0x10000000
CLONE_NEWPID, CLONE_NEWNET = 0x20000000, 0x40000000
AF_INET, SOCK_DGRAM, SIOCSIFFLAGS, IFF_UP = 2, 2, 0x8914, 1
TIOCNOTTY = 0x5422
PR_CAPBSET_DROP = 24
# chown, dac_override, fowner, fsetid, kill, setgid, setuid, net_bind_service: root's everyday rights.
KEPT_CAPABILITIES = (0, 1, 3, 4, 5, 6, 7, 10)


def enter_user_namespace() -> None:
    uid, gid = os.geteuid(), os.getegid()
    if uid == 0:
        _unshare_with_every_id()
    else:
        kernel.call("unshare", CLONE_NEWUSER)
    if not _read("/proc/self/gid_map"):
        _write("/proc/self/setgroups", b"deny")
        _write("/proc/self/gid_map", b"%d %d 1" % (gid, gid))
    if not _read("/proc/self/uid_map"):
        _write("/proc/self/uid_map", b"%d %d 1" % (uid, uid))


def _unshare_with_every_id() -> None:
    """Enters a user namespace in which root keeps its rights over other users' files.

    For that their ids have to be mapped, which only a process outside the namespace can do.
    """
    wait_fd, release_fd = os.pipe()
    mapper = os.fork()
    if mapper == 0:
        try:
            os.close(release_fd)
            os.read(wait_fd, 1)
            for name in ("uid_map", "gid_map"):
                _write(f"/proc/{os.getppid()}/{name}", _identity_map(_read(f"/proc/self/{name}")))
        finally:
            os._exit(0)
    try:
        kernel.call("unshare", CLONE_NEWUSER)
    finally:
        os.close(release_fd)
        os.waitpid(mapper, 0)


def _identity_map(own_map: bytes) -> bytes:
    """A map in which each id that this namespace has stands for itself."""
    lines = []
    for line in own_map.splitlines():
        first, _, count = line.split()
        lines.append(b" ".join((first, first, count)))
    return b"\n".join(lines)


def enter_mount_namespace() -> None:
    kernel.call("unshare", CLONE_NEWNS)


def enter_own_network() -> None:
    kernel.call("unshare", CLONE_NEWNET)
    control = kernel.call("socket", AF_INET, SOCK_DGRAM, 0)
    fcntl.ioctl(control, SIOCSIFFLAGS, kernel.pack("16sH22x", b"lo", IFF_UP))
    os.close(control)


def leave_terminal() -> None:
    """Gives up the controlling terminal, through which a process could type into the user's shell."""
    try:
        terminal = os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return
    fcntl.ioctl(terminal, TIOCNOTTY)


def drop_capabilities() -> None:
    """Gives up root's special rights, from the next exec. Landlock does not forbid making a mount writable again."""
    for capability in range(64):
        if capability not in KEPT_CAPABILITIES:
            try:
                kernel.call("prctl", PR_CAPBSET_DROP, capability, 0, 0, 0)
            except OSError as error:
                if error.errno != errno.EINVAL:
                    raise
                return


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _write(path: str, content: bytes) -> None:
    with open(path, "wb", buffering=0) as file:
        file.write(content)
