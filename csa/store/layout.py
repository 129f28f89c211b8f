"""Where things are. Paths are derived from a task's folder and never stored, so folders can be moved and copied."""

import os

from csa.errors import Refusal
from csa.scope import RUNS_FOLDER
from csa.system.files import read_bytes
from csa.types.options import PROVIDERS
from csa.types.record import Record
from csa.types.task import Place, Task

# The files in an attempt's folder.
PROMPT = "prompt.md"
MESSAGES = "messages.md"
STREAM = "stream.jsonl"
STDERR_LOG = "stderr.log"
LAUNCHER_LOG = "launcher.log"
VERIFY_LOG = "verify.log"
SETUP_LOG = "setup.log"
ON_FINISH_LOG = "on-finish.log"
# Empty files, which stand for the notices that an ending still owes.
WAKE_DUE = "wake.due"
ON_FINISH_DUE = "on-finish.due"
PERMISSIONS_LOG = "permissions.jsonl"
RESULT = "result.json"
RESULT_TEXT = "result.md"
BASELINE = "baseline.bin"
CHANGES = "changes.json"
CHANGES_PATCH = "changes.patch"
CHANGED_CONTENTS = "changes.bin"
VERIFY_STEPS = "verify-steps.json"
REPORTED = "reported"
# The diff under review, in a task's `review` folder. `csa diff` saves a long diff in an attempt's folder by this name.
DIFF = "diff.patch"

# The files in a task's folder that say what its work is.
ORIGIN = "origin.bin"
ORIGIN_COMMIT = "origin.seeded"
APPLIED = "origin.applied"
LEFTOVERS = "leftovers.json"
TREE_POINTER = "worktree"
WORK_FILES = (ORIGIN, ORIGIN_COMMIT, APPLIED, LEFTOVERS, TREE_POINTER, "work.bin", "lent.json", "origin.setup")

# In a folder that holds a repository's trees outside it, this file names the repository.
REPOSITORY_POINTER = ".csa-repository"
_ID_CHARACTERS = frozenset("abcdefghijklmnopqrstuvwxyz0123456789-")


class Location(Record):
    """Where a caller is."""

    # The top of the repository, which holds the runs folder.
    root: str
    # The working tree that holds `cwd`: `root`, or the worktree of one of its tasks.
    tree: str
    cwd: str


class TaskFolder:
    """The paths of one task, whether or not it exists."""

    def __init__(self, root: str, provider: str, task_id: str) -> None:
        self.provider = provider
        self.id = task_id
        self.move_to(root)

    def move_to(self, root: str) -> None:
        """Takes `root` for the repository from now on."""
        self.root = root
        self.path = f"{runs_folder(root)}/{self.provider}/{self.id}"
        self.record = f"{self.path}/run.json"
        self.lock = f"{self.path}/active.lock"
        self.inbox = f"{self.path}/inbox"
        self.review = f"{self.path}/review"
        self.leftovers = f"{self.path}/{LEFTOVERS}"
        self.layers = f"{self.path}/layers"
        # Names the folder that holds the task's worktree, if that lies outside the repository.
        self.tree_pointer = f"{self.path}/{TREE_POINTER}"
        self._own_tree: str | None = None

    @property
    def own_tree(self) -> str:
        """The task's worktree or snapshot, whether or not it has one."""
        if self._own_tree is None:
            home = read_pointer(self.tree_pointer) or f"{runs_folder(self.root)}/wt"
            self._own_tree = f"{home}/{self.id}"
        return self._own_tree

    def other_owner(self) -> str | None:
        """The repository that has this task too, and owns its worktree. A copy shares those that lie outside."""
        named = read_pointer(f"{os.path.dirname(self.own_tree)}/{REPOSITORY_POINTER}")
        if not named or not os.path.isdir(TaskFolder(named, self.provider, self.id).path):
            return None
        if os.path.samefile(named, self.root):
            return None
        return named

    def attempt(self, number: int) -> str:
        return f"{self.path}/a{number}"

    def source(self, task: Task) -> str:
        """The tree that the task was started from."""
        return os.path.normpath(f"{self.root}/{task.source}")

    def tree(self, task: Task) -> str:
        """The tree that the task works in."""
        if task.place is Place.SHARED:
            return self.source(task)
        return self.own_tree

    def callers_folder(self, task: Task) -> str:
        """The folder that the task was started from."""
        return os.path.normpath(f"{self.source(task)}/{task.subdir}")

    def workdir(self, task: Task) -> str:
        """The folder of that tree in which its worker starts."""
        return os.path.normpath(f"{self.tree(task)}/{task.subdir}")


def runs_folder(root: str) -> str:
    return f"{root}/{RUNS_FOLDER}"


def is_task_id(text: str) -> bool:
    return 0 < len(text) <= 64 and text[0] != "-" and _ID_CHARACTERS.issuperset(text)


def find_task(root: str, task_id: str) -> TaskFolder | None:
    """The folder of the task with this id, under whichever provider has it."""
    if not is_task_id(task_id):
        return None
    for provider in PROVIDERS:
        folder = TaskFolder(root, provider, task_id)
        if os.path.isdir(folder.path):
            return folder
    return None


def locate(cwd: str) -> Location:
    """Finds the repository around a real path. It does without git, which would double the cost of `status`."""
    tree = _enclosing_tree(cwd)
    root, inside_runs, _ = f"{cwd}/".partition(f"/{RUNS_FOLDER}/")
    if not inside_runs or not _is_tree(root):
        root = _repository_of(tree)
    if os.path.islink(runs_folder(root)):
        raise Refusal("runs_tracked", f"{runs_folder(root)} is a link, which could lead anywhere.", "Remove the link.")
    return Location(root, tree, cwd)


def _repository_of(tree: str) -> str:
    """The repository of which `tree` is a task's worktree that lies outside it, or else `tree` itself."""
    named = read_pointer(f"{os.path.dirname(tree)}/{REPOSITORY_POINTER}")
    if named:
        folder = find_task(named, os.path.basename(tree))
        if folder is not None and folder.own_tree == tree:
            return named
    return tree


def read_pointer(file: str) -> str:
    """The path that a file holds, or nothing. It is a plain file because a test runner would follow a link."""
    if not os.path.isfile(file):
        return ""
    return os.fsdecode(read_bytes(file, 4096))


def _is_tree(folder: str) -> bool:
    # A task's own folder poses as a repository, so that `git clean` leaves it alone.
    above, provider = os.path.split(os.path.dirname(folder))
    if os.path.basename(above) == RUNS_FOLDER and provider in PROVIDERS:
        return False
    return os.path.isfile(f"{folder}/.git/HEAD") or os.path.isfile(f"{folder}/.git")


def _enclosing_tree(cwd: str) -> str:
    folder = cwd
    while not _is_tree(folder):
        if folder == "/":
            hint = "Pass --cwd with a folder inside a git repository, or run `git init` there."
            raise Refusal("not_a_repository", f"{cwd} is not inside a git working tree.", hint)
        folder = os.path.dirname(folder)
    return folder
