"""The last step of an attempt, for its launcher and for whoever finds that the launcher has died."""

import time
from collections.abc import Iterator
from contextlib import suppress

from csa.changes.baseline import discard_baseline
from csa.git.run import GitError, require_own_runs
from csa.hints import ending_hint
from csa.launcher.descendants import sweep
from csa.launcher.gate import MAX_DENIALS_KEPT, UNANSWERED
from csa.launcher.progress import Tracker
from csa.launcher.replay import Replay
from csa.launcher.scope_check import ScopeCheck
from csa.providers import load_provider
from csa.store import inbox
from csa.store.layout import PERMISSIONS_LOG, TaskFolder
from csa.store.logs import Tail
from csa.store.records import save_answer, save_task
from csa.system.files import FULL_DISK, json_bytes, make_private_folder, remove_tree
from csa.system.text import clip, clip_all, some
from csa.types.events import Fault
from csa.types.findings import AGAIN, PRESET, mark_located, settle_findings
from csa.types.permission import PermissionRequest
from csa.types.record import MalformedRecord
from csa.types.status import Reason
from csa.types.task import Answer, Denial, Place, Task
from csa.verdict import decide

MAX_ERROR_LENGTH = 1200


def conclude(folder: TaskFolder, task: Task, tracker: Tracker, denials: list[Denial], sandbox_hint: str | None) -> None:
    """Writes the result files and puts the verdict in `task`, which the caller then saves."""
    attempt, facts = task.attempt, tracker.facts
    path = folder.attempt(attempt.number)
    answer = Answer(tracker.last_said, None, denials, facts.verification, tracker.last_review)
    if facts.report is not None:
        answer.structured_output = facts.report.structured_output
        if facts.report.text is not None:
            answer.result = facts.report.text
    if task.place is Place.SNAPSHOT:
        from csa.worktrees.review_snapshot import remove_snapshot

        mark_located(answer.structured_output, folder.workdir(task))
        if task.subject is not None and task.schema in (PRESET, AGAIN):
            settle_findings(answer.structured_output, task.subject.earlier)
        remove_snapshot(folder.own_tree)
        remove_tree(folder.layers)
    elif attempt.environment.folders:
        _end_borrowing(folder, task)
    try:
        make_private_folder(path)
        save_answer(path, answer)
    except OSError as error:
        if error.errno not in FULL_DISK:
            raise
        facts.disk_full = True
    verdict = decide(facts)
    if verdict.reason is Reason.VERIFY_FAILED and task.place is Place.WORKTREE and answer.verify is not None:
        _name_missed_files(folder, task, answer.verify.output)
    attempt.status = verdict.status
    attempt.reason = verdict.reason
    attempt.error = verdict.error and clip(verdict.error, MAX_ERROR_LENGTH)
    attempt.exit_code = facts.exit_code
    attempt.launcher_lost = facts.launcher_lost
    attempt.finished_at = time.time()
    attempt.activity = None
    attempt.pending = []
    advice = facts.stop.hint if facts.stop else None
    attempt.hint = ending_hint(task, answer, load_provider(task.provider).login_hint, sandbox_hint, advice)


def _name_missed_files(folder: TaskFolder, task: Task, output: str) -> None:
    from csa.borrowing.folders import missed_files

    with suppress(GitError, OSError):
        if missed := missed_files(folder.root, folder.own_tree, output):
            task.attempt.warnings.append(
                f"--verify may need {some(missed)}, which git ignores and the worktree therefore lacks. "
                "If so, add that to .worktreeinclude and start a new task."
            )


def _end_borrowing(folder: TaskFolder, task: Task) -> None:
    from csa.borrowing.plan import put_layers_away

    if changed := put_layers_away(folder, task):
        task.attempt.warnings.append(
            f"The task changed its own layer of {some(changed)}. Its commands and --verify saw that, but `apply` "
            "leaves your dependencies as they are."
        )


def finish_lost(folder: TaskFolder, task: Task) -> None:
    """Ends an attempt whose launcher has died, from its saved logs. Call with the task's folder locked."""
    require_own_runs(folder.root)
    attempt = task.attempt
    path = folder.attempt(attempt.number)
    remove_tree(f"{path}/reserve")
    tracker = Tracker(task)
    facts = tracker.facts
    facts.launcher_lost = True
    facts.survivors = sweep(attempt.nonce, attempt.worker)
    if attempt.reason is not None:
        facts.stop = Fault(attempt.reason, attempt.error or "")
    for event in Replay(folder, task, attempt.number).events():
        tracker.add(event)
    from csa.sandbox.lifecycle import sweep as sweep_private_folders

    sweep_private_folders(attempt.nonce, folder.tree(task))
    for name in ("bin", "layer"):
        remove_tree(f"{path}/{name}")
    make_private_folder(path)
    ScopeCheck(folder, task, facts).recover()
    _resolve_pending(path)
    denials = list(_logged_denials(path))
    attempt.denials = max(attempt.denials, len(denials))
    conclude(folder, task, tracker, denials[:MAX_DENIALS_KEPT], None)
    save_task(folder, task)
    inbox.destroy(folder)
    if attempt.checked:
        discard_baseline(path)


def _resolve_pending(path: str) -> None:
    """Every request in the log gets its resolution, even when nobody was left to give one."""
    waiting = {}
    for entry in Tail(f"{path}/{PERMISSIONS_LOG}").entries():
        request = entry.get("request")
        if isinstance(request, dict):
            waiting[request.get("id")] = entry if entry.get("event") == "permission.requested" else None
    outcome = {"event": "permission.resolved", "behavior": "deny", "by": "stop", "message": UNANSWERED}
    for asked in filter(None, waiting.values()):
        with open(f"{path}/{PERMISSIONS_LOG}", "ab") as log:
            log.write(json_bytes({**asked, **outcome}))


def _logged_denials(path: str) -> Iterator[Denial]:
    for entry in Tail(f"{path}/{PERMISSIONS_LOG}").entries():
        if entry.get("behavior") == "deny":
            with suppress(MalformedRecord):
                request = PermissionRequest.from_json(entry.get("request"))
                yield Denial(
                    request.tool,
                    clip_all(request.raw, 300),
                    clip(str(entry.get("message")), 400),
                    by=str(entry.get("by")),
                )
