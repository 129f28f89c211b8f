"""From the facts about an attempt to its status. This is the only place that says `complete`."""

import signal

from csa.system.text import clip, count, last_lines, some
from csa.types.events import Fault, Report
from csa.types.findings import findings_of, is_approval, serious_findings, verdict_of
from csa.types.record import Record
from csa.types.status import Reason, Status
from csa.types.task import Verification

STATUS_OF = {
    Reason.DEADLINE: Status.TIMEOUT,
    Reason.STALLED: Status.TIMEOUT,
    Reason.CANCELLED: Status.CANCELLED,
    Reason.LAUNCHER_LOST: Status.INTERRUPTED,
    Reason.LAUNCHER_SIGNALLED: Status.INTERRUPTED,
    Reason.WORKER_DIED: Status.INTERRUPTED,
}
DISK_FULL = Fault(Reason.DISK_FULL, "The disk is full, so the run's files are incomplete.")
_DEADLY = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)


class Facts(Record):
    """All that the verdict rests on."""

    # Why csa ended the attempt.
    stop: Fault | None = None
    # False for an attempt that only checks the tree as it is.
    has_worker: bool = True
    report: Report | None = None
    launcher_lost: bool = False
    # Whether the worker finished its handshake.
    ready: bool = False
    exit_code: int | None = None
    # Whether csa signalled a worker that hung after its result.
    dismissed: bool = False
    stderr: str = ""
    # The processes that could not be stopped.
    survivors: list[int] = []
    wants_schema: bool = False
    # Why some of the changes are not known.
    unexamined: Fault | None = None
    out_of_scope: list[str] = []
    # Explains those of `out_of_scope` that are not files of the tree, and that no diff can show.
    git_changes: dict[str, str] = {}
    wants_verify: bool = False
    # How many verify commands have to pass, and those that have run in this round, in order.
    wants_checks: int = 1
    checks: list[Verification] = []
    # The paths of the work that a verify command removed or took back.
    verify_changed_work: list[str] = []
    # With --prove, why the pass proves nothing.
    unproven: str | None = None
    # Whether the rounds stopped early, because one changed nothing.
    stuck: bool = False
    disk_full: bool = False
    # Whether the worker has to say that it is done, and to have changed something; and whether it has.
    delegated: bool = False
    has_work: bool = True
    # The files that still have conflict markers, after the task has caught up with the user's tree.
    conflicts: list[str] = []
    wants_review: bool = False
    # The structured output of a review of the work as it is now.
    review: object = None
    # The last message that the adapter could not read.
    misread: str | None = None
    # Why the sandbox could not be set up for a command, if no other command has succeeded.
    never_confined: str | None = None

    @property
    def verification(self) -> Verification | None:
        """The first check that failed, or else the last."""
        for check in self.checks:
            if not check.ok:
                return check
        return self.checks[-1] if self.checks else None

    def forget_checks(self) -> None:
        """For a new round, in which the work may change."""
        self.checks, self.verify_changed_work = [], []
        self.unproven = self.review = None


class Verdict(Record):
    """How an attempt ended."""

    status: Status
    reason: Reason | None = None
    error: str | None = None


def decide(facts: Facts) -> Verdict:
    faults = _faults(facts)
    causes = [fault.error for fault in faults]
    if faults and facts.misread:
        causes.append(facts.misread)
    if faults and facts.stuck:
        causes.insert(0, "The last round changed nothing, so no more were tried.")
    if facts.out_of_scope:
        causes.insert(0, _violations(facts))
    error = " ".join(dict.fromkeys(causes)) or None
    reason = faults[0].reason if faults else None
    if facts.out_of_scope and facts.launcher_lost:
        return Verdict(Status.INTERRUPTED, Reason.LAUNCHER_LOST, error)
    if facts.out_of_scope:
        return Verdict(Status.SCOPE_VIOLATION, reason, error)
    if reason is not None:
        return Verdict(STATUS_OF.get(reason, Status.FAILED), reason, error)
    return Verdict(Status.COMPLETE)


def is_ready_for_verify(facts: Facts) -> bool:
    return facts.wants_verify and _is_complete(facts.copy(wants_verify=False, wants_review=False))


def is_ready_for_review(facts: Facts) -> bool:
    return facts.wants_review and _is_complete(facts.copy(wants_review=False))


def _is_complete(facts: Facts) -> bool:
    return decide(facts).status is Status.COMPLETE


def _faults(facts: Facts) -> list[Fault]:
    """All that went wrong, apart from violations. The first gives the reason."""
    faults = []
    if fault := _worker_fault(facts):
        faults.append(fault)
    if facts.disk_full:
        faults.append(DISK_FULL)
    if facts.survivors:
        faults.append(
            Fault(Reason.WORKER_ERROR, f"The worker's processes {facts.survivors[:10]} could not be stopped.")
        )
    if facts.unexamined is not None:
        faults.append(facts.unexamined)
    if not faults and not facts.out_of_scope:
        shortfall = _outcome_fault(facts) or _verify_fault(facts) or _proof_fault(facts) or _review_fault(facts)
        if shortfall is not None:
            faults.append(shortfall)
    if facts.launcher_lost and faults:
        faults.insert(0, Fault(Reason.LAUNCHER_LOST, "The launcher was killed, or the machine went down."))
    return faults


def _violations(facts: Facts) -> str:
    named = []
    for path in facts.out_of_scope:
        if path in facts.git_changes:
            named.append(f"{path} ({facts.git_changes[path]})")
        else:
            named.append(path)
    return f"{count(len(named), 'change')} out of scope: {some(named)}."


def _worker_fault(facts: Facts) -> Fault | None:
    report = facts.report
    if facts.stop is not None:
        return facts.stop
    if not facts.has_worker:
        return None
    if report is None and facts.disk_full:
        return DISK_FULL
    if report is None:
        return _silent_ending(facts)
    if report.reason is not None:
        return Fault(report.reason, report.error or "The worker reported an error.")
    if facts.exit_code != 0 and not facts.dismissed and not facts.launcher_lost:
        return Fault(Reason.WORKER_ERROR, f"The worker reported success, but {_exit(facts)}")
    if facts.never_confined:
        return Fault(Reason.SPAWN_FAILED, f"None of the worker's commands could run. {facts.never_confined}")
    if facts.wants_schema and report.structured_output is None:
        return Fault(Reason.NO_STRUCTURED_OUTPUT, "The worker gave no structured output; `result` has what it said.")
    return None


def _silent_ending(facts: Facts) -> Fault:
    code = facts.exit_code
    if code is None:
        return Fault(Reason.NO_RESULT, "The worker had given no result.")
    if code < 0 or code - 128 in _DEADLY:
        reason = Reason.WORKER_DIED
    elif code == 0:
        reason = Reason.NO_RESULT
    elif facts.ready:
        reason = Reason.WORKER_ERROR
    else:
        reason = Reason.SPAWN_FAILED
    return Fault(reason, f"The worker gave no result, and {_exit(facts)}")


def _exit(facts: Facts) -> str:
    code = facts.exit_code or 0
    how = f"exited with code {code}."
    if code < 0:
        how = f"was killed by signal {-code}."
    if stderr := facts.stderr.strip():
        how += f" Its stderr ends: {stderr[-600:]}"
    return how


def _outcome_fault(facts: Facts) -> Fault | None:
    if facts.conflicts:
        return Fault(Reason.NOT_DONE, f"Conflict markers remain in {some(facts.conflicts)}.")
    if not facts.delegated:
        return None
    output = facts.report.structured_output if facts.report else None
    if isinstance(output, dict) and output.get("outcome") in ("partial", "blocked"):
        summary = clip(str(output.get("summary") or ""), 400)
        return Fault(Reason.NOT_DONE, f"The worker's outcome is {output['outcome']}. {summary}".strip())
    if not facts.has_work:
        return Fault(Reason.NO_CHANGES, "The worker said that it was done, but changed nothing.")
    return None


def _review_fault(facts: Facts) -> Fault | None:
    if not facts.wants_review or is_approval(facts.review):
        return None
    if verdict_of(facts.review) is None:
        return Fault(Reason.REVIEW_REJECTED, "The review did not finish.")
    titles = [str(finding.get("title")) for finding in serious_findings(facts.review) or findings_of(facts.review)]
    error = f"The reviewer's verdict is {verdict_of(facts.review)}"
    if titles:
        error += f", with these findings: {some(titles)}"
    return Fault(Reason.REVIEW_REJECTED, f"{error}.")


def _verify_fault(facts: Facts) -> Fault | None:
    if not facts.wants_verify:
        return None
    if facts.verify_changed_work:
        error = f"--verify removed or took back the work in {some(facts.verify_changed_work)}, which csa has restored."
        return Fault(Reason.VERIFY_CHANGED_WORK, error)
    check = facts.verification
    if check is not None and not check.ok:
        name = "--verify"
        if facts.wants_checks > 1:
            name += f" `{clip(check.command, 120)}`"
        return Fault(Reason.VERIFY_FAILED, f"{name} {_how_it_failed(check)}. {last_lines(check.output, 400)}".strip())
    if check is None or len(facts.checks) < facts.wants_checks:
        return Fault(Reason.VERIFY_FAILED, "--verify did not finish.")
    return None


def _how_it_failed(check: Verification) -> str:
    if check.stopped is not None or check.exit_code == 0:
        return "was stopped"
    return f"exited with code {check.exit_code}"


def _proof_fault(facts: Facts) -> Fault | None:
    if facts.wants_verify and facts.unproven is not None:
        return Fault(Reason.UNPROVEN, f"--verify passed, but that does not prove the change. {facts.unproven}")
    return None
