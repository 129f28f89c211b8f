"""A task's work: how the files of its worktree differ from those that it started with."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from csa.changes.baseline import examining, load_baseline
from csa.changes.compare import Comparison
from csa.changes.file_state import OTHER, has_fingerprint
from csa.changes.patch import net_changes
from csa.changes.snapshot import Change, Snapshot
from csa.scope import is_internal, permits
from csa.store.layout import ORIGIN
from csa.system.files import all_parents, parents
from csa.worktrees.applied import AppliedChanges
from csa.worktrees.merge import Version, look_at, read_version

_MAX_NAMED_IN_FOLDER = 50


class Work(Snapshot):
    """The snapshot that `diff` shows and `apply` brings, with what is known of the worktree that it was taken from."""

    def __init__(
        self, changes: Snapshot, tree: str | None, left_behind: Sequence[str] = (), committed: Collection[str] = ()
    ) -> None:
        super().__init__(changes.files, changes.stores)
        # None if the worktree is gone.
        self.tree = tree
        # The files that were written there and are not work.
        self.left_behind = left_behind
        # The files that are known to have been as in its commit when the worktree was made.
        self.committed = committed

    def versions(self, change: Change) -> tuple[Version, Version]:
        """The file before the change and after it."""
        before = Version(change.before, self.content(change.before))
        after = Version(change.after, self.content(change.after))
        if self.tree is None or change.after is None:
            return before, after
        found = read_version(self.tree, change.path)
        if not has_fingerprint(self.tree, change.path, after.fingerprint):
            return before, after
        if change.ignored:
            # It may hold secrets. Without its content it goes straight across, and into no record.
            found.content = None
        return before, found

    def outside(self, root: str, scopes: Sequence[str]) -> list[str]:
        """What applying the work to `root` would bring that these scopes do not permit."""
        outside = []
        for change in self.files:
            if permits(scopes, change.path, ignored=change.ignored):
                continue
            # A rebase in the worktree brings in what the main tree has already.
            _, after = self.versions(change)
            if read_version(root, change.path).fingerprint != after.fingerprint:
                outside.append(change.path)
        return outside

    def name_left_behind(self) -> list[str]:
        """`left_behind`, with a folder's name in place of its files where they are many and none is work."""
        counts: Counter[str] = Counter()
        for path in self.left_behind:
            counts.update(parents(path))
        with_work = all_parents(change.path for change in self.files)
        crowded = {folder for folder, count in counts.items() if count > _MAX_NAMED_IN_FOLDER} - with_work
        return sorted({or_its_folder(path, crowded.__contains__) for path in self.left_behind})


def or_its_folder(path: str, stands_for_its_files: Callable[[str], object]) -> str:
    """The outermost folder above `path` that passes the test, with a final slash, or else `path` itself."""
    for parent in parents(path):
        if stands_for_its_files(parent):
            return f"{parent}/"
    return path


def find_work(
    path: str, folder: str, leftovers: Mapping[str, str], byproducts: Sequence[str], written: Collection[str] = ()
) -> Work:
    """The work in the worktree at `path`, without the `leftovers` of `--verify`. `written` is as for `Comparison`."""
    origin = load_baseline(path, folder, name=ORIGIN)
    with examining("examine the worktree"):
        # What has once been applied as work stays work.
        applied = AppliedChanges.load(folder).files
        comparison = Comparison(origin, byproducts, watched=applied, written=written)
    origin.close()
    files = []
    left_behind = list(filter(comparison.exists, comparison.ignored))
    for change in comparison.changes.files:
        if change.path == ".git":
            continue  # The link to the repository, which changes when that moves.
        is_work = leftovers.get(change.path) != change.identity and not _is_debris(path, change)
        if is_work:
            files.append(change.path)
        if not is_work or is_internal(change.path):
            left_behind.append(change.path)
    return Work(comparison.changes.only(files), path, sorted(left_behind), origin.clean)


def _is_debris(worktree: str, change: Change) -> bool:
    """Whether this is a socket or a FIFO that some program left behind, which holds nothing."""
    is_special = change.after is not None and change.after.mode == OTHER
    return is_special and change.before is None and look_at(worktree, change.path) is not None


def recorded_work(attempt_folders: Iterable[str]) -> Work:
    """The work of a task whose worktree is gone, from the changes that its attempts recorded."""
    changes, _ = net_changes(attempt_folders)
    return Work(changes, None, list(filter(is_internal, changes.paths)))
