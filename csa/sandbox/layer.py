"""The layer that takes a sandboxed command's writes outside the scopes, and what becomes of them when it has ended.

The layer is the upper folder of an overlay on the tree. A file in it was written. A whiteout, a device with the
number 0, marks a removal. An opaque folder was removed and made again, so it hides all that the tree has there.
A scope that is one file, or that does not exist yet, is written in the layer too.
"""

import filecmp
import os
import shutil
import stat
from collections.abc import Callable, Iterator

from csa.changes.walk import Walker
from csa.scope import covers, is_internal, overlaps
from csa.system.files import all_parents, is_folder, names_in, remove_tree

OPAQUE = "user.overlay.opaque"


class WriteLayer:
    """A layer on `tree`. `harmless_among` picks the relative paths that may be made, replaced and removed at will."""

    def __init__(
        self,
        upper: str,
        tree: str,
        scopes: list[str],
        protect: list[str],
        harmless_among: Callable[[set[str]], set[str]],
    ) -> None:
        self._upper = upper
        self._tree = tree
        self._scopes = scopes
        self._protect = protect
        self._harmless_among = harmless_among
        self._known_harmless: set[str] = set()

    @property
    def is_empty(self) -> bool:
        return not names_in(self._upper)

    def discard_the_rest(self, keep_in: str) -> list[str]:
        """Takes back what is neither in scope nor harmless, and moves its files to `keep_in`. Returns the paths."""
        if self.is_empty:
            return []
        effects = {}
        for entry, changed in self._effects(""):
            effects[entry] = {path for path in changed if not self._is_in_scope(path)}
        unknown = set().union(*effects.values()) - self._known_harmless
        if unknown:
            self._known_harmless |= self._harmless_among(unknown)
        discarded: set[str] = set()
        above_scopes = all_parents(self._scopes)
        for entry, paths in effects.items():
            refused = paths
            # Removing a folder above a scope is made real at once, and would take the user's ignored files along.
            if entry not in above_scopes:
                refused = paths - self._known_harmless
            if not refused:
                continue
            if not self._is_unchanged(entry):
                discarded.update(path for path in refused if not self._is_unchanged(path))
                keep_file(self._upper, entry, keep_in)
            self._take_back(entry)
        return sorted(discarded)

    def move_into_tree(self, *, only_scopes: bool, folder: str = "") -> None:
        """Makes what is left real."""
        if self.is_empty:
            return
        for name in os.listdir(f"{self._upper}/{folder}"):
            path = folder + name
            written, real = f"{self._upper}/{path}", f"{self._tree}/{path}"
            if only_scopes and not overlaps(path, self._scopes):
                continue
            if not is_folder(written) or not is_folder(real) or _is_opaque(written):
                remove_tree(real)
            if is_folder(written):
                os.makedirs(real, exist_ok=True)
                self.move_into_tree(only_scopes=only_scopes, folder=f"{path}/")
                if _is_opaque(written):
                    os.removexattr(written, OPAQUE)
                if os.listdir(written):
                    continue
            elif os.path.islink(written) or os.path.isfile(written):
                shutil.move(written, real)
            remove_tree(written)

    def _is_in_scope(self, path: str) -> bool:
        return covers(self._scopes, path) and not covers(self._protect, path) and not is_internal(path)

    def _effects(self, folder: str) -> Iterator[tuple[str, list[str]]]:
        """Each entry of the layer that changes files, innermost first, with the paths of those files."""
        for name in os.listdir(f"{self._upper}/{folder}"):
            path = folder + name
            written, real = f"{self._upper}/{path}", f"{self._tree}/{path}"
            if is_folder(written):
                # A command may have made it unreadable, and nothing in it may go unseen.
                os.chmod(written, os.stat(written).st_mode | stat.S_IRWXU)
                yield from self._effects(f"{path}/")
                if not is_folder(real) or _is_opaque(written):
                    yield path, self._files_at(path)
            elif _is_whiteout(written):
                yield path, self._files_at(path)
            else:
                yield path, [path, *self._files_at(path)]

    def _files_at(self, path: str) -> list[str]:
        real = f"{self._tree}/{path}"
        if not os.path.lexists(real):
            return []
        if not is_folder(real):
            return [path]
        try:
            return [f"{path}/{name}" for name in Walker(real).list_files()]
        except OSError:
            return [path]

    def _is_unchanged(self, path: str) -> bool:
        """Whether the layer's file is the tree's. Opening a file for writing, or a `touch`, is enough to copy it."""
        written, real = f"{self._upper}/{path}", f"{self._tree}/{path}"
        try:
            mode = os.lstat(written).st_mode
            if not stat.S_ISREG(mode) or mode != os.lstat(real).st_mode:
                return False
            return filecmp.cmp(written, real, shallow=False)
        except OSError:
            return False

    def _take_back(self, entry: str) -> None:
        written = f"{self._upper}/{entry}"
        if is_folder(written) and is_folder(f"{self._tree}/{entry}"):
            os.removexattr(written, OPAQUE)
            return
        remove_tree(written)
        folder = os.path.dirname(written)
        while folder != self._upper and not os.listdir(folder) and not _is_opaque(folder):
            os.rmdir(folder)
            folder = os.path.dirname(folder)


def files_in(folder: str) -> list[str]:
    """The regular files below a folder that commands have written in, relative to it."""
    if not is_folder(folder):
        return []
    found = []
    folders = [""]
    for inner in folders:
        os.chmod(f"{folder}/{inner}", os.stat(f"{folder}/{inner}").st_mode | stat.S_IRWXU)
        for entry in list(os.scandir(f"{folder}/{inner}")):
            if entry.is_dir(follow_symlinks=False):
                folders.append(f"{inner}{entry.name}/")
            elif entry.is_file(follow_symlinks=False):
                found.append(inner + entry.name)
    return sorted(found)


def keep_file(folder: str, path: str, keep_in: str) -> None:
    """Moves a regular file. A link holds no work, and something could follow it."""
    if stat.S_ISREG(os.lstat(f"{folder}/{path}").st_mode):
        os.makedirs(os.path.dirname(f"{keep_in}/{path}"), exist_ok=True)
        shutil.move(f"{folder}/{path}", f"{keep_in}/{path}")


def _is_whiteout(path: str) -> bool:
    return stat.S_ISCHR(os.lstat(path).st_mode)


def _is_opaque(folder: str) -> bool:
    try:
        return os.getxattr(folder, OPAQUE) == b"y"
    except OSError:
        return False
