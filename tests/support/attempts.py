"""An attempt without a worker: the test makes the changes."""

import itertools
import json
import os
import stat
import subprocess
import time

import pytest

from csa.changes.baseline import take_baseline
from csa.changes.index_copy import YOUNG_INDEX_NS
from csa.changes.patch import stream_net_diff, write_changes
from csa.changes.violations import check_scope
from csa.changes.walk import file_clock_ns
from csa.errors import Refusal
from csa.git.run import exclude_runs_folder
from csa.store.folders import shield_from_git_clean
from csa.store.layout import TaskFolder
from csa.store.records import save_task
from csa.tasks import diff_apply
from csa.tasks.clean import clean, undo
from csa.tasks.reconcile import require
from csa.tasks.trees import point_to_home
from csa.types import task as records
from csa.types.options import Mode
from csa.types.status import Status
from csa.worktrees.lifecycle import populate_worktree, register_worktree
from tests.support.repos import git

FILES = {
    ".gitignore": ".env\nbuild/\n*.log\n",
    "README.md": "read me\n",
    "docs/d.md": "one\ntwo\nthree\n",
    "lib/util.py": "util = 1\n",
    "src/app.py": "app = 1\n",
}
_numbers = itertools.count(1)


class Attempt:
    def __init__(self, tree):
        self.tree = tree
        self.folder = tree / ".agent-runs" / f"a{next(_numbers)}"
        exclude_runs_folder(str(tree))
        self.baseline = take_baseline(str(tree), str(self.folder))

    def check(self, scopes=("src",), mode=Mode.WRITE, byproducts=(), standing=None):
        outcome = check_scope(self.baseline, scopes=scopes, mode=mode, byproducts=byproducts, standing=standing or {})
        self.not_copied = write_changes(outcome.changes, str(self.folder))
        return outcome

    @property
    def patch(self):
        return (self.folder / "changes.patch").read_bytes()

    def undo(self):
        git(self.tree, "apply", "-R", "--whitespace=nowarn", self.folder / "changes.patch")


def net_diff(attempt_folders, *, stat):
    return b"".join(stream_net_diff(attempt_folders, stat=stat))


def sh(folder, script):
    done = subprocess.run(["sh", "-ec", script], cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr


def contents(tree, skip=(".git", ".agent-runs")):
    """The naive view of a tree: every file's kind and bytes, by path."""
    found = {}
    for folder, folders, files in os.walk(tree):
        folders[:] = [name for name in folders if name not in skip]
        for name in [*folders, *files]:
            path = os.path.join(folder, name)
            mode = os.lstat(path).st_mode
            if stat.S_ISLNK(mode):
                found[os.path.relpath(path, tree)] = ("link", os.readlink(path))
            elif stat.S_ISREG(mode) and name not in skip:
                with open(path, "rb") as file:
                    found[os.path.relpath(path, tree)] = ("executable" if mode & 0o100 else "file", file.read())
    return found


def wait_until_vouched(repo):
    """Returns once the repository's index is old enough for git to watch its clean files."""
    ready = (repo / ".git/index").stat().st_ctime_ns + YOUNG_INDEX_NS
    deadline = time.monotonic() + 30
    while file_clock_ns() < ready:
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Task:
    """A worktree task without a worker."""

    def __init__(self, root, name="t1"):
        self.root, self.name = root, name
        self.tree = root / ".agent-runs/wt" / name
        self.place = (str(root), str(self.tree), f"csa/{name}")
        self.folder = str(root / ".agent-runs/claude" / name)

    def place_under(self, home):
        """Has the worktree made in `home`, as under a `worktree_root`."""
        os.makedirs(self.folder)
        point_to_home(TaskFolder(str(self.root), "claude", self.name), str(home))
        self.tree = home / self.name
        self.place = (str(self.root), str(self.tree), f"csa/{self.name}")

    def create(self, include_dirty=False, env=None):
        exclude_runs_folder(str(self.root))
        self.base = register_worktree(*self.place)
        populate_worktree(*self.place[:2], self.folder, include_dirty=include_dirty, env=env or {})
        shield_from_git_clean(self.folder)
        self.finish()
        return self

    def finish(self, **fields):
        attempt = records.Attempt(mode=Mode.WRITE, scopes=["."], status=Status.COMPLETE, finished_at=time.time())
        attempt = attempt.copy(**fields)
        task = records.Task(records.FORMAT_VERSION, self.name, "claude", [attempt], records.Place.WORKTREE)
        save_task(TaskFolder(str(self.root), "claude", self.name), task)

    def note_leftovers(self, steps):
        with open(f"{self.folder}/leftovers.json", "w") as file:
            json.dump(steps, file)

    def merge(self, three_way=False):
        return diff_apply.apply(str(self.root), self.name, accept_changes=True, three_way=three_way)

    def apply(self):
        return self.merge().applied

    def diff(self, stat=False):
        return diff_apply.diff(require(str(self.root), self.name), stat=stat)

    def unsaved(self):
        kept = clean(str(self.root), [self.name], dry_run=True).kept
        return kept[0].reason if kept else None

    def discard(self):
        cleaning = clean(str(self.root), [self.name], discard=True)
        assert (cleaning.removed, cleaning.warnings) == ([self.name], [])

    def undo(self):
        assert undo(str(self.root), [self.name]).restored == [self.name]


def refusal(action, *args, **options):
    with pytest.raises(Refusal) as caught:
        action(*args, **options)
    return caught.value
