"""A task that lasts for one call, and of which nothing stays, however that call ends.

Its name is no task id, so no other verb sees it. Its folder is made first and removed last, and so records that there
is something to remove. The caller holds a lock in it, and removes it at the end. If the caller is killed, a *janitor*
process does; and if that is killed too, the next call that starts a task or cleans up.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from csa.errors import Refusal
from csa.git.run import find_git_dirs
from csa.launcher.descendants import sweep
from csa.store import locks
from csa.store.folders import locked_runs_folder, remove_empty_runs_folder
from csa.store.layout import TaskFolder, runs_folder
from csa.system.files import make_private_folder, names_in, remove_tree
from csa.system.process import HELPER_VARIABLE, python_main
from csa.tasks.reconcile import observe
from csa.types.options import PROVIDERS

PREFIX = "verify_"
_CALLERS_LOCK = "caller.lock"
# Python starts only if the input ends with no line, which is when the caller has died.
_JANITOR = ("/bin/sh", "-c", 'read -r line || exec "$@"', "sh")


@contextmanager
def throwaway_folder(root: str, provider: str) -> Iterator[TaskFolder]:
    """A new task's folder. Afterwards it is removed, with the task's tree and branch."""
    remove_abandoned(root)
    folder = TaskFolder(root, provider, PREFIX + os.urandom(4).hex())
    with _janitor(folder), ExitStack() as cleanup:
        cleanup.callback(remove_abandoned, root)
        with locked_runs_folder(root):
            make_private_folder(folder.path)
            cleanup.callback(locks.release, locks.hold(f"{folder.path}/{_CALLERS_LOCK}"))
        yield folder


def remove_abandoned(root: str) -> None:
    """Removes those whose caller and launcher are both gone. Call it with the runs folder unlocked."""
    for folder in _folders_in(root):
        with suppress(Refusal, OSError), locks.FolderLock(runs_folder(root)):
            if not locks.is_held(f"{folder.path}/{_CALLERS_LOCK}"):
                _remove(folder)
                remove_empty_runs_folder(root)


def main() -> None:
    """The janitor. A launcher stops by itself when its caller dies."""
    folder = TaskFolder(*sys.argv[1:])
    with suppress(OSError):
        locks.release(locks.hold(folder.lock))
    remove_abandoned(folder.root)


@contextmanager
def _janitor(folder: TaskFolder) -> Iterator[None]:
    command = [*_JANITOR, *python_main(__name__), folder.root, folder.provider, folder.id]
    quiet = subprocess.DEVNULL
    janitor = subprocess.Popen(
        command, cwd="/", stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    )
    try:
        yield
    finally:
        if not os.path.isdir(folder.path):
            janitor.send_signal(signal.SIGKILL)
        janitor.communicate()


def _folders_in(root: str) -> Iterator[TaskFolder]:
    for provider in PROVIDERS:
        for name in names_in(f"{runs_folder(root)}/{provider}"):
            if name.startswith(PREFIX):
                yield TaskFolder(root, provider, name)


def _remove(folder: TaskFolder) -> None:
    from csa.worktrees.lifecycle import remove_worktree

    # If its launcher was killed, this ends what that left running.
    state = observe(folder, insist=True)
    if state is None or state.active:
        return
    if state.task is not None:
        sweep(state.task.attempt.nonce, None, HELPER_VARIABLE)
    home = os.path.dirname(folder.own_tree)
    if not folder.other_owner():
        remove_worktree(folder.root, folder.own_tree, f"csa/{folder.id}")
        # The home is this task's alone, unless it is the runs folder's.
        if home.endswith(folder.id):
            remove_tree(home)
    if git_folders := find_git_dirs(folder.root):
        with suppress(OSError):
            os.rmdir(f"{git_folders[1]}/worktrees")
    remove_tree(folder.path)
