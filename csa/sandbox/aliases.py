"""The other paths that lead to a file. A folder can be mounted twice, and WSL mounts the whole distro again."""

import os
import re
from collections.abc import Iterable

from csa.scope import contains
from csa.types.record import Record


class Mount(Record):
    id: str
    parent: str
    device: str
    # The folder of the device's file system that it shows, and where.
    inner: str
    point: str
    kind: str


class MountTable:
    """The mounts of this process's namespace, as they are now."""

    def __init__(self) -> None:
        self.mounts: list[Mount] = []
        with open("/proc/self/mountinfo", "rb") as table:
            for line in table:
                fields = line.split(b" ")
                kind = fields[fields.index(b"-", 6) + 1]
                self.mounts.append(Mount(*map(_unescape, (*fields[:5], kind))))
        self._root: Mount | None = None
        self._children: dict[tuple[str, str], Mount] = {}
        self._by_device: dict[str, list[Mount]] = {}
        for mount in self.mounts:
            self._by_device.setdefault(mount.device, []).append(mount)
            if mount.id != mount.parent:
                self._children[mount.parent, mount.point] = mount
            if mount.point == "/":
                self._root = self._root or mount

    def aliases(self, paths: Iterable[str], *, of_parts: bool = True) -> list[str]:
        """Every other path that leads to one of these, which need not exist, or to one of the parts of a folder."""
        found = set()
        for path in paths:
            holder = self.holder(path)
            if holder is None:
                continue
            inner = _moved(path, holder.point, holder.inner)
            for other in self._by_device[holder.device]:
                if contains(other.inner, inner):
                    alias = _moved(inner, other.inner, other.point)
                elif of_parts and contains(inner, other.inner):
                    alias = other.point
                else:
                    continue
                # A later mount may cover the way there.
                if not contains(path, alias) and self.holder(alias) is other:
                    found.add(alias)
        return sorted(found)

    def with_aliases(self, paths: list[str]) -> list[str]:
        return sorted({*paths, *self.aliases(paths)})

    def holder(self, path: str) -> Mount | None:
        """The mount that `path` lies on. The way is the kernel's, so a mount that another covers is passed by."""
        holder = self._top(self._root, "/")
        so_far = ""
        for name in path.split("/")[1:]:
            so_far += f"/{name}"
            holder = self._top(holder, so_far)
        return holder

    def _top(self, mount: Mount | None, point: str) -> Mount | None:
        while mount is not None and (mount.id, point) in self._children:
            mount = self._children[mount.id, point]
        return mount


def _moved(path: str, old: str, new: str) -> str:
    return (new.rstrip("/") + path.removeprefix(old.rstrip("/"))).rstrip("/") or "/"


def _unescape(field: bytes) -> str:
    return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda found: bytes([int(found[1], 8)]), field))
