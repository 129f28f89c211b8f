"""`kill -9` at each step, from admission to the last write."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest

from csa.system.process import python_main
from tests.support import rounds
from tests.support.repos import git
from tests.support.world import WRITE_SRC, wait_for, workers_of

SHARDS = 2
# Three rounds have some hundreds of steps. CSA_CRASH_STRIDE=1 tries every one.
STRIDE = int(os.environ.get("CSA_CRASH_STRIDE", "13"))
CRASHING = Path(__file__).parents[1] / "support/crashing_python.py"


def crash(stub, module, step, *arguments):
    """Runs a verb, and kills the process of `module` at that step. Returns the file that gets the step's name."""
    python, note = stub.folder / "crashing-python", stub.folder / "note"
    python.write_text(f"#!{sys.executable} -IS\n{CRASHING.read_text()}")
    python.chmod(0o755)
    note.unlink(missing_ok=True)
    environment = {**stub.env, "CRASH_AT": f"{module}:{step}", "CRASH_NOTE": str(note)}
    argv = [python, *python_main("csa.cli.main")[1:], *arguments, "--detach"]
    subprocess.run(argv, cwd=stub.repo, env=environment, capture_output=True)
    return note


@pytest.mark.parametrize("shard", range(SHARDS))
@pytest.mark.parametrize(("module", "flags"), [("csa.cli.main", ["--worktree"]), ("csa.tasks.launcher_main", [])])
def test_a_crash_at_any_step_leaves_a_task_that_can_go_on(stub, module, flags, shard):
    for step in itertools.count(1 + shard, SHARDS):
        task, stray = f"t{step}", f"docs/t{step}"
        prompt = f"sh('touch {stray}'); result()"
        note = crash(stub, module, step, "start", "--task", task, *WRITE_SRC, *flags, "-m", prompt)
        if (stub.runs / task).exists():
            crashed = stub.finished(task)
            wait_for(lambda: not workers_of(stub))
            assert crashed["status"] in ("interrupted", "scope-violation"), note.read_text()
            expected = [stray] if Path(crashed["workdir"], stray).exists() else []
            assert crashed["out_of_scope"] == expected, note.read_text()
            again = stub.resume(task=task, prompt="result()")
        else:
            assert git(stub.repo, "branch", "--list", f"csa/{task}") == ""
            expected, again = [], stub.start(*WRITE_SRC, *flags, task=task, prompt="result()")
        assert (again["status"], again["out_of_scope"]) == ("scope-violation" if expected else "complete", expected)
        assert Path(again["workdir"], "src/app.py").exists()
        if not note.exists():
            break
    assert step > 15


def test_a_crash_in_any_round_lands_nothing_unearned_and_can_be_resumed(stub):
    stub.env["STUB_SCRIPT"] = rounds.SCRIPT
    landed, seen = stub.repo / "src/tries", set()
    for step in itertools.count(STRIDE, STRIDE):
        task = f"t{step}"
        note = crash(stub, "csa.tasks.launcher_main", step, "delegate", "--task", task, *rounds.FLAGS, "-m", "Try.")
        run = stub.finished(task)
        wait_for(lambda: not workers_of(stub))
        rounds.assert_earned(run)
        seen.add(run["rounds"])
        if run["status"] == "complete":
            stub.csa("apply", "--task", task)
        else:
            assert (run["status"], run["out_of_scope"], landed.exists()) == ("interrupted", [], False), note.read_text()
            run = stub.resume(task=task)
            assert (run["status"], run["applied"]) == ("complete", True), (note.read_text(), run)
            rounds.assert_earned(run)
        assert landed.read_text() == Path(run["workdir"], "src/tries").read_text()
        landed.unlink()
        if not note.exists():
            break
    assert seen >= {1, 2, 3}
