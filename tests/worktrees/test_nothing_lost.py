"""Whatever a worker and a user do, and in whatever order, `apply` and `clean` lose none of it.

Every write has a content of its own, so the model only has to remember the last one for each file.
"""

import itertools
import os
import signal
import tempfile
from pathlib import Path

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from csa.errors import Refusal
from csa.tasks.clean import clean
from csa.tasks.recovery import roll_back_apply
from tests.support.attempts import Task, contents, sh
from tests.support.repos import git, make_repo, write

TRACKED = {"a": b"a\n", "src/b": b"b\n"}
UNTRACKED = ["new", "src/deep/new"]
IGNORED = ["build/out", "node_modules/pkg/index.js"]
CACHE_LIKE = ["src/demo.egg-info/PKG-INFO", "__pycache__/notes"]
START = {**TRACKED, ".gitignore": b"build/\nnode_modules/\n", "package.json": b"{}\n"}
paths = st.sampled_from([*TRACKED, *UNTRACKED, *IGNORED, *CACHE_LIKE])
while_present = precondition(lambda self: self.is_present)


def files(tree):
    return {path: content for path, (_, content) in contents(tree).items()}


class Work(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.repo = make_repo(Path(self.folder.name) / "repo", START)
        sh(self.repo, "git switch -qc other; echo other > a; git commit -qam other; git switch -q main")
        self.task = Task(self.repo).create()
        self.is_present = True
        self.numbers = itertools.count()
        self.worktree = dict(START)
        self.main = dict(START)
        self.by_worker = set()
        # What the worktree has held at each path. An apply may replace these in the main tree, and nothing else.
        self.replaceable = set(START.items())

    def teardown(self):
        try:
            if not self.is_present:
                self.undo()
                self.each_tree_holds_what_it_was_given()
        finally:
            self.folder.cleanup()

    def put(self, path, content=None):
        self.worktree[path] = content or b"written %d\n" % next(self.numbers)
        self.replaceable.add((path, self.worktree[path]))
        write(self.task.tree, {path: self.worktree[path]})

    def note_written(self, path):
        self.by_worker.add(path)
        self.task.finish(written=sorted(self.by_worker))

    def changes(self):
        """What an apply has to bring: None stands for a deletion."""
        counted = {*TRACKED, *UNTRACKED, *self.by_worker.intersection(CACHE_LIKE)}
        return {path: self.worktree.get(path) for path in counted if self.worktree.get(path) != START.get(path)}

    @initialize(first=st.lists(paths, min_size=1, max_size=4))
    def begin(self, first):
        for path in first:
            self.worker_writes(path)

    @while_present
    @rule(path=paths)
    def worker_writes(self, path):
        self.note_written(path)
        self.put(path)

    @while_present
    @rule(source=paths, to=paths)
    def worker_moves(self, source, to):
        if source in self.worktree and source != to:
            self.note_written(to)
            self.put(to, self.worktree.pop(source))
            (self.task.tree / source).unlink()

    @while_present
    @rule(path=paths, then=st.sampled_from(["", "git add -A", "git add -A; git commit -qm mine --allow-empty"]))
    def user_edits_the_worktree(self, path, then):
        self.put(path)
        sh(self.task.tree, then)

    @rule(path=paths)
    def user_edits_the_main_tree(self, path):
        self.main[path] = b"mine %d\n" % next(self.numbers)
        write(self.repo, {path: self.main[path]})

    @rule(
        command=st.sampled_from(
            [
                "git restore .",
                "git clean -fdxq",
                "git add -A; git commit -qm mine --allow-empty",
                "git switch -qf other",
                "git switch -qf main",
            ]
        )
    )
    def user_runs_git(self, command):
        sh(self.repo, command)
        self.main = files(self.repo)

    @while_present
    @rule(three_way=st.booleans())
    def apply(self, three_way):
        try:
            outcome = self.task.merge(three_way)
        except Refusal as refusal:
            assert refusal.code == "apply_conflict" and not three_way
            return
        self.check_applied(outcome.conflicts)
        named = {*outcome.conflicts, *outcome.left_behind}
        assert all(
            path in named or self.main.get(path) == content or START.get(path) == content
            for path, content in self.worktree.items()
        )

    def check_applied(self, conflicts=()):
        now = files(self.repo)
        for path, content in self.changes().items():
            assert path in conflicts or now.get(path) == content
        for path, content in self.main.items():
            assert (path, content) in self.replaceable or content in now[path] or b"<<<<<<<" in content
        self.main = now

    @while_present
    @rule(number=st.sampled_from([signal.SIGTERM, signal.SIGINT, signal.SIGKILL]), renames=st.integers(1, 4))
    def apply_gets_a_signal(self, number, renames):
        """The signal comes after a chosen number of renames."""

        def replace(source, to, real=os.replace, count=itertools.count(1)):  # noqa: B008
            real(source, to)
            if next(count) == renames:
                signal.raise_signal(number)

        if not (child := os.fork()):
            code = 1
            try:
                os.replace = replace
                self.task.apply()
                code = 0
            except KeyboardInterrupt:
                code = 0
            except Refusal as refusal:
                code = int(refusal.code != "apply_conflict")
            finally:
                os._exit(code)
        # An apply that failed for some other reason would change nothing, and so pass.
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) in (0, -number)
        if number == signal.SIGKILL:
            is_changed = files(self.repo) != self.main
            if roll_back_apply(str(self.repo)) or not is_changed:
                return
        if files(self.repo) != self.main:
            self.check_applied()

    @while_present
    @rule(discard=st.booleans())
    def clean(self, discard):
        self.git_state = git(self.task.tree, "ls-files", "--stage"), git(self.task.tree, "rev-parse", "HEAD")
        cleaning = clean(str(self.repo), ["t1"], discard=discard)
        assert cleaning.warnings == [] and (cleaning.removed or not discard)
        self.is_present = not cleaning.removed
        assert self.task.tree.exists() == self.is_present

    @precondition(lambda self: not self.is_present)
    @rule()
    def undo(self):
        self.task.undo()
        self.is_present = True
        assert (git(self.task.tree, "ls-files", "--stage"), git(self.task.tree, "rev-parse", "HEAD")) == self.git_state

    @invariant()
    def each_tree_holds_what_it_was_given(self):
        assert files(self.repo) == self.main
        if self.is_present:
            assert files(self.task.tree) == self.worktree


def test_nothing_is_lost():
    run_state_machine_as_test(Work, settings=settings(phases=[Phase.generate], max_examples=30, stateful_step_count=20))
