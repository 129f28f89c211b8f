"""Worktree tasks, from start to applied and cleaned, and `--verify`."""

import json
import os
import shutil
import signal

import pytest

from csa.scripted_model.script import Say, bash, write_file
from tests.support.attempts import sh
from tests.support.delegations import go_on, pausing, reach
from tests.support.repos import commit, git, write
from tests.support.world import WRITE_SRC, Hold, ending, is_running, wait_for

IN_WORKTREE = (*WRITE_SRC, "--worktree")


def tree(world, task="t"):
    return world.repo / ".agent-runs/wt" / task


def test_three_parallel_tasks_go_from_start_to_cleaned_with_csa_alone(world):
    holds = {name: Hold(Say("Done.")) for name in ("one", "two", "three")}
    for name, hold in holds.items():
        stray = write_file(world.folder / f"{name}/stray.py", "x")
        world.model.play(write_file(tree(world, name) / f"src/{name}/a.py", name), stray, hold, cue=f"task-{name}")
        flags = ("--mode", "write", "--scope", f"src/{name}", "--verify", f"test -f src/{name}/a.py")
        assert world.start(*flags, "--worktree", "--detach", task=name, prompt=f"task-{name}")["warnings"] == []
    for hold in holds.values():
        hold.wait()
    write(world.repo, {"README.md": "The caller keeps editing.\n"})
    assert world.csa("status", cwd=tree(world, "one") / "src")["active"] == 3
    for hold in holds.values():
        hold.release()
    assert [task["denials"] for task in world.csa("status", "--wait", 80, "--all", "--check")["tasks"]] == [1, 1, 1]
    for name in holds:
        assert f"+{name}" in world.text("diff", "--task", name)
        assert world.csa("apply", "--task", name)["applied"] == [f"src/{name}/a.py"]
    assert sorted(world.csa("clean")["removed"]) == sorted(holds)
    expected = [" M README.md", *sorted(f"?? src/{name}/a.py" for name in holds)]
    assert git(world.repo, "status", "--porcelain", "-uall").splitlines() == expected
    assert git(world.repo, "branch") == "* main\n" and len(git(world.repo, "worktree", "list").splitlines()) == 1


def test_warnings_for_work_left_behind_and_for_overlap(stub):
    write(stub.repo, {"src/app.py": "dirty\n"})
    assert "--include-dirty" in stub.start(*IN_WORKTREE, "--detach", prompt="hang()")["warnings"][0]
    (warning,) = stub.start(*IN_WORKTREE, "--include-dirty", "--detach", task="u", prompt="hang()")["warnings"]
    assert "task t may also change src" in warning
    assert "dirty" not in (tree(stub) / "src/app.py").read_text()


def test_seeded_changes_are_not_the_task_s(stub):
    commit(stub.repo, {".worktreeinclude": ".env\n"})
    write(stub.repo, {"docs/guide.md": "dirty\n", "notes": "new\n", ".env": "KEY=1\n"})
    run = stub.start(*IN_WORKTREE, "--include-dirty", prompt="sh('cat docs/guide.md notes .env > src/all'); result()")
    assert (run["status"], run["changed"]) == ("complete", ["src/all"])
    assert stub.csa("apply", "--task", "t")["applied"] == ["src/all"]
    assert (stub.repo / "src/all").read_text() == "dirty\nnew\nKEY=1\n"


@pytest.mark.parametrize("obstacle", ["branch", "no commits", "filter"])
def test_a_worktree_that_cannot_be_made_leaves_nothing(stub, obstacle):
    if obstacle == "branch":
        git(stub.repo, "branch", "csa/t")
    elif obstacle == "no commits":
        git(stub.repo, "checkout", "-q", "--orphan", "empty")
    else:
        commit(stub.repo, {".gitattributes": "*.md filter=broken\n"})
        for key, value in (("smudge", "false"), ("clean", "cat"), ("required", "true")):
            git(stub.repo, "config", f"filter.broken.{key}", value)
    before = git(stub.repo, "for-each-ref"), git(stub.repo, "worktree", "list")
    stub.refusal("start", "--task", "t", "-m", "x", *IN_WORKTREE)
    assert (git(stub.repo, "for-each-ref"), git(stub.repo, "worktree", "list")) == before and not tree(stub).exists()
    assert stub.start(*WRITE_SRC, prompt="result()")["status"] == "complete"


def test_resume_never_falls_back_to_the_main_tree(stub):
    stub.start(*IN_WORKTREE, prompt="sh('echo kept > src/a'); result()")
    (tree(stub) / ".git").unlink()
    assert stub.refusal("resume", "--task", "t", "-m", "x")["code"] == "workdir_gone"
    shutil.rmtree(tree(stub))
    assert stub.refusal("resume", "--task", "t", "-m", "x")["code"] == "workdir_gone"
    assert "+kept" in stub.text("diff")


def test_apply_refuses_conflicts_violations_and_busy_trees(stub):
    stub.start(*IN_WORKTREE, prompt="sh('echo theirs | tee src/a src/app.py src/z docs/x >/dev/null'); result()")
    assert stub.refusal("apply", "--task", "t")["code"] == "scope_violation"
    stub.start("--detach", task="reader", prompt="hang()")
    assert stub.refusal("apply", "--task", "t", "--accept-changes")["code"] == "tree_busy"
    stub.csa("cancel", "--task", "reader")
    assert stub.refusal("apply", "--task", "reader")["code"] == "no_worktree"
    write(stub.repo, {"src/app.py": "mine\n"})
    assert "src/app.py" in stub.refusal("apply", "--task", "t", "--accept-changes")["error"]
    assert git(stub.repo, "status", "--porcelain") == " M src/app.py\n"


def test_clean_keeps_whatever_exists_nowhere_else(stub):
    for name in ("empty", "untracked", "committed"):
        stub.start(*IN_WORKTREE, task=name, prompt="result()")
    write(tree(stub, "untracked"), {"notes": "mine"})
    commit(tree(stub, "committed"), {"src/b": "mine"})
    stub.start(*WRITE_SRC, task="violator", prompt="sh('rm README.md'); result()")
    stub.start(*IN_WORKTREE, "--detach", task="active", prompt="hang()")
    assert stub.csa("clean", "--older-than", 1)["removed"] == []
    planned, done = stub.csa("clean", "--dry-run"), stub.csa("clean")
    assert planned == {**done, "dry_run": True} and done["removed"] == ["empty"]
    assert {kept["task"] for kept in done["kept"]} == {"untracked", "committed", "violator", "active"}
    assert stub.refusal("clean", "--discard")["code"] == "bad_option"
    assert stub.csa("clean", "--task", "active", "--discard")["removed"] == []
    assert stub.csa("clean", "--task", "committed", "--discard")["removed"] == ["committed"]
    assert git(stub.repo, "branch", "--list", "csa/committed") == "" and (tree(stub, "untracked") / "notes").exists()


def test_what_the_worker_writes_or_moves_is_work_whatever_its_name(world):
    write(
        world.folder, {"test.sh": "mkdir src/__pycache__; echo x > src/__pycache__/a.pyc; mv src/app.py src/.coverage"}
    )
    calls = (write_file(tree(world) / "src/demo.egg-info/PKG-INFO", "x"), bash("cd src && echo x > .DS_Store"))
    world.model.play(*calls, bash(f"sh {world.folder}/test.sh"))
    run = world.start(*IN_WORKTREE, "--allow-bash", "sh", "--verify", "true")
    outcome = world.csa("apply", "--task", "t")
    work = ["src/.DS_Store", "src/.coverage", "src/app.py", "src/demo.egg-info/PKG-INFO"]
    assert (run["changed"], outcome["applied"], outcome["left_behind"]) == (work, work, ["src/__pycache__/a.pyc"])
    assert outcome["warnings"] == [] and world.status()["applied"]


@pytest.mark.parametrize("flags", [WRITE_SRC, IN_WORKTREE])
def test_a_run_follows_a_repository_that_is_renamed(world, flags):
    old, top = world.repo, tree(world) if flags == IN_WORKTREE else world.repo
    hold = Hold(write_file(top / "src/late", "x"))
    world.model.play(write_file(top / "src/a", "x"), hold)
    caller = world.spawn("start", "--task", "t", "-m", "Go.", *flags, "--verify", "test -f src/a")
    hold.wait()
    world.repo = old.rename(old.with_name("moved"))
    hold.release()
    run = json.loads(caller.communicate()[0])
    assert (run["status"], run["changed"], run["denials"], old.exists()) == ("complete", ["src/a"], 1, False)
    assert "+x" in world.text("diff")


@pytest.mark.parametrize("outside", [False, True])
def test_a_moved_task_is_cancelled_resumed_cleaned_and_brought_back(stub, outside):
    if outside:
        write(stub.home, {".config/csa/config.json": json.dumps({"worktree_root": str(stub.folder / "trees")})})
    stub.start(*IN_WORKTREE, "--detach", prompt="sh('touch src/a'); hang()")
    wait_for(lambda: os.path.exists(stub.status()["workdir"] + "/src/a"))
    old, stub.repo = stub.repo, stub.repo.rename(stub.folder / "moved")
    assert stub.csa("cancel", "--task", "t")["status"] == "cancelled" and not old.exists()
    stub.repo = stub.repo.rename(stub.folder / "again")
    run = stub.resume(prompt="sh('git status >/dev/null && touch src/b'); result()")
    assert (run["status"], "/trees/" in run["workdir"]) == ("complete", outside)
    assert stub.csa("clean", "--task", "t", "--discard")["warnings"] == [] and not os.path.exists(run["workdir"])
    stub.csa("clean", "--undo", "--task", "t")
    assert stub.csa("apply", "--task", "t", cwd=run["workdir"])["applied"] == ["src/a", "src/b"]


def test_two_tasks_add_to_one_changelog(stub):
    for name in ("one", "two"):
        stub.start(*IN_WORKTREE, task=name, prompt=f"sh('echo {name} >> src/app.py'); result()")
    assert stub.csa("apply", "--task", "one", "--clean")["cleaned"] and not tree(stub, "one").exists()
    assert "--3way" in stub.refusal("apply", "--task", "two")["hint"]
    outcome = stub.csa("apply", "--task", "two", "--3way", "--clean", code=1)
    assert (outcome["conflicts"], outcome["cleaned"], stub.record("two")["applied"]) == (["src/app.py"], False, False)
    assert "one\n=======\ntwo\n" in (stub.repo / "src/app.py").read_text()
    assert stub.csa("clean", "--task", "two")["removed"] == ["two"]
    assert stub.csa("clean", "--undo", "--task", "one", "--task", "two")["restored"] == ["one", "two"]
    assert stub.record("one")["applied"] and stub.resume(task="one", prompt="result()")["status"] == "complete"


def test_a_worktree_that_was_removed_by_hand_is_applied_from_its_records(stub):
    stub.start(*IN_WORKTREE, prompt="sh('echo work > src/a; rm src/app.py'); result()")
    git(stub.repo, "worktree", "remove", "--force", tree(stub))
    assert "src/a" in stub.csa("clean")["kept"][0]["reason"]
    assert stub.csa("apply", "--task", "t", "--clean")["cleaned"]
    assert git(stub.repo, "status", "--porcelain", "-uall") == " D src/app.py\n?? src/a\n"


@pytest.mark.parametrize("removal", ["git clean -fdxq", "rm -r .agent-runs/claude"])
def test_a_task_outlives_git_clean_during_its_run_and_after(stub, removal):
    stub.start(*IN_WORKTREE, "--detach", prompt=f"sh('echo work > src/a; {pausing(stub)}'); result()")
    reach(stub)
    sh(stub.repo, removal)
    go_on(stub)
    wait_for((stub.runs / "t/run.json").exists)
    assert stub.finished()["status"] == "complete"
    git(stub.repo, "clean", "-fdx")
    assert "+work" in stub.text("diff") and stub.csa("apply", "--task", "t", "--clean")["applied"] == ["src/a"]
    git(stub.repo, "clean", "-fdx")
    stub.csa("clean", "--undo", "--task", "t")
    assert stub.csa("apply", "--task", "t")["applied"] == ["src/a"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGKILL])
def test_a_signal_in_an_apply_leaves_all_or_none(stub, number):
    stub.start(*IN_WORKTREE, prompt="sh('cd src; seq 1500 | xargs touch'); result()")
    applying = stub.spawn("apply", "--task", "t")
    while applying.poll() is None and not (stub.repo / "src/1").exists():
        pass
    applying.send_signal(number)
    applying.wait()
    if number == signal.SIGKILL and len(os.listdir(stub.repo / "src")) < 1501:
        assert "rolled back" in stub.csa("status")["warnings"][0]
        assert git(stub.repo, "status", "--porcelain") == "" and "warnings" not in stub.csa("status")
        stub.csa("apply", "--task", "t")
    assert len(os.listdir(stub.repo / "src")) == 1501


def test_a_task_s_worktree_can_be_reviewed(stub):
    stub.start(*IN_WORKTREE, prompt="sh('echo the-work > src/a'); result()")
    stub.csa("review", "--task", "r", "--detach", "--cwd", tree(stub))
    assert "+the-work" in (stub.runs / "r/a1/prompt.md").read_text()


def test_verify_decides_and_a_resume_can_fix_it(world):
    world.model.play(Say("It all passes."))
    run = world.start(*WRITE_SRC, "--verify", "echo checking; test -f src/fix")
    assert (*ending(run), run["verify"]["exit_code"], run["verify"]["output"]) == (
        "failed",
        "verify_failed",
        1,
        "checking\n",
    )
    world.model.play(bash("touch src/fix"))
    assert world.resume()["verify"]["ok"]


def test_what_verify_writes_is_not_the_task_s_work(stub):
    verify = f"echo x > report; setsid sleep 300 & echo $! > {stub.folder}/pid"
    run = stub.start(*IN_WORKTREE, "--verify", verify, prompt="sh('touch src/a'); result()")
    assert (run["status"], run["changed"]) == ("complete", ["src/a"]) and "report" not in stub.text("diff")
    assert not is_running((stub.folder / "pid").read_text())
    assert stub.csa("apply", "--task", "t")["applied"] == ["src/a"] and stub.csa("clean")["removed"] == ["t"]


def test_verify_does_not_run_after_a_violation(stub):
    run = stub.start(*WRITE_SRC, "--verify", "touch src/ran", prompt="sh('touch x'); result()")
    assert (run["status"], run["verify"]) == ("scope-violation", None) and not (stub.repo / "src/ran").exists()


@pytest.mark.parametrize(
    ("end", "reason"), [("deadline", "deadline"), ("cancel", "cancelled"), ("kill", "launcher_lost")]
)
def test_verify_is_supervised_like_the_worker(stub, end, reason):
    flags = ("--timeout-min", 0.08) if end == "deadline" else ()
    started = stub.start(*WRITE_SRC, *flags, "--detach", "--verify", "touch report; sleep 300", prompt="result()")
    wait_for((stub.repo / "report").exists)
    if end == "cancel":
        assert stub.status()["activity"]["kind"] == "verify"
        stub.csa("cancel", "--task", "t")
    elif end == "kill":
        os.kill(started["launcher_pid"], signal.SIGKILL)
    run = stub.finished()
    assert (run["reason"], run["out_of_scope"]) == (reason, [])


def test_apply_judges_the_worktree_as_it_is_now(stub):
    started = stub.start(
        *IN_WORKTREE, "--detach", "--verify", f"touch junk; test -e {stub.folder}/again || sleep 300", prompt="result()"
    )
    wait_for((tree(stub) / "junk").exists)
    os.kill(started["launcher_pid"], signal.SIGKILL)
    stub.finished()
    (stub.folder / "again").touch()
    assert stub.resume(prompt="sh('touch src/a'); result()")["status"] == "complete"
    write(tree(stub), {"by-hand": ""})
    assert stub.refusal("apply", "--task", "t")["error"].endswith(": by-hand.")
    (tree(stub) / "by-hand").unlink()
    assert stub.csa("apply", "--task", "t")["applied"] == ["src/a"]


def test_a_deliverable_that_git_ignores_is_named_and_can_be_brought_back(stub):
    program = "sh('mkdir build; echo x | tee build/report.md > build/cache'); result()"
    stub.start("--worktree", "--mode", "write", "--scope", "build/report.md", prompt=program)
    assert "build/report.md" in stub.csa("apply", "--task", "t")["warnings"][0]
    assert stub.csa("clean")["removed"] == ["t"]
    assert stub.text("clean", "--undo", "--task", "t") == "restored t\n"
    assert (tree(stub) / "build/report.md").read_text() == "x\n"


def test_rewriting_history_meanwhile_blocks_neither_apply_nor_clean(stub):
    for name in ("t", "rebased"):
        stub.start(*IN_WORKTREE, task=name, prompt=f"sh('touch src/{name}'); result()")
    write(stub.repo, {"docs/guide.md": "amended\n"})
    git(stub.repo, "commit", "-qa", "--amend", "--no-edit")
    git(tree(stub, "rebased"), "rebase", "-q", "--onto", "main", "HEAD")
    assert [stub.csa("apply", "--task", name)["applied"] for name in ("t", "rebased")] == [["src/t"], ["src/rebased"]]
    assert len(stub.csa("clean")["removed"]) == 2


def test_clean_spares_another_checkout_s_task_of_the_same_name(stub):
    linked = stub.folder / "linked"
    git(stub.repo, "worktree", "add", "-q", linked)
    stub.start(*IN_WORKTREE, prompt="result()", cwd=linked)
    git(linked, "worktree", "remove", linked / ".agent-runs/wt/t")
    git(linked, "branch", "-D", "csa/t")
    stub.start(*IN_WORKTREE, prompt="sh('touch src/a'); result()")
    assert stub.csa("clean", cwd=linked)["removed"] == ["t"]
    assert stub.csa("apply", "--task", "t")["applied"] == ["src/a"]


def test_clean_keeps_unread_reviews_and_sets_overwritten_work_aside(stub):
    write(stub.repo, {"src/lost": "mine\n", "src/extended": "mine\n"})
    stub.start(*WRITE_SRC, task="kind", prompt="sh('echo new >> src/extended; echo new > src/app.py'); result()")
    stub.start(*WRITE_SRC, task="rough", prompt="sh('echo new > src/lost'); result()")
    stub.start("--schema", "none", "--detach", task="unread", prompt="result()")
    wait_for(lambda: stub.status("unread")["status"] == "complete")
    assert stub.csa("clean")["removed"] == ["rough", "kind"]
    stub.csa("result", "--task", "unread")
    assert stub.csa("clean")["removed"] == ["unread"]
    stub.csa("clean", "--undo", "--task", "rough")
    assert "-mine" in stub.text("diff", "--task", "rough")


def test_cancel_ends_a_checkout_that_hangs(stub):
    commit(stub.repo, {".gitattributes": "*.md filter=slow\n"})
    git(stub.repo, "config", "filter.slow.smudge", f"touch {stub.folder}/began; sleep 300")
    caller = stub.spawn("start", "--task", "t", "-m", "result()", *IN_WORKTREE)
    wait_for((stub.folder / "began").exists)
    assert stub.csa("cancel", "--task", "t")["status"] == "cancelled"
    assert caller.wait() == 1 and stub.csa("list")["tasks"] == []
