"""Run folders that released versions wrote. They are never regenerated: a new format adds a folder beside them.

In the streams, the reply to `initialize` is cut down to the fields that csa reads.
"""

import shutil

import pytest

from tests.support.repos import write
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
