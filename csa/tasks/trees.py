"""The tree that a task works in, and who else may work there."""

import os
import time
import zlib
from contextlib import suppress

from csa.errors import Refusal
from csa.launcher.descendants import sweep
from csa.scope import contains, overlaps
from csa.store.layout import REPOSITORY_POINTER, TaskFolder, runs_folder
from csa.store.locks import FolderLock
from csa.system.files import read_regular, write_atomically
from csa.system.process import HELPER_VARIABLE
from csa.system.text import count, some
from csa.tasks.paths import linux_path
from csa.tasks.reconcile import TaskState
from csa.types.options import Mode
from csa.types.task import Place, Task


def users_of(tree: str, active: list[TaskState]) -> list[TaskState]:
    """The active tasks that work in `tree`."""
    return [state for state in active if _tree_of(state) == tree]


def _tree_of(state: TaskState) -> str:
    if state.task is not None:
        return state.folder.tree(state.task)
    # Its record is damaged, so only the disk can tell.
    if os.path.isdir(state.folder.own_tree):
        return state.folder.own_tree
    return state.folder.root


def check_one_writer(folder: TaskFolder, task: Task, active: list[TaskState]) -> None:
    """Refuses to share a tree between a writer and any other task: the scope check cannot tell who changed a file."""
    if owner := folder.other_owner():
        message = f"The worktree of {folder.id} belongs to {owner}, of which this repository is a copy."
        raise Refusal("worktree_exists", message, "Resume it there, or start a new task here.")
    for other in users_of(folder.tree(task), active):
        if task.attempt.mode is Mode.WRITE or other.task is None or other.task.attempt.mode is Mode.WRITE:
            name = other.folder.id
            advice = "Wait"
            if task.attempt.number == 1:
                advice = "Start this one with --worktree, or wait"
            hint = f"{advice} for it: `csa status --task {name} --wait 540`."
            raise Refusal("tree_busy", f"The task {name} is active in this tree, and a writer needs it alone.", hint)


def overlap_warnings(task: Task, active: list[TaskState]) -> list[str]:
    """A warning for each of the first few active tasks whose scopes meet this one's."""
    warnings = []
    for other in active:
        if other.task is None:
            continue
        shared = [scope for scope in task.attempt.scopes if overlaps(scope, other.task.attempt.scopes)]
        if shared:
            warnings.append(f"The active task {other.folder.id} may also change {some(shared)}; `apply` may conflict.")
    return warnings[:3]


def checked_out_branch(tree: str) -> str:
    """`current_branch`, read from the file where that is possible, which saves each task a run of git."""
    from csa.git.queries import current_branch
    from csa.git.run import git_dirs

    head = os.fsdecode(read_regular(f"{git_dirs(tree)[0]}/HEAD")).strip()
    if head.isalnum():
        return ""
    # A repository that keeps its refs in a table has a placeholder here.
    if head.startswith("ref: ") and not head.endswith("/.invalid"):
        return head.removeprefix("ref: ")
    return current_branch(tree)


def prepare_tree(folder: TaskFolder, task: Task, deadline: float) -> bool:
    """Makes the task's tree, and returns whether it was ready by the deadline, which is on the monotonic clock.

    Runs with the task's lock held but not the repository's, so that nobody waits on another's checkout.
    """
    if task.place is Place.SNAPSHOT:
        from csa.worktrees.review_snapshot import make_snapshot

        make_snapshot(folder.source(task), folder.review, folder.own_tree)
    elif not task.tree_ready:
        try:
            _make_worktree(folder, task, deadline)
        except Refusal:
            if time.monotonic() < deadline:
                raise
            sweep(task.attempt.nonce, None, HELPER_VARIABLE)
            return False
    if task.place is not Place.SHARED:
        os.makedirs(folder.workdir(task), exist_ok=True)
    return True


def worktree_home(root: str, worktree_root: str) -> str:
    """The folder under a config's `worktree_root` that holds this repository's worktrees."""
    chosen = os.path.realpath(os.path.join(root, linux_path(worktree_root)))
    if contains(root, chosen):
        hint = "Name a folder outside it, such as ~/worktrees."
        raise Refusal("bad_config", f"worktree_root is {chosen}, which is inside the repository.", hint)
    return f"{chosen}/{os.path.basename(root).lstrip('.')}-{zlib.crc32(os.fsencode(root)):08x}"


def point_to_home(folder: TaskFolder, home: str) -> None:
    """Records, at both ends, that the task's worktree lies in `home`."""
    try:
        os.makedirs(home, 0o700, exist_ok=True)
        write_atomically(f"{home}/{REPOSITORY_POINTER}", os.fsencode(folder.root))
    except OSError as error:
        hint = "Set worktree_root to a folder that you can write."
        raise Refusal("not_writable", f"csa cannot keep worktrees in {home}: {error.strerror}.", hint) from None
    write_atomically(folder.tree_pointer, os.fsencode(home))


def follow_repository(folder: TaskFolder) -> None:
    """Mends the task's worktree if the repository has moved. A caller that cannot write finds it still broken."""
    from csa.git.run import GitError
    from csa.worktrees.lifecycle import is_worktree, reconnect_worktree

    if is_worktree(folder.own_tree) or folder.other_owner():
        return
    with suppress(GitError, OSError):
        reconnect_worktree(folder.root, folder.own_tree, f"csa/{folder.id}")
        if os.path.isfile(folder.tree_pointer) and is_worktree(folder.own_tree):
            write_atomically(f"{os.path.dirname(folder.own_tree)}/{REPOSITORY_POINTER}", os.fsencode(folder.root))


def discard_tree(folder: TaskFolder, task: Task) -> None:
    """Removes the task's snapshot or worktree for good. It is for a tree that holds no work."""
    if task.place is Place.SNAPSHOT:
        from csa.worktrees.review_snapshot import remove_snapshot

        remove_snapshot(folder.own_tree)
    elif task.place is Place.WORKTREE:
        from csa.worktrees.lifecycle import remove_worktree

        remove_worktree(folder.root, folder.own_tree, task.branch)


def _warn_of_submodules(task: Task) -> None:
    if task.attempt.setup is None:
        task.attempt.warnings.append(
            "The worktree's submodules are empty, and filling them in a run is a violation. "
            "If your tests need them, pass --setup 'git submodule update --init --recursive'."
        )


def _make_worktree(folder: TaskFolder, task: Task, deadline: float) -> None:
    from csa.worktrees.lifecycle import populate_worktree, register_worktree, uncommitted_paths

    source = folder.source(task)
    # git trips over another worktree's half-written registration.
    with FolderLock(runs_folder(folder.root)):
        if task.attempt.number > 1:
            discard_tree(folder, task)
        register_worktree(source, folder.own_tree, task.branch)
    marker = {HELPER_VARIABLE: task.attempt.nonce}
    left_s = deadline - time.monotonic()
    populate_worktree(
        source, folder.own_tree, folder.path, include_dirty=task.include_dirty, env=marker, timeout_s=left_s
    )
    task.tree_ready = True
    if os.path.isfile(f"{folder.own_tree}/.gitmodules"):
        _warn_of_submodules(task)
    if not task.include_dirty and (left := uncommitted_paths(source)):
        task.attempt.warnings.append(
            f"The worktree starts from HEAD, without your {count(len(left), 'uncommitted change')} ({some(left)}). "
            "--include-dirty brings them along."
        )
