"""What a finished task holds that exists nowhere else."""

import filecmp
import os
import re
from collections.abc import Iterator

from csa.model import Mode, Status
from csa.repo.apply import unsaved_work
from csa.repo.baseline import ScopeCheckError
from csa.repo.byproducts import byproduct_test
from csa.repo.disk import parents
from csa.repo.git import GitError
from csa.repo.overwritten import overwritten_work
from csa.repo.worktree import is_worktree, uncommitted_paths
from csa.run import Place, Task
from csa.store.layout import TaskFolder
from csa.store.logs import Tail
from csa.store.records import Changes, load_changes, load_leftovers
from csa.tasks.state import State
from csa.tasks.survey import is_reported
from csa.text import some

INSTALLED = ("node_modules", ".venv", "venv")
_WRITES = re.compile(r"\b(mv|cp|tee)\b|(?<!2)>(?!\s*/dev/null)")
_WORD = re.compile(r"""'([^']+)'|"([^"]+)"|([^\s'"<>|&;]+)""")


def unique_work(state: State, *, chosen: bool) -> str | None:
    """Why the task has to be kept. A `chosen` one was picked by name or age, so its answer need not have been read."""
    folder, task = state.folder, state.task
    if task is None:
        return "its record is damaged, so what it holds is not known"
    if not chosen and task.attempt.mode is Mode.REVIEW and state.status is Status.COMPLETE and not is_reported(state):
        return "nobody has read its result yet"
    if task.place is Place.SHARED:
        return _in_patches(folder, task)
    if task.place is Place.SNAPSHOT or not task.tree_ready:
        return None
    if ignored := ignored_work(folder, task):
        return f"it has files that git ignores, which `apply` leaves behind: {some(ignored)}"
    source = folder.source(task) if os.path.isdir(folder.source(task)) else folder.root
    skip, byproducts = load_leftovers(folder), task.attempt.byproducts
    return unsaved_work(source, folder.own_tree, task.branch, folder.path, skip=skip, byproducts=byproducts)


def _in_patches(folder: TaskFolder, task: Task) -> str | None:
    if task.attempt.out_of_scope_total:
        return "its changes.patch is the only way to undo changes out of scope"
    if not os.path.isdir(folder.tree(task)):
        return None
    try:
        lost = overwritten_work(folder.tree(task), [folder.attempt(attempt.number) for attempt in task.attempts])
    except (GitError, OSError, ScopeCheckError) as error:
        return f"csa cannot tell what it holds: {error}"
    return (
        f"its changes.patch has the only copy of uncommitted lines that it replaced in {some(lost)}" if lost else None
    )


def ignored_work(folder: TaskFolder, task: Task) -> list[str]:
    """Ignored files in a worktree that may be the task's work, and that the source tree does not have.

    Build output is ignored too, so these are only what lies in a scope narrower than the whole tree, what the worker
    put in place itself, and what the task has since stopped git from ignoring.
    """
    recorded = (load_changes(folder.attempt(attempt.number)) or Changes() for attempt in task.attempts)
    is_byproduct = byproduct_test([*task.attempt.byproducts, *INSTALLED])
    ignored = sorted({path for changes in recorded for path in changes.ignored_changes if not is_byproduct(path)})
    if not ignored or not is_worktree(folder.own_tree):
        return []
    scopes = (scope for attempt in task.attempts for scope in attempt.scopes)
    places = {*scopes, *_named_as_targets(folder, task), *uncommitted_paths(folder.own_tree)} - {"."}
    meant = (path for path in ignored if not places.isdisjoint([path, *parents(path)]))
    return [path for path in meant if _differs(f"{folder.own_tree}/{path}", f"{folder.source(task)}/{path}")]


def _named_as_targets(folder: TaskFolder, task: Task) -> Iterator[str]:
    """The paths of the worker's edits, and every word of its commands that move, copy or redirect."""
    logs = (Tail(f"{folder.attempt(attempt.number)}/permissions.jsonl") for attempt in task.attempts)
    for request in (entry["request"] for log in logs for entry in log.entries() if entry.get("behavior") == "allow"):
        names = [change["path"] for change in request["changes"] or []]
        if _WRITES.search(command := request["command"] or ""):
            names += ["".join(groups) for groups in _WORD.findall(command)]
        yield from (os.path.relpath(os.path.join(folder.workdir(task), name), folder.own_tree) for name in names)


def _differs(own: str, theirs: str) -> bool:
    return os.path.isfile(own) and not (os.path.isfile(theirs) and filecmp.cmp(own, theirs, shallow=False))
