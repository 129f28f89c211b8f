"""Any repository that git works in, with any settings: csa works there too, runs nothing and changes nothing."""

import hashlib

import pytest

from csa.changes import index_copy
from csa.worktrees.review_snapshot import capture_target, make_snapshot
from tests.support.attempts import Attempt, contents, sh
from tests.support.repos import commit, git, write

SPARSE = "git sparse-checkout init --cone {}; git sparse-checkout set src docs"
# Each script runs in a committed repository, and leaves the one to test there or in `../other`.
LAYOUTS = {
    "no commits": "rm -rf .git; git init -q",
    "linked worktree": "git worktree add -q ../other",
    "separate git folder": "git init -q --separate-git-dir ../elsewhere",
    "sparse checkout": SPARSE.format(""),
    "sparse without its ignore rules": "git config core.sparseCheckout true; "
    "printf 'src\\ndocs\\n' > .git/info/sparse-checkout; git read-tree -mu HEAD; test ! -e .gitignore",
    "sparse index": SPARSE.format("--sparse-index"),
    "split index": "git update-index --split-index",
    "index version 4": "git config feature.manyFiles true; git update-index --index-version 4; git status",
    "sha256": "rm -rf .git; git init -q --object-format=sha256; git add -A; git commit -qm first",
    "shallow": 'git commit -q --allow-empty -m second; git clone -q --depth 1 "file://$PWD" ../other',
    "partial and sparse": "git config uploadpack.allowFilter true; "
    'git clone -q --filter=blob:none --sparse "file://$PWD" ../other; git -C ../other sparse-checkout set src docs',
    "borrowed objects": "git clone -q --shared . ../other",
    "merge conflict": "git switch -qc side; echo a > README.md; git commit -qam a; git switch -q main; "
    "echo b > README.md; git commit -qam b; git merge -q side || true",
    "intent to add": "echo x > later; git add -N later",
    "careless about metadata": "git config core.trustctime false; git config core.checkStat minimal; "
    "git config core.ignoreStat true; git config core.ignoreCase true; git add --renormalize .",
    "unusual output": "for s in diff.noprefix=true color.ui=always diff.context=0 diff.renames=copies "
    "status.showUntrackedFiles=no diff.ignoreSubmodules=all; do git config --global ${s%=*} ${s#*=}; done",
}


@pytest.fixture(params=[0, 10**18], ids=["old", "young"])
def index_age(request, monkeypatch):
    """Takes either path at once. The edits here change sizes, which git notices however young the index is."""
    monkeypatch.setattr(index_copy, "YOUNG_INDEX_NS", request.param)


def git_state(tree):
    return contents(git(tree, "rev-parse", "--path-format=absolute", "--git-common-dir").removesuffix("\n"))


@pytest.mark.usefixtures("index_age")
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_check_patch_and_review(repo, tmp_path, layout):
    sh(repo, layout)
    tree = tmp_path / "other" if (tmp_path / "other").exists() else repo
    sh(
        tree,
        'mkdir -p "$(git rev-parse --git-path info)"; echo .agent-runs/ >> "$(git rev-parse --git-path info)/exclude"',
    )
    start, state = contents(tree), git_state(tree)
    attempt = Attempt(tree)
    sh(tree, "echo x >> docs/d.md; echo x >> src/app.py; echo x > new; echo x > a.log")
    outcome = attempt.check()
    assert (outcome.out_of_scope, outcome.ignored_changes) == (["docs/d.md", "new"], ["a.log"])
    assert (
        "new" in capture_target(str(tree), str(tmp_path / "review"), base=None, commit=None, include_dirty=False).files
    )
    make_snapshot(str(tree), str(tmp_path / "review"), str(tmp_path / "snapshot"))
    assert (tmp_path / "snapshot/new").read_text() == "x\n"
    assert git_state(tree) == state
    attempt.undo()
    (tree / "a.log").unlink()
    assert contents(tree) == start


@pytest.mark.usefixtures("index_age")
def test_no_planted_program_runs(repo, begin, tmp_path):
    program = tmp_path / "program"
    program.write_text(f'#!/bin/sh\necho "$0 $*" >> {tmp_path}/ran\ncat\n')
    program.chmod(0o755)
    commit(repo, {".gitattributes": "* filter=x diff=x\n"})
    sh(repo, "git clone -q . dep; git add dep 2>/dev/null; git commit -qm dep")
    keys = "core.fsmonitor core.pager filter.x.clean filter.x.smudge diff.x.textconv diff.external"
    plant = f"for key in {keys}; do git config $key {program}; done; cp {program} .git/hooks/post-index-change"
    first = begin()
    for tree in (repo, repo / "dep"):
        sh(tree, f"{plant}; echo x >> README.md; touch docs/d.md")
    assert ".git/config" in first.check().out_of_scope
    second = begin()
    sh(repo, "echo y >> README.md; echo y >> dep/README.md")
    assert second.check().changed == ["README.md", "dep/README.md"]
    capture_target(str(repo), str(tmp_path / "review"), base=None, commit=None, include_dirty=False)
    make_snapshot(str(repo), str(tmp_path / "review"), str(tmp_path / "snapshot"))
    assert not (tmp_path / "ran").exists()
    git(repo, "diff")
    assert (tmp_path / "ran").exists()


def test_variables_inherited_from_a_hook_are_dropped(repo, begin, monkeypatch):
    for name in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "GIT_OBJECT_DIRECTORY"):
        monkeypatch.setenv(name, "/nonexistent")
    attempt = begin()
    write(repo, {"README.md": "x"})
    assert attempt.check().out_of_scope == ["README.md"]
    assert b"-read me" in attempt.patch


@pytest.mark.parametrize(
    "conversion",
    [
        "echo 'secret filter=rot' > .gitattributes; "
        "for k in clean smudge; do git config filter.rot.$k 'tr a-z n-za-m'; done",
        "echo 'secret ident' > .gitattributes",
    ],
    ids=["filter", "ident"],
)
def test_a_converted_file_is_restored_as_it_was_on_disk(repo, begin, conversion):
    sh(repo, f"{conversion}; echo 'plain $Id$' > secret; git add -A; git commit -qm x; rm secret; git checkout -q .")
    sh(repo, "touch -d 2020-01-01 secret; git status")
    on_disk = (repo / "secret").read_bytes()
    attempt = begin()
    sh(repo, "git cat-file blob HEAD:secret > secret")
    assert attempt.check().changed == ["secret"]
    assert b"\n-" + on_disk in attempt.patch


def test_an_lfs_file_is_judged_by_the_digest_in_its_pointer(repo, begin, tmp_path):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{hashlib.sha256(b'big').hexdigest()}\nsize 3\n"
    (tmp_path / "pointer").write_text(pointer)
    git(repo, "config", "filter.lfs.clean", f"cat >/dev/null; cat {tmp_path}/pointer")
    write(repo, {".gitattributes": "*.bin filter=lfs\n", "touched.bin": "big", "edited.bin": "big"})
    sh(repo, "touch -d 2020-01-01 *.bin; git add -A; git commit -qm x")
    attempt = begin()
    write(repo, {"touched.bin": "big", "edited.bin": "BIG"})
    assert attempt.check().changed == attempt.not_copied == ["edited.bin"]


def test_a_repository_whose_path_has_odd_characters(repo, tmp_path):
    tree = repo.rename(tmp_path / 'a:b "c"\nd')
    attempt = Attempt(tree)
    write(tree, {"README.md": "x\n"})
    attempt.check()
    assert b"-read me" in attempt.patch
