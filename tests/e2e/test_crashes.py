"""`kill -9` at each step, from admission to the last write."""

import itertools
import subprocess
import sys
from pathlib import Path

import pytest

from csa.system.process import python_main
from tests.support.repos import git
from tests.support.world import WRITE_SRC, wait_for, workers_of

SHARDS = 2
CRASHING = Path(__file__).parents[1] / "support/crashing_python.py"


@pytest.mark.parametrize("shard", range(SHARDS))
@pytest.mark.parametrize(("module", "flags"), [("csa.cli.main", ["--worktree"]), ("csa.tasks.launcher_main", [])])
def test_a_crash_at_any_step_leaves_a_task_that_can_go_on(stub, module, flags, shard):
    python, note = stub.folder / "crashing-python", stub.folder / "note"
    python.write_text(f"#!{sys.executable} -IS\n{CRASHING.read_text()}")
    python.chmod(0o755)
    for step in itertools.count(1 + shard, SHARDS):
        task, stray = f"t{step}", f"docs/t{step}"
        note.unlink(missing_ok=True)
        argv = [python, *python_main("csa.cli.main")[1:], "start", "--task", task, "--detach", *WRITE_SRC, *flags]
        environment = {**stub.env, "CRASH_AT": f"{module}:{step}", "CRASH_NOTE": str(note)}
        subprocess.run(
            [*argv, "-m", f"sh('touch {stray}'); result()"], cwd=stub.repo, env=environment, capture_output=True
        )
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
