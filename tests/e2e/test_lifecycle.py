"""Any mix of start, resume, cancel, status and `kill -9`."""

import json
import os
import signal
from contextlib import suppress

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from csa.system.process import is_alive
from csa.types.task import Process
from tests.support.world import PROSE, WRITE_SRC, World, is_running, workers_of

IDS = st.sampled_from(["a", "b"])
PROGRAMS = st.sampled_from(["hang()", "result()", "sys.exit(1)", "result(); hang()"])
FLAGS = st.sampled_from([PROSE, WRITE_SRC, (*WRITE_SRC, "--worktree")])


class Lifecycle(RuleBasedStateMachine):
    def __init__(self, world):
        super().__init__()
        self.world, self.endings, self.tasks = world, {}, []

    def attempt(self, *args):
        answer = json.loads(self.world.spawn(*args, "--detach").communicate()[0])
        assert answer.get("code") in (None, "task_exists", "task_running", "tree_busy"), answer
        self.tasks = sorted(path.name for path in self.world.runs.iterdir())

    @rule(task=IDS, program=PROGRAMS, flags=FLAGS)
    def start(self, task, program, flags):
        self.attempt("start", "--task", task, "-m", program, *flags)

    @precondition(lambda self: self.tasks)
    @rule(pick=st.integers(0, 1), program=PROGRAMS)
    def resume(self, pick, program):
        self.attempt("resume", "--task", self.tasks[pick % len(self.tasks)], "-m", program)

    @precondition(lambda self: self.tasks)
    @rule(pick=st.integers(0, 1))
    def cancel(self, pick):
        assert self.world.csa("cancel", "--task", self.tasks[pick % len(self.tasks)])["status"] != "running"

    @precondition(lambda self: self.tasks)
    @rule(pick=st.integers(0, 1), victim=st.sampled_from(["launcher", "worker"]))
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

    def teardown(self):
        try:
            for task in self.tasks:
                self.world.csa("cancel", "--task", task)
            assert not workers_of(self.world)
            for task in self.tasks:
                assert self.world.resume(task=task, prompt="result()")["status"] == "complete", "a task is stuck"
            self.a_terminal_status_never_changes()
        finally:
            self.world.close()


def test_lifecycle(tmp_path_factory, home, model):
    def machine():
        return Lifecycle(World(tmp_path_factory.mktemp("lifecycle"), home, model).use_stub())

    run_state_machine_as_test(machine, settings=settings(max_examples=12, stateful_step_count=14))
