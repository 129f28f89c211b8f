"""When a worktree has to be kept."""

import pytest

from tests.support.attempts import Task, sh

EDIT = "echo 'app = 2' > src/app.py"
COMMIT = f"{EDIT}; git commit -qam work"
GONE = "rm -r .agent-runs/wt/t1"

# What the worker does, whether it is applied, what the user does next, and a word of the reason to keep it.
CASES = {
    "untouched": ("", False, "", None),
    "only ignored files": ("echo x > a.log; mkdir .tox; echo x > .tox/a", False, "", None),
    "one untracked file": ("echo x > new", False, "", "new"),
    "protected file": ("echo s > .env", False, "", ".env"),
    "deletion": ("rm README.md", False, "", "README.md"),
    "repository inside": ("git init -q sub; touch sub/a", False, "", "sub/a"),
    "same edit by hand": (EDIT, False, EDIT, None),
    "other edit by hand": (EDIT, False, "echo 'app = 3' > src/app.py", "src/app.py"),
    "commit": (COMMIT, False, "", "1 commit"),
    "detached commit": (f"git switch -q --detach; {COMMIT}; git checkout -q main src", False, "", "1 commit"),
    "commit on another task's branch": (COMMIT, False, "git branch csa/t2 csa/t1", "1 commit"),
    "commit merged": (COMMIT, False, "git merge -q csa/t1; echo 3 > src/app.py; git commit -qam more", None),
    "commit squashed": (COMMIT, False, "git merge -q --squash csa/t1; git commit -qm squashed", None),
    "commit on the user's branch": (COMMIT, False, "git branch mine csa/t1", None),
    "work beyond the user's branch": (f"{COMMIT}; echo x >> src/app.py", False, "git tag mine csa/t1", "src/app.py"),
    "applied": (f"{EDIT}; echo x > new; rm README.md", True, "", None),
    "applied and edited": (f"{EDIT}; echo x > new", True, "echo 'app = 3' > src/app.py; echo y > new", None),
    "applied, edited and committed": (EDIT, True, "echo 'app = 3' > src/app.py; git commit -qam x", None),
    "applied to another branch": (EDIT, True, "git switch -qc side; git commit -qam x; git switch -q main", None),
    "applied and stashed": (f"{EDIT}; echo x > new", True, "git stash -qu", None),
    "applied and reverted": (EDIT, True, "git checkout -q .", "src/app.py"),
    "commit applied": (COMMIT, True, "", None),
    "applied and deleted": ("echo x > new", True, "rm new", "new"),
    "changed after the apply": (EDIT, True, "echo later >> .agent-runs/wt/t1/src/app.py", "src/app.py"),
    "folder gone": ("", False, GONE, None),
    "folder gone with a commit": (COMMIT, False, GONE, "1 commit"),
    "origin gone": ("echo x > new", False, "rm .agent-runs/claude/t1/origin.bin", "cannot tell"),
    "origin damaged": ("", False, "echo x > .agent-runs/claude/t1/origin.bin", "cannot tell"),
    "link to git gone": (EDIT, False, "rm .agent-runs/wt/t1/.git", "cannot tell"),
}


def assert_reason(reason, word):
    assert reason is None if word is None else word in (reason or "")


@pytest.mark.parametrize(("worker", "applied", "user", "word"), CASES.values(), ids=CASES)
def test_work(repo, worker, applied, user, word):
    task = Task(repo).create()
    sh(task.tree, worker)
    if applied:
        task.apply()
    sh(repo, user)
    assert_reason(task.unsaved(), word)
