"""`verify`: an attempt with no worker, in a task's own tree or in a new one that is thrown away."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from csa.changes.file_state import fingerprint, has_fingerprint
from csa.changes.restore import lay
from csa.changes.snapshot import Snapshot
from csa.errors import Refusal
from csa.launcher.job import Job
from csa.providers import load_provider
from csa.scope import protector
from csa.store import locks
from csa.store.layout import Location, TaskFolder
from csa.store.records import load_answer
from csa.system.text import some
from csa.tasks.admission import Launched, check_caller, check_machine, launch, record_attempt, refusing_unwritable
from csa.tasks.choices import Choices
from csa.tasks.control import wait_for_ending
from csa.tasks.delegate import with_defaults
from csa.tasks.describe import describe_result
from csa.tasks.homes import choose_home, settle_in
from csa.tasks.options import plan_attempt
from csa.tasks.reconcile import TaskState
from csa.tasks.resume import resume
from csa.tasks.throwaway import throwaway_folder
from csa.tasks.trees import prepare_tree
from csa.types.options import DEFAULT_PROVIDER, ONLY_WITH_A_TASK, TABLE, Mode, Options
from csa.types.status import Status
from csa.types.task import FORMAT_VERSION, Attempt, Place, Task, Verification

# What a task does besides running its commands.
_NOTHING_ELSE = {
    **{name: TABLE[name].default for name in ("apply", "reviewer", "rounds", "prove", "on_finish", "wake")},
    "gathers_evidence": False,
    "max_parallel": None,
}
# The fields of a record that would name something that is gone.
_GONE = ("task", "branch", "workdir", "run_dir", "attempt_dir", "hint")


def verify_task(root: str, task_id: str, choices: Choices, *, attached: bool) -> Launched:
    """Starts an attempt that checks the task's tree as it is. It applies the work only if it is asked to."""
    said = {"apply": False, **choices.said}
    return resume(root, task_id, choices.copy(said=said), None, attached=attached, has_worker=False)


def verify_command(location: Location, choices: Choices) -> dict[str, Any]:
    """Runs the verify command as `delegate` would. Returns the record, with `ok`."""
    check_caller(location.root, location.tree)
    for name in ONLY_WITH_A_TASK:
        if choices.said.get(name):
            raise Refusal("bad_option", f"{TABLE[name].flag} is about a task's work.", "Name the task with --task.")
    plan = plan_attempt(with_defaults(choices, location.root), None, location)
    with _ended(location, plan.attempt, Snapshot(), plan.provider.name) as state:
        record = describe_result(state)
    return {**record, **dict.fromkeys(_GONE), "hint_notes": [], "ok": state.status is Status.COMPLETE}


def verify_tree(
    location: Location, options: Options, overlay: Snapshot, provider: str = DEFAULT_PROVIDER
) -> Verification:
    """Runs the options' verify command on the user's tree as it is now, with `overlay` on top."""
    check_caller(location.root, location.tree)
    attempt = Attempt(nonce=os.urandom(16).hex(), **{name: getattr(options, name) for name in vars(Options())})
    with _ended(location, attempt, overlay, provider) as state:
        ending = state.readable().attempt
        answer = load_answer(state.attempt_folder)
        tree = state.folder.own_tree
        rewritten = [
            file.path for file in overlay.files if not has_fingerprint(tree, file.path, fingerprint(file.after))
        ]
    found = answer.verify if answer else None
    if found is None:
        return Verification(options.verify or "", False, None, ending.error or "")
    if found.ok and ending.status is not Status.COMPLETE:
        return found.copy(ok=False, hint=ending.error)
    if found.ok and rewritten:
        return found.copy(ok=False, hint=f"It passed only after it had rewritten {some(rewritten)}.")
    return found


@contextmanager
def _ended(location: Location, attempt: Attempt, overlay: Snapshot, provider: str) -> Iterator[TaskState]:
    """The ending of a throw-away task, whose work is `overlay`. Its files last as long as the block."""
    attempt = attempt.copy(**_NOTHING_ELSE, has_worker=False, mode=Mode.WRITE)
    if overlay.files:
        # The work has been judged already. A protected file is opened only by a scope that names it.
        attempt.scopes, attempt.protect = [".", *filter(_may_be_protected, overlay.paths)], []
    with refusing_unwritable(location.root), throwaway_folder(location.root, provider) as folder:
        source, subdir = os.path.relpath(location.tree, location.root), os.path.relpath(location.cwd, location.tree)
        task = Task(FORMAT_VERSION, folder.id, provider, [attempt], Place.WORKTREE, source, subdir)
        task.include_dirty, task.tree_ready = True, False
        launched = _launch(folder, task, overlay)
        try:
            yield wait_for_ending(launched)
        finally:
            launched.launcher.send_signal(signal.SIGTERM)
            launched.launcher.wait()


def _may_be_protected(path: str) -> bool:
    return protector(path, ignored=True) is not None


def _launch(folder: TaskFolder, task: Task, overlay: Snapshot) -> Launched:
    home = choose_home(folder.root, task, prefers_outside=True)
    settle_in(folder, task, home and f"{home}-{folder.id}")
    # Made anew, now that the place of its tree can be read.
    folder = TaskFolder(folder.root, folder.provider, folder.id)
    program = check_machine(folder, task, load_provider(task.provider))
    lock, inbox = record_attempt(folder, task, "")
    try:
        if not prepare_tree(folder, task, time.monotonic() + task.attempt.caps.timeout_min * 60):
            raise Refusal("worktree_failed", "The checkout took longer than the deadline.", "Raise --timeout-min.")
        lay(folder.own_tree, overlay)
    except BaseException:
        os.close(inbox)
        locks.release(lock)
        raise
    return launch(folder, Job(folder.root, task, program, "", "", lock, inbox, True), lambda: None, may_fork=False)
