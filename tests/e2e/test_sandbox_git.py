"""Git in the sandbox works on a private copy."""

import os
import signal
from pathlib import Path

import pytest

from csa.scripted_model.script import bash, outcome
from tests.sandbox.conftest import supported  # noqa: F401
from tests.support.delegations import codes
from tests.support.repos import commit, git, write
from tests.support.sandboxed import delegate, outcomes, outputs, running
from tests.support.users import USERS
from tests.support.world import wait_for

pytestmark = pytest.mark.usefixtures("supported")


def users_git(repo):
    """All of it, but for what registers the task's worktree."""
    files = {path: path.read_bytes() for path in (repo / ".git").rglob("*") if path.is_file()}
    return {path: data for path, data in files.items() if not {"worktrees", "csa", "exclude"} & set(path.parts)}


def kept_patches(stub):
    return sorted(stub.runs.glob("t/a1/stashed/*.patch"))


@USERS
def test_a_worker_stashes_restores_moves_and_commits(world, user):
    commit(world.repo, {"old": "old\n", "gone": "gone\n"})
    git(world.repo, "tag", "v1")
    write(world.repo, {"README.md": "the user's stash\n"})
    git(world.repo, "stash")
    write(world.repo, {"docs/guide.md": "uncommitted\n", "untracked": "untracked\n"})
    (world.repo / "gone").unlink()
    before = users_git(world.repo)
    planted = f"touch {world.folder}/ran"
    world.model.play(
        bash('echo "start: $(git status --short)$(git stash list)$(git tag)."'),
        bash("echo work >> docs/guide.md; git stash -q; echo stashed: $(cat docs/guide.md untracked; ls gone)"),
        bash("git stash pop -q; echo oops > README.md; git restore README.md; git mv old new"),
        bash("git add -A; git commit -qm Work; git log -1 --format='made: %s'; git branch other; git tag v2"),
        bash(f"git config core.fsmonitor '{planted}'; git config alias.status '!{planted}'"),
        outcome(),
    )
    run = world.delegate("--verify", "git diff --name-only | xargs echo", prefix=user)
    assert (run["status"], run["changed"]) == ("complete", ["docs/guide.md", "new", "old"]), world.heard()
    for said in ("start: v1.", "stashed: uncommitted untracked", "made: Work"):
        assert said in world.heard()
    assert run["verify"]["output"] == "docs/guide.md old\n"
    assert users_git(world.repo) == before and not (world.folder / "ran").exists()
    assert "stash_kept" not in codes(run) and not (world.runs / "t/a1/git").exists()


def test_the_copy_lasts_across_rounds_and_narrow_scopes_hold(stub):
    first = "echo one >> src/app.py; git stash -q; echo two > src/new.py; git mv docs/guide.md src/"
    script = f"if test -e src/new.py; then git stash pop -q; else {first}; fi"
    run = delegate(stub, [script], "--scope", "src", "--verify", "grep -q one src/app.py")
    assert (run["status"], run["rounds"]) == ("complete", 2)
    assert run["changed"] == ["src/app.py", "src/new.py"]


def test_work_left_in_a_stash_or_on_a_branch_is_kept_and_named(stub):
    script = (
        "git switch -qc side; echo side > side; git add side; git commit -qm side; git switch -q -; "
        "echo more >> src/app.py; echo new > new; git stash -qu; git clean -qfdx && echo work > work"
    )
    run = delegate(stub, [script])
    assert outputs(stub) == [""] and run["changed"] == ["work"]
    warnings = " ".join(run["warnings"])
    assert "src/app.py, new in git (stash)" in warnings and "side in git (side)" in warnings
    for patch in kept_patches(stub):
        assert str(patch) in warnings
        git(stub.repo, "apply", patch)
    assert git(stub.repo, "status", "--short") == " M src/app.py\n?? new\n?? side\n"


def test_a_stash_outlasts_a_killed_launcher(stub):
    env = running(stub, "echo more >> src/app.py; git stash -q", then="hang()")
    launcher = stub.delegate("--detach", env=env)["launcher_pid"]
    wait_for(lambda: outcomes(stub))
    os.kill(launcher, signal.SIGKILL)
    run = stub.finished()
    (patch,) = kept_patches(stub)
    assert str(patch) in " ".join(run["warnings"]) and "+more" in Path(patch).read_text()
    assert not (stub.runs / "t/a1/git").exists()


def test_after_catching_up_head_is_the_new_origin(stub):
    delegate(stub, ["echo work > src/work"])
    commit(stub.repo, {"later": ""})
    write(stub.repo, {"README.md": "uncommitted\n"})
    stub.resume("--update", env=running(stub, "git status --short; git show HEAD:README.md; git ls-files later"))
    assert outputs(stub) == ["?? src/work\nuncommitted\nlater\n"]
