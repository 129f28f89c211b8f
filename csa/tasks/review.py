"""`review`: a review task whose subject, prompt and snapshot csa supplies."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from hashlib import sha256

from csa import prompts
from csa.changes.baseline import ScopeCheckError
from csa.changes.snapshot import Snapshot
from csa.errors import Refusal
from csa.git.run import refusing
from csa.launcher.forbidden import forbidden_test
from csa.launcher.job import brief_for
from csa.providers import load_provider
from csa.store.folders import make_runs_folder
from csa.store.layout import Location, TaskFolder, runs_folder
from csa.store.locks import FolderLock
from csa.store.records import request_of
from csa.system.files import CHUNK, remove_tree
from csa.system.text import count, first_line, some
from csa.tasks.admission import Launched, refusing_unwritable
from csa.tasks.apply_checks import current_work
from csa.tasks.choices import Choices
from csa.tasks.handover import continue_chain, findings_in
from csa.tasks.inputs import checked_prompt
from csa.tasks.options import call_options
from csa.tasks.reconcile import TaskState, require
from csa.tasks.start import admit, fresh_id, plan_task
from csa.types.findings import AGAIN, Finding
from csa.types.notes import note
from csa.types.task import Place, Subject, Task
from csa.worktrees.lifecycle import uncommitted_paths
from csa.worktrees.review_snapshot import DIFF_NAME, Target, capture_target
from csa.worktrees.work import stored_work


def start_review(location: Location, task_id: str | None, choices: Choices, focus: str, *, attached: bool) -> Launched:
    subject, tree, earlier = _choose_subject(location, choices)
    # A change is reviewed whole, from whichever folder the caller is in.
    location = Location(location.root, tree, tree)
    new = plan_task(location, fresh_id("review") if task_id is None else task_id, choices)
    task = new.task
    folder = TaskFolder(location.root, task.provider, task.task)
    context = [prompts.review_focus(focus)] if focus else []
    if subject.of is not None:
        reviewed = require(location.root, subject.of)
        context.append(prompts.review_request(request_of(reviewed.folder, reviewed.readable())))
    if earlier is not None:
        context += _about_earlier(subject, earlier)
        task.schema = AGAIN
    with _captured(folder, task, subject) as (target, scratch):
        task.subject = subject.copy(digest=_digest(scratch))
        task.title = first_line(focus or f"Review {target.description}")
        _warn_of_gaps(task, target, tree)
        diff_file = f"{scratch}/{DIFF_NAME}"
        prompt = prompts.review_prompt(
            target.description, context, target.summary, target.withheld, diff_file, folder.review
        )
        return admit(location, new, checked_prompt(prompt), attached=attached, review_folder=scratch)


def has_target_changed(folder: TaskFolder, review: Task) -> bool:
    """Whether what a review looked at is no longer what it would look at now."""
    if review.subject is None:
        return False
    try:
        with _captured(folder, review, review.subject) as (_, scratch):
            return _digest(scratch) != review.subject.digest
    except Refusal:
        return True


def _choose_subject(location: Location, choices: Choices) -> tuple[Subject, str, list[Finding] | None]:
    """The subject, the tree that it belongs to, and with `--again` the earlier review's findings."""
    call = call_options(choices.said)
    named = [name for name in ("base", "commit", "of", "again") if name in choices.said]
    if len(named) > 1 or (call.include_dirty and named not in ([], ["base"])):
        hint = "Give one of --base, --commit, --of and --again. Only --base takes --include-dirty."
        raise Refusal("bad_option", "A review has one subject.", hint)
    if call.dismiss and call.again is None:
        raise Refusal("bad_option", "--dismiss settles a finding of an earlier review.", "Name that with --again.")
    if call.again is not None:
        state = require(location.root, call.again)
        findings, earlier = findings_in(state), state.readable()
        if earlier.subject is None:
            hint = "Start a new `csa review`."
            raise Refusal("not_a_review", f"The task {call.again} does not record what it reviewed.", hint)
        return continue_chain(state, earlier.subject, call.dismiss), state.folder.source(earlier), findings
    if call.of is not None:
        state = require(location.root, call.of)
        return Subject(of=call.of), state.folder.source(state.readable()), None
    return Subject(call.base, call.commit, call.include_dirty), location.tree, None


def _about_earlier(subject: Subject, findings: list[Finding]) -> list[str]:
    """What the reviewer is told of the last review's findings, and of those that have been dismissed."""
    dismissed = {finding["id"]: finding for finding in subject.earlier if finding.get("dismissed")}
    paragraphs = []
    if unsettled := [finding for finding in findings if finding["id"] not in dismissed]:
        paragraphs.append(prompts.review_again({"verdict": "request-changes", "findings": unsettled}))
    if dismissed:
        paragraphs.append(prompts.review_dismissed(list(dismissed.values())))
    return paragraphs


@contextmanager
def _captured(folder: TaskFolder, review: Task, subject: Subject) -> Iterator[tuple[Target, str]]:
    """The subject as it is now, and the temporary folder that holds its diff."""
    # The snapshot may not exist, so paths are judged in the tree that it is made from.
    brief = brief_for(folder, review.copy(place=Place.SHARED), review.attempt.number)
    is_forbidden = forbidden_test(brief, load_provider(review.provider))
    tree, work = folder.source(review), None
    if subject.of is not None:
        tree, changes = _work_of(require(folder.root, subject.of))
        work = (f"the work of the task {subject.of}", changes)
    with ExitStack() as in_use:
        with refusing_unwritable(folder.root):
            make_runs_folder(folder.root)
            # `clean` removes the folders that stopped reviews have left, and knows them by their free lock.
            with FolderLock(runs_folder(folder.root)):
                scratch = tempfile.mkdtemp(prefix=".review-", dir=runs_folder(folder.root))
                in_use.enter_context(FolderLock(scratch))
        in_use.callback(remove_tree, scratch)
        target = capture_target(
            tree,
            scratch,
            base=subject.base,
            commit=subject.commit,
            include_dirty=subject.include_dirty,
            is_forbidden=is_forbidden,
            work=work,
        )
        yield target, scratch


def _work_of(state: TaskState) -> tuple[str, Snapshot]:
    """A task's changes, and the tree that holds them."""
    folder, task = state.folder, state.readable()
    if task.place is Place.SNAPSHOT:
        raise Refusal("empty_diff", f"The task {folder.id} is a review, and changed nothing.", "Use --again for that.")
    if not os.path.isdir(folder.tree(task)):
        hint = f"Apply it with `csa apply --task {folder.id}`, and review your own tree."
        raise Refusal("workdir_gone", f"The task's tree {folder.tree(task)} is gone.", hint)
    with refusing("review_failed", "collect the task's work", f"See `csa diff --task {folder.id}`.", ScopeCheckError):
        if task.place is Place.WORKTREE:
            return folder.own_tree, current_work(folder, task)
        return folder.tree(task), stored_work(folder, task)


def _digest(scratch: str) -> str:
    digest = sha256()
    with open(f"{scratch}/{DIFF_NAME}", "rb") as diff:
        while chunk := diff.read(CHUNK):
            digest.update(chunk)
    return digest.hexdigest()


def _warn_of_gaps(task: Task, target: Target, tree: str) -> None:
    if withheld := target.withheld:
        template = "The review leaves out {total} that the worker may not read ({paths})."
        paths = some(withheld, limit=prompts.MAX_WITHHELD_NAMED)
        task.attempt.warn(note("review_withheld", template, total=count(len(withheld), "changed file"), paths=paths))
    subject = task.subject or Subject()
    if subject.base and not subject.include_dirty and (left := uncommitted_paths(tree)):
        template = "The review leaves out your {total} ({paths}). --include-dirty adds them."
        total = count(len(left), "uncommitted change")
        task.attempt.warn(note("review_uncommitted", template, total=total, paths=some(left)))
