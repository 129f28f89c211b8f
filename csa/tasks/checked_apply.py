"""`apply` with --verify, --commit or --branch: the verify commands and the user's hooks have their say first."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress

from csa.changes.baseline import examining, take_baseline
from csa.changes.compare import Comparison
from csa.changes.snapshot import Snapshot
from csa.errors import Refusal
from csa.store.layout import Location, runs_folder
from csa.store.locks import FolderLock
from csa.store.records import load_answer
from csa.system.temporary import temporary_folder
from csa.system.text import encodable, harmless, last_lines
from csa.tasks.applying import Applying, TreeMoved
from csa.tasks.reconcile import TaskState, require
from csa.tasks.recovery import recover_apply
from csa.tasks.verify import verify_tree
from csa.types.notes import note
from csa.types.task import Answer
from csa.worktrees.commit import Commit
from csa.worktrees.moves import operation_under_way
from csa.worktrees.unsaved import note_branch

MAX_TRIES = 3
_OUTPUT_CHARACTERS = 2000


class CheckedApply:
    def __init__(
        self, applying: Applying, *, verify: bool, commit: bool, message: str | None, branch: str | None
    ) -> None:
        self._applying = applying
        self._outcome = applying.outcome
        self._source = applying.source
        self._verifies = verify
        self._commits = commit
        self._message = message
        self._branch = branch

    def run(self) -> None:
        if self._verifies:
            self._check_verifiable()
        # Those that take long take turns, or each would move the tree under the others.
        with FolderLock(self._source):
            for _ in range(MAX_TRIES):
                with suppress(TreeMoved):
                    self._try()
                    return
        message = f"Your tree changed while the result was being checked, {MAX_TRIES} times running."
        raise Refusal("tree_busy", message, "Nothing was changed. Retry once nothing else is writing there.")

    def _check_verifiable(self) -> None:
        lacking = [state for state in self._applying.states if state.readable().attempt.verify is None]
        if len(lacking) == len(self._applying.states):
            hint = f"Give it one with `csa verify --task {lacking[0].folder.id} --verify CMD`, or leave out --verify."
            raise Refusal("bad_option", f"The task {lacking[0].folder.id} has no verify command to run.", hint)
        for state in lacking:
            self._applying.warn_of(state, [note("no_verify", "It has no verify command of its own.")])

    def _try(self) -> None:
        with self._locked():
            self._outcome.warn(*recover_apply(self._applying.root, locked=True))
        commit = self._make_commit() if self._commits else None
        with ExitStack() as stack:
            is_unmoved = None
            if self._verifies:
                is_unmoved = stack.enter_context(_watching(self._source))
                _verify_merged(self._applying.states, self._result(commit))
            with self._locked():
                if commit is None:
                    self._applying.change_tree(is_unmoved, is_verified=self._verifies)
                elif self._branch is None:
                    self._commit_in_tree(commit, is_unmoved)
                else:
                    self._make_branch(commit, is_unmoved)
        if commit is not None:
            self._finish(commit)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Holds the lock of the runs folder, with the tasks still as they were read."""
        root = self._applying.root
        with FolderLock(runs_folder(root)):
            for state in self._applying.states:
                now = require(root, state.folder.id)
                if now.active or now.readable().attempt.nonce != state.readable().attempt.nonce:
                    hint = f"Nothing was changed. Retry after `csa status --task {state.folder.id} --wait 540`."
                    raise Refusal("task_running", f"The task {state.folder.id} has been resumed meanwhile.", hint)
                state.task = now.task
            yield

    def _make_commit(self) -> Commit:
        self._check_git_idle()
        commit = Commit(self._source, self._branch)
        commit.make(self._applying.works, self._message or _message_of(self._applying.states))
        if commit.id is None and self._branch is not None:
            message = "The commit would be empty: your branch has all of the work already."
            raise Refusal("empty_diff", message, "No branch was made. `git branch NAME` makes one where you are.")
        self._applying.rewrites = commit.rewrites
        return commit

    def _check_git_idle(self) -> None:
        if self._branch is None and (operation := operation_under_way(self._source)):
            hint = "Nothing was changed. Finish or abort that first, or use --branch NAME."
            raise Refusal("git_busy", f"Your tree is in the middle of a {operation}.", hint)

    def _result(self, commit: Commit | None) -> Snapshot:
        """What is to be verified, as changes to the user's tree."""
        if commit is not None and self._branch is not None:
            return commit.over_tree()
        with self._locked():
            return self._applying.preview()

    def _commit_in_tree(self, commit: Commit, is_unmoved: Callable[[], bool] | None) -> None:
        self._check_git_idle()
        if not commit.is_on_head():
            raise TreeMoved
        self._applying.change_tree(is_unmoved, commit.move_of_head(), is_verified=self._verifies)

    def _make_branch(self, commit: Commit, is_unmoved: Callable[[], bool] | None) -> None:
        if is_unmoved is not None and not is_unmoved():
            raise TreeMoved
        for folder, work in self._applying.works.items():
            note_branch(folder, work, commit.id or "")
        commit.make_branch()
        self._outcome.branch = self._branch
        self._outcome.verified = self._verifies and all(
            state.readable().attempt.verify for state in self._applying.states
        )

    def _finish(self, commit: Commit) -> None:
        self._outcome.commit = commit.id
        if commit.id is None:
            self._outcome.warn(note("nothing_to_commit", "No commit was made: your branch has all of the work."))
        elif self._branch is None:
            commit.finish()
        self._outcome.warn(*commit.warnings)


def _message_of(states: Sequence[TaskState]) -> str:
    """The titles, and what each worker said of its work."""
    titles = [state.readable().title or f"Apply {state.folder.id}" for state in states]
    paragraphs = ["; ".join(titles)]
    for state in states:
        answer = load_answer(state.attempt_folder) or Answer()
        if isinstance(answer.structured_output, dict):
            paragraphs.append(str(answer.structured_output.get("summary", "")))
        else:
            paragraphs.append(answer.result or "")
    return encodable(harmless("\n\n".join(paragraphs)))


@contextmanager
def _watching(tree: str) -> Iterator[Callable[[], bool]]:
    """Gives a test of whether the tree is still as it was when the block began."""
    with temporary_folder() as folder, closing(take_baseline(tree, folder)) as baseline:

        def is_unmoved() -> bool:
            with examining("examine your tree"):
                return not Comparison(baseline, ()).changes.files

        yield is_unmoved


def _verify_merged(states: Sequence[TaskState], merged: Snapshot) -> None:
    """Refuses unless each task's verify passes with `merged` on top of the user's tree. A shared one runs once."""
    passed = []
    for state in states:
        folder, task = state.folder, state.readable()
        check = (task.attempt.verify_commands, task.attempt.setup, task.subdir)
        if task.attempt.verify is None or check in passed:
            continue
        location = Location(folder.root, folder.source(task), folder.callers_folder(task))
        verification = verify_tree(location, task.attempt, merged, task.provider)
        if not verification.ok:
            headline = f"The verify command of {task.task} fails on the merged result: {verification.command}"
            lines = [headline, last_lines(verification.output, _OUTPUT_CHARACTERS), verification.hint]
            hint = _how_to_mend([state.folder.id for state in states])
            raise Refusal("verify_failed", "\n".join(filter(None, lines)), hint)
        passed.append(check)


def _how_to_mend(task_ids: list[str]) -> str:
    if len(task_ids) == 1:
        return f"Nothing was changed. `csa resume --task {task_ids[0]} --update` has its worker mend that in your tree."
    return (
        f"Nothing was changed. Take them one at a time, from `csa apply --task {task_ids[0]} --verify` on, "
        "to find the one that has to catch up."
    )
