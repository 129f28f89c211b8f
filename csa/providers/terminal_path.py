"""The PATH that the user's terminal has. `wsl.exe -e` and other programs start csa without reading the rc files."""

import json
import os
import pwd
import shlex
import signal
import subprocess
import time
from contextlib import suppress
from functools import cache

from csa.system.temporary import memory_file

RC_FILES = (
    *(".profile", ".bash_profile", ".bash_login", ".bashrc", ".zshenv", ".zprofile", ".zshrc"),
    ".config/fish/config.fish",
)
SYSTEM_FOLDERS = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
# Not in ~/.cache, which a sandboxed worker is often allowed to write.
SAVED = "~/.config/csa/terminal-path.json"
SECONDS_TO_ANSWER = 5
# An rc file can read others, so an answer does not last for ever.
SECONDS_KEPT = 3600
MARK = "csa-path"


def with_terminal_folders(folders: list[str]) -> list[str]:
    """`folders` and those that only the terminal has, which never pass one that the caller put first."""
    theirs = terminal_path()
    ours_end, theirs_end = _first_system_folder(folders), _first_system_folder(theirs)

    def missing(some: list[str]) -> list[str]:
        return [folder for folder in some if folder not in (*folders, *SYSTEM_FOLDERS) and os.path.isdir(folder)]

    return [*folders[:ours_end], *missing(theirs[:theirs_end]), *folders[ours_end:], *missing(theirs[theirs_end:])]


def terminal_path() -> list[str]:
    """The folders on the terminal's PATH. Empty if there are no rc files, or the shell does not answer."""
    changes = []
    for name in RC_FILES:
        with suppress(OSError):
            path = os.path.expanduser(f"~/{name}")
            changes.append(f"{path} {os.stat(path).st_mtime_ns}")
    if not changes:
        return []
    shell = _login_shell()
    return _remembered(shell, "\n".join([shell, *changes]))


def _first_system_folder(folders: list[str]) -> int:
    return next((index for index, folder in enumerate(folders) if folder in SYSTEM_FOLDERS), len(folders))


def _login_shell() -> str:
    if os.path.isabs(shell := os.environ.get("SHELL", "")):
        return shell
    try:
        return pwd.getpwuid(os.getuid()).pw_shell
    except KeyError:
        return "/bin/bash"


@cache
def _remembered(shell: str, state: str) -> list[str]:
    """The shell's answer, saved until an rc file changes, since those can take a second to run."""
    path = os.path.expanduser(SAVED)
    with suppress(OSError, ValueError, LookupError, TypeError), open(path, "rb") as file:
        saved = json.load(file)
        if saved["state"] == state and 0 <= time.time() - saved["asked_at"] < SECONDS_KEPT:
            return [str(folder) for folder in saved["folders"]]
    folders = _ask(shell)
    with suppress(OSError):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "w") as file_to_save:
            json.dump({"state": state, "asked_at": time.time(), "folders": folders}, file_to_save)
    return folders


def _ask(shell: str) -> list[str]:
    # A login shell starts an interactive one, since bash reads different files as each.
    script = "exec " + shlex.join([shell, "-i", "-c", f"echo {MARK}; /usr/bin/printenv PATH"])
    environment = {name: os.environ[name] for name in ("HOME", "USER", "LANG", "ZDOTDIR") if name in os.environ}
    environment.update(SHELL=shell, PATH=os.pathsep.join(SYSTEM_FOLDERS))
    # A file, because a daemon that an rc file starts would hold a pipe open.
    with open(memory_file(), "w+b") as output:
        try:
            process = subprocess.Popen(
                [shell, "-l", "-c", script],
                cwd="/",
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError:
            return []
        try:
            process.wait(SECONDS_TO_ANSWER)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        output.seek(0)
        answer = os.fsdecode(output.read()).partition(f"{MARK}\n")[2].partition("\n")[0]
    return list(dict.fromkeys(filter(os.path.isabs, answer.split(os.pathsep))))
