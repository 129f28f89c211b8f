"""Works out, once for an attempt, which paths its commands may write, only read, or not see."""

import os
import sys
from collections.abc import Iterable, Sequence

from csa.providers.installation import Installation, all_agents, named_path
from csa.providers.shell import system_bash
from csa.sandbox.protected import git_folders, protected_paths
from csa.sandbox.spec import SandboxSpec, below, within
from csa.scope import RUNS_FOLDER, contains, is_internal
from csa.types.record import Record

# Programs outside the sandbox act on these. An agent's shell reads its start-up files for each command.
HOME_SETTINGS = (
    *(".bashrc", ".gitconfig"),
    *(".bash_profile", ".bash_login", ".bash_aliases", ".profile", ".zshenv", ".zprofile", ".zshrc"),
)
# The same, in ~/.config and in the folder that XDG_CONFIG_HOME names.
CONFIG_FOLDERS = ("csa", "git")
# Through the sockets in this folder a Windows program is started, outside any Linux confinement.
WSL_INTEROP = "/run/WSL"
KERNEL_FOLDERS = ("/dev", "/proc", "/sys")


class Layering(Record):
    """The layers on a tree: the sandbox's own, and those of the view that it runs in."""

    # As in `SandboxSpec`, like `bare_tree` and `mirror`.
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
    """The spec of an attempt whose private folder is `folder`. `root`, `tree` and `home` are free of links."""
    temp = f"{folder}/tmp"
    runs = os.path.join(root, RUNS_FOLDER)
    agents = all_agents(home)

    asked = [*_scope_paths(tree, scopes), *_allowed_paths(allow_write)]
    protected = protected_paths(tree, scopes, asked)
    if root != tree:
        protected += protected_paths(root, (), [path for path in asked if not contains(runs, path)])

    # No flag opens these three kinds.
    settings_files = _settings_files(agents)
    folders = [*agents.settings_folders, *_config_folders(home)]
    fixed = [*git_folders(root), *git_folders(tree), *folders, *settings_files]
    fixed += [os.path.join(home, name) for name in HOME_SETTINGS]
    fixed += agents.cache_folders
    credentials = [*hidden, *agents.logins]
    secret = [*credentials, WSL_INTEROP, *(f"{temp}/{name}" for name in agents.hidden_in_temp)]
    emptied = [runs, os.path.dirname(folder), *(path for path in protected if path.endswith("/" + RUNS_FOLDER))]
    real_fixed, real_secret, real_emptied = _real(fixed), _real(secret), _real(emptied)
    closed = [*real_fixed, *real_secret, *real_emptied]

    read_only = [*protected, *_interpreter_paths(), *(f"{temp}/{name}" for name in agents.read_only_in_temp)]
    real_read_only = _real(read_only)
    opened = [path for path in asked if not _is_forbidden(path, closed, tree) and path not in protected]
    writable = _outermost([*opened, *layering.borrowed, temp], [*closed, *real_read_only])

    private_tmp = None
    if not within(writable, "/tmp") and "/tmp" not in (root, home):
        private_tmp = f"{folder}/slash-tmp"
    settings_folders = _real(folders)
    caches = _real(agents.cache_folders)
    visible = {*_real([root, tree, home, f"{runs}/.gitignore", *readable, *_needed_programs()]), *real_fixed}
    return SandboxSpec(
        landlock_abi=landlock_abi,
        network=allow_network,
        shell=system_bash(),
        home=home,
        tree=tree,
        temp=temp,
        private_tmp=private_tmp,
        writable=writable,
        read_only=sorted({*real_fixed, *real_read_only}),
        hidden=real_secret,
        pinned=_pinned([*fixed, *secret, *emptied, *read_only, *closed, *real_read_only], writable),
        emptied=real_emptied,
        visible=sorted(visible.difference(caches)),
        frozen=_frozen(_real(credentials), home, settings_folders, writable),
        reserved_files=_writable_among(_real([*settings_files, f"{home}/.bashrc"]), writable),
        reserved_folders=_writable_among([*settings_folders, *caches], writable),
        private_variables=agents.private_variables,
        agent_variables=agents.variables,
        layer=layering.layer,
        bare_tree=layering.bare_tree or tree,
        mirror=layering.mirror,
        mirror_runs=f"{layering.mirror or root}/{RUNS_FOLDER}",
    )


def _real(paths: Iterable[str]) -> list[str]:
    return sorted({os.path.realpath(path) for path in paths})


def _scope_paths(tree: str, scopes: Sequence[str]) -> list[str]:
    """The scopes as absolute paths. One that leads through a link is left out: git would see the change elsewhere."""
    paths = [os.path.normpath(os.path.join(tree, scope)) for scope in scopes if not is_internal(scope)]
    return [path for path in paths if contains(tree, path) and os.path.realpath(path) == path]


def _allowed_paths(allow_write: Sequence[str]) -> list[str]:
    paths = _real(allow_write)
    if "/" in paths:
        # A mount on the root folder would not take effect for a running process.
        top_folders = _real(f"/{name}" for name in os.listdir("/"))
        paths += [path for path in top_folders if path not in KERNEL_FOLDERS]
    return [path for path in paths if path not in ("/", "/dev")]


def _settings_files(agents: Installation) -> list[str]:
    """Those that guarding the settings folders would not guard."""
    return [path for path in agents.settings_files if os.path.islink(path) or not within(agents.settings_folders, path)]


def _config_folders(home: str) -> list[str]:
    folders = []
    for place in (f"{home}/.config", *named_path("XDG_CONFIG_HOME")):
        folders += [f"{place}/{name}" for name in CONFIG_FOLDERS]
    return folders


def _writable_among(paths: list[str], writable: list[str]) -> list[str]:
    return [path for path in paths if within(writable, path)]


def _frozen(credentials: list[str], home: str, settings_folders: list[str], writable: list[str]) -> list[str]:
    """The read-only folders of the user's that hold a credential, or may come to."""
    holders = set(map(os.path.dirname, credentials)) - {"/", "/tmp"}
    frozen = []
    for folder in sorted(holders):
        if folder in settings_folders or (contains(home, folder) and not within(writable, folder)):
            frozen.append(folder)
    return frozen


def _interpreter_paths() -> list[str]:
    """What the confining program itself is made of, and runs before it is confined."""
    return [interpreter(), os.path.dirname(os.__file__), *({sys.base_prefix} - {"/", "/usr"})]


def _needed_programs() -> list[str]:
    return [sys.prefix, sys.base_prefix, *filter(os.path.isabs, os.get_exec_path())]


def _is_forbidden(path: str, closed: list[str], tree: str) -> bool:
    for guard in closed:
        # A closed folder that holds the whole tree, as the run records hold a worktree, does not close the tree.
        if below(guard, tree) and contains(tree, path):
            continue
        if contains(guard, path):
            return True
    return False


def _outermost(paths: list[str], guards: list[str]) -> list[str]:
    """Drops a path that another already opens, since a needless mount stops renames across its edge."""
    kept: list[str] = []
    for path in sorted(set(paths)):
        outer = max((other for other in kept if contains(other, path)), key=len, default=None)
        if outer is None or any(contains(outer, guard) and contains(guard, path) for guard in guards):
            kept.append(path)
    return kept


def _pinned(guarded: list[str], writable: list[str]) -> list[str]:
    """Each folder and link on the way to a guarded path that a command could otherwise rename or remove."""
    names_by_parent: dict[str, set[str]] = {}
    for path in set(guarded):
        step = os.path.abspath(path)
        while step.strip("/"):
            step, name = os.path.split(step)
            names_by_parent.setdefault(step, set()).add(name)
    pinned: set[str] = set()
    for parent, names in names_by_parent.items():
        real_parent = os.path.realpath(parent)
        if within(writable, real_parent):
            pinned.update(os.path.join(real_parent, name) for name in names)
    return sorted(pinned)
