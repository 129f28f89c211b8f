"""Namespaces of a test's own, in which it may mount things and have a network that leads nowhere."""

import os
import shlex
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

# Reserved for documentation, and here on the island's loopback device.
ADDRESS = "192.0.2.1"


@contextmanager
def island(setup, holder="echo ready; exec cat", *, own_network=False):
    """Gives the words that run a command there. `holder` says `ready`, and lasts until its input ends."""
    kinds = ["--user", "--mount"]
    if own_network:
        kinds.append("--net")
    argv = ["unshare", *kinds, "--map-root-user", "sh", "-ec", f"{setup}\n{holder}"]
    environment = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
    with subprocess.Popen(argv, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        yield ["nsenter", f"--target={process.pid}", *kinds, "--preserve-credentials"]


def wsl_mounts(profile):
    """Shell text that lays out WSL's mounts, with `profile` as a Windows user's, and one more mount of everything."""
    return f"""
        mount -t tmpfs none /mnt
        mkdir -p /mnt/wslg/distro /mnt/again /mnt/c/Users/me
        mount --make-unbindable /mnt
        mount --rbind / /mnt/wslg/distro
        mount --rbind / /mnt/again
        mount --make-private /mnt
        mount --bind {shlex.quote(str(profile))} /mnt/c/Users/me
    """


def mock_internet(folder):
    """An island on which tests/support/mock_hosts.py serves `folder`, and logs to `requests.log` there."""
    hosts = Path(folder, "hosts")
    hosts.write_text(f"127.0.0.1 localhost local.test\n{ADDRESS} index.test files.index.test second.test\n")
    setup = f"""
        ip link set lo up
        ip address add {ADDRESS}/32 dev lo
        mount --bind {shlex.quote(str(hosts))} /etc/hosts
        cd {shlex.quote(str(folder))}
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem \\
            -subj /CN=index.test -addext subjectAltName=DNS:index.test,DNS:files.index.test 2>/dev/null
    """
    server = os.path.join(os.path.dirname(__file__), "mock_hosts.py")
    return island(setup, f"exec {shlex.join([sys.executable, '-IS', server])}", own_network=True)
