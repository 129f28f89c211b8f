"""The last step of an attempt, for its launcher and for whoever finds that the launcher has died."""

import time
from collections.abc import Iterator
from contextlib import suppress

from csa.changes.baseline import ScopeCheckError, discard_baseline
from csa.git.run import require_own_runs
from csa.hints import ending_hints
from csa.launcher.descendants import sweep
from csa.launcher.gate import MAX_DENIALS_KEPT, UNANSWERED
from csa.launcher.notices import promise_notices
from csa.launcher.progress import Tracker
from csa.launcher.replay import Replay
from csa.launcher.scope_check import ScopeCheck
from csa.launcher.supervisor import CALLED_OFF
from csa.providers import load_provider
from csa.store import inbox
from csa.store.homes import unlink_tree
from csa.store.layout import PERMISSIONS_LOG, TaskFolder
from csa.store.logs import Tail
from csa.store.records import save_answer, save_task
from csa.system.files import FULL_DISK, json_bytes, make_private_folder, read_json, remove_tree, write_atomically
from csa.system.text import clip, clip_all
from csa.types.events import Fault
from csa.types.findings import AGAIN, PRESET, mark_located, settle_findings
from csa.types.notes import note, text_of
from csa.types.permission import PermissionRequest
from csa.types.record import MalformedRecord
from csa.types.task import Answer, Denial, Place, Task
from csa.verdict import Facts, decide

TYPE_CHECKING = False
if TYPE_CHECKING:
    from csa.launcher.keeper import WorkKeeper

MAX_ERROR_LENGTH = 1200
# In an attempt's folder while its work is landing: the facts on which that work passed.
VERIFIED = "verified.json"


def conclude(folder: TaskFolder, task: Task, tracker: Tracker, denials: list[Denial]) -> None:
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
        unlink_tree(folder)
        remove_tree(folder.layers)
    try:
        make_private_folder(path)
        save_answer(path, answer)
        promise_notices(path, attempt)
    except OSError as error:
        if error.errno not in FULL_DISK:
            raise
        facts.disk_full = True
    verdict = decide(facts)
    attempt.status = verdict.status
    attempt.reason = verdict.reason
    attempt.error = verdict.error and clip(verdict.error, MAX_ERROR_LENGTH)
    attempt.exit_code = facts.exit_code
    attempt.launcher_lost = facts.launcher_lost
    attempt.finished_at = time.time()
    attempt.activity = None
    attempt.pending = []
    advice = facts.stop.hint if facts.stop else None
    attempt.hint_notes = ending_hints(task, answer, load_provider(task.provider).login_hint, advice)
    attempt.hint = text_of(attempt.hint_notes)


def save_verified(attempt_folder: str, facts: Facts) -> None:
    write_atomically(f"{attempt_folder}/{VERIFIED}", json_bytes(facts.to_json()), durable=False)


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
    from csa.launcher.salvage import recover_sandbox

    recover_sandbox(folder, task)
    remove_tree(f"{path}/bin")
    make_private_folder(path)
    _recover_tree(folder, task, tracker)
    _resolve_pending(path)
    denials = list(_logged_denials(path))
    attempt.denials = max(attempt.denials, len(denials))
    conclude(folder, task, tracker, denials[:MAX_DENIALS_KEPT])
    save_task(folder, task)
    inbox.destroy(folder)
    if attempt.checked:
        discard_baseline(path)


def _recover_tree(folder: TaskFolder, task: Task, tracker: Tracker) -> None:
    """Runs the scope check, and puts back any work that was held."""
    facts = tracker.facts
    scope_check = ScopeCheck(folder, task, facts)
    scope_check.recover()
    if task.place is Place.SHARED:
        return
    from csa.borrowing.view import scratch_folder

    remove_tree(scratch_folder(folder.own_tree))
    if task.place is not Place.WORKTREE or not task.tree_ready:
        return
    keeper = _fix_work(folder, task)
    if keeper is not None:
        facts.has_work, facts.conflicts = bool(keeper.work.files), keeper.still_marked()
    if task.attempt.landing is not None and _take_up_verdict(folder, task, tracker):
        scope_check.keep_only_git_changes()
        if keeper is not None and task.attempt.landing.moved:
            with suppress(ScopeCheckError, OSError):
                scope_check.record(keeper.work)


def _take_up_verdict(folder: TaskFolder, task: Task, tracker: Tracker) -> bool:
    """For work that was landing: goes back to the facts on which it had passed, if they can be read."""
    facts = tracker.facts
    try:
        verified = Facts.from_json(read_json(f"{folder.attempt(task.attempt.number)}/{VERIFIED}"))
    except MalformedRecord:
        return False
    stop = facts.stop if facts.stop and facts.stop.reason in CALLED_OFF else None
    vars(facts).update(vars(verified), stop=stop, launcher_lost=True, survivors=facts.survivors)
    tracker.last_review = verified.review
    if not task.applied:
        task.attempt.warn(note("not_applied", "The work was not applied. Its launcher was lost as it landed."))
    return True


def _fix_work(folder: TaskFolder, task: Task) -> "WorkKeeper | None":
    from csa.launcher.keeper import WorkKeeper
    from csa.worktrees.work import load_origin

    try:
        keeper = WorkKeeper(folder, task, load_origin(folder))
        keeper.recover()
    except (ScopeCheckError, OSError):
        # A checkpoint stays the task's work, and the next attempt tries again.
        return None
    return keeper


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
