"""Finding a CLI when PATH has been reset, as it is under `wsl.exe -e` and in Codex's login shell."""

import glob
import os
import re
import subprocess
from collections.abc import Iterator, Sequence

from csa.errors import Refusal
from csa.providers.base import Provider
from csa.providers.installation import all_agents
from csa.providers.terminal_path import terminal_path, with_terminal_folders

_LOCAL_BIN = ".local/bin"
_HOME_FOLDERS = (
    *(".npm-global/bin", ".bun/bin", ".volta/bin", "bin"),
    *(".local/share/pnpm", ".yarn/bin", "n/bin", ".nix-profile/bin"),
)
# A version manager's own folders come before its shims, which obey the repository that they run in.
_VERSIONS = (
    ".nvm/versions/node/*/bin",
    ".config/nvm/versions/node/*/bin",
    ".local/share/fnm/node-versions/*/installation/bin",
    ".fnm/node-versions/*/installation/bin",
    ".local/share/mise/installs/*/*/bin",
    ".local/share/mise/installs/*/*",
    ".asdf/installs/*/*/bin",
    ".nodenv/versions/*/bin",
)
_SHIMS = (".local/share/mise/shims", ".asdf/shims", ".nodenv/shims", ".proto/shims")
_SYSTEM_FOLDERS = ("/usr/local/bin", "/home/linuxbrew/.linuxbrew/bin", "/snap/bin")
# What a version manager's shim may need from the home folder and the environment, to find its program.
_MANAGER_FILES = (
    *(".nvm", ".config/nvm", ".local/share/fnm", ".fnm", ".local/share/mise", ".config/mise", ".local/state/mise"),
    *(".asdf", ".asdfrc", ".tool-versions", ".nodenv", ".node-version", ".proto", ".volta"),
)
MANAGER_VARIABLES = ("NVM_", "FNM_", "MISE_", "ASDF_", "NODENV_", "PROTO_", "VOLTA_")
_WINDOWS_DRIVE = re.compile(r"/mnt/[a-zA-Z]/")


def needed_to_start() -> list[str]:
    """The names in the home folder that an agent's program may need, wherever it was installed from."""
    agents = all_agents(os.path.expanduser("~"))
    return [*_MANAGER_FILES, *agents.program_data, _LOCAL_BIN, *_HOME_FOLDERS, *agents.program_folders]


def _folders() -> Iterator[str]:
    """Where to look for a program, likeliest first."""
    # A relative entry would let the repository under review supply the program.
    yield from filter(os.path.isabs, os.environ.get("PATH", "").split(os.pathsep))
    home = os.path.expanduser("~")
    # Installers use ~/.local/bin first, and a folder of their own next. Either beats a package manager's copy.
    for folder in (_LOCAL_BIN, *all_agents(home).program_folders, *_HOME_FOLDERS):
        yield f"{home}/{folder}"
    for pattern in _VERSIONS:
        versions = glob.glob(f"{glob.escape(home)}/{pattern}")
        yield from sorted(versions, key=_numbers_in, reverse=True)
    for folder in _SHIMS:
        yield f"{home}/{folder}"
    yield from _SYSTEM_FOLDERS
    yield from terminal_path()


def _numbers_in(path: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", path)]


def _is_linux_program(path: str) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.X_OK) or _WINDOWS_DRIVE.match(os.path.realpath(path)):
        return False
    try:
        with open(path, "rb") as file:
            head = file.read(1024)
    except OSError:
        return True
    # npm on Windows writes shell shims that call `cygpath` or `node.exe`.
    return not head.startswith(b"MZ") and not (head.startswith(b"#!") and re.search(rb"cygpath|node\.exe", head))


def find_program(names: Sequence[str]) -> str | None:
    paths = (f"{folder}/{name}" for name in names for folder in _folders())
    return next(filter(_is_linux_program, paths), None)


def require_program(provider: Provider) -> str:
    variable = f"CSA_{provider.name.upper()}"
    if chosen := os.environ.get(variable):
        if not _is_linux_program(chosen):
            message = f"{variable} is {chosen}, which is not a Linux program."
            raise Refusal("provider_not_found", message, f"Correct or unset {variable}.")
        return os.path.abspath(chosen)
    if found := find_program(provider.programs):
        return found
    message = f"No Linux `{provider.programs[0]}` was found on PATH or in the usual install folders."
    raise Refusal("provider_not_found", message, f"{provider.install_hint} Or set {variable} to its path.")


def ask_program(program: str, *arguments: str) -> str:
    """What a quick command prints, or "" if it does not run. It runs outside any repository and its settings."""
    environment = {**os.environ, "PATH": path_for(program)}
    try:
        done = subprocess.run(
            [program, *arguments], cwd="/", env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=30
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return (done.stdout or done.stderr).decode(errors="replace")


def path_for(program: str) -> str:
    """PATH for a worker: the caller's, with the folders that only the user's terminal has.

    An nvm install keeps its own `node` and `npx` beside the program, so that folder leads.
    """
    folders = [folder for folder in os.environ.get("PATH", os.defpath).split(os.pathsep) if os.path.isabs(folder)]
    folders = with_terminal_folders(folders)
    own = os.path.dirname(program)
    if own not in folders and os.path.exists(f"{own}/node"):
        folders.insert(0, own)
    elif own not in folders:
        folders.append(own)
    node = find_program(["node"])
    if node and os.path.dirname(node) not in folders:
        folders.append(os.path.dirname(node))
    return os.pathsep.join(sorted(folders, key=lambda folder: bool(_WINDOWS_DRIVE.match(folder))))
