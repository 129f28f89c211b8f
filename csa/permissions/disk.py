"""The only way that the permission core sees the file system."""

from enum import Enum, auto
from typing import Protocol


class Entry(Enum):
    FILE = auto()
    FOLDER = auto()
    LINK = auto()


class Disk(Protocol):
    """Paths are absolute unless stated. No method raises."""

    def resolve(self, path: str, start: str = "/") -> str | None:
        """Where the kernel would take `path` from the real folder `start`; the end of it need not exist.

        None if that cannot be known: a loop of links, an impossible name, or a link that differs by process.
        """

    def entry(self, path: str) -> Entry | None:
        """What is at `path`, without following a final link."""

    def entries(self, folder: str) -> dict[str, Entry]:
        """A folder's contents by name; empty if it cannot be listed."""

    def can_enter(self, folder: str) -> bool:
        """Whether `cd` to it would succeed."""

    def is_ignored(self, path: str) -> bool:
        """Whether git ignores this tree-relative path. Slow."""
