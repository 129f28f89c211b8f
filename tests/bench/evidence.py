"""What the evidence costs. The verify command takes no time, so all of a trial's is csa's own."""

from itertools import count

from tests.bench.scope_check import fill, track_everything
from tests.bench.timing import CSA, medians, timed, world_in

GOAL_SECONDS = 0.15
DONE = "result(structured_output={'outcome': 'done', 'summary': 'Done.', 'left': []})"
# Each is the worker's command, and how many more runs of verify it should cost.
CHANGES = {
    "a change with a new test": ("echo 1 > src/new.py; echo 1 > src/test_new.py", 1),
    "a change that edits a test": ("echo 1 > src/new.py; echo 2 > src/test_old.py", 2),
}
_ids = count()


def measure(scratch):
    with world_in(scratch) as world:
        world.use_stub()
        fill(world.repo / "bulk", 10_000)
        (world.repo / "src/test_old.py").write_text("1\n")
        track_everything(world.repo)

        def delegated(command, trials, *flags):
            task = f"t{next(_ids)}"
            prompt = f"sh({command!r}); {DONE}"
            seconds = timed(world, [*CSA, "delegate", "--task", task, "--verify", "true", *flags, "-m", prompt])
            assert len(list(world.runs.glob(f"{task}/a1/evidence-*.log"))) == trials
            world.csa("clean", "--task", task, "--discard")
            world.csa("clean", "--purge")
            return seconds

        def compare(name, command, trials):
            full, bare = medians(9, lambda: delegated(command, trials), lambda: delegated(command, 0, "--no-evidence"))
            return f"{name}, 10,000 files: each of {trials} trials / 150 ms", (full - bare) / trials, GOAL_SECONDS, 1

        return [compare(name, *change) for name, change in CHANGES.items()]
