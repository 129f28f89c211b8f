"""Run folders that released versions wrote. They are never regenerated: a new format adds a folder beside them.

In the streams, the reply to `initialize` is cut down to the fields that csa reads.
"""

import shutil
import subprocess

import pytest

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
