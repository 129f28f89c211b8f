"""The wrapper for git."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from csa.git.run import GitError, clean_environment, exclude_runs_folder, git, require_repository
from tests.support.attempts import refusal, sh
from tests.support.tools import TOOLS, unavailable


def refusal_for(tree):
    return refusal(require_repository, str(tree))


def test_a_failure_carries_gits_words(repo):
    with pytest.raises(GitError, match="Not a valid object name"):
        git(str(repo), "cat-file", "-p", "nothing")


def test_git_that_hangs_is_stopped(repo):
    sh(repo, "mkfifo pipe; git config include.path ../pipe")
    with pytest.raises(GitError, match="did not finish"):
        git(str(repo), "status", timeout_s=0.1)


def test_only_repository_variables_are_dropped():
    kept = {"PATH": "/bin", "GIT_AUTHOR_NAME": "me", "GIT_CONFIG_COUNT": "0"}
    assert clean_environment({**kept, "GIT_DIR": "x", "GIT_INDEX_FILE": "y"}) == kept


def test_places_where_git_cannot_work_are_refused(repo, tmp_path, monkeypatch):
    require_repository(str(repo))
    assert refusal_for(repo / "src").code == refusal_for(tmp_path / "missing").code == "not_a_repository"
    monkeypatch.setenv("PATH", str(tmp_path))
    assert refusal_for(repo).code == "git_missing"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_another_users_repository_is_refused_with_the_fix(repo):
    os.chown(repo, 12345, 12345)
    if git(str(repo), "rev-parse", "--git-dir", ok=(0, 128)):
        pytest.skip("this git does not look at ownership")
    assert f"safe.directory {repo}" in refusal_for(repo).hint


def test_the_runs_folder_is_excluded_once_in_the_shared_git_folder(repo, tmp_path):
    sh(repo, "git worktree add -q ../other; printf mine > .git/info/exclude")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(exclude_runs_folder, [str(tmp_path / "other")] * 8))
    assert (repo / ".git/info/exclude").read_text() == "mine\n.agent-runs/\n"


def test_an_exclude_file_that_cannot_be_written_is_left_alone(repo):
    sh(repo, "rm -r .git/info; echo x > .git/info")
    exclude_runs_folder(str(repo))
    assert (repo / ".git/info").read_text() == "x\n"


@pytest.fixture(params=["git254", "git256"])
def newer_git(request, monkeypatch):
    """The first git that has hooks in its config, and one that can switch them off by their event."""
    folder = TOOLS / request.param / "bin"
    if not folder.is_dir():
        unavailable(f"{request.param} is installed by .ci/run")
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


def test_a_hook_in_the_config_is_never_run(newer_git, repo, tmp_path):
    sh(repo, f"git config 'hook.my=check.command' 'echo ran >> {tmp_path}/ran; :'")
    for event in ("reference-transaction", "post-checkout", "post-index-change"):
        sh(repo, f"git config --add 'hook.my=check.event' {event}")
    git(str(repo), "worktree", "add", "-q", "-b", "other", str(tmp_path / "other"))
    git(str(repo), "-c", "core.abbrev=9", "read-tree", "HEAD")
    git(str(repo), "symbolic-ref", "HEAD", "refs/heads/other")
    assert not (tmp_path / "ran").exists()
    sh(repo, "git branch mine")
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize("command", ["./src/check.sh --all src/app.py", "true && sh -e 'src/check.sh'"])
def test_a_change_to_a_hook_in_the_config_or_to_its_script_is_a_violation(repo, begin, command):
    sh(repo, f'echo true > src/check.sh; git config hook.check.command "{command}"')
    attempt = begin()
    sh(repo, "echo more >> src/app.py")
    assert attempt.check().out_of_scope == []
    sh(repo, "echo false > src/check.sh; git config hook.check.event pre-commit")
    assert attempt.check().out_of_scope == [".git/config", "src/check.sh"]
