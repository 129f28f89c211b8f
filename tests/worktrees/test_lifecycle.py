"""Making and removing worktrees."""

import shutil

import pytest

from csa.git.queries import submodule_containing
from csa.worktrees.lifecycle import (
    check_worktree_possible,
    is_worktree,
    register_worktree,
    remove_worktree,
    uncommitted_paths,
)
from tests.support.attempts import Task, contents, refusal, sh
from tests.support.repos import git, make_repo, write

DIRT = (
    "echo x >> README.md; git mv docs/d.md docs/e.md; rm -r lib; ln -s src lib; chmod +x src/app.py; "
    "mkdir -p a/b; echo x > a/b/c; echo s > .env"
)


def test_a_worktree_has_the_last_commit_and_runs_no_hook(repo):
    committed = contents(repo)
    sh(repo, f"{DIRT}; printf '#!/bin/sh\\ntouch ~/ran' > hook; chmod +x hook")
    sh(repo, "for name in post-checkout reference-transaction post-index-change; do cp hook .git/hooks/$name; done")
    task = Task(repo).create()
    assert contents(task.tree) == committed
    assert not (repo.home() / "ran").exists()
    assert git(task.tree, "rev-parse", "HEAD", "--abbrev-ref", "HEAD").split() == [task.base, "csa/t1"]
    assert is_worktree(str(task.tree))
    git(repo, "worktree", "add", "../plain")
    assert (repo.home() / "ran").exists()


def test_seeding_copies_what_is_uncommitted_but_not_what_is_ignored(repo):
    sh(repo, DIRT)
    task = Task(repo).create(include_dirty=True)
    assert contents(task.tree) == contents(repo, skip=(".git", ".agent-runs", ".env"))
    assert task.diff() == b""


def test_changes_to_ignored_files_that_were_added_by_force_are_work(repo):
    sh(repo, "mkdir build; echo a > 'build/[a]'; echo b > b.log; git add -f build b.log")
    task = Task(repo).create(include_dirty=True)
    sh(task.tree, "echo more >> 'build/[a]'; rm b.log; echo x > build/a")
    outcome = task.merge()
    assert (outcome.applied, outcome.left_behind) == (["b.log", "build/[a]"], ["build/a"])


def test_worktreeinclude_copies_only_the_ignored_files_that_it_names(repo):
    write(repo, {".worktreeinclude": ".env\nbuild/conf/\nnotes\n", ".env": "s", "build/conf/a": "a", "build/b": "b"})
    write(repo, {"notes": "n"})
    Task(repo, "earlier").create()
    task = Task(repo).create()
    assert contents(task.tree, skip=[".git"]).keys() - git(repo, "ls-files").split() == {".env", "build/conf/a"}


@pytest.mark.parametrize(
    ("before", "name", "code"),
    [
        ("git branch csa/t1", "t1", "branch_exists"),
        ("git branch csa", "t1", "branch_exists"),
        ("git branch csa/t1/old", "t1", "branch_exists"),
        ("rm -rf .git; git init -q", "t1", "no_commits"),
        ("mkdir -p .agent-runs/wt/t1", "t1", "worktree_exists"),
        ("git worktree add -q --detach .agent-runs/wt/t1; rm -r .agent-runs", "t1", "worktree_exists"),
        ("", "t1.lock", "bad_branch"),
    ],
)
def test_a_refusal_changes_nothing(repo, before, name, code):
    sh(repo, before)
    state = contents(repo, skip=())
    for step in (check_worktree_possible, register_worktree):
        assert refusal(step, *Task(repo, name).place).code == code
    assert contents(repo, skip=()) == state


def test_checkout_filters_run_with_the_given_variables_and_may_fail(repo):
    sh(repo, "echo 'README.md filter=x' > .git/info/attributes; git config filter.x.required true")
    git(repo, "config", "filter.x.clean", "cat")
    git(repo, "config", "filter.x.smudge", 'echo "${WORD:?the filter broke}"')
    assert (Task(repo, "good").create(env={"WORD": "hello"}).tree / "README.md").read_text() == "hello\n"
    task = Task(repo)
    assert "the filter broke" in refusal(task.create).message
    remove_worktree(*task.place)
    check_worktree_possible(*task.place)


@pytest.mark.parametrize(
    "damage",
    [
        "",
        "rm -r .agent-runs/wt/t1",
        "rm .agent-runs/wt/t1/.git",
        "rm -r .git/worktrees/t1",
        "rm .git/worktrees/t1/gitdir .git/worktrees/t1/HEAD; "
        "touch .git/worktrees/t1/locked .git/refs/heads/csa/t1.lock",
        "git worktree lock .agent-runs/wt/t1; chmod -R a-w .agent-runs/wt/t1/src; ln -s $PWD/src .agent-runs/wt/t1/l",
    ],
)
def test_removal_copes_with_any_state_and_spares_other_worktrees(repo, damage):
    sh(repo, "git worktree add -q ../unplugged; rm -r ../unplugged")
    files = contents(repo)
    task = Task(repo).create()
    sh(repo, damage)
    for _ in range(2):
        remove_worktree(*task.place)
    assert [path.name for path in (repo / ".git/worktrees").iterdir()] == ["unplugged"]
    assert (list(task.tree.parent.iterdir()), contents(repo)) == ([], files)
    assert is_worktree(str(task.create().tree))


def test_removal_spares_a_worktree_that_the_user_has_moved_away(repo, tmp_path):
    task = Task(repo).create()
    git(repo, "worktree", "move", task.tree, tmp_path / "mine")
    remove_worktree(*task.place)
    assert git(tmp_path / "mine", "rev-parse", "HEAD").strip() == task.base


def test_a_damaged_or_copied_worktree_is_not_one(repo, tmp_path):
    task = Task(repo).create()
    copy = shutil.copytree(repo, tmp_path / "copy")
    assert is_worktree(str(task.tree))
    assert not any(is_worktree(str(path)) for path in (Task(copy).tree, repo, tmp_path / "missing"))
    (task.tree / ".git").unlink()
    assert not is_worktree(str(task.tree))


def test_uncommitted_paths(repo):
    sh(repo, f"{DIRT}; mkdir .agent-runs; echo x > .agent-runs/x; touch .gitignore")
    expected = ["README.md", "a/b/c", "docs/d.md", "docs/e.md", "lib", "lib/util.py", "src/app.py"]
    assert uncommitted_paths(str(repo)) == expected


def test_converted_line_endings_are_not_uncommitted(repo):
    sh(repo, "git config core.autocrlf true; git config core.fileMode false; rm -r docs; git checkout -q docs")
    sh(repo, "touch docs/d.md; chmod +x README.md")
    assert uncommitted_paths(str(repo)) == []


def test_submodule_containing(repo):
    make_repo(repo / "lib/dep", {"a": "a"})
    git(repo, "add", "lib/dep")
    found = [submodule_containing(str(repo), path) for path in ("lib/dep/x/y", "lib/dep", "lib", "lib/dep2", ".")]
    assert found == ["lib/dep", "lib/dep", None, None, None]
