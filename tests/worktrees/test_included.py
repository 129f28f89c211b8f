"""The files that git does not hand to a worktree, and that are copied into it."""

import pytest

from csa.worktrees.included import included_files, list_ignored
from csa.worktrees.lifecycle import populate_worktree, register_worktree
from tests.support.attempts import Task, refusal, sh
from tests.support.repos import commit, git, make_repo, write

IGNORED = {".env": "a", "build/conf/a": "b", "build/b": "c", "node_modules/pkg/.env": "d", "node_modules/pkg/x": "e"}


def included(repo, patterns):
    write(repo, {**IGNORED, ".git/info/exclude": "node_modules/\n", ".worktreeinclude": patterns})
    return included_files(str(repo), list_ignored(str(repo)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_the_include_file_is_read_however_it_was_saved(repo, encoding, ending):
    assert included(repo, ending.join([".env", "# Réglages", "conf/"]).encode(encoding)) == [".env", "build/conf/a"]


def test_an_include_file_in_two_encodings_is_refused_by_name(repo):
    assert ".worktreeinclude" in refusal(included, repo, b".env\n" + "build/\r\n".encode("utf-16")).message


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (".env", [".env"]),
        ("node_*/", ["node_modules/pkg/.env", "node_modules/pkg/x"]),
        ("node_modules/pkg/x", ["node_modules/pkg/x"]),
        ("build/*\n!build/b", ["build/conf/a"]),
    ],
)
def test_installed_packages_are_included_only_on_purpose(repo, patterns, expected):
    assert included(repo, patterns) == expected


def test_a_nested_repository_in_an_included_folder_is_there_and_works(repo):
    make_repo(repo / "build/dep", {"lib.c": "int x;\n"})
    write(repo, {".worktreeinclude": "build/\n"})
    task = Task(repo).create()
    assert git(task.tree / "build/dep", "show", "HEAD:lib.c") == (task.tree / "build/dep/lib.c").read_text()
    assert task.diff() == b""


@pytest.mark.parametrize("mark", ["--skip-worktree", "--assume-unchanged"])
def test_a_change_that_git_was_told_to_overlook_is_in_the_tree_and_is_no_work(repo, mark):
    sh(repo, f"git update-index {mark} README.md src/app.py; echo mine > README.md")
    task = Task(repo).create()
    assert ((task.tree / "README.md").read_text(), task.diff()) == ("mine\n", b"")


def test_a_forbidden_file_is_never_copied(repo):
    commit(repo, {".worktreeinclude": ".env\n", ".gitignore": ".env\nCLAUDE.md\n", "README.md": "public"})
    sh(repo, "git update-index --skip-worktree README.md; echo secret | tee README.md .env CLAUDE.md")
    task = Task(repo)
    register_worktree(*task.place)
    populate_worktree(*task.place[:2], task.folder, include_dirty=False, env={}, is_forbidden=lambda path: True)
    assert [path for path in task.tree.iterdir() if path.is_file() and "secret" in path.read_text()] == []
