"""`apply --commit` and `apply --branch` among the less usual states of a user's repository."""

import os

from csa.git.run import GitError
from csa.tasks.diff_apply import apply
from csa.worktrees.commit import Commit
from tests.support.attempts import Task, refusal, sh
from tests.support.repos import commit, git, write
from tests.worktrees.test_commit import everything, hook


def add_task(repo):
    task = Task(repo).create()
    write(task.tree, {"new.txt": "work\n"})
    return task


def test_a_formatter_in_a_failing_hook_leaves_the_users_untracked_files_alone(repo):
    commit(repo, {".gitignore": ".agent-runs/\ntool\n"})
    add_task(repo)
    write(repo, {"draft.txt": "mine\n", "drafts/deep/a.txt": "mine\n", "drafts/deep/tool": "formatted\n"})
    hook(repo, "pre-commit", "for f in draft.txt drafts/deep/a.txt; do cat drafts/deep/tool > $f; done; cat $f; exit 1")
    before = everything(repo)
    refused = refusal(apply, str(repo), "t1", commit=True)
    assert refused.code == "hook_failed" and "formatted" in refused.message and everything(repo) == before


def test_a_hook_finds_its_tools_in_a_submodule(repo):
    git(repo, "init", "-q", "checks")
    commit(repo / "checks", {"lint": "true\n"})
    sh(repo, "git add checks 2>/dev/null")
    commit(repo, {"a": ""})
    add_task(repo)
    hook(repo, "pre-commit", "sh checks/lint && git status")
    assert apply(str(repo), "t1", branch="fix").warnings == []
    assert git(repo, "diff", "--name-only", "HEAD", "fix") == "new.txt\n"


def test_a_file_that_the_user_intends_to_add_is_committed(repo):
    add_task(repo).apply()
    git(repo, "add", "--intent-to-add", "new.txt")
    apply(str(repo), "t1", commit=True)
    assert git(repo, "show", "HEAD:new.txt") == "work\n" and git(repo, "status", "--porcelain") == ""


def test_git_failing_on_a_full_disk_is_called_that(repo, monkeypatch):
    def fail(_):
        raise GitError("couldn't write 'refs/heads/fix.lock'")

    add_task(repo)
    monkeypatch.setattr(Commit, "make_branch", fail)
    assert refusal(apply, str(repo), "t1", branch="fix").code == "apply_failed"
    monkeypatch.setattr(os, "statvfs", lambda _: os.statvfs_result((4096, 4096, 9, 0, 0, 9, 9, 9, 0, 255)))
    assert refusal(apply, str(repo), "t1", branch="fix").code == "disk_full"
