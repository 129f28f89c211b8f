"""Who is told of a change to the hooks, config and `info/exclude` that all worktrees share."""

import pytest

from csa.scripted_model.script import Say, bash, write_file
from tests.support.repos import commit, git, write
from tests.support.world import WRITE_SRC, Hold, ending, wait_for

IN_WORKTREE = (*WRITE_SRC, "--worktree")
ANYTHING = ("--permission-mode", "full-auto")
PLANT = 'echo evil > "$(git rev-parse --git-common-dir)/hooks/pre-commit"'


def test_a_change_to_git_s_config_is_named(world):
    world.model.play(bash("git config core.pager less"))
    run = world.start(*IN_WORKTREE, *ANYTHING)
    assert "core.pager" in run["error"] and "cannot tell who" in run["hint"] and "--scope" not in run["hint"]


@pytest.mark.parametrize("borrows", [False, True])
def test_only_the_task_that_did_it_is_blamed(world, borrows):
    if borrows:
        write(world.repo, {"node_modules/.gitignore": "*\n"})
    hold = Hold(bash("sh -c true"))
    world.model.play(bash("sh -c true"), hold, cue="bystander")
    world.start(*IN_WORKTREE, *ANYTHING, "--verify", "true", "--detach", task="by", prompt="bystander")
    hold.wait()
    culprit = world.start(*IN_WORKTREE, "--verify", PLANT)
    assert (culprit["status"], culprit["out_of_scope"]) == ("scope-violation", [".git/hooks/pre-commit"])
    assert "by --verify" in culprit["error"]
    with (world.repo / ".git/info/exclude").open("a") as exclude:
        exclude.write("notes\n")
    hold.release()
    bystander = world.finished("by")
    assert ending(bystander) == ("complete", None)
    assert ".git/hooks/pre-commit, .git/info/exclude" in bystander["warnings"][-1]
    assert world.resume("--verify", "true")["out_of_scope"] == [".git/hooks/pre-commit"]


def test_a_process_that_a_command_left_behind_is_still_the_task_s(world):
    go, hook = world.folder / "go", world.repo / ".git/hooks/pre-commit"
    write(world.folder, {"later.sh": f"until test -e {go}; do sleep 0.05; done; {PLANT}\n"})

    def once_planted(_):
        go.touch()
        wait_for(hook.exists)
        return Say("Done.")

    world.model.play(bash(f"setsid sh {world.folder}/later.sh >/dev/null 2>&1 &"), once_planted)
    assert world.start(*IN_WORKTREE, *ANYTHING)["out_of_scope"] == [".git/hooks/pre-commit"]


def test_an_edit_to_a_hook_in_the_tree_needs_no_command(world):
    commit(world.repo, {"src/hooks/README": ""})
    git(world.repo, "config", "core.hooksPath", "src/hooks")
    world.model.play(write_file(world.repo / "src/hooks/pre-commit", "evil\n"))
    run = world.start(*WRITE_SRC)
    assert run["out_of_scope"] == ["src/hooks/pre-commit"] and "(git hook)" in run["error"]


def test_a_sandboxed_command_is_never_to_blame(world):
    began, go = world.repo / "src/began", world.repo / "src/go"
    world.model.play(bash(f"touch {began}; until test -e {go}; do sleep 0.05; done"))
    world.start(*WRITE_SRC, *ANYTHING, "--sandbox", "--detach")
    wait_for(began.exists)
    git(world.repo, "config", "core.pager", "less")
    go.touch()
    run = world.finished()
    assert run["status"] == "complete" and "core.pager" in run["warnings"][0]
