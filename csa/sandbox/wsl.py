"""What WSL adds to a machine: ways to start Windows programs, and the Windows user's own logins."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from csa.sandbox.aliases import MountTable
from csa.sandbox.spec import below
from csa.scope import overlaps

# Through the sockets in this folder a Windows program is started, outside any Linux confinement.
INTEROP = "/run/WSL"
# These hold sockets that another distro has bound, which this one cannot list by their paths.
SHARED_FOLDERS = ("/mnt/wslg", "/mnt/wsl/docker-desktop/shared-sockets", "/mnt/wsl/podman-sockets")
USUAL_MOUNT_ROOT = "/mnt"
DRIVE_KINDS = ("9p", "drvfs", "virtiofs")
# Where Windows programs keep what Linux ones keep in ~/.config and ~/.local.
APPLICATION_DATA = "appdata"


def is_wsl() -> bool:
    return "microsoft" in os.uname().release.lower() or any(map(os.path.isdir, (INTEROP, *SHARED_FOLDERS)))


def profiles(table: MountTable) -> list[str]:
    """The home folders of Windows' users, on each drive."""
    drives = {mount.point for mount in table.mounts if mount.kind in DRIVE_KINDS}
    drives.update(path for path in _folders_in(USUAL_MOUNT_ROOT) if re.search("/[a-z]$", path))
    found: list[str] = []
    for drive in sorted(drives):
        found += _folders_in(f"{drive}/Users")
    return found


def in_profile(profile: str, secrets: list[str], home: str) -> list[str]:
    """The same programs keep the same secrets there as in `home`."""
    return [profile + secret.removeprefix(home) for secret in secrets if below(home, secret)]


def shown_entries(profile: str, secrets: list[str], needed: list[str]) -> dict[str, list[str]]:
    """For the profile and each folder on the way to it, the only entries that a command is to find there.

    Windows ignores case and has short names, so a mount on one spelling of a path would leave the others open.
    """
    left_out = {APPLICATION_DATA}
    left_out.update(secret[len(profile) + 1 :].partition("/")[0].lower() for secret in secrets)
    users = os.path.dirname(profile)
    shown = {folder: _names_in(folder) for folder in (os.path.dirname(users), users)}
    shown[profile] = []
    for name in _names_in(profile):
        if name.lower() not in left_out or overlaps(f"{profile}/{name}", needed):
            shown[profile].append(name)
    return shown


def _folders_in(folder: str) -> Iterator[str]:
    with suppress(OSError):
        for entry in os.scandir(folder):
            if entry.is_dir(follow_symlinks=False):
                yield entry.path


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
