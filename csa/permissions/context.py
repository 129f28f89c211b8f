"""What a request is judged against: what the run has been given, and the only way to see the file system."""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple, Protocol

from csa import scope
from csa.types.options import Mode
from csa.types.permission import PolicyResult, Rule


class EntryKind(Enum):
    FILE = auto()
    FOLDER = auto()
    LINK = auto()


class Disk(Protocol):
    """Policy's view of the file system. Paths are absolute unless stated. No method raises."""

    def resolve(self, path: str, start: str = "/") -> str | None:
        """Where the kernel would take `path` from the real folder `start`; the end of it need not exist.

        None if that cannot be known: a loop of links, an impossible name, or a link that differs by process.
        """

    def entry(self, path: str) -> EntryKind | None:
        """What is at `path`, without following a final link."""

    def entries(self, folder: str) -> dict[str, EntryKind]:
        """A folder's contents by name; empty if it cannot be listed."""

    def can_enter(self, folder: str) -> bool:
        """Whether `cd` to it would succeed."""

    def is_ignored(self, path: str) -> bool:
        """Whether git ignores this tree-relative path. Slow."""


class Sandbox(NamedTuple):
    """What the sandbox lets a shell command do. It does not confine the agent's own file tools."""

    # Folders outside the tree that a command may write.
    writable: Sequence[str] = ()
    # Whether a signal can reach only the processes that the commands started.
    keeps_signals: bool = False


class Context(NamedTuple):
    """What a run has been given. Paths are real and absolute unless stated."""

    tree: str
    workdir: str
    home: str
    mode: Mode
    # Relative to `tree`.
    scopes: Sequence[str]
    allow_bash: Sequence[str]
    rules: Sequence[Rule]
    # Folders that may be read besides `workdir`.
    read_roots: Sequence[str]
    # A tool's default result, by its name.
    tools: Mapping[str, PolicyResult]
    # The agents' logins, which add to the well-known credential paths. They may lead through links.
    credentials: Sequence[str] = ()
    allow_runners: bool = False
    # A private folder outside the tree, which the worker may read and write.
    scratch: str | None = None
    # Paths on PATH that the project or the worker could fill, and that would then run in place of a known program.
    stand_ins: Sequence[str] = ()
    # The tree that `tree` is a worktree or snapshot of. What may not be read there may not be read here.
    source: str | None = None
    # A second path at which the same files are, in a view. Either this or `tree` is then `source`.
    alias: str | None = None
    # Folders outside `tree` that hold other tasks' trees, each with how far down those are.
    tree_homes: Sequence[tuple[str, int]] = ()
    # Reads that the provider's own settings forbid. Its own search tools pass over those files.
    provider_rules: Sequence[Rule] = ()
    # The forbidden paths that the repository at a folder has ever held, each with the ids of the objects that lead
    # to it. None if git cannot tell. Slow the first time.
    forbidden_in_git: Callable[[str], Mapping[str, frozenset[str]] | None] = lambda top: None
    # Paths that may not change, though a scope holds them. Relative to `tree`.
    protect: Sequence[str] = ()
    # Picks the paths, relative to `tree`, whose changes the scope check passes over, such as ignored files. Slow.
    free_among: Callable[[set[str]], set[str]] = lambda paths: set()
    sandbox: Sandbox | None = None

    @property
    def writes_own_tree(self) -> bool:
        """Whether the task is a writer whose files are not the user's."""
        return self.mode is Mode.WRITE and (self.alias is not None or self.source not in (None, self.tree))

    @property
    def has_own_git(self) -> bool:
        """Whether git works on a private copy of the repository."""
        return self.sandbox is not None and self.writes_own_tree

    def counterpart(self, path: str, other: str | None) -> str:
        """The path in `tree` for one in the tree `other`. Either tree may lie in the other's runs folder."""
        if other is None or scope.contains(f"{other}/{scope.RUNS_FOLDER}", path):
            return path
        if scope.contains(other, self.tree) and scope.contains(self.tree, path):
            return path
        return scope.rebase(path, other, self.tree)


class AliasedDisk:
    """A disk on which whatever leads into the context's `alias` leads to the same file in its `tree`."""

    def __init__(self, disk: Disk, context: Context) -> None:
        self._disk = disk
        self._context = context
        self.entry, self.entries = disk.entry, disk.entries
        self.can_enter, self.is_ignored = disk.can_enter, disk.is_ignored

    def resolve(self, path: str, start: str = "/") -> str | None:
        # Only at the end, since `..` leads to a different folder from each of the two.
        real = self._disk.resolve(path, start)
        return real and self._context.counterpart(real, self._context.alias)
