"""Several tasks land while the user edits, commits and switches branch, and launchers die at any step."""

import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from csa.system.process import python_main
from tests.support.delegations import go_on, pausing, scripted
from tests.support.repos import commit, git, write
from tests.support.world import is_running, wait_for

CRASHING = Path(__file__).parents[1] / "support/crashing_python.py"
SEEDS = range(int(os.environ.get("CSA_LANDING_SEEDS", "2")))
STEPS = 18
DIGEST = "find . -name .git -prune -o -name .agent-runs -prune -o -type f -exec sha256sum {} + | sort | sha256sum"
# Green while every name that is used is defined.
IS_GREEN = 'test -z "$(cat uses.* 2>/dev/null | grep -vxFf defines)"'
EDITS = {
    "use": "cp defines uses.{name}",
    "rename": "echo {name} > defines; for f in uses.*; do cp defines $f; done",
    "title": "echo {name} > README.md",
}
MEND = "echo mended > README.md; head -2 defines | tail -1 > d; mv d defines; for f in uses.*; do cp defines $f; done"


class Landings:
    def __init__(self, world):
        self.world = world
        self.repo, self.folder = self.world.repo, self.world.folder
        commit(self.repo, {"defines": "total\n", "uses.first": "total\n"})
        write(self.repo, {"build/ignored": ""})
        write(self.folder, {"python": f"#!{sys.executable} -IS\n{CRASHING.read_text()}"})
        (self.folder / "python").chmod(0o755)
        self.waiting, self.outcomes, self.started, self.typed = [], [], 0, 0

    def start(self, edit, crash_at):
        self.started += 1
        name, world = f"t{self.started}", self.world
        work = f"touch {name}.a {name}.b; {EDITS[edit].format(name=name)}; {pausing(world, name)}"
        is_held = f"test -e {self.folder}/hold -a -e {self.folder}/{name}.passed"
        hold = f"if {is_held}; then {pausing(world, f'{name}.verify')}; fi"
        verify = f"{hold}; {IS_GREEN} && {DIGEST} >> {self.folder}/{name}.passed"
        environment = scripted(world, work, MEND, task=name)
        environment.update(CRASH_AT=f"csa.tasks.launcher_main:{crash_at}", CRASH_NOTE=str(self.folder / "note"))
        arguments = ["delegate", "--task", name, "-m", "x", "--no-sandbox", "--verify", verify, "--apply", "--detach"]
        argv = [self.folder / "python", *python_main("csa.cli.main")[1:], *arguments]
        subprocess.run(argv, cwd=self.repo, env=environment, capture_output=True, check=True)
        launcher = world.record(name)["attempts"][0]["launcher"]
        pid = launcher and launcher["pid"]
        wait_for(lambda: (self.folder / f"{name}.reached").exists() or not (pid and is_running(pid)))
        self.waiting.append((name, pid))

    def edit(self, kind, committed):
        self.typed += 1
        files = {f"note.{self.typed}": "mine\n"}
        if kind == "title":
            files["README.md"] = f"user {self.typed}\n"
        if kind == "use":
            files[f"uses.user{self.typed}"] = (self.repo / "defines").read_text()
        write(self.repo, files)
        if committed:
            commit(self.repo)

    def switch(self):
        on_main = git(self.repo, "branch", "--show-current") == "main\n"
        git(self.repo, "switch", "-qC", "other" if on_main else "main")

    def finish(self, newest, meanwhile):
        world = self.world
        name, pid = self.waiting.pop(-1 if newest else 0)
        if meanwhile:
            # The tree has moved, so there is a second verify, in which the user acts.
            self.edit(kind="note", committed=False)
            (self.folder / "hold").touch()
        go_on(world, name)
        if meanwhile:
            wait_for(lambda: (self.folder / f"{name}.verify.reached").exists() or not (pid and is_running(pid)))
            (self.folder / "hold").unlink()
            if meanwhile == "type":
                self.edit(kind="note", committed=False)
            elif meanwhile == "kill" and pid and is_running(pid):
                os.kill(pid, signal.SIGKILL)
            else:
                world.spawn("cancel", "--task", name).communicate()
            go_on(world, f"{name}.verify")
        self.check(name, world.finished(name))

    def check(self, name, run):
        landed = [(self.repo / f"{name}.{end}").exists() for end in "ab"]
        assert landed == [run["applied"]] * 2 and (run["status"] == "complete" or not run["applied"]), run
        assert len(list(self.repo.glob("note.*"))) == self.typed
        assert not [path for path in run["changed"] if path.startswith("note.")]
        assert "<<<<" not in (self.repo / "README.md").read_text() + (self.repo / "defines").read_text()
        if run["landing"] and run["landing"]["verified"]:
            digest = subprocess.check_output(["bash", "-c", f"{IS_GREEN} && {DIGEST}"], cwd=self.repo, text=True)
            assert digest in (self.folder / f"{name}.passed").read_text()
        if run["status"] == "complete" and not run["applied"]:
            diff = self.world.text("diff", "--task", name)
            assert f"{name}.a" in diff and "note." not in diff and "<<<<" not in diff and not run["verify"]["stale"]
        self.outcomes.append((run["status"], run["applied"], *(run["landing"] or {}).values()))

    def step(self, chance):
        action = chance.choices(["start", "finish", "edit", "switch"], [6, 5, 3, 0.6])[0]
        if len(self.waiting) < 2 or (action == "start" and len(self.waiting) < 4):
            self.start(chance.choice(sorted(EDITS)), chance.choice([0, chance.randrange(90, 330)]))
        elif action == "edit":
            self.edit(chance.choice(["note", "title", "use"]), committed=chance.random() < 0.5)
        elif action == "switch":
            self.switch()
            self.finish(newest=False, meanwhile=None)
            self.switch()
        else:
            self.finish(chance.random() < 0.5, chance.choice([None] * 5 + ["type", "type", "kill", "cancel"]))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_verified_landing_passed_on_the_tree_as_it_left_it(stub, seed):
    machine, chance = Landings(stub), random.Random(seed)
    for _ in range(STEPS):
        machine.step(chance)
    while machine.waiting:
        machine.finish(newest=False, meanwhile=None)
    assert ("complete", True, True, True, None) in machine.outcomes
