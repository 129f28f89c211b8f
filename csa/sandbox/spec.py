"""What the launcher hands to the program that confines a command."""

# In the sandbox's private folder. Each command asks there for its spec and the namespaces that it is to join.
LAUNCHER_SOCKET = "launcher.sock"
NOT_CONFINED = 125
NOT_CONFINED_MESSAGE = "csa sandbox: the command did not run: cannot "


# Not a Record, whose import of `enum` would add a quarter to the start of every command.
class SandboxSpec:
    """What a command may do. Paths are absolute and free of links. Where two of them nest, the deeper one decides."""

    landlock_abi: int
    is_wsl: bool
    # Whether it has the machine's network, and whether it can fetch anything at all.
    network: bool
    can_fetch: bool
    shell: str
    home: str
    tree: str
    temp: str
    # Mounted at /tmp, unless the real one is writable.
    private_tmp: str | None
    writable: list[str]
    read_only: list[str]
    hidden: list[str]
    # Cannot be renamed or removed, because something guarded is reached through them.
    pinned: list[str]
    # Folders that show only what `visible` names below them.
    emptied: list[str]
    visible: list[str]
    # Read-only folders that show the entries they had when the command began.
    frozen: list[str]
    # Those of `writable` that are safe to write only while a view has its overlay on them.
    environments: list[str]
    # The overlays on the home folder or its caches, and on the git folders of submodules.
    caches: list[str]
    # For each closed socket, a link to put in its place.
    decoys: dict[str, str]
    # The starts of the names of the agents' variables: those that are always dropped, and those that are if the rest
    # of the name speaks of a secret.
    private_variables: list[str]
    agent_variables: list[str]
    allowed_variables: list[str]
    added_variables: dict[str, str]
    # Holds the layer that takes the writes to the rest of the tree. Without one, they fail.
    layer: str | None
    # The tree with nothing mounted in it, for the layer to lie on.
    bare_tree: str
    # In a view, the user's path, which shows `tree` too, and the run records that stay in sight there.
    users_path: str | None
    users_runs: str
    # The kinds of the namespaces that come with the spec, in their order.
    namespaces: list[str]

    def __init__(self, **fields: object) -> None:
        vars(self).update(fields)

    def opens(self, path: str) -> bool:
        return within(self.writable, path)


class ConfiningError(Exception):
    """A step of setting up the sandbox has failed. The message is its goal and the cause."""


class Attempting:
    """A block whose failure is a `ConfiningError` that names its goal."""

    def __init__(self, goal: str) -> None:
        self._goal = goal

    def __enter__(self) -> None:
        return None

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if error is not None and not isinstance(error, ConfiningError):
            raise ConfiningError(f"{self._goal}: {error}") from None


def within(folders: list[str], path: str) -> bool:
    """Whether `path` is one of the folders, or lies below one."""
    return any(path == folder or below(folder, path) for folder in folders)


def below(folder: str, path: str) -> bool:
    return path != folder and path.startswith(folder.rstrip("/") + "/")


def outermost(paths: list[str]) -> list[str]:
    """Those that lie in none of the others."""
    kept: list[str] = []
    for path in sorted(paths):
        if not within(kept, path):
            kept.append(path)
    return kept
