"""Running the verify commands on other snapshots, to learn what their result on the work proves.

`csa.evidence` says which snapshots. Nothing here changes a status, though with --prove it gives the verdict a fact.
"""

import os
import time
from collections.abc import Callable
from functools import partial

from csa import prompts
from csa.changes.snapshot import Snapshot
from csa.evidence.builds import build_in_the_way, ignored_files
from csa.evidence.output import ran_no_test
from csa.evidence.roles import Roles
from csa.evidence.trees import Parts, Question
from csa.git.run import GitError
from csa.launcher.command import OUTPUT_KEPT
from csa.launcher.context import LaunchContext
from csa.store.records import load_answer
from csa.system.files import read_regular
from csa.system.text import clip, some
from csa.types.notes import Note, call, note
from csa.types.record import Record
from csa.types.status import Reason
from csa.types.task import Evidence, Phase, Verification

# Runs the verify commands on the origin with a snapshot on top, under a name and a limit in seconds.
Trial = Callable[[Snapshot, str, float], Verification | None]

# After a slower verify, there are trials only if they were asked for.
QUICK_SECONDS = 120
# A trial gets this many times as long as verify took, and some seconds more: without the change, a test may hang.
LIMIT_FACTOR = 4
EXTRA_SECONDS = 30
EXTRA_SECONDS_IF_ASKED = 300
MAX_SCRIPT_BYTES = 1 << 18
MAX_PATHS_KEPT = 200


class _Finding(Record):
    """`passed` or `failed` with the run that gave it, or else why it is not known."""

    result: str | None = None
    run: Verification | None = None
    doubt: str = ""


class _Verified(Record):
    """What verify has just given on the work."""

    work: Snapshot
    result: str
    began_at: float
    seconds: float
    # The task's ignored files, once they have been listed.
    ignored: list[tuple[str, bool]] | None = None


class Witness:
    """An attempt's evidence, and the warnings about what its verify commands show."""

    def __init__(self, context: LaunchContext, trial: Trial, seconds_left: Callable[[], float]) -> None:
        self._context = context
        self._attempt = context.task.attempt
        self._trial = trial
        self._seconds_left = seconds_left
        self._is_asked = self._attempt.prove or self._attempt.gathers_evidence is True
        self._is_wanted = self._is_asked or (context.task.delegated and self._attempt.gathers_evidence is None)
        # What each snapshot gave, by its digest, so that none is tried twice.
        self._runs: dict[str, Verification | None] = {}
        self._at_start: _Finding | None = None
        # Each command that has failed, with the digest of the work that it failed on.
        self._failures = self._failures_of_last_attempt()
        self._warned: set[str] = set()

    def forget_work(self) -> None:
        """Takes back all that was said of the work, which is about to change."""
        for code in self._warned:
            self._attempt.withdraw_warning(code)
        self._warned.clear()
        if self._attempt.evidence is not None:
            self._attempt.evidence = Evidence(self._attempt.evidence.at_start)

    def forget_origin(self) -> None:
        """The task has a new origin, on which the same work is another tree."""
        self._runs.clear()
        self._failures.clear()
        self._at_start = None

    def after_failure(self, work: Snapshot, checks: list[Verification], seconds: float) -> str | None:
        """What to add to the worker's feedback."""
        verified = _Verified(work, "failed", time.time() - seconds, seconds)
        self.forget_work()
        self._failures.add((checks[-1].command, work.digest))
        if not self._is_wanted:
            return None
        parts, evidence = self._begin_evidence(work)
        if self._at_start is None:
            self._at_start = self._ask("at_start", parts.at_start(), verified)
        evidence.at_start, run = self._at_start.result, self._at_start.run
        if run is None:
            return None
        if run.ok:
            return prompts.PASSED_AT_START
        text = "`{command}` failed before the task began too, so the failure may not be the task's. See {log}."
        log = f"{self._context.run_files.path}/evidence-at_start.log"
        self._warn(note("failed_at_start", text, command=clip(run.command, 120), log=log))
        return prompts.failed_at_start(run)

    def after_pass(self, work: Snapshot, checks: list[Verification], seconds: float) -> str | None:
        """With --prove, why the work is unproven."""
        verified = _Verified(work, "passed", time.time() - seconds, seconds)
        self.forget_work()
        for check in checks:
            self._warn_of_check(check, work)
        if not self._is_wanted:
            return None
        parts, evidence = self._begin_evidence(work)
        without_change = self._ask("without_change", parts.without_change(), verified)
        evidence.without_change = without_change.result
        old_tests = self._ask("old_tests", parts.old_tests(), verified)
        if old_tests.run is not None and not _ran_no_test(old_tests.run):
            evidence.old_tests = old_tests.result
        if evidence.old_tests == "failed":
            text = "--verify fails once the changes to {paths} are taken out. See whether they are intended: {0}."
            diff = call("diff", "--task", self._context.task.task)
            self._warn(note("old_tests_failed", text, diff, paths=some(evidence.put_back)))
        if not self._attempt.prove or without_change.result == "failed":
            return None
        if without_change.result == "passed":
            return "It also passes without the change to the source."
        return f"It cannot be shown to fail without the change. {without_change.doubt}"

    def _begin_evidence(self, work: Snapshot) -> tuple[Parts, Evidence]:
        attempt = self._attempt
        roles = Roles(attempt.verify_commands, attempt.tests, partial(self._read, work), partial(self._files_in, work))
        parts = Parts(work, roles)
        evidence = attempt.evidence = attempt.evidence or Evidence()
        evidence.tests_changed = parts.tests_changed[:MAX_PATHS_KEPT]
        evidence.new_tests = parts.new_tests[:MAX_PATHS_KEPT]
        evidence.put_back = parts.put_back[:MAX_PATHS_KEPT]
        return parts, evidence

    def _ask(self, name: str, question: Question, verified: _Verified) -> _Finding:
        snapshot = question.snapshot
        if snapshot is None or not self._may_try(verified.seconds):
            return _Finding(doubt=question.doubt)
        if snapshot.digest not in self._runs:
            self._context.enter(Phase.EVIDENCE)
            self._runs[snapshot.digest] = self._trial(snapshot, name, self._limit(verified.seconds))
        run = self._runs[snapshot.digest]
        if run is None:
            return _Finding(doubt="That run could not be made, or ran out of time.")
        result = "passed" if run.ok else "failed"
        if result == question.misleading:
            return _Finding(doubt=question.doubt)
        if result == verified.result and (doubt := self._doubt_of_builds(snapshot, verified)):
            return _Finding(doubt=doubt)
        return _Finding(result, run)

    def _may_try(self, seconds: float) -> bool:
        attempt = self._attempt
        leaves_no_trace = attempt.sandbox and not attempt.has_opening
        return self._is_asked or (leaves_no_trace and seconds < QUICK_SECONDS)

    def _limit(self, seconds: float) -> float:
        extra = EXTRA_SECONDS_IF_ASKED if self._is_asked else EXTRA_SECONDS
        # The rest of the attempt needs time too.
        return min(LIMIT_FACTOR * seconds + extra, self._seconds_left() / 3)

    def _doubt_of_builds(self, snapshot: Snapshot, verified: _Verified) -> str | None:
        tree = self._context.tree
        try:
            if verified.ignored is None:
                verified.ignored = list(ignored_files(tree))
            path = build_in_the_way(tree, verified.ignored, snapshot.since(verified.work), verified.began_at)
        except (GitError, OSError, RecursionError):
            return "The task's builds could not be examined."
        return path and f"The task built {path}, and verify may use that in place of the source."

    def _read(self, work: Snapshot, path: str) -> str:
        texts: list[bytes] = []
        for place in {os.path.normpath(f"{self._context.task.subdir}/{path}"), path}:
            if change := work.get(place):
                texts += (work.content(change.before) or b"", work.content(change.after) or b"")
            elif not place.startswith(("/", "..")):
                texts.append(read_regular(f"{self._context.tree}/{place}", MAX_SCRIPT_BYTES, follow=False))
        return b"\n".join(text[:MAX_SCRIPT_BYTES] for text in texts).decode(errors="replace")

    def _files_in(self, work: Snapshot, folder: str) -> list[str]:
        paths = [path for path in work.paths if path.startswith(f"{folder}/")]
        tree = self._context.tree
        for parent, _, names in os.walk(f"{tree}/{folder}"):
            paths += [os.path.relpath(f"{parent}/{name}", tree) for name in names]
        return paths

    def _warn_of_check(self, check: Verification, work: Snapshot) -> None:
        command = clip(check.command, 120)
        for warning in check.overlooked:
            self._warn(warning)
        if _ran_no_test(check):
            self._warn(note("no_test_ran", "`{command}` passed, but says that it ran no test.", command=command))
        if (check.command, work.digest) in self._failures:
            text = "`{command}` failed and then passed on the same files, so it looks flaky."
            self._warn(note("flaky", text, command=command))

    def _warn(self, warning: Note) -> None:
        self._warned.add(warning.code)
        self._attempt.warn(warning)

    def _failures_of_last_attempt(self) -> set[tuple[str, str | None]]:
        """None counts if this attempt gives the command more to work with."""
        attempts = self._context.task.attempts
        if len(attempts) < 2 or self._attempt.catches_up:
            return set()
        last = attempts[-2]
        conditions = ("sandbox", "allow_network", "allow_write", "allow_port", "allow_domain", "setup", "borrowing")
        if any(getattr(last, name) != getattr(self._attempt, name) for name in conditions):
            return set()
        answer = load_answer(self._context.folder.attempt(last.number))
        if answer is None or answer.verify is None or answer.verify.ok or last.reason is not Reason.VERIFY_FAILED:
            return set()
        return {(answer.verify.command, answer.verify.work)}


def _ran_no_test(run: Verification) -> bool:
    return ran_no_test(run.output, is_whole=len(run.output.encode()) < OUTPUT_KEPT)
