"""What whole runs cost, with the real claude and a model that answers at once."""

import json
import subprocess
from itertools import count

from csa.scripted_model.script import Say, bash, outcome, write_file
from tests.bench.scope_check import fill, track_everything
from tests.bench.timing import CSA, medians, timed, world_in
from tests.support.repos import commit, git
from tests.support.world import PROSE, WRITE_SRC

BARE_CLAUDE = ["claude", "-p", "--output-format", "stream-json", "--verbose"]
_ids = count()


def _reading(world, calls, argv, stdin=b""):
    """Times a run in which the model reads one file again and again."""
    world.model.play(*[bash("cat README.md")] * calls)
    world.model.requests.clear()
    seconds = timed(world, argv, stdin)
    assert len(world.model.requests) == calls + 1 and "# shop" in world.heard()
    return seconds


def _start(*flags):
    return [*CSA, "start", "--task", f"t{next(_ids)}", *PROSE, "--max-turns", 999, "--check", *flags, "-m", "Go."]


def foreground(scratch):
    with world_in(scratch) as world:

        def compare(calls, rounds):
            return medians(
                rounds,
                lambda: _reading(world, calls, _start()),
                lambda: _reading(world, calls, [*BARE_CLAUDE, "--permission-mode", "dontAsk"], b"Go."),
            )

        return [
            ("a foreground run, one tool call / bare claude -p", *compare(1, 21), 1.4),
            ("a foreground run, 200 tool calls / bare claude -p", *compare(200, 3), 1.2),
        ]


def sandboxed(scratch):
    with world_in(scratch) as world:
        times = medians(
            7,
            lambda: _reading(world, 40, _start(*WRITE_SRC, "--sandbox")),
            lambda: _reading(world, 40, _start(*WRITE_SRC)),
        )
        return [("a run of 40 sandboxed commands / the same unsandboxed", *times, 1.5)]


def delegation(scratch):
    with world_in(scratch) as world:
        fill(world.repo / "bulk", 10_000)
        track_everything(world.repo)

        def delegated():
            task = f"t{next(_ids)}"
            tree = world.repo / ".agent-runs/wt" / task
            world.model.play(write_file(tree / "src/new.py", "new = 1\n"), outcome())
            seconds = timed(world, [*CSA, "delegate", "--task", task, "--verify", "true", "--apply", "-m", "Go."])
            (world.repo / "src/new.py").unlink()
            world.csa("clean", "--task", task, "--discard")
            world.csa("clean", "--purge")
            return seconds

        def by_hand():
            tree = scratch / f"t{next(_ids)}"
            world.model.play(write_file(tree / "src/new.py", "new = 1\n"), Say("Done."))
            seconds = timed(world, ["git", "worktree", "add", "-q", "-b", tree.name, tree])
            seconds += timed(world, [*BARE_CLAUDE, "--permission-mode", "acceptEdits"], b"Go.", cwd=tree)
            assert (tree / "src/new.py").exists()
            git(world.repo, "worktree", "remove", "--force", tree)
            return seconds

        name = "delegate and apply, 10,000 files / worktree add and claude -p"
        return [(name, *medians(9, delegated, by_hand), 1.5)]


def borrowing(scratch):
    with world_in(scratch / "full") as full, world_in(scratch / "empty") as empty:
        for world in (full, empty):
            commit(world.repo, {".gitignore": "node_modules/\n"})
        fill(full.repo / "node_modules", 40_000)

        def run(world):
            return _reading(world, 1, _start(*WRITE_SRC, "--worktree", "--verify", "true"))

        times = medians(15, lambda: run(full), lambda: run(empty))
        last = json.loads(full.text("list", "--json"))["tasks"][0]
        assert full.csa("result", "--task", last["task"])["environment"]["folders"] == ["node_modules"]
        more = (_kilobytes(full) - _kilobytes(empty)) / 16
        return [(f"a worktree run, 40,000 in node_modules ({more:.0f} KB more) / none", *times, 1.3)]


def _kilobytes(world):
    return int(subprocess.check_output(["du", "-sk", world.repo / ".agent-runs"]).split()[0])
