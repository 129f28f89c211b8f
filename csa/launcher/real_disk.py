"""The file system as the permission gate asks about it. The gate itself touches no disk."""

import os
import stat
from collections.abc import Callable

from csa.permissions.context import EntryKind

_MAX_LINKS = 40
_MAX_PATH = 4096
_OWN_PROCESS = ("/proc/self", "/proc/thread-self")


class RealDisk:
    """The real file system. What `window` gives goes before every path, so the gate judges what the worker finds."""

    def __init__(self, is_ignored: Callable[[str], bool], window: Callable[[], str] = str) -> None:
        self._is_ignored = is_ignored
        self._window = window

    def resolve(self, path: str, start: str = "/") -> str | None:
        # Not os.path.realpath: on a loop or an overlong name it returns the rest of the path unresolved.
        if len(path) > _MAX_PATH:
            return None
        try:
            return _follow(path, start, self._window())
        except (OSError, ValueError):
            return None

    def entry(self, path: str) -> EntryKind | None:
        try:
            mode = os.lstat(self._window() + path).st_mode
        except (OSError, ValueError):
            return None
        if stat.S_ISLNK(mode):
            return EntryKind.LINK
        if stat.S_ISDIR(mode):
            return EntryKind.FOLDER
        return EntryKind.FILE

    def entries(self, folder: str) -> dict[str, EntryKind]:
        try:
            with os.scandir(self._window() + folder) as listing:
                return {item.name: _kind(item) for item in listing}
        except (OSError, ValueError):
            return {}

    def can_enter(self, folder: str) -> bool:
        seen = self._window() + folder
        return os.path.isdir(seen) and os.access(seen, os.X_OK)

    def is_ignored(self, path: str) -> bool:
        return self._is_ignored(path)


def _kind(item: os.DirEntry[str]) -> EntryKind:
    if item.is_symlink():
        return EntryKind.LINK
    if item.is_dir():
        return EntryKind.FOLDER
    return EntryKind.FILE


def _follow(path: str, start: str, window: str) -> str | None:
    reached = "" if path.startswith("/") else start.rstrip("/")
    ahead = path.split("/")[::-1]
    links = 0
    while ahead:
        name = ahead.pop()
        if name == "..":
            if reached in _OWN_PROCESS:
                return None
            reached = reached.rpartition("/")[0]
        elif name not in ("", "."):
            step = f"{reached}/{name}"
            if step in _OWN_PROCESS or not _is_link(window + step):
                reached = step
                continue
            links += 1
            # A link under /proc, such as self/cwd, leads elsewhere for the worker than it does for csa.
            if links > _MAX_LINKS or reached.startswith("/proc/"):
                return None
            target = os.readlink(window + step)
            ahead.extend(target.split("/")[::-1])
            reached = "" if target.startswith("/") else reached
    return reached or "/"


def _is_link(path: str) -> bool:
    try:
        return stat.S_ISLNK(os.lstat(path).st_mode)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return False
