"""Paths as callers on Windows, WSL and Linux write them."""

import os
import re

from csa.errors import Refusal
from csa.store.layout import Location, locate, runs_folder


def linux_path(text: str) -> str:
    r"""`\\wsl.localhost\Distro\x`, `//wsl$/Distro/x`, `C:\x` and their `\\?\` forms as Linux paths. Others stay."""
    if "\0" in text:
        raise Refusal("bad_path", "A path cannot hold a NUL character.", "Check how the path was built.")
    slashed = text.replace("\\", "/")
    # Windows programs put `\\?\` before a path to lift its length limit. A shell may have eaten one backslash.
    if slashed.startswith(("//?/", "/?/")):
        slashed = re.sub(r"^/+\?/(?:UNC(/))?", r"\1\1", slashed, flags=re.IGNORECASE)
    if slashed.lstrip("/")[:3].lower() == "wsl":
        share = re.fullmatch(r"/{1,2}wsl(?:\.localhost|\$)/([^/]+)(/.*)?", slashed, re.IGNORECASE | re.DOTALL)
        if share:
            _check_distro(share[1], text)
            return share[2] or "/"
    if slashed[1:3] in (":", ":/") and slashed[0].isascii() and slashed[0].isalpha():
        return f"/mnt/{slashed[0].lower()}{slashed[2:]}"
    # `wsl.exe -e` runs no shell, so a `~` arrives as it was typed.
    return os.path.expanduser(text) if text.startswith("~/") else text


def windows_path(path: str, distro: str) -> str:
    """An absolute path of this distro, as Windows reaches it."""
    return f"//wsl.localhost/{distro}{path}".replace("/", "\\")


def _check_distro(named: str, text: str) -> None:
    own = os.environ.get("WSL_DISTRO_NAME")
    if own and own.lower() != named.lower():
        message = f"{text} is in the distro {named}, but csa is running in {own}."
        raise Refusal("other_distro", message, f"Run csa there: `wsl.exe -d {named} -e python3 ...`.")


def is_on_windows_drive(path: str) -> bool:
    return path.startswith("/mnt/") and path[5:6].isalpha() and path[6:7] in ("", "/")


def find_folder(cwd: str, *, allow_windows_fs: bool = False) -> str:
    """The real path of a caller's `--cwd`."""
    try:
        real = os.path.realpath(linux_path(cwd))
    except FileNotFoundError:
        raise Refusal("bad_cwd", "The current folder no longer exists.", "Pass --cwd with an absolute path.") from None
    if is_on_windows_drive(real) and not allow_windows_fs:
        message = f"{real} is on a Windows drive, where git is slow and file modes and locks are unreliable."
        raise Refusal("windows_fs", message, "Clone the repository into the Linux home, or pass --allow-windows-fs.")
    if not os.path.isdir(real):
        raise Refusal("bad_cwd", f"{real} is not a folder.", "Pass --cwd with the absolute path of a repository.")
    return real


def find_location(cwd: str, *, allow_windows_fs: bool = False) -> Location:
    location = locate(find_folder(cwd, allow_windows_fs=allow_windows_fs))
    runs = runs_folder(location.root)
    # Otherwise the tasks in it would seem not to exist.
    if os.path.isdir(runs) and not os.access(runs, os.R_OK | os.X_OK):
        raise no_access(f"{runs} cannot be read, and may belong to another user.", runs)
    return location


def no_access(message: str, runs: str) -> Refusal:
    import shlex

    hint = f"If csa was run with sudo, take its files back: sudo chown -R {os.getuid()} {shlex.quote(runs)}"
    return Refusal("not_writable", message, hint)
