"""`apply --commit` and `apply --branch`."""

import errno
import itertools
import os

import pytest

from csa.tasks.diff_apply import apply
from csa.tasks.recovery import roll_back_apply
from csa.worktrees import ref_move
from tests.support.attempts import Task, contents, refusal, sh
from tests.support.kills import killed_at
from tests.support.repos import commit, git, write

LINES = "".join(f"line {number}\n" for number in range(20))
WORK = "sed -i 's/line 2$/task/' long; echo x > 'new *'; rm README.md"
BOTH = pytest.mark.parametrize("how", [{"commit": True}, {"branch": "fix/it"}], ids=["commit", "branch"])


@pytest.fixture
def task(repo):
    commit(repo, {"long": LINES})
    made = Task(repo).create()
    sh(made.tree, WORK)
    return made


def everything(repo):
    return contents(repo), git(repo, "ls-files", "--stage"), git(repo, "for-each-ref"), git(repo, "stash", "list")


def hook(repo, name, script, folder=".git/hooks"):
    write(repo, {f"{folder}/{name}": script})
    (repo / folder / name).chmod(0o755)


def changed_in(repo, revision):
    return git(repo, "show", "--format=", "--name-status", "--no-renames", revision)


def test_the_commit_has_the_work_and_the_users_changes_stay_as_they_were(repo, task):
    sh(repo, "sed -i 's/line 9/staged/' long; echo s >> src/app.py; git add -u; sed -i 's/line 17/mine/' long")
    write(task.tree, {".env": "secret"})
    outcome = apply(str(repo), "t1", commit=True, message="Do it\n\n# Why", accept_changes=True)
    assert git(repo, "log", "-1", "--format=%H %an %B") == f"{outcome.commit} csa tests Do it\n\n# Why\n\n"
    assert changed_in(repo, "main") == "D\tREADME.md\nM\tlong\nA\tnew *\n"
    committed = LINES.replace("line 2\n", "task\n")
    assert git(repo, "show", "HEAD:long") == committed
    assert git(repo, "show", ":long") == committed.replace("line 9", "staged")
    assert (repo / "long").read_text() == committed.replace("line 9", "staged").replace("line 17", "mine")
    assert git(repo, "status", "--porcelain") == "MM long\nM  src/app.py\n" and (repo / ".env").exists()
    assert apply(str(repo), "t1", commit=True, accept_changes=True).commit is None


def test_work_that_is_applied_already_can_still_be_committed(repo, task):
    task.apply()
    assert apply(str(repo), "t1", commit=True).applied == []
    assert git(repo, "status", "--porcelain") == "" and "long" in changed_in(repo, "main")


def test_a_branch_leaves_the_tree_and_the_index_alone_and_lets_the_task_go(repo, task):
    sh(repo, "echo mine > long; git add long")
    before = contents(repo), (repo / ".git/index").read_bytes(), git(repo, "rev-parse", "HEAD")
    sh(Task(repo, "t2").create().tree, "echo x >> src/app.py")
    apply(str(repo), ["t1", "t2"], branch="fix")
    assert (contents(repo), (repo / ".git/index").read_bytes(), git(repo, "rev-parse", "fix^")) == before
    assert changed_in(repo, "fix") == "D\tREADME.md\nM\tlong\nA\tnew *\nM\tsrc/app.py\n"
    assert task.unsaved() is None
    git(repo, "branch", "-D", "fix")
    assert "long" in task.unsaved()


@BOTH
def test_uncommitted_changes_that_the_task_began_with_stay_out_unless_it_needs_them(repo, how):
    commit(repo, {"long": LINES})
    sh(repo, "sed -i 's/line 17/mine/' long")
    apart, on_top = (Task(repo, name).create(include_dirty=True) for name in ("apart", "on-top"))
    sh(apart.tree, WORK)
    sh(on_top.tree, "sed -i 's/mine/ours/' long")
    before = everything(repo)
    assert refusal(apply, str(repo), "on-top", **how).code == "needs_uncommitted" and everything(repo) == before
    made = apply(str(repo), "apart", **how).commit
    assert git(repo, "show", f"{made}:long") == LINES.replace("line 2\n", "task\n")


def test_files_are_stored_as_the_users_git_would_store_them(repo):
    sh(repo, "git config core.autocrlf true; git config filter.rot.clean 'tr a-z n-za-m'")
    sh(repo, "git config filter.rot.smudge 'tr a-z n-za-m'")
    commit(repo, {".gitattributes": "*.rot filter=rot -text\n", "a.rot": "abc\n"})
    task = Task(repo).create()
    sh(task.tree, "sed -i s/two/2/ docs/d.md; echo def >> a.rot; rm -r lib; echo x > lib; chmod +x lib")
    apply(str(repo), "t1", commit=True)
    assert git(repo, "show", "HEAD:a.rot", "HEAD:docs/d.md") == "nop\nqrs\none\n2\nthree\n"
    assert git(repo, "status", "--porcelain") == "" and git(repo, "ls-tree", "HEAD", "lib").startswith("100755")


@BOTH
def test_the_users_hooks_see_the_commit_with_their_tools_and_may_format_it(repo, task, how, tmp_path):
    git(repo, "config", "core.hooksPath", "build/hooks")
    write(repo, {"build/format": "sed -i s/task/TASK/ long", "src/app.py": "dirty"})
    seen = f"{{ git branch --show-current; git status --porcelain; }} > {tmp_path}/seen"
    hook(repo, "pre-commit", f"{seen}; sh build/format; echo x > extra; git add long extra", "build/hooks")
    hook(repo, "commit-msg", 'echo "Checked: yes" >> "$1"', "build/hooks")
    hook(repo, "post-commit", f"git rev-parse HEAD > {tmp_path}/after", "build/hooks")
    outcome = apply(str(repo), "t1", message="Do it", **how)
    assert (tmp_path / "seen").read_text() == f'{how.get("branch", "main")}\nD  README.md\nM  long\nA  "new *"\n'
    assert git(repo, "log", "-1", "--format=%B", outcome.commit) == "Do it\nChecked: yes\n\n"
    assert "TASK" in git(repo, "show", f"{outcome.commit}:long") and "extra" not in changed_in(repo, outcome.commit)
    assert git(repo, "status", "--porcelain") == " M src/app.py\n"
    assert "hook_changes_left_out" in [warning.code for warning in outcome.warning_notes]
    assert "branch" in how or (tmp_path / "after").read_text().strip() == outcome.commit


@BOTH
def test_a_failing_hook_changes_nothing_whatever_it_did(repo, task, how):
    hook(repo, "pre-commit", "#!/bin/sh\necho spoilt > long; git stash -q; git tag mine; echo too long >&2; exit 3")
    before = everything(repo)
    refused = refusal(apply, str(repo), "t1", **how)
    assert (refused.code, everything(repo)) == ("hook_failed", before) and "too long" in refused.message


@pytest.mark.parametrize(
    ("user", "how", "code"),
    [
        *(("", {"branch": name}, "bad_branch") for name in ("a..b", "-f", "", "HEAD", "@{-1}", "a//b", "csa/x", "a\0")),
        *(("git branch a/b", {"branch": name}, "branch_exists") for name in ("main", "main/x", "a")),
        ("git config user.name ''", {"commit": True}, "no_identity"),
        ("git config commit.gpgSign yes; git config gpg.program false", {"commit": True}, "apply_failed"),
        ("git rev-parse HEAD > .git/MERGE_HEAD", {"commit": True}, "git_busy"),
        ("touch .git/index.lock", {"commit": True}, "apply_failed"),
        ("touch .git/refs/heads/main.lock", {"commit": True}, "apply_failed"),
        ("echo mine > long", {"commit": True}, "apply_conflict"),
        ("echo mine > long; git add long; git show HEAD:long > long", {"commit": True}, "apply_conflict"),
        ("echo mine > long; git commit -qam mine", {"branch": "fix"}, "apply_conflict"),
        ("", {"commit": True, "message": " "}, "bad_option"),
        ("", {"commit": True, "three_way": True}, "bad_option"),
        ("", {"message": "x"}, "bad_option"),
        ("", {"verify": True}, "bad_option"),
    ],
)
def test_a_refusal_changes_nothing(repo, task, user, how, code):
    sh(repo, user)
    before = everything(repo)
    assert (refusal(apply, str(repo), "t1", **how).code, everything(repo)) == (code, before)


def test_a_commit_that_the_user_makes_while_the_hooks_run_is_kept(repo, task):
    once = f"cd {repo}; unset GIT_INDEX_FILE; test -e mine || {{ touch mine; git add mine; git commit -qnm mine; }}"
    hook(repo, "pre-commit", once)
    apply(str(repo), "t1", commit=True, message="task")
    assert git(repo, "log", "-2", "--format=%s") == "task\nmine\n" and git(repo, "status", "--porcelain") == ""


def test_a_full_disk_at_the_last_step_changes_nothing(repo, task, monkeypatch):
    def failing(tree, *args, real=ref_move.git, **options):
        if args[0] == "update-ref":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return real(tree, *args, **options)

    monkeypatch.setattr(ref_move, "git", failing)
    before = everything(repo)
    assert (refusal(apply, str(repo), "t1", commit=True).code, everything(repo)) == ("disk_full", before)


def test_a_killed_commit_is_whole_or_not_at_all(repo, task, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path_factory.mktemp("scratch")))
    before = everything(repo)
    for step in itertools.count(1):
        assert killed_at(step, lambda: apply(str(repo), "t1", commit=True), within=repo)
        roll_back_apply(str(repo))
        if everything(repo) != before:
            break
    assert step > 10 and contents(repo) == contents(task.tree)
    assert git(repo, "status", "--porcelain") == "" and "long" in changed_in(repo, "main")
