"""What `clean` sets aside, and what it destroys."""

import errno
import itertools
import os
import shutil
import stat
import time
from pathlib import Path

import pytest

from csa.cli.main import main
from csa.store.locks import FolderLock
from csa.system.temporary import temporary_folder
from csa.tasks.clean import LARGE_MB, clean, purge, undo
from csa.tasks.reconcile import require
from csa.tasks.trees import check_one_writer
from tests.support.attempts import Task, contents, refusal, sh
from tests.support.kills import killed_at
from tests.support.repos import commit, git, write

MESS = (
    "echo one > first; git add first; git commit -qm first; echo staged >> README.md; git add README.md; "
    "git show HEAD:README.md > README.md; rm lib/util.py; chmod +x src/app.py; echo s > .env; ln -s nowhere link; "
    "mkdir build __pycache__; echo r > build/report; echo n > __pycache__/notes"
)
COLLECT = "git reflog expire --expire=now --all; git worktree prune; git gc -q --prune=now"


def everything(task):
    views = ("status --porcelain --ignored", "log --format=%H", "diff --cached", "symbolic-ref HEAD")
    return contents(task.tree), task.diff(), [git(task.tree, *view.split()) for view in views]


def set_aside(repo):
    return list((repo / ".agent-runs").glob("*/.[ad]*"))


def test_a_task_comes_back_whole_whatever_git_has_collected_since(repo):
    task = Task(repo).create()
    sh(task.tree, MESS)
    before = everything(task)
    task.discard()
    assert git(repo, "branch") == "* main\n" and len(git(repo, "worktree", "list").splitlines()) == 1
    (tree,) = (repo / ".agent-runs/wt").iterdir()
    assert sorted(contents(tree)) == [".env", "__pycache__/notes", "build/report", "link", "src/app.py"]
    assert tree.stat().st_mode & 0o077 == 0
    sh(repo, f"git rm -rq docs; git commit -q --amend -m other; git clean -fdxq; {COLLECT}")
    task.root = repo.rename(repo.with_name("moved"))
    task = Task(task.root)
    task.undo()
    assert everything(task) == before
    assert (set_aside(task.root), git(task.root, "for-each-ref", "refs/csa")) == ([], "")


@pytest.mark.parametrize("step", ["lock_registration", "drop_copies", "unregister", "delete_branch"])
@pytest.mark.parametrize("finished", [False, True])
def test_a_removal_that_is_cut_short_can_be_finished_or_undone(repo, monkeypatch, step, finished):
    def fail(*_):
        raise OSError(errno.ENOSPC, "full")

    task = Task(repo).create()
    sh(task.tree, MESS)
    before = everything(task)
    with monkeypatch.context() as patch:
        patch.setattr(f"csa.worktrees.set_aside.{step}", fail)
        assert "full" in clean(str(repo), ["t1"], discard=True).warnings[0]
    if finished:
        assert clean(str(repo)).warnings == [] and git(repo, "branch") == "* main\n"
    task.undo()
    assert everything(task) == before


def test_dependencies_come_back_whoever_patched_them_and_however(repo):
    commit(repo, {".gitignore": "node_modules\nenv\ntarget\n", "package.json": "{}"})
    task = Task(repo).create()
    write(task.tree, dict.fromkeys(["node_modules/a/i.js", "env/pyvenv.cfg", "env/lib/a.py", "target/a"], "patched"))
    write(task.tree, {"target/CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n"})
    layer = Path(task.folder, "layers/node_modules/0/upper")
    write(layer, {"pkg/i.js": "patched"})
    task.finish()
    before = contents(task.tree)
    task.discard()
    task.undo()
    assert (contents(task.tree), (layer / "pkg/i.js").read_text()) == (before, "patched")


def test_what_the_view_marked_as_removed_stays_so(repo):
    task = Task(repo).create()
    try:
        os.mknod(task.tree / "a.log", stat.S_IFCHR)
        os.setxattr(task.tree / "docs", "user.overlay.opaque", b"y")
    except OSError:
        pytest.skip("this file system cannot hold a view's marks")
    task.discard()
    task.undo()
    assert (task.tree / "a.log").is_char_device() and os.getxattr(task.tree / "docs", "user.overlay.opaque") == b"y"


def test_a_large_install_is_named_with_the_way_to_free_it(repo):
    task = Task(repo).create()
    sh(task.tree, f"mkdir build; truncate -s {LARGE_MB}M build/install")
    (warning,) = clean(str(repo)).warning_notes
    assert main([warning.calls[0].verb, *warning.calls[0].arguments, "--cwd", str(repo)]) == 0
    assert set_aside(repo) == []


@pytest.mark.parametrize(("killed", "then"), [("undo", "undo"), ("undo", "clean"), ("discard", "undo")])
def test_a_kill_at_any_step_is_recovered_from(repo, killed, then):
    task = Task(repo).create()
    sh(task.tree, "echo work > src/app.py; git commit -qam work; echo more > new")
    before = contents(task.tree), git(task.tree, "status", "--porcelain", "--branch")
    for step in itertools.count(1):
        if killed == "undo":
            task.discard()
        was_killed = killed_at(step, getattr(task, killed), within=repo)
        if not os.path.exists(task.folder):
            if then == "clean":
                assert clean(str(repo)).warnings == []
            task.undo()
        assert (contents(task.tree), git(task.tree, "status", "--porcelain", "--branch")) == before, step
        if not was_killed:
            break
    assert step > 15 and task.apply() == ["new", "src/app.py"]


def test_seeded_files_that_the_user_has_since_reset_come_back(repo):
    mine = {"notes": "mine\n", "src/app.py": "app = 2\n", ".env": "s", ".worktreeinclude": ".env"}
    write(repo, mine)
    task = Task(repo).create(include_dirty=True)
    sh(repo, "git checkout -q .; rm notes .env")
    assert clean(str(repo)).removed == ["t1"]
    task.undo()
    assert {name: (task.tree / name).read_text() for name in mine} == mine


def test_an_id_can_be_used_again_and_undo_replaces_nothing(repo):
    for text in ("first", "second"):
        task = Task(repo).create()
        write(task.tree, {"work": text})
        task.discard()
    task.undo()
    assert (task.tree / "work").read_text() == "second"
    assert refusal(task.undo).code == "task_exists"
    task.discard()
    sh(repo, "git commit -q --allow-empty -m later; git branch csa/t1")
    assert refusal(task.undo).code == "branch_exists"


def test_the_hint_brings_back_the_earlier_of_two_tasks_with_one_id(repo):
    first = Task(repo).create()
    write(first.tree, {"work": "first"})
    first.discard()
    second = Task(repo).create()
    name = refusal(first.undo).hint.split()[-1].strip("`.")
    second.discard()
    assert name in undo(str(repo), ["t1"], dry_run=True).warnings[0]
    assert undo(str(repo), [name]).restored == ["t1"]
    assert first.apply() == ["work"]


def test_purge_and_age_destroy_what_is_set_aside(repo, monkeypatch):
    for name in ("a", "b", "c"):
        Task(repo, name).create().discard()
    assert purge(str(repo), ["a"], dry_run=True).purged == purge(str(repo), ["a"]).purged == ["a"]
    assert "c, b" in refusal(undo, str(repo), ["a"]).hint
    now = time.time()
    for days, purged in ((29, []), (31, ["b", "c"])):
        monkeypatch.setattr(time, "time", lambda days=days: now + days * 86_400)
        assert clean(str(repo)).purged == purged
    assert (set_aside(repo), git(repo, "for-each-ref", "refs/csa")) == ([], "")


def test_a_task_that_cannot_be_moved_stays_whole_and_stops_no_other(repo, monkeypatch):
    def replace(source, target, real=os.replace):
        if source.endswith("wt/stuck"):
            raise PermissionError(errno.EACCES, "Permission denied")
        real(source, target)

    stuck, _ = Task(repo, "stuck").create(), Task(repo, "free").create()
    monkeypatch.setattr(os, "replace", replace)
    cleaning = clean(str(repo))
    assert (cleaning.removed, [kept.task for kept in cleaning.kept]) == (["free"], ["stuck"])
    assert stuck.apply() == []


def test_scratch_folders_are_removed(repo):
    scratch = (".review-x/a", "claude/.new/a", "claude/.gone-1/a", "wt/.t.removed/a", "wt/.applying/new0")
    write(repo / ".agent-runs", dict.fromkeys(scratch, ""))
    write(repo / ".agent-runs", {".review-busy/a": ""})
    with FolderLock(f"{repo}/.agent-runs/.review-busy"):
        clean(str(repo))
    assert list(contents(repo / ".agent-runs")) == [".review-busy/a"]


def test_the_temporary_folders_of_killed_commands_go_after_a_day(repo, tmp_path_factory, monkeypatch):
    parent = tmp_path_factory.mktemp("temporary")
    monkeypatch.setenv("TMPDIR", str(parent))
    (repo / ".agent-runs").mkdir()
    (parent / "csa-notes").mkdir()
    with temporary_folder() as abandoned, temporary_folder() as in_use:
        for path in (abandoned, parent / "csa-notes"):
            os.utime(path, (0, time.time() - 2 * 86_400))
        clean(str(repo))
        assert set(parent.iterdir()) == {Path(in_use), parent / "csa-notes"}


def test_what_is_only_staged_in_the_middle_of_a_conflict_comes_back(repo):
    sh(repo, "git switch -qc side; echo a > README.md; git commit -qam a; git switch -q main")
    task = Task(repo).create()
    sh(task.tree, "echo b > README.md; git commit -qam b; ! git merge -q side")
    assert "UU README.md" in git(task.tree, "status", "--porcelain")
    sh(task.tree, "echo precious > notes; git add notes; rm notes")
    task.discard()
    sh(repo, COLLECT)
    task.undo()
    assert git(task.tree, "show", ":notes") == "precious\n"


def test_a_copy_of_the_repository_leaves_the_worktrees_of_the_original_alone(repo, tmp_path):
    task = Task(repo)
    task.place_under(tmp_path / "worktrees")
    task.create()
    write(task.tree, {"work": "precious"})
    copy = str(shutil.copytree(repo, tmp_path / "copy"))
    assert str(repo) in clean(copy, ["t1"], discard=True).kept[0].reason
    state = require(copy, "t1")
    assert refusal(check_one_writer, state.folder, state.task, []).code == "worktree_exists"
    task.discard()
    later_copy = str(shutil.copytree(repo, tmp_path / "later"))
    assert refusal(undo, later_copy, ["t1"]).code == "worktree_exists"
    assert clean(copy, ["t1"], discard=True).removed == ["t1"]
    assert purge(copy).purged == purge(later_copy).purged == ["t1"]
    task.undo()
    assert task.apply() == ["work"]
