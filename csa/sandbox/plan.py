"""Works out which paths a step's commands may write, only read, or not see."""

import os
import sys
from collections.abc import Iterable, Sequence

from csa.providers.installation import Installation, all_agents, named_path
from csa.providers.shell import system_bash
from csa.sandbox import caches, landlock, wsl
from csa.sandbox.aliases import MountTable
from csa.sandbox.placeholders import EMPTY_JSON, leads_through_link, looks_like_file
from csa.sandbox.protected import git_folders, protected_paths
from csa.sandbox.spec import SandboxSpec, below, within
from csa.sandbox.warden import WardenPlan
from csa.scope import RUNS_FOLDER, contains, is_internal
from csa.types.record import Record
from csa.types.task import Confinement

# Programs outside the sandbox act on these. An agent's shell reads its start-up files for each command.
HOME_SETTINGS = (
    *(".bashrc", ".gitconfig"),
    *(".bash_profile", ".bash_login", ".bash_aliases", ".profile", ".zshenv", ".zprofile", ".zshrc"),
)
# The same, in ~/.config and in the folder that XDG_CONFIG_HOME names.
CONFIG_FOLDERS = ("csa", "git")
KERNEL_FOLDERS = ("/dev", "/proc", "/sys")


class Terms(Record):
    """What a step's commands are to be allowed. `root`, `tree` and `home` are free of links."""

    root: str
    tree: str
    home: str
    # Relative to the tree.
    scopes: list[str] = []
    protect: list[str] = []
    allow_write: list[str] = []
    allow_network: bool = False
    ports: list[int] = []
    domains: list[str] = []
    variables: list[str] = []
    # The agents' logins are hidden besides these.
    hidden: list[str] = []
    # The run records are out of sight, but for the tree and these folders.
    readable: list[str] = []
    # Folders that hold other tasks' trees.
    tree_homes: list[str] = []
    # What `find_protected` has found.
    protected: list[str] = []
    # The rest are as in `SandboxSpec`. `window` leads into the view, if there is one.
    layer: str | None = None
    window: str = ""
    bare_tree: str | None = None
    users_path: str | None = None
    environments: list[str] = []


class Plan(Record):
    """The terms, worked out for this machine."""

    spec: SandboxSpec
    warden: WardenPlan
    # The scopes among the writable paths.
    scopes: list[str]
    # What a missing path is to be stood in for with: a file with that content, or a folder for None.
    placeholders: dict[str, bytes | None]

    @property
    def confinement(self) -> Confinement:
        spec = self.spec
        hidden = sorted({*spec.hidden, *spec.emptied})
        return Confinement(spec.landlock_abi, list(spec.writable), spec.read_only, hidden, spec.network)


def interpreter() -> str:
    """This Python without its virtual environment, which may lie in a scope."""
    path = os.path.realpath(sys.executable)
    if sys.prefix != sys.base_prefix and contains(os.path.realpath(sys.prefix), path):
        return os.path.realpath(f"{sys.base_prefix}/bin/python3.{sys.version_info.minor}")
    return path


def find_protected(terms: Terms) -> list[str]:
    """What has to stay closed in the writable parts of the trees. It takes a walk, and holds for many steps."""
    asked = [*_scope_paths(terms), *_allowed_paths(terms.allow_write)]
    protected = protected_paths(terms.tree, terms.scopes, asked, terms.window)
    if terms.root != terms.tree:
        runs = os.path.join(terms.root, RUNS_FOLDER)
        protected += protected_paths(terms.root, (), [path for path in asked if not contains(runs, path)])
    return protected


def make_plan(terms: Terms, folder: str, all_folders: str) -> Plan:
    """`folder` is the sandbox's private one, and `all_folders` holds those of all sandboxes."""
    root, tree, home = terms.root, terms.tree, terms.home
    temp = f"{folder}/tmp"
    agents = all_agents(home)
    table = MountTable()

    # No flag opens these three kinds.
    settings_files = _settings_files(agents)
    folders = [*agents.settings_folders, *_config_folders(home)]
    fixed = [*git_folders(root), *git_folders(tree), *folders, *settings_files, *agents.cache_folders]
    fixed += [os.path.join(home, name) for name in HOME_SETTINGS]
    credentials = [*terms.hidden, *agents.logins]
    on_windows = {profile: wsl.in_profile(profile, credentials, home) for profile in wsl.profiles(table)}
    secret = [*credentials, *wsl.CLOSED_FOLDERS, *(f"{temp}/{name}" for name in agents.hidden_in_temp)]
    emptied = [f"{root}/{RUNS_FOLDER}", all_folders, *terms.tree_homes]
    emptied += [path for path in terms.protected if path.endswith("/" + RUNS_FOLDER)]
    real_fixed, real_secret, real_emptied = (table.with_aliases(_real(paths)) for paths in (fixed, secret, emptied))
    for paths in on_windows.values():
        real_secret += paths
    closed = [*real_fixed, *real_secret, *real_emptied]

    protect = [os.path.normpath(f"{tree}/{path}") for path in terms.protect]
    read_only = [*terms.protected, *protect, *_interpreter_paths()]
    read_only += [f"{temp}/{name}" for name in agents.read_only_in_temp]
    real_read_only = table.with_aliases(_real(read_only))
    scopes = _scope_paths(terms)
    opened = []
    for path in (*scopes, *_allowed_paths(terms.allow_write)):
        if not _is_forbidden(path, closed, tree) and path not in terms.protected and not within(protect, path):
            opened.append(path)
    writable = _outermost([*opened, *terms.environments, temp], [*closed, *real_read_only])

    private_tmp = None
    if not within(writable, "/tmp") and "/tmp" not in (root, home):
        private_tmp = f"{folder}/slash-tmp"
        real_emptied += table.aliases(["/tmp"], of_parts=False)
    if terms.users_path is not None:
        # The view leaves out the user's secrets, and a second mount would show them.
        real_emptied += table.aliases([terms.users_path], of_parts=False)
    settings_folders = _real(folders)
    agents_caches = _real(agents.cache_folders)
    visible = _real([root, tree, home, f"{root}/{RUNS_FOLDER}/.gitignore", *terms.readable, *_needed_programs()])
    # A program may be named through a link that lies there.
    visible += [os.path.normpath(path) for path in _needed_programs() if below("/tmp", path)]
    frozen = _frozen(_real(credentials), home, settings_folders, writable)
    layer = terms.layer
    if _is_open(tree, writable, real_emptied):
        layer = None
    spec = SandboxSpec(
        landlock_abi=landlock.abi_version(),
        is_wsl=wsl.is_wsl(),
        network=terms.allow_network,
        can_fetch=bool(terms.allow_network or terms.domains),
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
        visible=sorted({*visible, *_real(fixed)}.difference(agents_caches)),
        frozen=[*frozen, *(path for path in table.aliases(frozen, of_parts=False) if not within(writable, path))],
        environments=terms.environments,
        private_variables=agents.private_variables,
        agent_variables=agents.variables,
        allowed_variables=terms.variables,
        added_variables={},
        layer=layer,
        bare_tree=terms.bare_tree or tree,
        users_path=terms.users_path,
        users_runs=f"{terms.users_path or root}/{RUNS_FOLDER}",
    )
    placeholders = _placeholders(
        files=[*filter(looks_like_file, writable), *_real([*settings_files, f"{home}/.bashrc"])],
        folders=[*writable, *settings_folders, *agents_caches, *protect],
        writable=writable,
    )
    warden = _warden_plan(terms, spec, folder)
    for profile, secrets in on_windows.items():
        shown = wsl.shown_entries(profile, secrets, [root, tree, *writable, *settings_folders])
        warden.entries.update({path: names for path, names in shown.items() if not within(writable, path)})
    return Plan(spec, warden, [path for path in scopes if path in writable], placeholders)


def _warden_plan(terms: Terms, spec: SandboxSpec, folder: str) -> WardenPlan:
    cache_plan = caches.CachePlan(
        home=terms.home,
        folders=caches.cache_folders(terms.home),
        store=f"{folder}/caches",
        secrets=spec.hidden,
        passed_through=[terms.root, terms.tree, *spec.writable, *spec.read_only, *spec.emptied],
        installations=caches.installations(terms.home),
    )
    return WardenPlan(
        caches=cache_plan,
        binds={},
        entries={},
        layer=spec.layer,
        bare_tree=spec.bare_tree,
        own_network=not terms.allow_network,
        ports=terms.ports,
        has_proxy=bool(terms.domains),
    )


def _placeholders(*, files: list[str], folders: list[str], writable: list[str]) -> dict[str, bytes | None]:
    """A path needs one if a command is to find it open, or could create it and is to find it taken."""
    wanted: dict[str, bytes | None] = dict.fromkeys(folders)
    for path in files:
        wanted[path] = b""
        if path.endswith(".json") and path not in writable:
            wanted[path] = EMPTY_JSON
    return {path: content for path, content in wanted.items() if within(writable, path)}


def _real(paths: Iterable[str]) -> list[str]:
    return sorted({os.path.realpath(path) for path in paths})


def _scope_paths(terms: Terms) -> list[str]:
    """The scopes as absolute paths. One that leads through a link is left out: git would see the change elsewhere."""
    paths = [os.path.normpath(os.path.join(terms.tree, scope)) for scope in terms.scopes if not is_internal(scope)]
    return [path for path in paths if contains(terms.tree, path) and not leads_through_link(path, terms.window)]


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


def _is_open(tree: str, writable: list[str], emptied: list[str]) -> bool:
    """Opening a folder above the one that holds the tasks' trees opens none of them."""
    around = [path for path in (*writable, *emptied) if contains(path, tree)]
    return max(around, key=len, default=None) in writable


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
