"""A trial has the task's ignored files, and so its builds. Unless verify builds again, it tests the task's source."""

import os
from collections.abc import Iterator

from csa.changes.byproducts import byproduct_test, is_dependency_folder
from csa.changes.snapshot import Snapshot
from csa.git.queries import ask

_CODE = (".so", ".o", ".a", ".node", ".wasm", ".class", ".jar", ".dll", ".beam", ".js", ".mjs", ".cjs", ".py")
_is_never_run = byproduct_test(("coverage", "htmlcov"))


def build_in_the_way(tree: str, ignored: list[tuple[str, bool]], undone: Snapshot, verified_at: float) -> str | None:
    """A file that the task built and that a trial might run in place of its own sources, if there is one.

    `undone` turns the work into the trial's snapshot. `verified_at` is when verify began on the work.
    """
    stems = {_stem(change.path) for change in undone.files}
    stems_gone = {_stem(change.path) for change in undone.files if change.after is None}
    copies = {(os.path.basename(change.path), change.before.size) for change in undone.files if change.before}
    names = {name for name, _ in copies}
    does_verify_build, left_alone = False, None
    for path, is_installed in ignored:
        name = os.path.basename(path)
        if is_installed and name not in names:
            continue
        found = os.lstat(f"{tree}/{path}")
        is_copy = (name, found.st_size) in copies
        if not is_copy and (is_installed or not (name.endswith(_CODE) or found.st_mode & 0o100)):
            continue
        is_rebuilt = found.st_ctime >= verified_at
        # Few build tools remove what they made from a source that has gone.
        if _stem(path) in (stems_gone if is_rebuilt else stems):
            return path
        if is_rebuilt:
            does_verify_build = True
        else:
            left_alone = path
    if does_verify_build or all(path.endswith(".py") for path in undone.paths):
        return None
    return left_alone


def _stem(path: str) -> str:
    return os.path.basename(path).partition(".")[0]


def ignored_files(tree: str) -> Iterator[tuple[str, bool]]:
    """Those on disk in the task's own tree, each with whether it is in a folder of dependencies."""
    listing = ask(tree, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    for entry in filter(None, listing.split("\0")):
        yield from _files_at(tree, entry.rstrip("/"), is_folder=entry.endswith("/"), is_installed=False)


def _files_at(tree: str, path: str, *, is_folder: bool, is_installed: bool) -> Iterator[tuple[str, bool]]:
    if not is_folder:
        yield path, is_installed
    elif not _is_never_run(path):
        is_installed = is_installed or is_dependency_folder(f"{tree}/{path}") or path.endswith("/site-packages")
        for entry in list(os.scandir(f"{tree}/{path}")):
            is_folder = entry.is_dir(follow_symlinks=False)
            if is_folder or entry.is_file(follow_symlinks=False):
                yield from _files_at(tree, f"{path}/{entry.name}", is_folder=is_folder, is_installed=is_installed)
