"""Bringing a worktree's work into the main tree."""

import errno
import itertools
import os
import re
import signal
from contextlib import suppress

import pytest

from csa.changes.content_store import ContentStore
from csa.changes.file_state import MAX_COPY_BYTES
from csa.tasks.apply_checks import current_work
from csa.tasks.diff_apply import apply
from csa.tasks.reconcile import require
from csa.tasks.recovery import roll_back_apply
from csa.worktrees import transaction
from tests.support.attempts import Task, contents, refusal, sh
from tests.support.kills import killed_at
from tests.support.repos import commit, git, write

LINES = "".join(f"line {number}\n" for number in range(20))
EVERY_KIND = (
    "echo x >> src/app.py; chmod +x src/app.py; mkdir -p a/b; printf '\\0\\1' > a/b/bin; ln -s nowhere link; "
    "rm -r lib README.md; echo x > lib; mkdir README.md; echo x > README.md/x; rm -r docs"
)


@pytest.fixture
def task(repo):
    commit(repo, {"long": LINES})
    return Task(repo).create()


def test_every_kind_of_change_arrives_uncommitted_and_only_once(repo, task):
    sh(task.tree, f"{EVERY_KIND}; git add -A; git commit -qm mine; head -c {MAX_COPY_BYTES + 1} /dev/zero > large")
    state = contents(repo / ".git")
    assert len(task.apply()) == 9
    assert contents(repo) == contents(task.tree)
    assert (contents(repo / ".git"), (repo / "docs").exists()) == (state, False)
    assert task.apply() == []


def test_two_tasks_and_the_user_edit_different_parts_of_one_file(repo, task):
    other = Task(repo, "t2").create()
    sh(task.tree, "sed -i 's/line 2$/first/' long; chmod +x long")
    sh(other.tree, "sed -i 's/line 9$/second/' long")
    sh(repo, "sed -i 's/line 17/mine/' long; chmod 600 long")
    assert task.apply() == other.apply() == ["long"]
    expected = LINES.replace("line 2\n", "first\n").replace("line 9", "second").replace("line 17", "mine")
    assert ((repo / "long").read_text(), (repo / "long").stat().st_mode & 0o777) == (expected, 0o700)
    assert task.apply() == other.apply() == []


@pytest.mark.parametrize(
    ("worker", "user", "path"),
    [
        ("echo a > long", "echo b > long", "long"),
        ("echo a >> long", "rm long", "long"),
        ("rm long", "echo b >> long", "long"),
        ("echo a > new", "echo b > new", "new"),
        ("printf 'a\\0' > long", "echo b >> long", "long"),
        ("echo a > new", "mkdir new; echo b > new/a.log", "new"),
        ("mkdir new; echo a > new/a", "echo b > new", "new/a"),
        ("mkdir new; echo a > new/a", "ln -s lib new", "new/a"),
        ("echo a >> docs/d.md", "mv docs moved; ln -s moved docs", "docs/d.md"),
    ],
)
def test_one_conflict_among_three_files_changes_nothing(repo, task, worker, user, path):
    sh(task.tree, f"echo x >> README.md; echo x >> src/app.py; {worker}")
    sh(repo, user)
    before = contents(repo)
    refused = refusal(task.apply)
    assert (refused.code, refused.message.rpartition(" in ")[2]) == ("apply_conflict", f"{path}.")
    assert contents(repo) == before


@pytest.mark.parametrize("failing", range(8))
def test_a_failed_write_is_rolled_back(repo, task, monkeypatch, failing):
    sh(task.tree, EVERY_KIND)
    before, folders, calls = contents(repo), sorted(os.listdir(repo)), iter(range(100))

    def replace(source, target, real=os.replace):
        if next(calls) == failing:
            raise OSError(errno.ENOSPC, "full")
        real(source, target)

    monkeypatch.setattr(os, "replace", replace)
    assert refusal(task.apply).code == "disk_full"
    assert (contents(repo), sorted(os.listdir(repo))) == (before, folders)


@pytest.mark.parametrize("renames", [2, 4, 6])
def test_a_killed_apply_is_rolled_back_but_for_what_was_saved_since(repo, task, renames):
    def replace(source, target, real=os.replace):
        real(source, target)
        if next(calls) == renames:
            signal.raise_signal(signal.SIGKILL)

    sh(task.tree, EVERY_KIND)
    before, calls = contents(repo), iter(range(100))
    if not (child := os.fork()):
        try:
            os.replace = replace
            task.apply()
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert contents(repo) != before
    (repo / "src/app.py").unlink()
    write(repo, {"src/app.py": "saved"})
    assert "rolled back" in roll_back_apply(str(repo))[0]
    assert contents(repo) == {**before, "src/app.py": ("file", b"saved")}


def test_a_file_saved_during_the_apply_is_not_overwritten(repo, task, monkeypatch):
    sh(task.tree, "echo x >> README.md; echo x >> long")
    monkeypatch.setattr(transaction.Transaction, "drop_obstructed", lambda _: write(repo, {"long": "saved"}) or [])
    assert "long was changed by someone else" in refusal(task.apply).message
    assert ((repo / "long").read_text(), (repo / "README.md").read_text()) == ("saved", "read me\n")


def test_a_quota_is_a_full_disk(task, monkeypatch):
    def over_quota(*_):
        raise OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))

    sh(task.tree, "echo x >> long")
    monkeypatch.setattr(ContentStore, "append", over_quota)
    assert refusal(task.apply).code == "disk_full"


def test_a_second_apply_brings_only_what_the_worker_did_since(repo, task):
    sh(task.tree, "echo 'app = 2' > src/app.py; echo x > new; sed -i 2d long")
    task.apply()
    sh(repo, "sed -i 's/line 17/mine/' long")
    sh(task.tree, "echo 'app = 3' > src/app.py; rm new")
    assert task.apply() == ["new", "src/app.py"]
    assert (repo / "src/app.py").read_text() == "app = 3\n" and "mine" in (repo / "long").read_text()


@pytest.mark.parametrize("user", ["git restore .; git switch -q other", "echo 'app = 4' > src/app.py"])
def test_a_second_apply_conflicts_wherever_a_first_would(repo, task, user):
    sh(repo, "git switch -qc other; echo 'app = 3' > src/app.py; git commit -qam other; git switch -q main")
    sh(task.tree, "echo 'app = 2' > src/app.py")
    task.apply()
    sh(repo, user)
    assert refusal(task.apply).code == "apply_conflict"
    assert "src/app.py" in task.unsaved()


def test_three_way_marks_what_it_can_and_names_the_rest(repo, task):
    sh(task.tree, "echo task >> long; echo task > new; printf '\\0' > README.md; echo x >> src/app.py; touch docs/in")
    sh(repo, "echo mine >> long; echo mine > new; echo mine >> README.md; rm -r docs; echo mine > docs")
    for written in (["long", "new", "src/app.py"], []):
        outcome = task.merge(three_way=True)
        assert (outcome.applied, outcome.conflicts) == (written, ["README.md", "docs/in", "long", "new"])
        assert "README.md, docs/in" in outcome.warnings[0]
    marked = "<<<<<<< yours\nmine\n=======\ntask\n>>>>>>> task\n"
    assert ((repo / "long").read_text(), (repo / "new").read_text()) == (LINES + marked, marked)
    assert task.unsaved().endswith(": README.md, docs/in")


def test_a_reverted_apply_can_be_repeated(repo, task):
    sh(task.tree, "echo x >> long")
    task.apply()
    sh(repo, "git checkout -q long")
    assert task.apply() == ["long"]


def test_seeded_changes_are_not_the_tasks(repo):
    write(repo, {"notes": LINES, "docs/d.md": "seeded\n"})
    task = Task(repo).create(include_dirty=True)
    sh(repo, "git checkout -q docs")
    sh(task.tree, "echo x >> notes")
    assert task.diff(stat=True).decode().split("\n")[-2] == " 1 file changed, 1 insertion(+)"
    assert task.apply() == ["notes"]


def test_the_main_tree_keeps_its_own_line_endings(repo):
    sh(repo, "git config core.autocrlf true")
    task = Task(repo).create()
    sh(task.tree, "sed -i s/two/2/ docs/d.md; rm README.md")
    assert task.apply() == ["README.md", "docs/d.md"]
    assert (repo / "docs/d.md").read_bytes() == b"one\n2\nthree\n"


def test_leftovers_stay_behind_unless_they_hold_work(repo, task):
    sh(task.tree, "echo work >> src/app.py; mkfifo pipe; mkdir __pycache__; echo x > __pycache__/a; echo x > a.log")
    sh(task.tree, "echo x >> report; echo x >> edited")
    state = require(str(repo), "t1")
    skip = current_work(state.folder, state.task).only(["report", "edited"]).identities
    sh(task.tree, "echo mine >> edited")
    task.note_leftovers(skip)
    assert b"report" not in task.diff()
    outcome = task.merge()
    assert (outcome.applied, outcome.left_behind) == (
        ["edited", "src/app.py"],
        ["__pycache__/a", "a.log", "pipe", "report"],
    )
    assert task.unsaved() is None


def test_a_crowded_folder_and_a_staged_version_are_named_too(task):
    sh(task.tree, "mkdir build; touch $(seq -f build/%g 99); echo x >> long; git add long; git show HEAD:long > long")
    outcome = task.merge()
    assert outcome.left_behind == ["build/"] and "another version of long" in outcome.warnings[1]


@pytest.mark.parametrize("then", ["", "git worktree prune", "cp -a . ../copy"])
def test_a_task_follows_its_repository(repo, task, then):
    sh(task.tree, "echo x >> long")
    moved = Task(repo.rename(repo.with_name("moved")))
    sh(moved.root, then)
    for one in (moved, Task(repo.with_name("copy"))):
        if one.root.exists():
            assert one.apply() == ["long"]
            assert git(one.tree, "status", "--porcelain") == " M long\n"
            assert str(one.tree) in git(one.root, "worktree", "list")
    assert not repo.exists()


def test_a_missing_worktree_never_means_the_main_tree(task):
    (task.tree / ".git").unlink()
    assert (refusal(task.apply).code, task.diff()) == ("workdir_gone", b"")


def test_a_secret_is_applied_but_not_recorded(repo, task):
    sh(task.tree, "umask 77; echo hunter1 > .env; echo ordinary > notes")
    assert task.apply() == [".env", "notes"]
    assert ((repo / ".env").read_text(), (repo / ".env").stat().st_mode & 0o777) == ("hunter1\n", 0o600)
    recorded = b"".join(content for _, content in contents(task.folder).values())
    assert b"ordinary" in recorded and b"hunter" not in recorded
    assert task.unsaved() is None


def test_records_on_another_file_system_still_allow_an_apply(repo, task, monkeypatch):
    def replace(source, target, real=os.replace):
        if (".agent-runs" in source) != (".agent-runs" in target):
            raise OSError(errno.EXDEV, "another file system")
        real(source, target)

    sh(task.tree, EVERY_KIND)
    monkeypatch.setattr(os, "replace", replace)
    task.apply()
    assert contents(repo) == contents(task.tree)


def test_an_applied_file_is_not_taken_back_because_an_environment_has_grown_around_it(repo, task):
    write(task.tree, {"tools/run.py": "work"})
    task.apply()
    write(task.tree, {"tools/pyvenv.cfg": "", "tools/.gitignore": "*\n"})
    assert task.apply() == []
    assert (repo / "tools/run.py").read_text() == "work"


def test_uncommitted_work_that_the_worker_tidied_away_is_named_and_not_lost(repo):
    large = "x" * (MAX_COPY_BYTES + 1)
    write(repo, {"data/large": large, "notes": "n", "README.md": "mine", "docs/d.md": "mine", "moved": "m"})
    task = Task(repo).create(include_dirty=True)
    sh(task.tree, "mv moved ../kept; git clean -qfd; mv ../kept renamed; git restore README.md; echo x >> docs/d.md")
    undone, replaced = task.merge().warnings
    assert "work in README.md, notes. " in undone
    assert contents(replaced.split()[-1].removesuffix(".")) == {"data/large": ("file", large.encode())}
    assert not (repo / "data").exists()


def test_several_tasks_are_merged_in_turn(repo, task):
    other = Task(repo, "t2").create()
    sh(task.tree, "sed -i 's/line 2$/first/' long; rm README.md; echo same > new")
    sh(other.tree, "sed -i 's/line 9$/second/' long; rm README.md; echo same > new")
    assert apply(str(repo), ["t1", "t2", "t1"]).applied == ["README.md", "long", "new"]
    assert (repo / "long").read_text() == LINES.replace("line 2\n", "first\n").replace("line 9", "second")
    assert (task.apply(), other.apply(), task.unsaved(), other.unsaved()) == ([], [], None, None)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("echo a > long", "echo b > long"),
        ("rm long", "echo b >> long"),
        ("echo a > new", "mkdir new; echo b > new/b"),
        ("mkdir new; echo a > new/a", "echo b > new"),
    ],
)
def test_tasks_that_conflict_with_each_other_change_nothing(repo, task, first, second):
    sh(task.tree, f"echo x >> README.md; {first}")
    sh(Task(repo, "t2").create().tree, second)
    before = contents(repo)
    assert refusal(apply, str(repo), ["t1", "t2"]).code == "apply_conflict"
    assert contents(repo) == before and not require(str(repo), "t1").task.applied


def test_a_protected_file_that_was_changed_by_hand_is_out_of_scope(repo, task):
    task.finish(protect=["docs"])
    sh(task.tree, "echo x >> docs/d.md")
    assert refusal(apply, str(repo), "t1").code == "scope_violation"


def test_a_link_or_a_hook_that_names_the_worktree_gets_a_warning(repo, task):
    sh(task.tree, 'ln -s "$PWD/long" link; ln -s "$PWD"0/long other; mkdir -p build/__pycache__')
    sh(task.tree, "touch $(seq -f build/__pycache__/%g 99)")
    write(repo, {".git/hooks/pre-push": f"exec {task.tree}/.venv/bin/check"})
    (warning,) = task.merge().warning_notes
    assert (warning.code, warning.values["names"]) == ("names_worktree", "link, .git/hooks/pre-push")


@pytest.fixture
def ignoring_case(repo, monkeypatch):
    """Has the file system find the user's files under any case, as a Windows drive does."""
    list_folder = os.listdir

    def folded(path):
        if not isinstance(path, str) or not re.match(f"{repo}/[^.]", path):
            return path
        found = str(repo)
        for name in path.removeprefix(f"{repo}/").split("/"):
            with suppress(OSError, StopIteration):
                name = next(other for other in list_folder(found) if other.lower() == name.lower())
            found += f"/{name}"
        return found

    for name in ("lstat", "stat", "open", "listdir", "scandir", "unlink", "mkdir", "rmdir", "replace", "link"):
        real = getattr(os, name)
        monkeypatch.setattr(os, name, lambda *args, real=real, **more: real(*map(folded, args), **more))


@pytest.mark.parametrize("worker", ["mv long LONG", "mv long LONG; echo x >> LONG", "mv docs Docs"])
def test_a_rename_of_case_only_is_whole_or_not_at_all_where_case_is_ignored(repo, task, ignoring_case, worker):
    sh(task.tree, worker)
    before = contents(repo)
    for step in itertools.count(1):
        was_killed = killed_at(step, task.apply, within=repo)
        roll_back_apply(str(repo))
        assert contents(repo) in (before, contents(task.tree))
        if not was_killed:
            break
    assert contents(repo) == contents(task.tree) and task.apply() == []


@pytest.mark.parametrize("worker", ["echo x > LONG", "mkdir Docs; echo x > Docs/D.md", "echo a > new; echo b > NEW"])
def test_two_names_for_one_file_are_refused_where_case_is_ignored(repo, task, ignoring_case, worker):
    sh(task.tree, worker)
    before = contents(repo)
    assert refusal(task.apply).code in ("apply_conflict", "apply_failed")
    assert contents(repo) == before
