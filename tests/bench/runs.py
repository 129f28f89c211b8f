"""What whole runs cost, with the real claude and a model that answers at once."""

import subprocess
from itertools import count

from csa.scripted_model.script import Say, bash, outcome, write_file
from tests.bench.scope_check import fill, track_everything
from tests.bench.timing import CSA, medians, timed, world_in
from tests.support.projects import use_click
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
            ("a foreground run, one tool call / bare claude -p", *compare(1, 21), 1.5),
            ("a foreground run, 200 tool calls / bare claude -p", *compare(200, 3), 1.2),
        ]


def sandboxed(scratch):
    with world_in(scratch) as world:
        times = medians(
            7,
            lambda: _reading(world, 40, _start(*WRITE_SRC, "--sandbox")),
            lambda: _reading(world, 40, _start(*WRITE_SRC)),
        )
        return [("a run of 40 sandboxed commands / the same unsandboxed", *times, 1.7)]


def delegation(scratch):
    with world_in(scratch) as world:
        fill(world.repo / "bulk", 10_000)
        track_everything(world.repo)

        def delegated(*flags):
            task = f"t{next(_ids)}"
            world.model.play(write_file(world.repo / "src/new.py", "new = 1\n"), outcome())
            seconds = timed(
                world, [*CSA, "delegate", "--task", task, "--verify", "true", "--apply", *flags, "-m", "Go."]
            )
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

        full, bare, baseline = medians(9, delegated, lambda: delegated("--no-evidence"), by_hand)
        name = "delegate and apply, 10,000 files / worktree add and claude -p"
        return [(name, full, baseline, 1.7), ("the same with --no-evidence", bare, baseline, 1.7)]


def real_project(scratch):
    """A default delegation on click, with its whole suite, against the same steps by hand."""
    with world_in(scratch) as world:
        use_click(world, "uv")
        verify = "pytest -q -k 'not pager'"
        edit = bash("echo '# more' >> src/click/parser.py")

        def delegated():
            world.model.play(edit, outcome())
            seconds = timed(world, [*CSA, "delegate", "--verify", verify, "--apply", "--check", "-m", "Go."])
            git(world.repo, "checkout", ".")
            return seconds

        def by_hand():
            tree = scratch / f"t{next(_ids)}"
            world.model.play(edit, Say("Done."))
            seconds = timed(world, ["git", "worktree", "add", "-q", "-b", tree.name, tree])
            seconds += timed(world, [*BARE_CLAUDE, "--permission-mode", "acceptEdits"], b"Go.", cwd=tree)
            steps = f"PYTHONPATH=src {world.repo}/.venv/bin/{verify} && git diff | git -C {world.repo} apply"
            seconds += timed(world, ["bash", "-c", steps], cwd=tree)
            git(world.repo, "checkout", ".")
            return seconds

        # The evidence is a second run of the suite, which the steps by hand do without.
        return [
            ("a default delegate on click / worktree, claude, pytest and apply", *medians(5, delegated, by_hand), 2.5)
        ]


def borrowing(scratch):
    with world_in(scratch / "full") as full, world_in(scratch / "empty") as empty:
        for world in (full, empty):
            commit(world.repo, {".gitignore": "node_modules/\nbuild/\n"})
        fill(full.repo / "node_modules", 40_000)

        def run(world):
            world.model.play(write_file(world.repo / "src/new.py", "new = 1\n"), outcome())
            return timed(world, [*CSA, "delegate", "--verify", "true", "--check", "-m", "Go."])

        rows = []
        for name in ("node_modules", "build"):
            next(full.repo.glob("[nb]*")).rename(full.repo / name)
            times = medians(15, lambda: run(full), lambda: run(empty))
            stored = _kilobytes(full) / len(full.csa("list")["tasks"])
            rows.append((f"a delegation, 40,000 files in {name} (it stores {stored:.0f} KB) / none", *times, 1.1))
        return rows


def _kilobytes(world):
    sizes = subprocess.check_output(["du", "-sk", world.repo / ".agent-runs", world.home / ".local/state/csa"])
    return sum(int(line.split()[0]) for line in sizes.splitlines())
