"""Whether the user has taken a task's work without `apply`: by a patch, a copy, or a merge of its branch.

`status` asks this of every task that it shows, and finding out takes a walk of the worktree. So that happens only once
the user has written to all the files that the task changed, or somebody has committed in the worktree. The answer is
kept for as long as those files and the two indexes stay as they are.
"""

import os
import zlib

from csa.store.records import ChangesFile, load_changes
from csa.system.files import CHUNK, is_folder, read_regular, write_atomically
from csa.tasks.reconcile import TaskState
from csa.types.task import Place, Task

_ANSWER = "merged"
# File systems stamp files by a coarser clock than the one that a record's times come from.
_CLOCK_SLACK_S = 0.02


def is_applied(state: TaskState) -> bool:
    """Whether the work has come to the user's tree, by `apply` or by hand."""
    task = state.readable()
    if task.applied or not state.final or task.place is not Place.WORKTREE or not task.tree_ready:
        return task.applied
    source, tree = state.folder.source(task), state.folder.own_tree
    paths = _changed_paths(state, task)
    has_commit = os.path.exists(f"{_git_folder(tree)}/COMMIT_EDITMSG")
    if not has_commit and not _has_touched_all(source, tree, paths, task.attempts[0].started_at):
        return False
    files = [f"{_git_folder(source)}/index", f"{_git_folder(tree)}/index"]
    for path in paths:
        files += [f"{source}/{path}", f"{tree}/{path}"]
    signature = str(zlib.crc32(repr([_changed_at(file) for file in files]).encode()))
    kept = f"{state.attempt_folder}/{_ANSWER}"
    earlier_answer, _, earlier_signature = read_regular(kept).decode(errors="replace").partition(" ")
    was_merged = earlier_answer == str(True)
    if signature == earlier_signature:
        return was_merged
    answer = _look(state, task, was_merged=was_merged)
    try:
        write_atomically(kept, f"{answer} {signature}".encode(), durable=False)
    except OSError:
        pass  # A caller that cannot write looks again next time.
    return answer


def _changed_paths(state: TaskState, task: Task) -> list[str]:
    paths: set[str] = set()
    for attempt in task.attempts:
        if attempt.changed_total:
            paths.update((load_changes(state.folder.attempt(attempt.number)) or ChangesFile()).changed)
    return sorted(paths)


def _has_touched_all(source: str, tree: str, paths: list[str], since: float) -> bool:
    for path in paths:
        changed_at = _changed_at(f"{source}/{path}")
        if changed_at is None and os.path.isfile(f"{tree}/{path}"):
            return False
        is_untouched = changed_at is not None and changed_at < since - _CLOCK_SLACK_S
        # A later attempt may have put the file back as it was.
        if is_untouched and read_regular(f"{source}/{path}", CHUNK) != read_regular(f"{tree}/{path}", CHUNK):
            return False
    return bool(paths)


def _changed_at(path: str) -> float | None:
    try:
        return os.lstat(path).st_ctime
    except OSError:
        return None


def _git_folder(tree: str) -> str:
    """Like `find_git_dirs`, whose module is too slow to load for `status`."""
    if is_folder(f"{tree}/.git"):
        return f"{tree}/.git"
    pointer = read_regular(f"{tree}/.git", 4096).removeprefix(b"gitdir: ").strip().replace(b"\0", b"")
    return os.path.join(tree, os.fsdecode(pointer or b".git"))


def _look(state: TaskState, task: Task, *, was_merged: bool) -> bool:
    from csa.changes.baseline import ScopeCheckError
    from csa.git.run import GitError
    from csa.worktrees.unsaved import is_merged
    from csa.worktrees.work import work_of

    folder = state.folder
    try:
        return is_merged(folder.source(task), folder.path, work_of(folder, task), was_merged=was_merged)
    except (GitError, OSError, ScopeCheckError):
        return False
