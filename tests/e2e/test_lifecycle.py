"""Any mix of start, delegate, resume, send, cancel, status and `kill -9`."""

import json
import os
import signal
from contextlib import suppress

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from csa.system.process import is_alive
from csa.types.task import Process
from tests.support import rounds
from tests.support.world import PROSE, WRITE_SRC, World, is_running, wait_for, workers_of

DELEGATED = "loop"
IDS = st.sampled_from(["a", "b"])
PROGRAMS = st.sampled_from(["hang()", "result()", "sys.exit(1)", "result(); hang()"])
FLAGS = st.sampled_from([PROSE, WRITE_SRC, (*WRITE_SRC, "--worktree")])


class Lifecycle(RuleBasedStateMachine):
    def __init__(self, world):
        super().__init__()
        self.world, self.endings, self.tasks = world, {}, []

    def environment(self, task):
        return {**self.world.env, "STUB_SCRIPT": rounds.SCRIPT if task == DELEGATED else ""}

    def attempt(self, verb, task, *args):
        caller = self.world.spawn(verb, "--task", task, *args, "--detach", env=self.environment(task))
        answer = json.loads(caller.communicate()[0])
        assert answer.get("code") in (None, "task_exists", "task_running", "tree_busy"), answer
        self.tasks = sorted(path.name for path in self.world.runs.iterdir())

    @rule(task=IDS, program=PROGRAMS, flags=FLAGS)
    def start(self, task, program, flags):
        self.attempt("start", task, "-m", program, *flags)

    @precondition(lambda self: self.tasks)
    @rule(pick=st.integers(0, 2), program=PROGRAMS)
    def resume(self, pick, program):
        self.attempt("resume", self.tasks[pick % len(self.tasks)], "-m", program)

    @rule(phase=st.sampled_from(["work", "verify", "review"]), round=st.integers(1, 3))
    def delegate(self, phase, round):
        """Returns at about that point of the loop, for the next rule to strike there."""
        # Not applied, since that would be a change under the tasks that share the tree.
        self.attempt("delegate", DELEGATED, "-m", "Try.", *rounds.FLAGS, "--no-apply")

        def has_come_so_far():
            attempt = self.world.record(DELEGATED)["attempts"][-1]
            is_there = (attempt["round"], attempt["phase"]) == (round, phase) or attempt["round"] > round
            return is_there or attempt["status"] != "running" or not is_alive(Process.from_json(attempt["launcher"]))

        wait_for(has_come_so_far)

    @precondition(lambda self: DELEGATED in self.tasks)
    @rule()
    def send(self):
        answer = json.loads(self.world.spawn("send", "--task", DELEGATED, "-m", "More.", "--json").communicate()[0])
        assert answer.get("code") in (None, "not_running"), answer

    @precondition(lambda self: self.tasks)
    @rule(pick=st.integers(0, 2))
    def cancel(self, pick):
        assert self.world.csa("cancel", "--task", self.tasks[pick % len(self.tasks)])["status"] != "running"

    @precondition(lambda self: self.tasks)
    @rule(pick=st.integers(0, 2), victim=st.sampled_from(["launcher", "worker"]))
    def kill(self, pick, victim):
        process = self.world.record(self.tasks[pick % len(self.tasks)])["attempts"][-1][victim]
        if process and is_alive(Process.from_json(process)):
            with suppress(ProcessLookupError):
                os.kill(process["pid"], signal.SIGKILL)

    @rule()
    def status(self):
        alive_before = workers_of(self.world)
        tasks = self.world.csa("status")["tasks"]
        recorded = {task.get("pid") for task in tasks}
        assert all(pid in recorded for pid in alive_before if is_running(pid)), "a worker runs unrecorded"
        for task in tasks:
            assert task["status"] == self.endings.get((task["task"], task["attempt"]), task["status"]) != "unknown"

    @invariant()
    def a_terminal_status_never_changes(self):
        for task in self.tasks:
            for attempt in self.world.record(task)["attempts"]:
                key, status = (task, attempt["number"]), attempt["status"]
                assert status == self.endings.get(key, status)
                if status != "running":
                    self.endings[key] = status

    @precondition(lambda self: DELEGATED in self.tasks)
    @invariant()
    def complete_is_earned(self):
        if self.world.record(DELEGATED)["attempts"][-1]["status"] == "complete":
            rounds.assert_earned(self.world.csa("result", "--task", DELEGATED))

    def teardown(self):
        try:
            for task in self.tasks:
                self.world.csa("cancel", "--task", task)
            assert not workers_of(self.world)
            for task in self.tasks:
                run = self.world.resume(task=task, prompt="result()", env=self.environment(task))
                assert run["status"] == "complete", f"a task is stuck: {run}"
            self.a_terminal_status_never_changes()
        finally:
            self.world.close()


def test_lifecycle(tmp_path_factory, home, model):
    def machine():
        return Lifecycle(World(tmp_path_factory.mktemp("lifecycle"), home, model).use_stub())

    run_state_machine_as_test(machine, settings=settings(max_examples=12, stateful_step_count=14))
