"""What csa says when the kernel cannot confine a command."""

import subprocess
import sys

import pytest

from csa.errors import Refusal
from csa.sandbox import landlock, probe
from tests.support.islands import island
from tests.support.repos import make_repo, write

ASK = "from csa.sandbox.probe import *; print(missing_guarantees(allow_network={}))"
VIEW_CHECK = "from csa.setup.guard_checks import *; print(view_check())"


def gaps_without(namespace, template, *, allow_network, first=""):
    """Asks from inside a user namespace whose own limit on that kind of namespace is 0."""
    script = f'echo 0 > /proc/sys/user/max_{namespace}_namespaces && exec "$@"'
    argv = ["unshare", "-Ur", "sh", "-c", script, "sh", sys.executable, "-c", first + ASK.format(allow_network)]
    return subprocess.run(argv, cwd=template / "package", capture_output=True, text=True, check=True).stdout


def test_a_kernel_with_everything_has_no_gap(supported):
    assert probe.missing_guarantees(allow_network=True) == []


def test_a_process_with_threads_does_not_fork(template):
    alone = "import os, threading; del os.fork; threading.Thread(target=threading.Event().wait, daemon=True).start(); "
    assert gaps_without("net", template, allow_network=True, first=alone) == "[]\n"
    assert "--allow-network" in gaps_without("net", template, allow_network=False, first=alone)


def test_no_user_namespaces(template):
    gaps = gaps_without("user", template, allow_network=True)
    assert "write only inside the scopes: cannot create a user namespace" in gaps
    assert "max_user_namespaces" in gaps


def test_no_network_namespaces_matters_only_without_network(template):
    assert "--allow-network" in gaps_without("net", template, allow_network=False)
    assert gaps_without("net", template, allow_network=True) == "[]\n"


@pytest.mark.parametrize(("abi", "cause"), [(0, "offers no Landlock"), (1, "Landlock ABI is 1")])
def test_missing_or_old_landlock_is_refused(monkeypatch, abi, cause):
    monkeypatch.setattr(landlock, "abi_version", lambda: abi)
    with pytest.raises(Refusal, match=cause) as raised:
        probe.require_support(allow_network=False)
    assert raised.value.code == "sandbox_unavailable"
    assert "wsl --update" in raised.value.hint


@pytest.mark.parametrize(
    ("files", "named", "not_named"),
    [
        ({"APPARMOR_SWITCH": "1"}, "kernel.apparmor_restrict_unprivileged_userns=0", "container"),
        ({"APPARMOR_SWITCH": "1", "OWN_STATUS": "Seccomp:\t2", "container": ""}, "seccomp=unconfined", "sysctl"),
        ({"NAMESPACE_LIMIT": "0", "container": ""}, "user.max_user_namespaces", "seccomp"),
    ],
    ids=["Ubuntu 24.04", "Docker on Ubuntu", "switched off"],
)
def test_the_true_cause_is_named(monkeypatch, tmp_path, files, named, not_named):
    write(tmp_path, files)
    for name in ("APPARMOR_SWITCH", "DEBIAN_SWITCH", "NAMESPACE_LIMIT", "OWN_STATUS"):
        monkeypatch.setattr(probe, name, tmp_path / name)
    monkeypatch.setattr(probe, "CONTAINER_MARKS", [tmp_path / "container"])
    fix = probe.gap_for("set up the mounts: Operation not permitted").fix
    assert named in fix and not_named not in fix


def test_doctor_tries_the_repositorys_own_file_system(template, tmp_path):
    make_repo(tmp_path / "lower", {"file": ""})
    options = "userxattr,lowerdir=lower,upperdir=upper,workdir=work"
    with island(f"cd {tmp_path}; mkdir upper work repo; mount -t overlay -o {options} none repo") as prefix:
        ask = [f"PYTHONPATH={template}/package", sys.executable, "-c", VIEW_CHECK]
        plain, overlaid = (
            subprocess.check_output([*prefix, "env", "-C", tmp_path / name, *ask], text=True)
            for name in ("lower", "repo")
        )
    assert "can borrow" in plain
    assert f"{tmp_path}/repo is on overlay" in overlaid and "sysctl" not in overlaid
