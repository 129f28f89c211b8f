"""`--apply` in a tree that has moved, and `resume --update`."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from tests.support.delegations import codes, delegate, go_on, heard, pausing, reach, resume, scripted
from tests.support.projects import shell, use_click
from tests.support.repos import commit, git, write
from tests.support.world import ending, wait_for

RETITLE = "echo '# store' > README.md"
# Passes while `uses` names only what `defines` has.
AGREES = 'test -z "$(cat uses 2>/dev/null | grep -vxFf defines)"'


def landing(run):
    return run["status"], run["applied"], *run["landing"].values()


def meanwhile(stub, scripts, act, *flags):
    """Runs a delegation with --apply, and has the user act while its worker is at work."""
    first, *later = scripts
    delegate(stub, [f"{first}; {pausing(stub)}", *later], "--detach", "--apply", *flags)
    reach(stub)
    act()
    go_on(stub)
    return stub.finished()


def counting(stub):
    return ("--no-sandbox", "--verify", f"ls >> {stub.folder}/runs; echo >> {stub.folder}/count")


def test_in_a_tree_that_has_not_moved_verify_runs_once(stub):
    write(stub.repo, {"notes": "uncommitted\n", "src/__pycache__/app.pyc": ""})
    run = meanwhile(stub, [RETITLE], lambda: commit(stub.repo), *counting(stub))
    assert landing(run) == ("complete", True, False, True, None)
    assert (stub.folder / "count").read_text() == "\n"


@pytest.mark.parametrize("committed", [False, True])
def test_the_work_is_verified_with_what_the_user_has_done_since(stub, committed):
    def act():
        write(stub.repo, {"theirs": "theirs\n", "README.md": "first\n\n\n# shop\n"})
        shutil.rmtree(stub.repo / "docs")
        if committed:
            commit(stub.repo)

    verify = "cat README.md; ls . docs 2>/dev/null; true"
    run = meanwhile(stub, ["echo last >> README.md"], act, "--verify", verify)
    assert landing(run) == ("complete", True, True, True, None)
    assert (run["changed"], run["rounds"], run["verify"]["stale"]) == (["README.md"], 1, False)
    assert run["verify"]["output"].split() == ["first", "#", "shop", "last", ".:", "README.md", "src", "theirs"]
    assert (stub.repo / "README.md").read_text() == "first\n\n\n# shop\nlast\n"
    assert "theirs" not in stub.text("diff")
    assert git(run["workdir"], "rev-parse", "HEAD") == git(stub.repo, "rev-parse", "HEAD")


def test_a_failure_on_the_moved_tree_goes_back_to_the_worker(stub):
    commit(stub.repo, {"defines": "total\n"})
    scripts = ["echo total > uses", "echo sum > uses"]
    run = meanwhile(stub, scripts, lambda: write(stub.repo, {"defines": "sum\n"}), "--verify", AGREES)
    assert landing(run) == ("complete", True, True, True, None) and run["rounds"] == 2
    assert "passed before that" in heard(stub)[1] and (stub.repo / "uses").read_text() == "sum\n"


def test_a_conflict_goes_back_with_markers_which_never_land(stub):
    scripts = [RETITLE, f"cp README.md {stub.folder}/marked; touch other", "rm other; echo '# my store' > README.md"]
    run = meanwhile(stub, scripts, lambda: write(stub.repo, {"README.md": "# my shop\n"}), "--verify", "true")
    assert landing(run) == ("complete", True, True, True, None) and run["rounds"] == 3
    assert "<<<<<<< yours\n# my shop\n=======\n# store\n" in (stub.folder / "marked").read_text()
    assert (stub.repo / "README.md").read_text() == "# my store\n"


@pytest.mark.parametrize(
    ("theirs", "held"),
    [({"README.md": "# my shop\n"}, "conflict"), ({"README.md": b"\0"}, "conflict"), ({"red": ""}, "verify_failed")],
)
def test_work_that_the_rounds_do_not_mend_is_as_it_was_verified(stub, theirs, held):
    scripts = [RETITLE, "touch attempt"]
    run = meanwhile(stub, scripts, lambda: commit(stub.repo, theirs), "--verify", "test ! -e red")
    assert landing(run) == ("complete", False, True, False, held)
    assert (run["changed"], run["verify"]["ok"], run["verify"]["stale"]) == (["README.md"], True, False)
    assert git(run["workdir"], "status", "--short") == " M README.md\n" and "+# store" in stub.text("diff")
    assert git(stub.repo, "status", "--short") == "" and "--update" in run["hint"]
    again = resume(stub, [f"rm -f red; {RETITLE}"], "--update")
    assert landing(again) == ("complete", True, False, True, None) and "not_applied" not in codes(again)


def test_a_task_goes_back_past_a_file_of_the_user_s_that_is_too_large_to_keep(stub):
    commit(stub.repo, {"big": b"0" * 11_000_000})
    theirs = {"big": b"1" * 11_000_000, "red": ""}
    run = meanwhile(stub, [RETITLE], lambda: write(stub.repo, theirs), "--verify", "test ! -e red", "--rounds", "1")
    assert landing(run) == ("complete", False, True, False, "verify_failed") and run["changed"] == ["README.md"]
    assert landing(resume(stub, ["rm red"], "--update")) == ("complete", True, False, True, None)
    assert git(stub.repo, "status", "--short") == " M README.md\n M big\n"


def test_a_conflict_that_is_ended_by_giving_up_the_work_is_not_landed(stub):
    scripts = [RETITLE, "echo '# my shop' > README.md"]
    run = meanwhile(stub, scripts, lambda: write(stub.repo, {"README.md": "# my shop\n"}), "--verify", "true")
    assert landing(run) == ("complete", False, True, False, "conflict") and "+# store" in stub.text("diff")


def test_work_below_what_is_now_a_file_of_the_user_s_is_held(stub):
    run = meanwhile(stub, ["mkdir new; touch new/file"], lambda: write(stub.repo, {"new": "theirs"}))
    assert landing(run) == ("complete", False, True, False, "conflict") and (stub.repo / "new").is_file()


def test_work_is_held_back_on_another_branch(stub):
    run = meanwhile(stub, [RETITLE], lambda: git(stub.repo, "switch", "-qc", "other"), "--verify", "true")
    assert landing(run) == ("complete", False, True, False, "other_branch")
    assert landing(resume(stub, [], "--update"))[:2] == ("complete", True)


@pytest.mark.parametrize(
    "operation", [("rebase", "other"), ("merge", "other"), ("cherry-pick", "other"), ("stash", "pop")]
)
def test_work_is_held_back_while_git_waits_for_the_user(stub, operation):
    write(stub.repo, {"docs/guide.md": "stashed\n"})
    git(stub.repo, "stash", "-q")
    git(stub.repo, "switch", "-qc", "other")
    commit(stub.repo, {"docs/guide.md": "other\n"})
    git(stub.repo, "switch", "-q", "main")
    commit(stub.repo, {"docs/guide.md": "main\n"})

    def stop_at_a_conflict():
        with pytest.raises(AssertionError):
            git(stub.repo, *operation)

    run = meanwhile(stub, [RETITLE], stop_at_a_conflict)
    assert (run["status"], run["applied"], run["landing"]["held"]) == ("complete", False, "git_busy")


def test_in_a_tree_that_keeps_moving_the_third_merge_lands_unverified(stub):
    verify = f"echo >> {stub.folder}/count; echo >> {stub.repo}/docs/guide.md"
    run = delegate(stub, [RETITLE], "--no-sandbox", "--no-borrow", "--verify", verify, "--apply")
    assert landing(run) == ("complete", True, True, False, None) and "landed_unverified" in codes(run)
    assert (stub.folder / "count").read_text() == "\n" * 3
    assert (stub.repo / "docs/guide.md").read_text() == "Add prices.\n\n\n\n"


@pytest.mark.parametrize("ended_by", ["kill", "cancel"])
def test_a_landing_that_is_cut_short_leaves_the_verified_work_and_frees_the_turn(stub, ended_by):
    scripts = [f"{RETITLE}; {pausing(stub)}", f"touch half; {pausing(stub, 'mend')}"]
    started = delegate(stub, scripts, "--detach", "--apply", "--verify", "test ! -e red -o -e green")
    reach(stub)
    write(stub.repo, {"red": ""})
    go_on(stub)
    reach(stub, "mend")
    delegate(stub, ["touch green"], "--detach", "--apply", task="next")
    wait_for(lambda: stub.status("next").get("phase") == "land")
    assert stub.csa("clean")["removed"] == [] and not (stub.repo / "green").exists()
    if ended_by == "kill":
        os.kill(started["launcher_pid"], signal.SIGKILL)
    else:
        stub.csa("cancel", "--task", "t")
    run = stub.finished()
    assert (run["status"], run["applied"]) == ({"kill": "complete", "cancel": "cancelled"}[ended_by], False)
    assert stub.finished("next")["applied"] and list(Path(run["attempt_dir"]).rglob("half"))
    assert stub.csa("apply", "--task", "t")["applied"] == ["README.md"]


def test_a_resume_warns_of_a_moved_tree_and_an_update_catches_up(stub):
    delegate(stub, [RETITLE], "--verify", "ls")
    commit(stub.repo, {"theirs": "", "README.md": "# my shop\n"})
    run = resume(stub, [])
    assert "tree_moved" in codes(run) and "theirs" not in run["verify"]["output"]
    run = resume(stub, [], "--update")
    assert ending(run) == ("failed", "not_done") and "markers" in run["error"] and "README.md" in heard(stub)[0]
    assert stub.refusal("apply", "--task", "t")["code"] == "apply_conflict"
    run = resume(stub, ["echo '# my store' > README.md"])
    assert (run["status"], codes(run)) == ("complete", []) and "theirs" in run["verify"]["output"]
    assert stub.csa("apply", "--task", "t")["applied"] == ["README.md"]


def test_a_task_s_own_earlier_apply_is_no_move(stub):
    delegate(stub, [f"{RETITLE}; touch first"], "--verify", "true", "--apply")
    run = resume(stub, ["echo more >> README.md; rm first"])
    assert landing(run) == ("complete", True, False, True, None)
    write(stub.repo, {"theirs": ""})
    assert landing(resume(stub, ["echo '# shop' > README.md; touch last"])) == ("complete", True, True, True, None)
    assert git(stub.repo, "status", "--short") == "?? last\n?? theirs\n"


def test_a_worktree_without_the_uncommitted_changes_meets_them_as_it_lands(stub):
    write(stub.repo, {"red": ""})
    run = delegate(stub, [RETITLE], "--no-include-dirty", "--verify", "test ! -e red", "--apply", "--rounds", "1")
    assert landing(run) == ("complete", False, True, False, "verify_failed")


def test_six_tasks_land_at_once_on_a_real_project(stub):
    use_click(stub, "uv")
    helper = "src/click/_helper.py"
    commit(stub.repo, {helper: "def old():\n    return 1\n", "tests/test_helper.py": "import click._helper\n"})
    verify = "pytest -q -p no:cacheprovider tests/test_parser.py tests/test_helper*.py"
    calling = "printf 'from click._helper import %s\\n' $(grep -o 'old\\|new' {helper}) > tests/test_helper_call.py"
    calling = calling.format(helper=helper)
    work = {
        "rename": [f"sed -i s/old/new/ {helper}", f"sed -i s/old/new/ {helper} tests/test_helper_call.py"],
        "call": [calling, calling],
        "title-a": ["sed -i '1s/.*/# A/' README.md"],
        "title-b": ["sed -i '1s/.*/# B/' README.md"],
        "parser": ["echo '# parsed' >> src/click/parser.py"],
        "docs": ["echo more > docs/more.md"],
    }
    for task, (first, *later) in work.items():
        scripts = [f"{first}; {pausing(stub, task)}", *later]
        delegate(stub, scripts, "--detach", "--apply", "--verify", verify, task=task)
    for task in work:
        reach(stub, task)
    for task in work:
        go_on(stub, task)
    runs = {task: stub.finished(task) for task in work}
    assert {run["status"] for run in runs.values()} == {"complete"}
    [held] = [run for run in runs.values() if not run["applied"]]
    assert held["task"].startswith("title") and held["landing"]["held"] == "conflict"
    assert sorted(runs[task]["rounds"] for task in ("rename", "call")) == [1, 2]
    assert sum(run["landing"]["verified"] for run in runs.values()) == 5
    hinted = held["hint_notes"][0]["calls"][0]
    resolving = scripted(stub, "sed -i '1,5c# A and B' README.md", task=held["task"])
    assert stub.csa(hinted["verb"], *hinted["arguments"], env=resolving)["landing"]["verified"]
    assert (stub.repo / "README.md").read_text().startswith("# A and B\n")
    assert " passed" in shell(stub, "bash", "-c", f".venv/bin/{verify}")
