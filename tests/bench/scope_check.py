"""What both snapshots, the check and the patch cost on large trees."""

import os
import pathlib
import shutil
import statistics
import subprocess
import time

from csa.changes.baseline import discard_baseline, take_baseline
from csa.changes.patch import write_changes
from csa.changes.violations import check_scope
from csa.types.options import Mode
from tests.support.attempts import wait_until_vouched
from tests.support.repos import git, make_repo

RUNS = 5
FILES_PER_FOLDER = 50


def measure(scratch: pathlib.Path) -> list[tuple[str, float, float, float]]:
    """Rows of (figure, seconds, its baseline's seconds, the goal for their ratio)."""
    repo = make_repo(scratch / "scope-check", {".gitignore": ".agent-runs/\n", "src/app.py": "app = 1\n"})
    try:
        fill(repo / "bulk", 100_000)
        untracked = _compare(repo, _stat_every_file)
        (repo / ".git/info/exclude").write_text("bulk/\n")
        ignored = _compare(repo, _stat_every_file)
        (repo / ".git/info/exclude").write_text("")
        track_everything(repo)
        large = _compare(repo, _git_status)
        for folder in sorted((repo / "bulk").iterdir())[1:]:
            shutil.rmtree(folder)
        track_everything(repo)
        small = _compare(repo, _git_status)
    finally:
        shutil.rmtree(repo)
    return [
        ("scope check, 100,000 tracked files, against git status", *large, 3.5),
        ("scope check, 100,000 tracked files, against 10,000", large[0], small[0], 10.0),
        ("scope check, 100,000 ignored files, against a walk", *ignored, 3.0),
        ("scope check, 100,000 untracked files, against a walk", *untracked, 3.0),
    ]


def fill(top, count):
    for number in range(count):
        folder = top / f"part{number // 10_000}" / f"folder{number // FILES_PER_FOLDER}"
        if number % FILES_PER_FOLDER == 0:
            folder.mkdir(parents=True)
        (folder / f"file{number}.py").write_text(f"value = {number}\n")


def track_everything(repo):
    # A threshold of 1 sends the new blobs into one pack instead of a file each.
    git(repo, "-c", "core.bigFileThreshold=1", "add", "-A")
    git(repo, "-c", "gc.auto=0", "commit", "-qm", "bulk")


def _compare(repo, reference):
    wait_until_vouched(repo)
    runs = [(_timed(_attempt, repo), _timed(reference, repo)) for _ in range(RUNS)]
    return tuple(map(statistics.median, zip(*runs, strict=True)))


def _timed(action, repo):
    start = time.perf_counter()
    action(repo)
    return time.perf_counter() - start


def _attempt(repo):
    folder = str(repo / ".agent-runs/a1")
    baseline = take_baseline(str(repo), folder)
    with open(repo / "src/app.py", "a") as file:
        file.write("more = 1\n")
    outcome = check_scope(baseline, scopes=["src"], mode=Mode.WRITE, byproducts=[], standing={})
    write_changes(outcome.changes, folder)
    baseline.close()
    discard_baseline(folder)
    assert outcome.changed == ["src/app.py"]


def _git_status(repo):
    subprocess.run(["git", "--no-optional-locks", "status", "--porcelain"], cwd=repo, check=True, capture_output=True)


def _stat_every_file(folder):
    for entry in os.scandir(folder):
        if not entry.is_dir(follow_symlinks=False):
            entry.stat(follow_symlinks=False)
        elif entry.name != ".git":
            _stat_every_file(entry.path)
