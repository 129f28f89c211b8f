"""What the launcher hands to the program that confines a command."""

from types import SimpleNamespace

from csa.scope import contains

# In the attempt's private folder. The launcher answers a connection once it has sorted out the layer.
LAYER_SOCKET = "layer.sock"
NOT_CONFINED = 125
NOT_CONFINED_MESSAGE = "csa sandbox: the command did not run: cannot "


# Not a Record, whose import of `enum` would add a quarter to the start of every command.
class SandboxSpec(SimpleNamespace):
    """Paths are absolute and free of links. Where two of them nest, the deeper one decides."""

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
    curtained: list[str]
    visible: list[str]
    # Read-only folders that show the entries they had when the command began.
    frozen: list[str]
    # Guarded paths that a command could create, and so needs to find taken.
    reserved: list[str]
    # Holds the layer that takes the writes to the rest of the tree. Without one, they fail.
    layer: str | None
    # The tree with nothing mounted in it, for the layer to lie on.
    bare_tree: str
    # A path that shows the tree too, in a view.
    mirror: str | None

    def opens(self, path: str) -> bool:
        return within(self.writable, path)


def within(folders: list[str], path: str) -> bool:
    return any(contains(folder, path) for folder in folders)


def below(folder: str, path: str) -> bool:
    return path != folder and contains(folder, path)
