"""Taking a task's work: `diff` and `apply`.

`apply` locks the runs folder only to read the tasks and to change the tree. Hooks and verify commands run between the
two, so if the tree has moved by the time they end, they are run again.
"""

import os
from collections.abc import Iterator, Sequence

from csa.changes.baseline import ScopeCheckError
from csa.changes.patch import show_changes, stream_net_diff
from csa.errors import Refusal
from csa.git.run import refusing, require_own_runs
from csa.store.layout import runs_folder
from csa.store.locks import FolderLock
from csa.tasks import apply_checks as checks
from csa.tasks.applying import Applied as Applied
from csa.tasks.applying import Applying, refusing_failure
from csa.tasks.guards import refuse_inside_run
from csa.tasks.reconcile import TaskState, require
from csa.tasks.trees import follow_repository
from csa.types.task import Place
from csa.worktrees.checkpoint import WORK
from csa.worktrees.lifecycle import is_worktree
from csa.worktrees.work import stored_work, work_of


def diff(state: TaskState, *, stat: bool) -> bytes:
    return b"".join(stream_diff(state, stat=stat))


def stream_diff(state: TaskState, *, stat: bool) -> Iterator[bytes]:
    """A task's changes as a patch: its worktree as it is now, even in mid-run, or else what its attempts recorded."""
    folder, task = state.folder, state.readable()
    if task.place is Place.WORKTREE and not state.active:
        follow_repository(folder)
    with refusing("diff_failed", "make the diff", "Read each attempt's changes.patch.", ScopeCheckError):
        if task.place is Place.WORKTREE and task.tree_ready and is_worktree(folder.own_tree):
            yield from show_changes(work_of(folder, task), stat=stat)
        elif task.place is Place.WORKTREE and os.path.exists(f"{folder.path}/{WORK}"):
            # Once a task has caught up, its attempts' changes no longer have one base.
            yield from show_changes(stored_work(folder, task), stat=stat)
        else:
            yield from stream_net_diff([folder.attempt(attempt.number) for attempt in task.attempts], stat=stat)


def apply(
    root: str,
    task_ids: str | Sequence[str],
    *,
    accept_changes: bool = False,
    three_way: bool = False,
    verify: bool = False,
    commit: bool = False,
    message: str | None = None,
    branch: str | None = None,
) -> Applied:
    """Merges the work of these tasks into the tree that they came from, or commits it on a new `branch`."""
    refuse_inside_run()
    task_ids = [task_ids] if isinstance(task_ids, str) else list(dict.fromkeys(task_ids))
    commit = commit or branch is not None
    _check_request(task_ids, message, three_way=three_way, verify=verify, commit=commit)
    require_own_runs(root)
    # This refuses an unknown id also where there is no runs folder to lock.
    states = [require(root, task_id) for task_id in task_ids]
    with refusing_failure(states[0].folder):
        # Under this lock no task can start in either tree, and no other `apply` can interleave.
        with FolderLock(runs_folder(root)):
            applying = _read_tasks(root, task_ids, accept_changes=accept_changes, three_way=three_way)
            if not verify and not commit:
                applying.change_tree(is_verified=False)
                return applying.outcome
        from csa.tasks.checked_apply import CheckedApply

        CheckedApply(applying, verify=verify, commit=commit, message=message, branch=branch).run()
    return applying.outcome


def _check_request(task_ids: list[str], message: str | None, *, three_way: bool, verify: bool, commit: bool) -> None:
    if not task_ids:
        raise Refusal("bad_option", "No task was named.", "Name one with --task; `csa list` shows them.")
    if three_way and (verify or commit):
        raise Refusal("bad_option", "Conflict markers can be neither verified nor committed.", "Leave out --3way.")
    if message is not None and not commit:
        raise Refusal("bad_option", "-m is a commit's message.", "Add --commit or --branch NAME.")
    if message is not None and (not message.strip() or "\0" in message):
        raise Refusal(
            "bad_option", "The commit's message is empty, or holds a NUL.", "Give -m a text, or leave it out."
        )


def _read_tasks(root: str, task_ids: list[str], *, accept_changes: bool, three_way: bool) -> Applying:
    states = [require(root, task_id) for task_id in task_ids]
    works = []
    for state in states:
        folder, task = state.folder, state.readable()
        checks.check_applicable(state)
        if task.source != states[0].readable().source:
            message = f"The tasks {task_ids[0]} and {folder.id} were started from different trees."
            raise Refusal("bad_option", message, "Apply them one at a time.")
        checks.check_unused(folder, folder.own_tree)
        works.append(checks.current_work(folder, task))
        checks.check_unmarked(task, works[-1])
        if not accept_changes:
            checks.check_in_scope(folder, task, works[-1])
    applying = Applying(states, works, three_way=three_way)
    for state, work in zip(states, works, strict=True):
        applying.warn_of(state, checks.warnings_of_task(state, work))
    return applying
