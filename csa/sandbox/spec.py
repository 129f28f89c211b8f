"""What the launcher hands to the program that confines a command."""

# In the attempt's private folder. The launcher answers a connection once it has sorted out the layer.
LAYER_SOCKET = "layer.sock"
NOT_CONFINED = 125
NOT_CONFINED_MESSAGE = "csa sandbox: the command did not run: cannot "


# Not a Record, whose import of `enum` would add a quarter to the start of every command.
class SandboxSpec:
    """What a command may do. Paths are absolute and free of links. Where two of them nest, the deeper one decides."""

    landlock_abi: int
    network: bool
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
    # Guarded paths that a command could create, and so needs to find taken.
    reserved_files: list[str]
    reserved_folders: list[str]
    # The starts of the names of the agents' variables: those that are always dropped, and those that are if the rest
    # of the name speaks of a secret.
    private_variables: list[str]
    agent_variables: list[str]
    # Holds the layer that takes the writes to the rest of the tree. Without one, they fail.
    layer: str | None
    # The tree with nothing mounted in it, for the layer to lie on.
    bare_tree: str
    # In a view, the source tree's path, which shows `tree` too, and the run records that stay in sight there.
    mirror: str | None
    mirror_runs: str

    def __init__(self, **fields: object) -> None:
        vars(self).update(fields)

    def opens(self, path: str) -> bool:
        return within(self.writable, path)


def within(folders: list[str], path: str) -> bool:
    """Whether `path` is one of the folders, or lies below one."""
    return any(path == folder or below(folder, path) for folder in folders)


def below(folder: str, path: str) -> bool:
    return path != folder and path.startswith(folder.rstrip("/") + "/")
