"""Making a tree's files what a snapshot says. The tree is a task's own; the user's changes only by a transaction."""

import os
import shutil
import stat
from collections.abc import Sequence
from contextlib import suppress

from csa.changes.file_state import EXECUTABLE, LINK, FileState, fingerprint, has_fingerprint
from csa.changes.snapshot import Change, Snapshot
from csa.system.files import all_parents, is_folder, parents, remove_tree


def lay(tree: str, snapshot: Snapshot, spares: Sequence[str] = (), aside: str | None = None) -> None:
    """Writes and removes the snapshot's files. What they replace is moved into the folder `aside`, if there is one.

    A content that the snapshot lacks is copied from one of the `spares`, which are trees that may have that file.
    """
    sources = {change.path: _source(snapshot, change.path, change.after, spares) for change in snapshot.files}
    for folder in sorted(all_parents(snapshot.paths)):
        _unlock(tree, folder)
    for change in snapshot.files:
        _clear(tree, change, aside)
    for change in snapshot.files:
        if change.after is None:
            _prune(tree, change.path)
    for change in snapshot.files:
        if change.after is not None:
            _make_room(tree, change.path, aside)
            _write(f"{tree}/{change.path}", change.after, sources[change.path] or snapshot)


def _source(snapshot: Snapshot, path: str, state: FileState | None, spares: Sequence[str]) -> str | None:
    """The file to copy, if the snapshot lacks the content. It is found before anything is changed."""
    if state is None or snapshot.content(state) is not None:
        return None
    for spare in spares:
        if os.path.isdir(spare) and has_fingerprint(spare, path, fingerprint(state)):
            return f"{spare}/{path}"
    raise OSError(f"there is no copy of {path} to put in place")


def _unlock(tree: str, path: str) -> None:
    """Opens a folder that a program has left read-only, as Go does with its modules."""
    full = f"{tree}/{path}"
    if _is_real_folder(tree, path) and not os.access(full, os.R_OK | os.W_OK | os.X_OK):
        os.chmod(full, os.stat(full).st_mode | stat.S_IRWXU)


def _is_real_folder(tree: str, path: str) -> bool:
    return all(is_folder(f"{tree}/{name}") for name in (*parents(path), path))


def _clear(tree: str, change: Change, aside: str | None) -> None:
    """Takes away the file that is there. A link on the way could lead out of the tree, and means that there is none."""
    if change.before and all(is_folder(f"{tree}/{parent}") for parent in parents(change.path)):
        _take_away(tree, change.path, aside)


def _take_away(tree: str, path: str, aside: str | None) -> None:
    full = f"{tree}/{path}"
    _unlock(tree, path)
    if aside is not None and (os.path.islink(full) or os.path.isfile(full) or os.path.isdir(full)):
        _make_room(aside, path, None)
        shutil.move(full, f"{aside}/{path}")
    remove_tree(full)


def _prune(tree: str, path: str) -> None:
    """An empty folder would still be a Python package, or match a wildcard."""
    with suppress(OSError):
        for parent in reversed(parents(path)):
            if _is_real_folder(tree, parent):
                os.rmdir(f"{tree}/{parent}")


def _make_room(tree: str, path: str, aside: str | None) -> None:
    os.makedirs(tree, 0o700, exist_ok=True)
    for parent in parents(path):
        if not is_folder(f"{tree}/{parent}"):
            _take_away(tree, parent, aside)
            os.mkdir(f"{tree}/{parent}")
    _take_away(tree, path, aside)


def _write(target: str, state: FileState, source: str | Snapshot) -> None:
    if isinstance(source, str):
        shutil.copy(source, target, follow_symlinks=False)
        return
    content = source.content(state) or b""
    if state.mode == LINK:
        os.symlink(content, os.fsencode(target))
        return
    permissions = 0o777 if state.mode == EXECUTABLE else 0o666
    with open(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, permissions), "wb") as file:
        file.write(content)
