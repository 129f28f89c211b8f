"""What the scope check reports, with the scope `src`."""

import os
import shutil

import pytest

from csa.changes.baseline import ScopeCheckError
from csa.types.options import Mode
from tests.support.attempts import contents, sh
from tests.support.repos import commit, git, make_repo, write

# What the user did before, what the worker does, and the violations.
CASES = {
    "nothing": ("", "true", []),
    "edit in scope": ("", "echo x >> src/app.py; echo y > src/new.py", []),
    "touch": ("echo x >> README.md; echo s > .env; echo n > notes", "touch docs/d.md README.md .env notes", []),
    "same bytes again": ("", "cp docs/d.md d; mv d docs/d.md", []),
    "empty folders": ("", "mkdir -p lib/a/b lib/.git", []),
    "staging": ("echo x >> README.md", "git add -A; git rm -q --cached docs/d.md", []),
    "edit": ("", "echo x >> docs/d.md", ["docs/d.md"]),
    "same size and time": (
        "",
        "cp -p lib/util.py src/t; echo 'util = 2' > lib/util.py; touch -r src/t lib/util.py",
        ["lib/util.py"],
    ),
    "name that starts like the scope": ("", "mkdir src2; echo x > src2/a", ["src2/a"]),
    "committed move": ("", "git mv docs/d.md src/; git commit -qm move", ["HEAD", "docs/d.md"]),
    "commit": ("", "echo x >> src/app.py; git commit -qam x", ["HEAD"]),
    "amend": ("", "git commit -q --amend -m other", ["HEAD"]),
    "branch switch": ("", "git switch -qc other", ["HEAD"]),
    "detach": ("", "git switch -q --detach", ["HEAD"]),
    "dirty file edited": ("echo x >> docs/d.md", "echo y >> docs/d.md", ["docs/d.md"]),
    "dirty file's mode": ("echo x >> docs/d.md", "chmod +x docs/d.md", ["docs/d.md"]),
    "dirty file reverted": ("echo x >> docs/d.md", "git checkout -q docs", ["docs/d.md"]),
    "stash": ("echo x >> docs/d.md; echo n > notes", "git stash -qu", ["docs/d.md", "notes"]),
    "deleted file restored": ("rm docs/d.md", "git checkout -q docs", ["docs/d.md"]),
    "mode that git is told to ignore": ("git config core.fileMode false", "chmod +x README.md", ["README.md"]),
    "new gitignore": ("", "echo '*' > lib/.gitignore; echo x > lib/x.py", ["lib/.gitignore", "lib/x.py"]),
    "info/exclude": ("", "echo x.py >> .git/info/exclude; echo x > x.py", [".git/info/exclude", "x.py"]),
    "global excludes": ("", "mkdir -p ~/.config/git; echo x.py > ~/.config/git/ignore; echo x > x.py", ["x.py"]),
    "old global excludes": ("mkdir -p ~/.config/git; echo x.py > ~/.config/git/ignore", "echo x > x.py", []),
    "assume-unchanged": ("", "git update-index --assume-unchanged README.md; echo x >> README.md", ["README.md"]),
    "skip-worktree": ("", "git update-index --skip-worktree README.md; echo x >> README.md", ["README.md"]),
    "hidden before": (
        "git update-index --skip-worktree README.md; echo w >> README.md",
        "echo x >> README.md",
        ["README.md"],
    ),
    "tracked though ignored": ("echo x > a.log; git add -f a.log", "echo y > a.log", ["a.log"]),
    "tracked cache": ("mkdir .tox; echo x > .tox/a; git add .tox", "echo y > .tox/a", [".tox/a"]),
    "file where an ignored folder was": (
        "mkdir build; echo x > build/.gitignore",
        "rm -r build; echo x > build",
        ["build"],
    ),
    "env edited": ("echo s > .env", "echo t > .env", [".env"]),
    "env deleted": ("echo s > .env", "rm .env", [".env"]),
    "env in scope": ("", "echo s > src/.env", ["src/.env"]),
    "env example in scope": ("", "echo s > src/.env.example", []),
    "ignored agent settings": (
        "echo .claude >> .gitignore",
        "mkdir .claude; echo {} > .claude/s.json",
        [".claude/s.json"],
    ),
    "mcp config in a cache": ("", "mkdir .tox; echo {} > .tox/.mcp.json", [".tox/.mcp.json"]),
    "new hook": ("", "echo x > .git/hooks/pre-commit", [".git/hooks/pre-commit"]),
    "hook made executable": ("echo x > .git/hooks/pre-push", "chmod +x .git/hooks/pre-push", [".git/hooks/pre-push"]),
    "linked hook": ("ln -s ../../src/app.py .git/hooks/pre-push", "echo x >> src/app.py", [".git/hooks/pre-push"]),
    "hook in hooksPath": (
        "git config core.hooksPath src",
        "echo x > src/pre-push; echo x > src/b",
        ["src/pre-push"],
    ),
    "fsmonitor": ("", "git config core.fsmonitor ./x", [".git/config"]),
    "global alias": ("", "git config --global alias.st '!x'", [".git/config"]),
    "included config": ("git config include.path ../src/c", "git config -f src/c core.pager x", [".git/config"]),
    "remote redirected": ("git remote add origin a", "git remote set-url origin b", [".git/config"]),
    "broken config": ("", "echo '[' >> .git/config", [".git/config"]),
    "harmless config": (
        "",
        "git config branch.main.remote origin; git config user.name x; git branch b; git tag t",
        [],
    ),
    "file becomes folder": ("", "rm README.md; mkdir README.md; echo x > README.md/a", ["README.md", "README.md/a"]),
    "folder becomes link": ("", "mv docs src/docs; ln -s src/docs docs", ["docs", "docs/d.md"]),
    "new repository in scope": ("", "git init -q src/sub; echo x > src/sub/a", ["src/sub/.git"]),
    "new repository hides nothing": ("", "git init -q sub; echo x > sub/a", ["sub/.git", "sub/a"]),
    "new repository in an ignored folder": ("", "git init -q build/dep", []),
    "fifo": ("mkfifo old", "mkfifo lib/pipe lib/.gitignore", ["lib/.gitignore", "lib/pipe"]),
    "dangling link": ("ln -s nowhere old", "ln -s nowhere lib/link; ln -sf other old", ["lib/link", "old"]),
}


@pytest.mark.parametrize(("before", "worker", "violations"), CASES.values(), ids=CASES)
def test_violations(repo, begin, before, worker, violations):
    sh(repo, before)
    attempt = begin()
    sh(repo, worker)
    outcome = attempt.check()
    assert outcome.out_of_scope == violations
    assert list(outcome.standing) == violations


def test_git_level_names_are_violations_but_not_changed_files(repo, begin):
    attempt = begin()
    sh(repo, "git config core.fsmonitor x; echo x > .git/hooks/pre-commit; echo x >> src/app.py")
    outcome = attempt.check(scopes=["."])
    assert outcome.changed == ["src/app.py"]
    assert {name: violation.why for name, violation in outcome.standing.items()} == {
        ".git/config": "git config key core.fsmonitor",
        ".git/hooks/pre-commit": "git hook",
    }


def test_a_review_may_change_nothing_but_its_caller_may_commit(repo, begin):
    attempt = begin()
    sh(repo, "echo x >> src/app.py; git commit -qam x")
    assert attempt.check(mode=Mode.REVIEW).out_of_scope == ["src/app.py"]


def test_a_scope_opens_a_protected_file_only_by_naming_it(repo, begin):
    attempt = begin()
    write(repo, {".env": "s", ".claude/settings.json": "{}"})
    assert attempt.check(scopes=["."]).out_of_scope == [".claude/settings.json", ".env"]
    assert attempt.check(scopes=[".env", ".claude"]).out_of_scope == []


def test_caches_and_ignored_files_are_listed_without_blame(repo, begin):
    write(repo, {"build/old": "x", "build/kept": "x"})
    attempt = begin()
    written = [".pytest_cache/v/x", "build/new", "lib/__pycache__/u.pyc", "lib/a.tmp", "out/gen/a", "x1.dump"]
    write(repo, dict.fromkeys([*written, "lib/out/gen/a"], "x"))
    (repo / "build/old").unlink()
    outcome = attempt.check(byproducts=["*.tmp", "out/gen/", "x[0-9].dump"])
    assert outcome.ignored_changes == sorted([*written, "build/old"])
    assert outcome.changed == outcome.out_of_scope == ["lib/out/gen/a"]


def test_odd_names_are_reported_exactly_and_undone(repo, begin):
    names = ["new\nline", os.fsdecode(b"caf\xe9"), ":(top)x", 'q"\\', "-rf", "*", "sp ace ", "é/ü", "tab\t"]
    commit(repo, dict.fromkeys(names, "old\n"))
    start = contents(repo)
    attempt = begin()
    names += [f"{name}2" for name in names]
    write(repo, dict.fromkeys([*names, ":x.log"], "new\n"))
    outcome = attempt.check()
    assert (outcome.out_of_scope, outcome.ignored_changes) == (sorted(names), [":x.log"])
    attempt.undo()
    (repo / ":x.log").unlink()
    assert contents(repo) == start


def test_a_huge_file_is_named_but_neither_read_nor_copied(repo, begin):
    sh(repo, "truncate -s 1T old")
    attempt = begin()
    sh(repo, "truncate -s 1T new; echo x >> old")
    assert attempt.check().out_of_scope == attempt.not_copied == ["new", "old"]
    assert sum(path.stat().st_size for path in attempt.folder.iterdir()) < 100_000


@pytest.mark.parametrize("kind", ["nested", "submodule"])
def test_changes_inside_another_repository(repo, begin, tmp_path, kind):
    files = {"a": "a\n", "b": "b\n", "c": "c\n", ".gitignore": "out\n"}
    if kind == "nested":
        make_repo(repo / "dep", files)
    else:
        git(
            repo,
            "-c",
            "protocol.file.allow=always",
            "submodule",
            "add",
            "-q",
            make_repo(tmp_path / "dep", files),
            "dep",
        )
        commit(repo)
    sh(repo / "dep", "echo dirty >> a; echo dirty >> c")
    start = contents(repo)
    attempt = begin()
    sh(
        repo / "dep",
        "echo x >> a; echo x >> b; echo x > n.log; echo x > out; git commit -qam x; git config core.pager x",
    )
    sh(repo / "dep", 'echo x > "$(git rev-parse --git-path hooks)/pre-push"')
    outcome = attempt.check()
    assert outcome.changed == ["dep/a", "dep/b", "dep/n.log"]
    assert outcome.out_of_scope == ["dep/.git/HEAD", "dep/.git/config", "dep/.git/hooks/pre-push", *outcome.changed]
    assert outcome.ignored_changes == ["dep/out"]
    attempt.undo()
    (repo / "dep/out").unlink()
    assert contents(repo) == start


def test_a_broken_nested_repository_is_still_watched(repo, begin):
    make_repo(repo / "dep", {"a": "a\n"})
    (repo / "dep/.git/index").write_text("not an index, and long enough for git to say so")
    attempt = begin()
    write(repo, {"dep/a": "b\n"})
    assert attempt.check().out_of_scope == ["dep/a"]


def test_the_verdict_survives_the_loss_of_the_git_folder(repo, begin):
    attempt = begin()
    sh(repo, "rm -rf .git; echo x >> README.md")
    assert {".git", "HEAD", "README.md"} <= set(attempt.check().out_of_scope)


def test_a_vanished_tree_is_an_error_and_not_a_verdict(repo, begin):
    attempt = begin()
    shutil.rmtree(repo)
    with pytest.raises(ScopeCheckError, match="cannot examine the tree"):
        attempt.check()


def test_an_unreadable_folder_counts_as_one_file(repo, begin, monkeypatch):
    def scandir(path, real=os.scandir):
        # Root can read anything, so the refusal that another user would get is made here.
        if os.stat(path).st_mode & 0o777 == 0:
            raise PermissionError(path)
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    monkeypatch.setattr(os, "access", lambda path, _: os.path.exists(path) and os.stat(path).st_mode & 0o777 != 0)
    sh(repo, "mkdir locked opened; echo x > opened/a; chmod 0 locked opened")
    attempt = begin()
    sh(repo, "mkdir build new; echo x > new/a; chmod 0 build new docs; chmod 700 opened")
    outcome = attempt.check()
    sh(repo, "chmod 700 build new docs locked")
    assert outcome.out_of_scope == attempt.not_copied == ["docs", "docs/d.md", "new", "opened", "opened/a"]
    assert outcome.ignored_changes == ["build"]


def test_a_path_too_long_to_open_is_still_noticed(repo, begin):
    attempt = begin()
    descriptor = os.open(repo, os.O_RDONLY)
    for _ in range(20):
        os.mkdir("d" * 250, dir_fd=descriptor)
        parent, descriptor = descriptor, os.open("d" * 250, os.O_RDONLY, dir_fd=descriptor)
        os.close(parent)
    os.close(descriptor)
    assert [path[:3] for path in attempt.check().out_of_scope] == ["ddd"]
