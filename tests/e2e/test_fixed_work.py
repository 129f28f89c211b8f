"""The work is fixed when the worker stops, whatever `--setup` and `--verify` do to the tree."""

import os
import signal
from pathlib import Path

import pytest

from tests.support.delegations import DONE, delegate, go_on, heard, pausing, reach, resume
from tests.support.repos import commit, write
from tests.support.users import ORDINARY
from tests.support.world import WRITE_SRC, ending

WORK = "echo new > src/new; echo more >> README.md; rm docs/guide.md"
CHANGED = ["README.md", "docs/guide.md", "src/new"]


def put_aside(run):
    [warning] = [text for text in run["warnings"] if "put the work back" in text]
    return Path(warning.rpartition(" is in ")[2].removesuffix("."))


def assert_the_work_lands(stub):
    assert stub.csa("apply", "--task", "t")["applied"] == CHANGED
    assert (stub.repo / "src/new").read_text() + (stub.repo / "README.md").read_text() == "new\n# shop\nmore\n"


@pytest.mark.parametrize(
    "verify", ["git clean -fdq", "echo '# shop' > README.md", "mkdir -p docs; echo made > docs/guide.md", "rm -r src"]
)
def test_work_that_verify_takes_away_is_restored_and_fails_the_round(stub, verify):
    run = delegate(stub, [WORK], "--no-sandbox", "--verify", verify, "--apply")
    assert (ending(run), run["changed"], run["applied"]) == (("failed", "verify_changed_work"), CHANGED, False)
    assert "have been restored" in heard(stub)[1] and "changed nothing" in run["error"]
    assert_the_work_lands(stub)


def test_a_file_too_large_for_the_snapshot_is_restored_too(stub):
    run = delegate(stub, ["head -c 11000000 /dev/zero > big"], "--verify", "rm big", "--rounds", "1")
    assert run["reason"] == "verify_changed_work" and Path(run["workdir"], "big").stat().st_size == 11_000_000


def test_in_the_user_s_own_tree_the_work_is_restored_as_well(stub):
    run = stub.start(*WRITE_SRC, "--verify", "rm src/new", prompt="sh('echo new > src/new'); result()")
    assert run["reason"] == "verify_changed_work" and (stub.repo / "src/new").read_text() == "new\n"


def test_what_the_user_typed_during_a_verify_that_is_cut_short_is_kept_and_named(stub):
    stub.start(*WRITE_SRC, "--detach", "--verify", pausing(stub), prompt="sh('echo new > src/new'); result()")
    reach(stub)
    write(stub.repo, {"src/new": "typed\n"})
    stub.csa("cancel", "--task", "t")
    assert (put_aside(stub.finished()) / "src/new").read_text() == "typed\n"


def test_a_formatter_may_rewrite_the_work_and_nothing_else(stub):
    run = delegate(stub, [WORK], "--verify", "sed -i s/e/E/ src/new src/app.py; echo ok > report", "--apply")
    assert (run["status"], run["changed"], run["applied"]) == ("complete", CHANGED, True)
    assert (stub.repo / "src/new").read_text() == "nEw\n" and "def " in (stub.repo / "src/app.py").read_text()
    assert "+nEw" in Path(run["attempt_dir"], "changes.patch").read_text()
    assert Path(run["workdir"], "report").exists() and not (stub.repo / "report").exists()


def test_no_pass_rests_on_what_an_earlier_verify_wrote(stub):
    verify = "test -e made && grep -q fixed src/app.py || { touch made; echo fixed > src/app.py; false; }"
    run = delegate(stub, ["touch one", "touch two", "touch three"], "--verify", verify)
    assert (ending(run), run["rounds"], run["changed"]) == (("failed", "verify_failed"), 3, ["one", "three", "two"])
    assert ending(resume(stub, [], "--rounds", "1")) == ("failed", "verify_failed")
    run = resume(stub, ["touch made; echo fixed > src/app.py"])
    assert (run["status"], run["changed"]) == ("complete", ["made", "src/app.py"])


def test_no_pass_rests_on_an_empty_folder_which_an_apply_would_not_leave(stub):
    verify = "test -d logs/old -a ! -e docs -a -d build"
    scripts = ["mkdir -p logs/old build; rm docs/guide.md", "mkdir -p logs/old; touch logs/old/.keep"]
    run = delegate(stub, scripts, "--verify", verify, "--apply")
    assert (run["applied"], run["rounds"]) == (True, 2) and "without logs, logs/old." in heard(stub)[1]


def test_read_only_folders_that_verify_leaves_are_cleared_away_for_an_ordinary_user(stub):
    verify = "mkdir shut read && touch shut/file read/file && chmod 0 shut && chmod 555 read && test -e two"
    run = delegate(stub, ["touch one", "touch two"], "--verify", verify, prefix=ORDINARY)
    assert (run["status"], run["changed"]) == ("complete", ["one", "two"])


@pytest.mark.parametrize("ended_by", ["kill", "cancel"])
def test_what_a_verify_that_is_cut_short_wrote_is_no_work(stub, ended_by):
    verify = f"echo half > src/new; touch junk; rm src/app.py; {pausing(stub)}"
    started = delegate(stub, [WORK], "--detach", "--no-sandbox", "--verify", verify)
    reach(stub)
    assert "+new" in stub.text("diff") and "junk" not in stub.text("diff")
    if ended_by == "kill":
        os.kill(started["launcher_pid"], signal.SIGKILL)
    else:
        stub.csa("cancel", "--task", "t")
    assert stub.finished()["status"] in ("interrupted", "cancelled")
    run = resume(stub, [], "--verify", "test -e src/app.py -a ! -e junk")
    assert run["status"] == "complete"
    if ended_by == "kill":
        assert "junk, src/new held" in run["warnings"][0] and (put_aside(run) / "src/new").read_text() == "half\n"
    assert_the_work_lands(stub)


def test_what_a_killed_setup_wrote_is_no_work(stub):
    commit(stub.repo, {"lock": "old\n"})
    setup = f"echo new >> lock; touch made; {pausing(stub)}"
    started = delegate(stub, [], "--detach", "--setup", setup, "--verify", "cat lock")
    reach(stub)
    os.kill(started["launcher_pid"], signal.SIGKILL)
    assert stub.finished()["status"] == "interrupted"
    go_on(stub)
    run = resume(stub, [WORK], "--apply")
    assert (run["verify"]["output"], run["changed"]) == ("old\nnew\n", CHANGED)
    assert run["landing"] == {"moved": False, "verified": True, "held": None}
    assert (stub.repo / "lock").read_text() == "old\n" and not (stub.repo / "made").exists()


def test_a_later_setup_leaves_the_work_alone(stub):
    delegate(stub, [WORK], "--setup", "true")
    assert (
        resume(stub, [], "--setup", "echo other > src/new; touch made", "--verify", "cat made")["status"] == "complete"
    )
    assert_the_work_lands(stub)


def test_all_of_several_verify_commands_have_to_pass(stub):
    assert delegate(stub, [WORK], "--verify", "false", "--verify", "true", "--rounds", "1")["reason"] == "verify_failed"
    assert resume(stub, [], "--verify", "true", "--verify", "false")["verify"]["command"] == "false"
    assert resume(stub, [], "--verify", "true", "--verify", "test -e src/new")["status"] == "complete"


def test_a_tree_that_changes_during_its_review_is_not_complete(stub):
    approval = {"verdict": "approve", "findings": [], "verification": [], "risks": []}
    stub.env["STUB_SCRIPT"] = f"""
sh("echo more >> README.md")
if "You did not write" in prompt:
    result(structured_output={approval})
else:
    {DONE}
"""
    run = stub.delegate("--reviewer", "claude", "--apply")
    assert (ending(run), run["applied"]) == (("failed", "scope_check_failed"), False)


def test_work_by_hand_is_checked_with_no_worker(stub):
    run = delegate(stub, [WORK], "--verify", "test -e by-hand", "--rounds", "1")
    write(Path(run["workdir"]), {"by-hand": ""})
    assert stub.csa("verify", "--task", "t")["status"] == "complete" and len(heard(stub)) == 1
