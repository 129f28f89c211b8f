"""Works out which paths a step's commands may write, only read, or not see."""

import os
import sys
from collections.abc import Iterable, Sequence
from itertools import chain

from csa.providers.installation import Installation, all_agents, named_path
from csa.providers.shell import system_bash
from csa.sandbox import caches, landlock, wsl
from csa.sandbox.aliases import MountTable
from csa.sandbox.placeholders import EMPTY_JSON, leads_through_link, looks_like_file
from csa.sandbox.protected import git_folders, protected_paths
from csa.sandbox.sockets import lent_sockets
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
# In the private folder.
NPM_SETTINGS = "npmrc"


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
    # In a view: the way into it, and where it has the git folder that all worktrees share.
    window: str = ""
    moved_git: str | None = None
    # The rest are as in `SandboxSpec`.
    layer: str | None = None
    bare_tree: str | None = None
    users_path: str | None = None
    environments: list[str] = []
    # What the view lends, relative to the tree.
    lent: list[str] = []


class Plan(Record):
    """The terms, worked out for this machine."""

    spec: SandboxSpec
    warden: WardenPlan
    # The scopes among the writable paths.
    scopes: list[str]
    # What a missing path is to be stood in for with: a file with that content, or a folder for None.
    placeholders: dict[str, bytes | None]
    # The folders whose files a view shows at a further path, which the machine's table of mounts lacks.
    moved: dict[str, str]
    # The opened sockets of the user's tree, by their path in the task's. No connection passes through an overlay.
    relayed: dict[str, str]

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
    protected = protected_paths(terms.tree, terms.scopes, asked, terms.window, set(terms.lent))
    if terms.root != terms.tree:
        runs = os.path.join(terms.root, RUNS_FOLDER)
        protected += protected_paths(terms.root, (), [path for path in asked if not contains(runs, path)])
    return protected


class _Guards(Record):
    """What is closed. Each list has every real path that leads to its files."""

    read_only: list[str]
    hidden: list[str]
    emptied: list[str]
    # Those of the above that no flag opens.
    closed: list[str]
    # The same files as they were named, which may be through links.
    named: list[str]


def make_plan(terms: Terms, folder: str, all_folders: str) -> Plan:
    """`folder` is the sandbox's private one, and `all_folders` holds those of all sandboxes."""
    root, tree, home = terms.root, terms.tree, terms.home
    temp = f"{folder}/tmp"
    agents = all_agents(home)
    table = MountTable()
    credentials = [*terms.hidden, *agents.logins]
    on_windows = {profile: wsl.in_profile(profile, credentials, home) for profile in wsl.profiles(table)}
    guards = _guards(terms, agents, table, temp, all_folders, list(chain(*on_windows.values())))
    relayed = {}
    if terms.users_path is not None and terms.allow_write:
        relayed = lent_sockets(_real(terms.allow_write), guards.closed, terms.users_path, terms.tree, terms.window)
    writable = _writable(terms, guards, [temp, *relayed])
    private_tmp = None
    if not within(writable, "/tmp") and "/tmp" not in (root, home):
        private_tmp = f"{folder}/slash-tmp"
        guards.emptied += table.aliases(["/tmp"], of_parts=False)
    settings_folders = _real(_settings_folders(agents, home))
    frozen = _frozen(_real(credentials), home, settings_folders, writable)
    frozen += [path for path in table.aliases(frozen, of_parts=False) if not within(writable, path)]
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
        read_only=guards.read_only,
        hidden=guards.hidden,
        pinned=_pinned([*guards.named, *guards.closed, *guards.read_only], writable),
        emptied=guards.emptied,
        visible=[*_visible(terms, agents), f"{folder}/{NPM_SETTINGS}"],
        frozen=frozen,
        environments=terms.environments,
        private_variables=agents.private_variables,
        agent_variables=agents.variables,
        allowed_variables=terms.variables,
        layer=None if _is_open(tree, writable, guards.emptied) else terms.layer,
        bare_tree=terms.bare_tree or tree,
        users_path=terms.users_path,
        users_runs=f"{terms.users_path or root}/{RUNS_FOLDER}",
    )
    warden = _warden_plan(terms, spec, folder)
    for profile, secrets in on_windows.items():
        shown = wsl.shown_entries(profile, secrets, [root, tree, *writable, *settings_folders])
        warden.entries.update({path: names for path, names in shown.items() if not within(writable, path)})
    scopes = [path for path in _scope_paths(terms) if path in writable]
    return Plan(spec, warden, scopes, _placeholders(terms, agents, writable), _moved(terms), relayed)


def _guards(
    terms: Terms, agents: Installation, table: MountTable, temp: str, all_folders: str, on_windows: list[str]
) -> _Guards:
    fixed = [*_settings_and_git(terms, agents), *agents.cache_folders]
    secret = [*terms.hidden, *agents.logins, wsl.INTEROP, *(f"{temp}/{name}" for name in agents.hidden_in_temp)]
    records = [f"{terms.root}/{RUNS_FOLDER}", all_folders, *terms.tree_homes]
    records += [path for path in terms.protected if path.endswith("/" + RUNS_FOLDER)]
    guarded = [*terms.protected, *_held(terms), *_interpreter_paths()]
    guarded += [f"{temp}/{name}" for name in agents.read_only_in_temp]
    if terms.moved_git is not None:
        fixed.append(os.path.dirname(terms.moved_git))
    if terms.bare_tree is not None:
        # It has none of the tree's guards.
        records.append(terms.bare_tree)
    hidden = table.with_aliases([*_real(secret), *on_windows])
    real_fixed, emptied, real_guarded = (table.with_aliases(_real(paths)) for paths in (fixed, records, guarded))
    closed = [*real_fixed, *hidden, *emptied]
    emptied += filter(os.path.isdir, wsl.SHARED_FOLDERS)
    if terms.users_path is not None:
        # The view leaves out the user's secrets, and a second mount would show them.
        emptied += table.aliases([terms.users_path], of_parts=False)
    read_only = sorted({*real_fixed, *real_guarded})
    return _Guards(read_only, hidden, emptied, closed, [*fixed, *secret, *records, *guarded])


def _moved(terms: Terms) -> dict[str, str]:
    moved = {}
    if terms.users_path is not None:
        moved[terms.users_path] = terms.tree
    if terms.moved_git is not None:
        moved[os.path.realpath(git_folders(terms.root)[-1])] = terms.moved_git
    return moved


def _writable(terms: Terms, guards: _Guards, own: list[str]) -> list[str]:
    held = _held(terms)
    opened = []
    for path in (*_scope_paths(terms), *_allowed_paths(terms.allow_write)):
        if not (_is_forbidden(path, guards.closed, terms.tree) or path in terms.protected or within(held, path)):
            opened.append(path)
    return _without_needless([*opened, *terms.environments, *own], [*guards.closed, *guards.read_only])


def _visible(terms: Terms, agents: Installation) -> list[str]:
    programs = _needed_programs()
    paths = [terms.root, terms.tree, terms.home, f"{terms.root}/{RUNS_FOLDER}/.gitignore", *terms.readable]
    visible = _real([*paths, *programs, *_settings_and_git(terms, agents)])
    # A program may be named through a link that lies there.
    return [*visible, *(os.path.normpath(path) for path in programs if below("/tmp", path))]


def _held(terms: Terms) -> list[str]:
    """What `--protect` names."""
    return [os.path.normpath(f"{terms.tree}/{path}") for path in terms.protect]


def _settings_and_git(terms: Terms, agents: Installation) -> list[str]:
    paths = [*git_folders(terms.root), *git_folders(terms.tree)]
    paths += [*_settings_folders(agents, terms.home), *_settings_files(agents)]
    return [*paths, *(f"{terms.home}/{name}" for name in HOME_SETTINGS)]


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
        moved_git=terms.moved_git,
        own_network=not terms.allow_network,
        ports=terms.ports,
        has_proxy=bool(terms.domains),
    )


def _placeholders(terms: Terms, agents: Installation, writable: list[str]) -> dict[str, bytes | None]:
    """A path needs one if a command is to find it open, or could create it and is to find it taken."""
    folders = [*writable, *_held(terms), *_real([*_settings_folders(agents, terms.home), *agents.cache_folders])]
    files = [*filter(looks_like_file, writable), *_real([*_settings_files(agents), f"{terms.home}/.bashrc"])]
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


def _settings_folders(agents: Installation, home: str) -> list[str]:
    folders = list(agents.settings_folders)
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


def _without_needless(paths: list[str], guards: list[str]) -> list[str]:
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
