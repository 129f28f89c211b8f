"""What exists in a tree. Git is never asked, since a worker can change what git would answer."""

import os
import re
import stat
import struct
import time
from collections.abc import Callable, Collection, Iterable
from itertools import chain, islice

from csa.scope import RUNS_FOLDER

# Mode, size, mtime, ctime in nanoseconds and inode. No process can set a ctime, so an equal signature means no write.
SIGNATURE = struct.Struct("<IqdqQ")
# For a file that cannot be looked at.
_NO_SIGNATURE = SIGNATURE.pack(0, 0, 0, 0, 0)
_GIT_FOLDER = SIGNATURE.pack(stat.S_IFDIR, 0, 0, 0, 0)
# What a view leaves in a task's tree where the task has removed something that was lent to it.
_WHITEOUT = stat.S_IFCHR

_SECOND_NS = 10**9
_MAX_CTIMES = 2000
_CLOCK_REALTIME_COARSE = 5


class Walker:
    """Lists a tree, and later lists again only the folders that have changed.

    Adding, removing or renaming an entry changes its folder's ctime, where the file system can be trusted to.
    """

    def __init__(self, tree: str, passes_over: Callable[[str], bool] | None = None) -> None:
        self._tree = tree
        self._passes_over = passes_over
        # The folders that could not be read.
        self.unlisted: set[str] = set()
        self._trusted = _trusted_devices()
        # For a folder that need not be read again: its device, inode and ctime, its files, and its folders.
        self._known: dict[str, tuple[tuple[int, int, int], list[str], list[str]]] = {}

    def list_files(self) -> list[str]:
        """Every path that is not a folder. A `.git` folder and a folder that cannot be read count as one file each."""
        return list(chain.from_iterable(self.list_by_folder().values()))

    def list_by_folder(self) -> dict[str, list[str]]:
        """`list_files` by the prefix of their folder, which ends in a slash or is empty."""
        files = {}
        folders = [""]
        for prefix in folders:
            if prefix and self._passes_over and self._passes_over(prefix[:-1]):
                continue
            try:
                files[prefix], below = self._entries(prefix)
                folders += below
            except OSError:
                if not prefix:
                    raise
                path = prefix.removesuffix("/")
                files[prefix] = [path]
                self.unlisted.add(path)
        return files

    def _entries(self, prefix: str) -> tuple[list[str], list[str]]:
        """The paths of a folder's files, and the prefixes of its folders."""
        # The final dot makes a folder that can be listed but not entered fail here too.
        path = f"{self._tree}/{prefix}."
        now = file_clock_ns()
        info = os.stat(path)
        stamp = (info.st_dev, info.st_ino, info.st_ctime_ns)
        if prefix in self._known:
            known_stamp, files, folders = self._known[prefix]
            if stamp == known_stamp:
                return files, folders
        files = []
        folders = []
        # A later write shows only if the clock has moved on, and keeps more than whole seconds.
        will_show = info.st_dev in self._trusted and info.st_ctime_ns < now and info.st_ctime_ns % _SECOND_NS != 0
        with os.scandir(path) as entries:
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False):
                    files.append(prefix + entry.name)
                elif entry.name == ".git":
                    if not _is_empty(entry.path):
                        files.append(prefix + ".git")
                    # Filling or emptying it would not show in this folder's ctime.
                    will_show = False
                elif prefix or entry.name != RUNS_FOLDER:
                    folders.append(f"{prefix}{entry.name}/")
        if will_show:
            self._known[prefix] = (stamp, files, folders)
        return files, folders


def _trusted_devices() -> set[int]:
    """The devices whose folders' times can be believed. Network, FUSE and Windows ones may cache or invent them."""
    try:
        with open("/proc/self/mountinfo", "rb") as mounts:
            found = re.findall(rb"^\d+ \d+ (\d+):(\d+) .* - (?:ext4|xfs|tmpfs) ", mounts.read(), re.MULTILINE)
    except OSError:
        return set()
    return {os.makedev(int(major), int(minor)) for major, minor in found}


def _is_empty(folder: str) -> bool:
    try:
        return not os.listdir(folder)
    except OSError:
        return False


def size_in(signature: bytes) -> int:
    size: int = SIGNATURE.unpack(signature)[1]
    return size


def sign(info: os.stat_result) -> bytes:
    """A file's signature."""
    return SIGNATURE.pack(info.st_mode, info.st_size, info.st_mtime, info.st_ctime_ns, info.st_ino)


def take_signatures(tree: str, paths: Iterable[str]) -> dict[str, bytes]:
    """The signature of each path that still exists."""
    signatures = {}
    # This loop is most of a large check, so it looks nothing up and spells out `sign`.
    lstat, pack, is_folder = os.lstat, SIGNATURE.pack, stat.S_ISDIR
    top = os.open(tree, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for path in paths:
            try:
                info = lstat(path, dir_fd=top)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:
                signatures[path] = _NO_SIGNATURE
                continue
            if is_folder(mode := info.st_mode) and path.rpartition("/")[2] == ".git":
                # Git writes in its folder all the time; what matters in there is watched separately.
                signatures[path] = _GIT_FOLDER
            elif mode != _WHITEOUT:
                signatures[path] = pack(mode, info.st_size, info.st_mtime, info.st_ctime_ns, info.st_ino)
    finally:
        os.close(top)
    return signatures


def paths_containing(pattern: str, listing: str) -> list[str]:
    """The paths of a NUL-terminated listing in which `pattern` occurs. Far quicker than trying each in turn."""
    paths = []
    for match in re.finditer(f"(?:{pattern})[^\0]*\0", listing):
        start = listing.rfind("\0", 0, match.start()) + 1
        paths.append(listing[start : match.end() - 1])
    return paths


def file_clock_ns() -> int:
    """The time as the kernel stamps it on files, which moves in steps of some milliseconds."""
    return time.clock_gettime_ns(_CLOCK_REALTIME_COARSE)


def wait_for_next_tick(signatures: Collection[bytes]) -> None:
    """Returns once any new write would get a later ctime than these have."""
    now = time.time_ns()
    ctimes = [SIGNATURE.unpack(signature)[3] for signature in islice(signatures, _MAX_CTIMES)]
    # Waiting one tick from now is quicker than finding the newest of many.
    newest = now
    if len(signatures) <= _MAX_CTIMES:
        newest = min(now, max(ctimes, default=0))
    if any(ctime and ctime % _SECOND_NS == 0 for ctime in ctimes):  # This file system keeps whole seconds only.
        newest += _SECOND_NS - newest % _SECOND_NS
    deadline = time.monotonic() + 2
    while file_clock_ns() <= newest and time.monotonic() < deadline:
        time.sleep(0.001)
