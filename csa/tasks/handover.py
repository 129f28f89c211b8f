"""A review's findings, found again by their ids: to hand them to a worker, or to the next review."""

from contextlib import suppress

from csa import prompts
from csa.errors import Refusal
from csa.store.layout import Location, find_task
from csa.store.records import load_answer
from csa.system.text import clip, one_line, some
from csa.tasks.inputs import checked_prompt
from csa.tasks.listing import TaskListing
from csa.tasks.merged import is_applied
from csa.tasks.reconcile import TaskState, require
from csa.types.findings import Finding, findings_of, number_findings, remember_findings, verdict_of
from csa.types.notes import call, note
from csa.types.options import CallOptions
from csa.types.task import Place, Subject, Task

MAX_FINDINGS_NAMED = 12


def with_findings(root: str, options: CallOptions, prompt: str) -> str:
    """The prompt, after the findings that `--from` and `--only` hand over."""
    name = options.from_review
    if name is None:
        if options.only:
            raise Refusal("bad_option", "--only picks among a review's findings.", "Name the review with --from.")
        return checked_prompt(prompt)
    findings = findings_in(require(root, name))
    if not findings:
        raise Refusal("no_findings", f"The review {name} has no findings.", "There is nothing to hand over.")
    if options.only:
        _require_findings(name, findings, options.only)
        findings = [finding for finding in findings if str(finding["id"]) in options.only]
    return checked_prompt(f"{prompts.findings_to_fix(findings)}\n\n{prompt}".strip())


def findings_in(state: TaskState) -> list[Finding]:
    """Those of the latest review that a task gave or was given, worst first."""
    name = state.folder.id
    if state.active:
        raise Refusal("task_running", f"The task {name} is still running.", f"`csa result --task {name} --wait 540`.")
    for attempt in reversed(state.readable().attempts):
        answer = load_answer(state.folder.attempt(attempt.number))
        if answer is None:
            continue
        for output in (answer.structured_output, answer.review):
            if verdict_of(output):
                number_findings(output)
                return findings_of(output)
    raise Refusal("not_a_review", f"The task {name} has no review in its result.", "Name a review; see `csa list`.")


def continue_chain(state: TaskState, subject: Subject, dismiss: list[str]) -> Subject:
    """The subject of `review --again`, with all that its chain has found and dismissed, and `dismiss` too."""
    chain = subject.chain or state.readable().attempts[0].nonce
    earlier = subject.earlier
    # The review that is named need not be the last of its chain.
    for other in TaskListing(state.folder.root).everything():
        if other.task is not None and other.task.subject is not None and other.task.subject.chain == chain:
            earlier = other.task.subject.earlier
            with suppress(Refusal):
                earlier = remember_findings(earlier, findings_in(other))
    earlier = remember_findings(earlier, findings_in(state))
    _require_findings(state.folder.id, earlier, dismiss)
    for finding in earlier:
        if str(finding["id"]) in dismiss:
            finding["dismissed"] = True
    return subject.copy(chain=chain, earlier=earlier)


def _require_findings(review_id: str, findings: list[Finding], wanted: list[str]) -> None:
    """Refuses an id that none of the findings has."""
    titles = {str(finding["id"]): one_line(clip(str(finding.get("title")), 50)) for finding in findings}
    if unknown := [name for name in wanted if name not in titles]:
        listed = some([f"{name} ({title})" for name, title in titles.items()], limit=MAX_FINDINGS_NAMED)
        message = f"The review {review_id} has no finding {some(unknown)}."
        raise Refusal("no_such_finding", message, f"It has {listed or 'none'}.")


def warn_of_missing_work(location: Location, new: Task, review_id: str) -> None:
    """For `delegate --from`, when the findings are about work that the new task's tree will not have."""
    subject = require(location.root, review_id).readable().subject
    reviewed_id = subject.of if subject else review_id
    if reviewed_id is None or find_task(location.root, reviewed_id) is None:
        return
    state = require(location.root, reviewed_id)
    reviewed = state.readable()
    if reviewed.place is Place.WORKTREE and not is_applied(state) and state.folder.own_tree != location.tree:
        template = (
            "The findings are about the work of {task}, which is not applied, so this task lacks it. "
            "To mend that work, run {0}."
        )
        mend = call("resume", "--task", reviewed_id, "--from", review_id)
        new.attempt.warn(note("lacks_reviewed_work", template, mend, task=reviewed_id))
