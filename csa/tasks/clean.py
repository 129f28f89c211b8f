"""`clean`: which finished tasks to remove, bringing them back, and destroying them in the end."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from csa.changes.baseline import ScopeCheckError
from csa.changes.snapshot import Snapshot
from csa.errors import Refusal
from csa.git.run import GitError, refusing, require_own_runs
from csa.store.homes import release_home
from csa.store.layout import find_task, runs_folder
from csa.store.locks import FolderLock
from csa.system.files import names_in, remove_tree
from csa.system.temporary import remove_abandoned_folders
from csa.system.text import some
from csa.tasks.apply_checks import current_work, paths_of_worktree
from csa.tasks.guards import refuse_inside_run
from csa.tasks.listing import TaskListing, is_reported, started_at
from csa.tasks.reconcile import TaskState, observe, require
from csa.tasks.recovery import recover_apply
from csa.tasks.set_aside import DOOMED, KEPT_DAYS, SetAside, all_set_aside
from csa.tasks.throwaway import remove_abandoned
from csa.tasks.trees import follow_repository
from csa.types.notes import Note, call, note
from csa.types.options import PROVIDERS, Mode
from csa.types.record import Record
from csa.types.status import Status
from csa.types.task import Place
from csa.worktrees.dangling import dangling_warnings
from csa.worktrees.unsaved import unsaved_work

DAY_SECONDS = 86_400
LARGE_MB = 100
_FAILURES = (GitError, OSError, ScopeCheckError, Refusal)


class Kept(Record):
    """A task that `clean` left in place."""

    task: str
    reason: str


class Cleaning(Record):
    """What a `clean` did, or in a dry run would do. Tasks are given by id."""

    removed: list[str] = []
    kept: list[Kept] = []
    dry_run: bool = False
    restored: list[str] = []
    purged: list[str] = []
    warnings: list[str] = []
    # The warnings as data.
    warning_notes: list[Note] = []

    def warn(self, *warnings: Note) -> None:
        self.warning_notes += warnings
        self.warnings += [warning.text for warning in warnings]


def clean(
    root: str,
    task_ids: Sequence[str] = (),
    *,
    older_than_days: float | None = None,
    dry_run: bool = False,
    discard: bool = False,
) -> Cleaning:
    """Sets these tasks aside, or all that are finished. One that cannot be removed does not stop the others."""
    cleaning = _begin(root, dry_run=dry_run)
    if discard and not task_ids:
        raise Refusal("bad_option", "--discard removes unapplied work, so it takes named tasks.", "Add `--task ID`.")
    listing = TaskListing(root)
    states = [require(root, task_id, foreign=True) for task_id in dict.fromkeys(task_ids)]
    if not task_ids:
        states = [*listing.everything(), *listing.foreign]
    if not dry_run and os.path.isdir(runs_folder(root)):
        with FolderLock(runs_folder(root)):
            _tidy(root, cleaning)
    is_chosen = bool(task_ids) or older_than_days is not None
    dependants = _dependants(listing.everything())
    # Newest first: a task started inside another's worktree has to go before that worktree can.
    for chosen in sorted(states, key=started_at, reverse=True):
        if not _is_old_enough(chosen, older_than_days):
            continue
        # The repository's lock keeps a `resume` from slipping in between the check and the removal.
        with FolderLock(runs_folder(root)):
            state = observe(chosen.folder)
            if state is None:
                continue
            staying = [other for other in dependants.get(state.folder.own_tree, []) if other not in cleaning.removed]
            reason = _in_use(state, staying)
            if reason is None and not discard:
                reason = _still_wanted(state, chosen=is_chosen)
            if reason is None and not dry_run:
                reason = _remove(state, cleaning)
        if reason is None:
            cleaning.removed.append(state.folder.id)
        else:
            cleaning.kept.append(Kept(state.folder.id, reason))
    if not dry_run:
        remove_abandoned(root)
    return cleaning


def undo(root: str, task_ids: Sequence[str], *, dry_run: bool = False) -> Cleaning:
    """Brings back the latest removed task of each id. An earlier one is asked for by its full name."""
    cleaning = _begin(root, dry_run=dry_run)
    if not task_ids:
        raise Refusal("bad_option", "--undo does not guess which task you mean.", f"Add `--task ID`. {_offer(root)}")
    # This refuses an unknown id also where there is no runs folder to lock.
    _select(root, task_ids)
    with FolderLock(runs_folder(root)):
        latest = {aside.id: aside for aside in _select(root, task_ids)}
        for aside in latest.values():
            aside.check_free()
        for aside in latest.values():
            hint = f"Nothing is lost. Fix the cause and retry; its own files are in {aside.tree}."
            if not dry_run:
                with refusing("undo_failed", f"bring back {aside.id}", hint):
                    aside.restore()
            cleaning.restored.append(aside.id)
            cleaning.warn(*_name_namesakes(root, aside))
    return cleaning


def _name_namesakes(root: str, aside: SetAside) -> list[Note]:
    """A warning, if other removed tasks had the same id."""
    names = [other.name for other in all_set_aside(root) if other.id == aside.id and other.name != aside.name]
    if not names:
        return []
    template = "Other tasks named {task} are set aside, and `--undo --task` takes their full names: {names}."
    return [note("namesakes", template, task=aside.id, names=some(names))]


def purge(
    root: str, task_ids: Sequence[str] = (), *, older_than_days: float | None = None, dry_run: bool = False
) -> Cleaning:
    """Destroys what has been set aside, of these tasks or of all."""
    cleaning = _begin(root, dry_run=dry_run)
    if not _select(root, task_ids) and not os.path.isdir(runs_folder(root)):
        return cleaning
    with FolderLock(runs_folder(root)):
        if not dry_run:
            _remove_scratch(root, cleaning)
        for aside in _select(root, task_ids):
            if older_than_days is None or _is_days_ago(aside.removed_at, older_than_days):
                _destroy(aside, cleaning)
    return cleaning


def _begin(root: str, *, dry_run: bool) -> Cleaning:
    refuse_inside_run()
    require_own_runs(root)
    cleaning = Cleaning(dry_run=dry_run)
    cleaning.warn(*recover_apply(root))
    return cleaning


def _select(root: str, task_ids: Sequence[str]) -> list[SetAside]:
    """What is set aside of these tasks, or of all. It refuses an id of which there is nothing."""
    found = []
    unknown = set(task_ids)
    for aside in all_set_aside(root):
        if not task_ids or aside.id in task_ids or aside.name in task_ids:
            found.append(aside)
            unknown -= {aside.id, aside.name}
    if missing := sorted(unknown):
        raise Refusal("no_such_task", f"No task {some(missing)} is set aside in {root}.", _offer(root))
    return found


def _offer(root: str) -> str:
    """A hint that names what is set aside, latest first."""
    ids = dict.fromkeys(aside.id for aside in reversed(all_set_aside(root)))
    names = some(list(ids), limit=20) or "nothing"
    return f"Set aside: {names}. A removed task is kept for {KEPT_DAYS} days."


def _dependants(states: list[TaskState]) -> dict[str, list[str]]:
    """For each tree, the tasks that still need it: the active, and those whose work would be applied to it."""
    dependants: dict[str, list[str]] = {}
    for state in states:
        if state.task is not None and (state.active or state.task.place is Place.WORKTREE):
            dependants.setdefault(state.folder.source(state.task), []).append(state.folder.id)
    return dependants


def _is_old_enough(state: TaskState, days: float | None) -> bool:
    if days is None:
        return True
    if state.task is None or state.task.attempt.finished_at is None:
        return False
    return _is_days_ago(state.task.attempt.finished_at, days)


def _is_days_ago(moment: float, days: float) -> bool:
    return moment <= time.time() - days * DAY_SECONDS


def _in_use(state: TaskState, dependants: list[str]) -> str | None:
    """A reason to keep the task that `--discard` does not override."""
    if state.foreign:
        return "it is another program's run"
    if state.active:
        return "it is still running"
    if state.task is not None and not state.final:
        return "its launcher is gone, but its ending could not be settled from here"
    if owner := state.folder.other_owner():
        return f"its worktree belongs to {owner}, of which this repository is a copy"
    if dependants:
        return f"other tasks were started from its worktree: {some(dependants)}"
    return None


def _still_wanted(state: TaskState, *, chosen: bool) -> str | None:
    """Why the user may want the task yet. A `chosen` one was picked by name or age, so it need not have been read."""
    folder, task = state.folder, state.task
    if task is None:
        return "its record is damaged, so what it holds is not known"
    if not chosen and task.attempt.mode is Mode.REVIEW and state.status is Status.COMPLETE and not is_reported(state):
        return "nobody has read its result yet"
    if task.place is Place.SHARED and task.attempt.out_of_scope_total:
        return "its changes.patch is the way to undo its changes out of scope"
    if task.place is not Place.WORKTREE or not task.tree_ready:
        return None
    source = folder.source(task)
    if not os.path.isdir(source):
        source = folder.root
    try:
        return unsaved_work(source, folder.own_tree, task.branch, folder.path, current_work(folder, task))
    except _FAILURES as error:
        return f"csa cannot tell what it holds: {error}"


def _remove(state: TaskState, cleaning: Cleaning) -> str | None:
    """Sets the task aside. Returns the reason, if it has to stay after all."""
    follow_repository(state.folder)
    try:
        aside = SetAside.remove(state.folder)
    except OSError as error:
        return f"it cannot be moved: {error}"
    _settle(aside, cleaning)
    _warn_if_large(aside, cleaning)
    if state.task is not None and state.task.place is Place.WORKTREE:
        # `apply` has named what of the work dangles, but a hook is in the repository whether or not that ran.
        cleaning.warn(*dangling_warnings(state.folder.root, paths_of_worktree(state.folder), Snapshot()))
    return None


def _warn_if_large(aside: SetAside, cleaning: Cleaning) -> None:
    """An install or a build is kept like the rest, since nobody can tell that it holds no edit. The user may know."""
    with suppress(OSError):
        megabytes = aside.size() // 10**6
        if megabytes >= LARGE_MB:
            template = "{task} keeps {megabytes} MB of its own files for {days} days. {0} frees that now, for good."
            freeing = call("clean", "--purge", "--task", aside.name)
            cleaning.warn(
                note("large_set_aside", template, freeing, task=aside.id, megabytes=megabytes, days=KEPT_DAYS)
            )


def _settle(aside: SetAside, cleaning: Cleaning) -> None:
    with _warning(
        cleaning, "clean_unfinished", "{task} is set aside, but the next `clean` has to finish that", task=aside.id
    ):
        aside.settle()


def _destroy(aside: SetAside, cleaning: Cleaning) -> None:
    problem = "Part of {task} cannot be deleted, so delete {path} as its owner"
    with _warning(cleaning, "not_deleted", problem, task=aside.id, path=aside.tree):
        if not cleaning.dry_run:
            aside.destroy()
        cleaning.purged.append(aside.id)
    # A task that is starting has claimed its home, and may have nothing in it yet.
    if not cleaning.dry_run and not TaskListing(aside.folder.root).active:
        release_home(os.path.dirname(aside.tree))


def _tidy(root: str, cleaning: Cleaning) -> None:
    """Finishes what earlier commands left undone, and destroys what has been set aside for long enough."""
    _remove_scratch(root, cleaning)
    everything = all_set_aside(root)
    latest = {aside.id: aside for aside in everything}
    for aside in everything:
        if _is_days_ago(aside.removed_at, KEPT_DAYS):
            _destroy(aside, cleaning)
        # Once its id has been used again, the worktree and the branch of that name are another task's.
        elif not aside.is_settled and aside is latest[aside.id] and not find_task(root, aside.id):
            _settle(aside, cleaning)


def _remove_scratch(root: str, cleaning: Cleaning) -> None:
    """Deletes what commands that were stopped have left half made or half removed."""
    remove_abandoned_folders()
    for aside in all_set_aside(root, DOOMED):
        _destroy(aside, cleaning)
    for path in _scratch_folders(root):
        # A review that is being prepared holds the lock of its folder.
        with (
            _warning(cleaning, "not_deleted", "{path} cannot be deleted", path=path),
            suppress(BlockingIOError, FileNotFoundError),
            FolderLock(path, wait=False),
        ):
            remove_tree(path)


def _scratch_folders(root: str) -> Iterator[str]:
    runs = runs_folder(root)
    for name in names_in(runs):
        if name.startswith(".review-"):
            yield f"{runs}/{name}"
    homes = {f"{runs}/wt"}
    for state in TaskListing(root).everything():
        if not state.folder.other_owner():
            homes.add(os.path.dirname(state.folder.own_tree))
    for home in homes:
        for name in names_in(home):
            if name.startswith(".") and name.endswith(".removed"):
                yield f"{home}/{name}"
    for provider in PROVIDERS:
        for name in names_in(f"{runs}/{provider}"):
            if name == ".new" or name.startswith(".gone-"):
                yield f"{runs}/{provider}/{name}"


@contextmanager
def _warning(cleaning: Cleaning, code: str, problem: str, **values: str) -> Iterator[None]:
    """Turns a failure of the block into a warning."""
    try:
        yield
    except _FAILURES as error:
        cleaning.warn(note(code, problem + ": {cause}", cause=str(error), **values))
