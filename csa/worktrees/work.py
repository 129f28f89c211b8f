"""A task's work: how the files of its worktree differ from those that it started with."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from csa.changes.baseline import examining, load_baseline
from csa.changes.compare import Change, Changes, Comparison
from csa.changes.content_store import ContentStore
from csa.changes.file_state import OTHER, FileState
from csa.changes.patch import net_changes
from csa.scope import is_internal, permits
from csa.system.files import parents
from csa.worktrees.copied_changes import APPLIED, ORIGIN, CopiedChanges
from csa.worktrees.merge import Version, look_at, read_version, saved_version

_MAX_NAMED_IN_FOLDER = 50


class Work(Changes):
    """`tree` is None if the worktree is gone. `left_behind` has the files that were written there and are not work."""

    def __init__(self, files: list[Change], contents: ContentStore, tree: str | None, left_behind: list[str]) -> None:
        super().__init__(files, contents)
        self.tree = tree
        self.left_behind = left_behind

    def versions(self, change: Change) -> tuple[Version, Version]:
        """The file before the change and after it."""
        before = saved_version(change.before, self.contents)
        if self.tree is None:
            return before, saved_version(change.after, self.contents)
        after = read_version(self.tree, change.path)
        if change.ignored:
            # It may hold secrets. Without its content it goes straight across, and into no record.
            after.content = None
        return before, after

    def outside(self, root: str, scopes: Sequence[str]) -> list[str]:
        """What applying the work to `root` would bring that these scopes do not permit."""
        outside = []
        for change in self.files:
            if permits(scopes, change.path, ignored=change.ignored):
                continue
            # A rebase in the worktree brings in what the main tree has already.
            if read_version(root, change.path).fingerprint != self.versions(change)[1].fingerprint:
                outside.append(change.path)
        return outside

    def name_left_behind(self) -> list[str]:
        """`left_behind`, with a folder's name in place of its files where they are many and none is work."""
        counts = Counter(parent for path in self.left_behind for parent in parents(path))
        mixed = {parent for change in self.files for parent in parents(change.path)}
        crowded = {folder for folder, count in counts.items() if count > _MAX_NAMED_IN_FOLDER} - mixed
        names = set()
        for path in self.left_behind:
            names.add(next((f"{parent}/" for parent in parents(path) if parent in crowded), path))
        return sorted(names)


def find_work(
    path: str, folder: str, skip: Mapping[str, str], byproducts: Sequence[str], written: Collection[str] = ()
) -> Work:
    """`skip` comes from `leftovers`, and names what `--verify` did. `written` is as for `Comparison`."""
    origin = load_baseline(path, folder, name=ORIGIN)
    with examining("examine the worktree"):
        # What has once been applied as work stays work.
        applied = CopiedChanges.load(f"{folder}/{APPLIED}").files
        comparison = Comparison(origin, byproducts, written={*written, *applied})
    origin.close()
    files = []
    left_behind = list(filter(comparison.exists, comparison.ignored))
    for change in comparison.changes.files:
        if change.path == ".git":
            continue  # The link to the repository, which changes when that moves.
        is_work = skip.get(change.path) != change.step and not _is_debris(path, change)
        if is_work:
            files.append(change)
        if not is_work or is_internal(change.path):
            left_behind.append(change.path)
    return Work(files, comparison.changes.contents, path, sorted(left_behind))


def _is_debris(worktree: str, change: Change) -> bool:
    """A socket or a FIFO that some program left behind holds nothing."""
    is_special = change.after is not None and change.after.mode == OTHER
    return is_special and change.before is None and look_at(worktree, change.path) is not None


def recorded_work(attempt_folders: Iterable[str]) -> Work:
    """The work of a task whose worktree is gone, from the changes that its attempts recorded."""
    contents = ContentStore()

    def copied(state: FileState | None, source: ContentStore) -> FileState | None:
        return saved_version(state, source).keep_in(contents)

    files = []
    for change, first, last in net_changes(attempt_folders)[0]:
        files.append(change.copy(before=copied(change.before, first), after=copied(change.after, last)))
    return Work(files, contents, None, [change.path for change in files if is_internal(change.path)])
