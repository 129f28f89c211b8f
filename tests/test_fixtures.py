"""Run folders that released versions wrote. They are never regenerated: a release adds its own beside them.

In the streams, the reply to `initialize` is cut down to the fields that csa reads.
"""

import shutil
import subprocess

import pytest

from tests.support.delegations import resume
from tests.support.repos import git, write
from tests.support.tools import PROJECT


@pytest.fixture
def format_1(stub):
    shutil.copytree(PROJECT / "tests/fixtures/format-1", stub.repo / ".agent-runs")
    return stub


def test_format_1_opens_whole(format_1):
    world = format_1
    listed = [(task["task"], task["status"], task["attempt"]) for task in world.csa("list")["tasks"]]
    assert listed == [("resumed", "complete", 2), ("violation", "scope-violation", 1), ("review", "complete", 1)]
    assert "src/app.py:2  The first price is left out" in world.text("result", "--task", "review")
    violation = world.csa("result", "--task", "violation")
    assert (violation["out_of_scope"], violation["denial_details"][0]["tool"]) == (["docs/guide.md"], "Write")
    assert "+Built." in world.text("diff", "--task", "violation")
    assert "Bash: sh build/run.sh" in world.text("logs", "--task", "violation")
    assert world.csa("result", "--task", "resumed")["verify"]["ok"]
    assert [entry["by"] for entry in world.decisions("resumed")] == ["respond", "policy"]


def test_format_1_resumes_with_its_violations_rules_and_grants(format_1):
    world = format_1
    write(world.repo, {"docs/guide.md": "Add prices.\nBuilt.\n", "src/node.txt": "20\n"})
    assert world.resume(task="violation", prompt="result()")["out_of_scope"] == ["docs/guide.md"]
    assert world.resume(task="resumed", prompt="result()")["status"] == "complete"
    record = world.record("resumed")
    assert record["grants"] == [{"kind": "shell", "target": "node -v"}]
    assert record["attempts"][2]["rules"][0]["match"] == "git push"


def test_format_1_worktrees_apply_clean_and_come_back(stub):
    """The archive is a whole repository, with one task that was verified, one applied and resumed, and one seeded."""
    shutil.rmtree(stub.repo)
    subprocess.run(["tar", "-xzf", PROJECT / "tests/fixtures/format-1-worktrees.tar.gz"], cwd=stub.folder, check=True)
    expected = {"fresh": ["src/app.py", "src/new.py"], "applied": ["src/twice.py"], "seeded": ["src/notes"]}
    assert len(stub.csa("clean")["kept"]) == 3
    assert {name: stub.csa("apply", "--task", name)["applied"] for name in expected} == expected
    assert [(stub.repo / "src" / name).read_text() for name in ("twice.py", "notes")] == ["second\n", "mine\nmore\n"]
    assert sorted(stub.csa("clean")["removed"]) == sorted(expected)
    assert git(stub.repo, "branch") == "* main\n"
    stub.csa("clean", "--undo", "--task", "fresh")
    assert "+new" in stub.text("diff", "--task", "fresh")


def test_release_0_2_0_opens_whole(stub):
    shutil.copytree(PROJECT / "tests/fixtures/release-0.2.0", stub.repo / ".agent-runs")
    listed = [(task["task"], task["status"], task["reason"], task["title"]) for task in stub.csa("list")["tasks"]]
    assert listed == [
        ("partial", "failed", "not_done", "Do it all."),
        ("audit", "complete", None, "Review the uncommitted changes"),
    ]
    assert "src/app.py:2  Empty input is skipped" in stub.text("result", "--task", "audit")
    assert stub.csa("result", "--task", "partial")["structured_output"]["left"] == ["the rest"]
    assert "+half" in stub.text("diff", "--task", "partial")
    assert "Bash: echo half" in stub.text("logs", "--task", "partial")


def test_release_0_2_0_worktrees_resume_apply_and_come_back(stub):
    """The archive is a whole repository, with a delegation that took two rounds, one applied, and one set aside."""
    shutil.rmtree(stub.repo)
    archive = PROJECT / "tests/fixtures/release-0.2.0-worktrees.tar.gz"
    subprocess.run(["tar", "-xzf", archive], cwd=stub.folder, check=True)
    # First, since any other `clean` would find that its 30 days are over.
    assert stub.csa("clean", "--undo", "--task", "aside")["restored"] == ["aside"]
    run = stub.csa("result", "--task", "rounds")
    assert (run["rounds"], run["review"]["verdict"], run["verify"]["stale"]) == (2, "approve", False)
    stub.env["STUB_SCRIPT"] = "result(structured_output={'outcome': 'done', 'summary': '', 'left': []})"
    again = stub.resume("--no-reviewer", "--verify", "cat node_modules/dep node_modules/more", task="rounds")
    assert again["status"] == "complete"
    expected = {"rounds": ["src/fix.py"], "landed": [], "aside": ["src/kept.py"]}
    assert {name: stub.csa("apply", "--task", name)["applied"] for name in expected} == expected
    assert [kept["task"] for kept in stub.csa("clean")["kept"] if kept["task"] != "audit"] == ["partial"]


def test_release_0_3_0_opens_whole_resumes_and_comes_back(stub):
    """The archive is a whole repository and its trees: a review, and work that is landed, held and set aside."""
    shutil.rmtree(stub.repo)
    archive = PROJECT / "tests/fixtures/release-0.3.0-worktrees.tar.gz"
    subprocess.run(["tar", "-xzf", archive], cwd=stub.folder, check=True)
    [trees] = stub.folder.glob("home/.local/state/csa/trees/*")
    for pointer in stub.runs.glob("*/worktree"):
        pointer.write_text(str(trees))
    assert stub.csa("clean", "--undo", "--task", "aside")["restored"] == ["aside"]
    assert stub.csa("result", "--task", "audit")["structured_output"]["findings"][0]["id"] == "f1"
    landed, held = (stub.csa("result", "--task", task) for task in ("landed", "held"))
    assert (landed["landing"]["verified"], landed["evidence"]["without_change"]) == (True, "failed")
    assert (held["landing"]["held"], held["verify"]["stale"]) == ("conflict", False)
    verify = "test -e node_modules/more -a -e node_modules/dep -a ! -e node_modules/old -a ! -e report"
    assert resume(stub, ["echo '# my store' > README.md"], "--update", "--verify", verify, task="held")["applied"]
    assert stub.csa("apply", "--task", "aside")["applied"] == ["src/kept.py"]
