"""A view as its users see it: open namespaces that a child can join, and that last for as long as they are open."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from csa.borrowing import mounts
from csa.borrowing.mounts import Blueprint
from csa.git.run import GitError, find_git_dirs
from csa.sandbox import kernel
from csa.store.layout import runs_folder
from csa.system.files import names_in, remove_tree

_READY = b"ready"


class NoView(Exception):
    """A view cannot be had here. The message is a clause that says why."""


class View:
    """An open view. It is made by a fork, so the process that opens it must have one thread."""

    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint = blueprint
        # The user's path, which shows the task's tree too.
        self.source = blueprint.source if blueprint.loan else None
        self.bare_tree = blueprint.bare_tree
        # The user's git folder, whose usual path may be covered.
        self.common_git = blueprint.moved_git
        self.outside = blueprint.outside
        self.lent = blueprint.loan.paths if blueprint.loan else []
        # Both are taken first, so that whatever the user does from now on shows as a difference.
        self._stamps = self._stamps_beneath()
        self._known_names = self._names_beneath()
        remove_tree(blueprint.scratch)
        try:
            with _forked(lambda: mounts.build(blueprint)) as process:
                self._user_namespace = os.open(f"{process}/ns/user", os.O_RDONLY)
                self._mount_namespace = os.open(f"{process}/ns/mnt", os.O_RDONLY)
                self._root = os.open(f"{process}/root", os.O_PATH)
        except NoView:
            self._remove_scratch()
            raise
        # Put before an absolute path, this gives the file that a process in the view finds there.
        self.window = f"/proc/self/fd/{self._root}"

    def join(self, cwd: str) -> None:
        """Runs in a new child. If it fails, so does the spawn: nothing meant for the view runs outside it."""
        kernel.call("setns", self._user_namespace, 0)
        kernel.call("setns", self._mount_namespace, 0)
        os.chdir(cwd)

    def showing_through(self) -> list[str]:
        """What the user has made beside something that is lent, since the mask was made. It is in sight."""
        return sorted(self._names_beneath() - self._known_names)

    def keep_fresh(self) -> None:
        """Call before a command starts. The user may have added files or installed anew since the last one."""
        stamps = self._stamps_beneath()
        if stamps == self._stamps:
            return
        unmasked = self.showing_through()
        self._stamps = stamps
        self._known_names.update(unmasked)

        def refresh() -> None:
            self.join("/")
            mounts.refresh(self._blueprint, unmasked)

        with _forked(refresh):
            pass

    def close(self) -> None:
        for descriptor in (self._root, self._mount_namespace, self._user_namespace):
            os.close(descriptor)
        self._remove_scratch()

    def _remove_scratch(self) -> None:
        # The kernel's work folders have mode 0, and would stop an `rm -r` of the task.
        for folder in (self._blueprint.scratch, *(f"{store}/work" for store in self._blueprint.stores.values())):
            with suppress(OSError):
                remove_tree(folder)

    def _names_beneath(self) -> set[str]:
        source, loan = self._blueprint.source, self._blueprint.loan
        names: set[str] = set()
        for folder in loan.masked_folders() if loan else ():
            with suppress(OSError):
                names.update(os.path.join(folder, name) for name in names_in(f"{source}/{folder}"))
        return names

    def _stamps_beneath(self) -> dict[str, tuple[int, int]]:
        source, loan = self._blueprint.source, self._blueprint.loan
        folders = list(self.outside)
        if loan is not None:
            folders += [f"{source}/{folder}" for folder in (*loan.masked_folders(), *loan.folders)]
        stamps = {}
        for folder in folders:
            with suppress(OSError):
                info = os.stat(folder)
                stamps[folder] = info.st_ino, info.st_ctime_ns
        return stamps


def plain_blueprint(source: str, tree: str, nonce: str) -> Blueprint:
    """That of a view which lends nothing."""
    source_git, tree_git = find_git_dirs(source), find_git_dirs(tree)
    if source_git is None or tree_git is None:
        raise GitError(f"{tree} is not the top of a git repository")
    homes = {f"{runs_folder(source)}/wt"}
    scratch = scratch_folder(f"{runs_folder(source)}/wt/{nonce}")
    if tree != source:
        homes.add(os.path.dirname(tree))
        scratch = scratch_folder(tree)
    return Blueprint(source, tree, sorted(homes), source_git[1], tree_git[0], f"/run/csa-{nonce[:8]}", scratch)


def scratch_folder(tree: str) -> str:
    return f"{os.path.dirname(tree)}/.{os.path.basename(tree)}.view"


@contextmanager
def _forked(act: Callable[[], None]) -> Iterator[str]:
    """Has a child act, and gives its folder in /proc, which stays until the block ends. Raises `NoView` if it fails."""
    report, reporting = os.pipe()
    waiting, release = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            os.close(release)
            act()
            os.write(reporting, _READY)
            os.read(waiting, 1)
        except Exception as error:
            os.write(reporting, os.fsencode(str(error)))
        finally:
            os._exit(0)
    os.close(reporting)
    os.close(waiting)
    try:
        said = os.read(report, 4096)
        if said != _READY:
            raise NoView(os.fsdecode(said) or "the process that builds it was killed")
        yield f"/proc/{child}"
    finally:
        os.close(report)
        os.close(release)
        os.waitpid(child, 0)
