"""`apply` with several tasks, --verify and --commit, and work that is taken by hand."""

import re
import shlex
from pathlib import Path

import pytest

from tests.support import delegations
from tests.support.attempts import contents, sh
from tests.support.repos import commit, git, write
from tests.support.world import WRITE_SRC, wait_for

# Each name in a file of uses has to be defined.
VERIFY = "for name in $(cat src/uses*); do grep -qx $name src/defined || { echo no $name; exit 1; }; done"
ANSWER = {"outcome": "done", "summary": "It was $(missing).\x1b", "left": []}
DONE = f"sh('echo x > src/new'); result(structured_output={ANSWER!r})"


@pytest.fixture
def shop(stub):
    commit(stub.repo, {"src/defined": "total\n", "src/uses": "total\n"})
    return stub


def work(world, task, script, *flags):
    run = world.start("--worktree", *WRITE_SRC, *flags, task=task, prompt=f"sh({script!r}); result()")
    assert run["status"] == "complete"
    return world.repo / ".agent-runs/wt" / task


def suggested(text):
    return [shlex.split(command) for command in re.findall(r"`csa ([^`]+)`", text)]


def test_verify_runs_on_all_the_tasks_and_the_tree_together(shop):
    work(shop, "renames", "echo sum | tee src/defined > src/uses", "--verify", VERIFY)
    work(shop, "calls", "echo total > src/uses-more", "--verify", VERIFY)
    work(shop, "other", "echo x > src/other", "--verify", "test -f src/other")
    before = contents(shop.repo)
    refused = shop.refusal("apply", "--task", "renames", "--task", "calls", "--verify")
    assert (refused["code"], contents(shop.repo)) == ("verify_failed", before) and "no total" in refused["error"]
    write(shop.repo, {"src/uses-mine": "total\n"})
    assert shop.refusal(*suggested(refused["hint"])[0])["code"] == "verify_failed"
    outcome = shop.csa("apply", "--task", "other", "--task", "calls", "--verify")
    assert (outcome["applied"], outcome["verified"], outcome["warnings"]) == (["src/other", "src/uses-more"], True, [])
    tasks = {task["task"]: (task["applied"], task["landing"]) for task in shop.csa("list")["tasks"]}
    landed = (True, {"moved": True, "verified": True, "held": None})
    assert tasks == {"renames": (False, None), "calls": landed, "other": landed}


def test_without_verify_the_record_says_whether_the_pass_counts_there(shop):
    for task in ("first", "second"):
        work(shop, task, f"echo x > src/{task}", "--verify", VERIFY)
    assert shop.csa("apply", "--task", "first")["warnings"] == []
    (warning,) = shop.csa("apply", "--task", "second")["warnings"]
    assert shop.csa("apply", "--task", "first")["applied"] == []
    assert shop.status("first")["landing"] == {"moved": False, "verified": True, "held": None}
    assert shop.status("second")["landing"] == {"moved": True, "verified": False, "held": None}
    assert shop.csa(*suggested(warning)[0])["verified"] and shop.status("second")["landing"]["verified"]


def test_an_edit_during_the_verify_is_verified_too_and_blocks_no_verb(shop):
    gate = shop.folder / "gate"
    waiting = f"if test -e {gate}; then touch {gate}.reached; while test -e {gate}; do sleep 0.02; done; fi"
    work(shop, "t", "echo sum | tee src/defined > src/uses", "--verify", f"{waiting}; {VERIFY}")
    gate.touch()
    applying = shop.spawn("apply", "--task", "t", "--verify", "--json")
    wait_for(gate.with_suffix(".reached").exists)
    write(shop.repo, {"src/uses-mine": "total\n"})
    assert shop.csa("clean")["removed"] == []
    gate.unlink()
    assert b"verify_failed" in applying.communicate()[0] and (shop.repo / "src/defined").read_text() == "total\n"


def test_a_branch_is_verified_without_the_users_uncommitted_changes(shop):
    write(shop.repo, {"src/defined": "total\ntax\n"})
    work(shop, "needs", "echo tax > src/uses-tax", "--verify", VERIFY, "--include-dirty")
    work(shop, "free", "echo total > src/uses-more", "--verify", VERIFY, "--include-dirty")
    assert shop.refusal("apply", "--task", "needs", "--branch", "a", "--verify")["code"] == "verify_failed"
    assert shop.csa("apply", "--task", "free", "--branch", "a", "--verify", "--clean")["cleaned"]
    assert git(shop.repo, "show", "--format=", "--name-only", "a") == "src/uses-more\n"


def test_the_message_is_the_title_and_the_summary(stub):
    stub.env["STUB_SCRIPT"] = DONE
    stub.delegate("--no-sandbox", prompt="Add the file.\nWith care.")
    assert "Committed" in stub.text("apply", "--task", "t", "--commit")
    assert git(stub.repo, "log", "-1", "--format=%B") == "Add the file.\n\nIt was $(missing).\\x1b\n\n"


def test_work_that_is_merged_by_hand_counts_as_applied(shop):
    def applied():
        return {task["task"] for task in shop.csa("list")["tasks"] if task["applied"]}

    copied = work(shop, "copied", "echo x >> src/uses; rm src/app.py")
    sh(work(shop, "merged", "echo x > src/new"), "git add -A; git commit -qm work")
    sh(shop.repo, f"cp {copied}/src/uses src")
    assert applied() == set()
    sh(shop.repo, "rm src/app.py; git merge -q csa/merged; git mv src/new src/moved")
    assert applied() == {"copied", "merged"}
    assert shop.status("merged")["applied"] and shop.csa("result", "--task", "copied")["applied"]
    assert "not applied" not in shop.text("list")
    sh(shop.repo, "git checkout -q src/uses")
    assert applied() == {"merged"} and shop.csa("clean")["removed"] == ["merged"]


def test_every_named_task_counts_or_is_a_usage_error(shop):
    work(shop, "good", "true")
    shop.start(*WRITE_SRC, "--verify", "false", task="bad", prompt="result()")
    report = shop.csa("status", "--task", "bad", "--task", "good", "--check", code=3)
    assert [task["task"] for task in report["tasks"]] == ["bad", "good"]
    for verb in ("result", "diff", "cancel", "resume", "start", "delegate", "review"):
        assert "one task" in shop.text(verb, "--task", "bad", "--task", "good", code=2)


def test_a_queued_task_blocks_no_apply(shop):
    work(shop, "done", "echo x > src/new")
    shop.configure(max_parallel=1)
    shop.start("--worktree", *WRITE_SRC, "--detach", task="busy", prompt="sh('sleep 600')")
    shop.start(*WRITE_SRC, "--detach", task="queued", prompt="result()")
    assert shop.status("queued")["queued"] and shop.csa("apply", "--task", "done")["applied"] == ["src/new"]
    shop.csa("cancel", "--task", "busy")
    assert shop.finished("queued")["changed"] == []


def test_the_link_to_a_tree_outside_goes_and_comes_back_with_its_task(stub):
    stub.env["STUB_SCRIPT"] = DONE
    tree = Path(stub.delegate("--no-sandbox")["workdir"])
    link = stub.repo / ".agent-runs/wt/t"
    stub.csa("clean", "--task", "t", "--discard")
    assert not link.is_symlink()
    stub.csa("clean", "--undo", "--task", "t")
    assert link.resolve() == tree and stub.csa("apply", "--task", "t", "--clean")["applied"] == ["src/new"]
    assert stub.csa("clean", "--purge")["purged"] == ["t"] and not tree.parent.exists()


def test_a_conflicts_hint_catches_up_and_markers_never_land(stub):
    delegations.delegate(stub, ["echo task > src/app.py"])
    write(stub.repo, {"src/app.py": "mine\n"})
    (catch_up,) = suggested(stub.refusal("apply", "--task", "t")["hint"])
    stub.spawn(*catch_up, env=delegations.scripted(stub)).communicate()
    (resolve,) = suggested(stub.refusal("apply", "--task", "t", "--3way")["hint"])
    stub.csa(*resolve, env=delegations.scripted(stub, "echo both > src/app.py"))
    stub.csa("apply", "--task", "t")
    assert (stub.repo / "src/app.py").read_text() == "both\n"
