"""Works out, once for an attempt, which paths its commands may write, only read, or not see."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence

from csa.sandbox.protected import git_folders, protected_paths
from csa.sandbox.spec import SandboxSpec, below, within
from csa.scope import RUNS_FOLDER, contains, is_internal
from csa.types.record import Record

# Programs outside the sandbox act on these. Claude starts a shell, which reads its start-up files, for each command.
HOME_SETTINGS = (
    *(".claude", ".claude.json", ".bashrc", ".config/csa", ".codex", ".gitconfig", ".config/git"),
    *(".bash_profile", ".bash_login", ".bash_aliases", ".profile", ".zshenv", ".zprofile", ".zshrc"),
)
RESERVED_IN_HOME = (".claude", ".claude.json", ".bashrc")
# Through the sockets in this folder a Windows program is started, outside any Linux confinement.
WSL_INTEROP = "/run/WSL"
KERNEL_FOLDERS = ("/dev", "/proc", "/sys")


class Layering(Record):
    """The layers on a tree: the sandbox's own, and those of the view that it runs in. `SandboxSpec` has the rest."""

    layer: str | None = None
    # The folders that a view has put a layer on.
    borrowed: list[str] = []
    bare_tree: str | None = None
    mirror: str | None = None


def interpreter() -> str:
    """This Python without its virtual environment, which may lie in a scope."""
    path = os.path.realpath(sys.executable)
    if sys.prefix != sys.base_prefix and contains(os.path.realpath(sys.prefix), path):
        return os.path.realpath(f"{sys.base_prefix}/bin/python3.{sys.version_info.minor}")
    return path


def make_spec(
    *,
    root: str,
    tree: str,
    scopes: Sequence[str],
    allow_write: Sequence[str],
    allow_network: bool,
    hidden: Sequence[str],
    readable: Sequence[str],
    home: str,
    folder: str,
    landlock_abi: int,
    layering: Layering,
) -> SandboxSpec:
    """`folder` is the attempt's private folder. `root`, `tree` and `home` are free of links."""
    temp, runs = f"{folder}/tmp", os.path.join(root, RUNS_FOLDER)
    asked = [*_scope_paths(tree, scopes), *_allowed_paths(allow_write)]
    found = protected_paths(tree, scopes, asked)
    if root != tree:
        found += protected_paths(root, (), [path for path in asked if not contains(runs, path)])
    claude_folders = _claude_folders(home)
    fixed = [*git_folders(root), *git_folders(tree), *_settings(home, claude_folders)]
    # Claude keeps command output and a control socket in its temporary folder, and trusts both.
    secret = [*hidden, WSL_INTEROP, f"{temp}/cc-socks"]
    curtained = [runs, os.path.dirname(folder), *(path for path in found if path.endswith("/" + RUNS_FOLDER))]
    closed = _real([*fixed, *secret, *curtained])
    opened = [path for path in asked if not _is_forbidden(path, closed, tree) and path not in found]
    opened += layering.borrowed
    read_only = [*fixed, *found, *_interpreter_paths(), f"{temp}/claude-{os.getuid()}"]
    guarded = [*read_only, *secret, *curtained]
    writable = _outermost([*opened, temp], _real(guarded))
    reserved = [*claude_folders, *(os.path.join(home, name) for name in RESERVED_IN_HOME)]
    return SandboxSpec(
        landlock_abi=landlock_abi,
        network=allow_network,
        shell=shutil.which("bash", path="/bin:/usr/bin") or shutil.which("bash") or "/bin/bash",
        home=home,
        tree=tree,
        temp=temp,
        private_tmp=None if within(writable, "/tmp") or "/tmp" in (root, home) else f"{folder}/slash-tmp",
        writable=writable,
        read_only=_real(read_only),
        hidden=_real(secret),
        pinned=sorted({step for path in guarded for step in _steps(path) if any(below(w, step) for w in writable)}),
        curtained=_real(curtained),
        visible=_real([root, tree, home, f"{runs}/.gitignore", *readable, *_needed_programs(), *fixed]),
        frozen=_frozen(hidden, home, claude_folders, writable),
        reserved=[path for path in _real(reserved) if within(writable, path)],
        layer=layering.layer,
        bare_tree=layering.bare_tree or tree,
        mirror=layering.mirror,
    )


def _real(paths: Iterable[str]) -> list[str]:
    return sorted({os.path.realpath(path) for path in paths})


def _scope_paths(tree: str, scopes: Sequence[str]) -> list[str]:
    """A scope that leads through a link opens nothing: git would report the change where the link ends."""
    paths = [os.path.normpath(os.path.join(tree, scope)) for scope in scopes if not is_internal(scope)]
    return [path for path in paths if contains(tree, path) and os.path.realpath(path) == path]


def _allowed_paths(allow_write: Sequence[str]) -> list[str]:
    paths = _real(allow_write)
    if "/" in paths:
        # A mount on the root folder would not take effect for a running process.
        paths += [path for name in os.listdir("/") if (path := os.path.realpath(f"/{name}")) not in KERNEL_FOLDERS]
    return [path for path in paths if path not in ("/", "/dev")]


def _claude_folders(home: str) -> list[str]:
    chosen = os.environ.get("CLAUDE_CONFIG_DIR")
    return [os.path.join(home, ".claude"), *([os.path.abspath(chosen)] if chosen else [])]


def _settings(home: str, claude_folders: list[str]) -> list[str]:
    # Named apart from its folder because it may be a link into a repository of dotfiles.
    linked = [path for folder in claude_folders if os.path.islink(path := f"{folder}/settings.json")]
    return [*claude_folders, *linked, *(os.path.join(home, name) for name in HOME_SETTINGS)]


def _frozen(hidden: Sequence[str], home: str, claude_folders: list[str], writable: list[str]) -> list[str]:
    """The read-only folders of the user's that hold a credential, or may come to."""
    holders = {os.path.dirname(path) for path in _real(hidden)} - {"/", "/tmp"}
    settings = _real(claude_folders)
    return sorted(path for path in holders if path in settings or (contains(home, path) and not within(writable, path)))


def _interpreter_paths() -> list[str]:
    """What the confining program itself is made of, and runs before it is confined."""
    return [interpreter(), os.path.dirname(os.__file__), *({sys.base_prefix} - {"/", "/usr"})]


def _needed_programs() -> list[str]:
    return [sys.prefix, sys.base_prefix, *filter(os.path.isabs, os.get_exec_path())]


def _is_forbidden(path: str, closed: list[str], tree: str) -> bool:
    """A closed folder that holds the whole tree, as the run records hold a worktree, does not close the tree."""
    return any(contains(guard, path) and not (below(guard, tree) and contains(tree, path)) for guard in closed)


def _outermost(paths: list[str], guards: list[str]) -> list[str]:
    """Drops a path that another already opens, since a needless mount stops renames across its edge."""
    kept: list[str] = []
    for path in sorted(set(paths)):
        outer = max((other for other in kept if contains(other, path)), key=len, default=None)
        if outer is None or any(contains(outer, guard) and contains(guard, path) for guard in guards):
            kept.append(path)
    return kept


def _steps(path: str) -> Iterator[str]:
    """Every folder and link on the way to `path`, as it is written and as it resolves."""
    for step in (os.path.abspath(path), os.path.realpath(path)):
        while step != "/":
            parent, name = os.path.split(step)
            yield os.path.join(os.path.realpath(parent), name)
            step = parent
