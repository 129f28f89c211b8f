"""Keeps, in the attempt's folder, whatever would otherwise be destroyed with the sandbox, and names it in warnings."""

import os
from contextlib import suppress

from csa.changes.byproducts import byproduct_test
from csa.git.run import GitError, common_dir
from csa.sandbox import caches, private_folder
from csa.sandbox.git_copy import set_aside_in
from csa.sandbox.layer import files_in, keep_file
from csa.sandbox.lifecycle import sweep
from csa.store.layout import TaskFolder
from csa.system.files import is_folder, names_in, remove_tree, write_file
from csa.system.text import one_line, some
from csa.types.notes import note
from csa.types.task import Place, Task

# In the attempt's folder. The first two go with the sandbox.
LAYER, GIT_COPY, DISCARDED, STASHED = "layer", "git", "discarded", "stashed"


class Salvage:
    """For one attempt. Each batch of files gets a numbered folder, since a path may be discarded more than once."""

    def __init__(self, folder: TaskFolder, task: Task) -> None:
        self._folder = folder
        self._task = task
        self._discarded: list[str] = []

    @property
    def _path(self) -> str:
        return self._folder.attempt(self._task.attempt.number)

    def next_batch(self) -> str:
        return f"{self._path}/{DISCARDED}/{len(names_in(f'{self._path}/{DISCARDED}')) + 1}"

    def name_discarded(self, paths: list[str]) -> None:
        if not paths:
            return
        self._discarded = list(dict.fromkeys([*self._discarded, *map(one_line, paths)]))
        text = "The sandbox discarded writes to {paths}."
        if os.path.isdir(kept := f"{self._path}/{DISCARDED}"):
            text += " What was written is kept in {folder}."
        self._task.attempt.withdraw_warning("writes_kept")
        self._task.attempt.warn(note("writes_kept", text, paths=some(self._discarded), folder=kept))

    def keep_from_home(self, sandbox_folder: str, home: str) -> dict[str, bool]:
        """Takes what commands have added to the home folder that is no cache. Returns whether each entry was a file."""
        upper = caches.written_to(f"{sandbox_folder}/caches", home)
        names = sorted(name for name in names_in(upper) if not caches.is_cache(name))
        entries = {f"{home}/{name}": not is_folder(f"{upper}/{name}") for name in names}
        batch = self.next_batch()
        for name in names:
            for path in (name, *(f"{name}/{inner}" for inner in files_in(f"{upper}/{name}"))):
                keep_file(upper, path, f"{batch}/home")
            remove_tree(f"{upper}/{name}")
        self.name_discarded(list(entries))
        return entries

    def keep_stashes(self) -> None:
        """Also removes the git copy, in which nobody may run git."""
        copy = f"{self._path}/{GIT_COPY}"
        if not os.path.isdir(copy):
            return
        try:
            left = set_aside_in(copy, common_dir(self._folder.source(self._task)))
        except GitError as error:
            # Objects alone are no repository, and name no program.
            objects = f"{self._path}/{STASHED}/objects-{os.urandom(4).hex()}"
            os.renames(f"{copy}/objects", objects)
            text = "Work that the worker may have stashed could not be read: {error}. Git's objects are in {objects}."
            self._task.attempt.warn(note("stash_unread", text, error=str(error), objects=objects))
            left = []
        for work in left:
            patch = f"{self._path}/{STASHED}/{len(names_in(f'{self._path}/{STASHED}')) + 1}.patch"
            write_file(patch, work.patch)
            text = (
                "The worker left changes to {paths} in git ({where}), so they are not part of its work. "
                "They are kept as {patch}, which `git apply` takes."
            )
            paths = some([one_line(path) for path in work.paths])
            self._task.attempt.warn(note("stash_kept", text, paths=paths, where=one_line(work.where), patch=patch))
        remove_tree(copy)

    def keep_the_rest(self) -> None:
        """For the end of the attempt, while the sandbox's private folder is still there."""
        # On a full disk, what cannot be kept is left where it is.
        with suppress(OSError):
            self.keep_stashes()
        with suppress(OSError):
            self._keep_layer()
        with suppress(OSError):
            self._keep_moved_away()

    def _keep_layer(self) -> None:
        """In the user's own tree a command may have moved their only copy of a file there."""
        upper = f"{self._path}/{LAYER}/upper"
        is_byproduct = byproduct_test(self._task.attempt.byproducts)
        paths = [path for path in files_in(upper) if not is_byproduct(path)]
        batch = self.next_batch()
        for path in paths:
            keep_file(upper, path, batch)
        self.name_discarded(paths)
        remove_tree(f"{self._path}/{LAYER}")

    def _keep_moved_away(self) -> None:
        """The same goes for /tmp and the caches, where a file that is older than the attempt came from elsewhere."""
        attempt = self._task.attempt
        if self._task.place is not Place.SHARED or not attempt.scopes:
            return
        batch = self.next_batch()
        for folder in private_folder.existing_folders(attempt.nonce):
            for name, shown in (("slash-tmp", "/tmp"), ("tmp", "$TMPDIR")):
                temp = f"{folder}/{name}"
                older = [path for path in files_in(temp) if os.stat(f"{temp}/{path}").st_mtime < attempt.started_at]
                for path in older:
                    keep_file(temp, path, f"{batch}/tmp")
                self.name_discarded([f"{shown}/{path}" for path in older])
            for cache, upper in caches.layers_in(f"{folder}/caches").items():
                older = [path for path in files_in(upper) if _was_moved_in(upper, cache, path, attempt.started_at)]
                for path in older:
                    keep_file(upper, path, f"{batch}/caches{cache}")
                self.name_discarded([f"{cache}/{path}" for path in older])


def _was_moved_in(upper: str, cache: str, path: str, began: float) -> bool:
    """The cache's own files are old too, and so are those from a package's archive, whose times are whole seconds."""
    written = os.stat(f"{upper}/{path}").st_mtime
    return written < began and not written.is_integer() and not os.path.lexists(f"{cache}/{path}")


def recover_sandbox(folder: TaskFolder, task: Task) -> None:
    """Does what a launcher that died has left undone. Call when none of the attempt's processes is alive."""
    if task.attempt.sandbox:
        Salvage(folder, task).keep_the_rest()
    sweep(task.attempt.nonce, folder.tree(task))
