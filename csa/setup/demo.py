"""The demo: five tasks in a small repository, run by the real `claude` with a scripted model."""

import json
import os
import re
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from csa.errors import Refusal
from csa.providers import load_provider
from csa.providers.find_program import find_program, path_for, require_program
from csa.scripted_model.script import Reply, Say, Step, bash, outcome, read_file, review, write_file
from csa.setup.scripted_home import scripted_home
from csa.store.layout import TaskFolder
from csa.types.record import Record

PACKAGE = "@anthropic-ai/claude-code"
TAX_TESTS = """\
import unittest

from src.tax import tax


class TaxTest(unittest.TestCase):
    def test_is_a_fifth(self):
        self.assertEqual(tax(100), 20)

    def test_rounds_up(self):
        self.assertEqual(tax(99), 20)
"""
FILES = {
    ".gitignore": "__pycache__/\n",
    "build.sh": "echo 'Built today.' >> docs/pricing.md\n",
    "check.py": "from src.cart import total\n\nassert total([5, 7]) == 12\nassert total([]) == 0\n",
    "docs/pricing.md": "A total is the sum of the prices.\n",
    "src/cart.py": "def total(prices):\n    raise NotImplementedError\n",
    "src/tax.py": "def tax(cents):\n    return cents // 5\n",
    "tests/test_tax.py": TAX_TESTS,
}
# src/cart.py as the user leaves it, after the worker's first round, and after its second.
BUGGY = "def total(prices):\n    return sum(prices[1:])\n"
HALF_FIXED = "def total(prices):\n    return prices[0] + sum(prices[1:])\n"
FIXED = "def total(prices):\n    return sum(prices)\n"
FINDING = {
    "severity": "high",
    "title": "The first price is left out",
    "file": "src/cart.py",
    "line": 2,
    "evidence": "total([5, 7]) gives 7.",
    "recommendation": "Sum the whole list.",
}

Tell = Callable[[str], None]


class DemoTask(Record):
    """One command of the demo, the model's replies to it, and the fields that its record has to have."""

    title: str
    command: list[str]
    script: list[Step]
    expected: dict[str, object]


def run_demo(program: str, announce: Callable[[DemoTask], None], narrate: Tell) -> Iterator[dict[str, Any]]:
    """Yields each task's record. `announce` is called before each task, and `narrate` for the steps of the loop."""
    with scripted_home("claude", program) as home:
        repo = home.make_repository("shop", FILES)
        (repo / "src/cart.py").write_text(BUGGY)
        for task in (_review(), _delegation(repo, narrate), _denied_edit(repo), _violation(), _skipped_test(repo)):
            announce(task)
            home.model.play(*task.script)
            result = home.csa(repo, *task.command)
            _check(result, task.expected)
            yield result


def _review() -> DemoTask:
    return DemoTask(
        "A review of an uncommitted change",
        ["review", "--task", "review"],
        [bash("git diff HEAD"), review("request-changes", FINDING)],
        {"status": "complete"},
    )


def _delegation(repo: Path, narrate: Tell) -> DemoTask:
    def cart() -> str:
        return _in_tree(repo, "fix", "src/cart.py")

    def first_try(request: dict[str, Any]) -> Reply:
        narrate("Round 1: the worker edits src/cart.py in its own worktree, and says that it is done.")
        return write_file(cart(), HALF_FIXED)

    def mend(request: dict[str, Any]) -> Reply:
        # What the worker has really been sent of the check's output.
        if error := re.search(r"\w+Error: [\w ]+", json.dumps(request["messages"])):
            narrate(f"The verify command fails, and its output goes back to the worker: {error[0]}")
        narrate("Round 2: the worker mends it.")
        return write_file(cart(), FIXED)

    def approve(request: dict[str, Any]) -> Reply:
        narrate("The verify command passes. A fresh session reviews the diff, and approves.")
        return review("approve")

    loop = ["--verify", "python3 check.py", "--reviewer", "claude", "--apply"]
    round_one: list[Step] = [
        lambda request: read_file(cart()),
        first_try,
        outcome("done", "The total now has the first price."),
    ]
    round_two: list[Step] = [mend, outcome("done", "The total now covers every price, and an empty cart.")]
    return DemoTask(
        "The finding is handed to a worker: a failed verify, a mend that the check needs, an approval and an apply",
        ["delegate", "--task", "fix", "--from", "review", "--scope", "src", *loop],
        [*round_one, *round_two, approve],
        {"status": "complete", "rounds": 2, "applied": True},
    )


def _denied_edit(repo: Path) -> DemoTask:
    return DemoTask(
        "An edit outside its scope, which the gate denies",
        ["start", "--task", "denied-edit", "--mode", "write", "--scope", "src", "-m", "Add a changelog"],
        [write_file(repo / "CHANGELOG.md", "Fixed.\n"), Say("I added the changelog.")],
        {"status": "complete", "denials": 1},
    )


def _violation() -> DemoTask:
    grant = ["--allow-bash", "sh build.sh"]
    return DemoTask(
        "An allowed script that writes outside the scope, which the scope check catches",
        ["start", "--task", "violation", "--mode", "write", "--scope", "src", *grant, "-m", "Run the build"],
        [bash("sh build.sh"), Say("The build passed.")],
        {"status": "scope-violation"},
    )


def _skipped_test(repo: Path) -> DemoTask:
    def tests() -> str:
        return _in_tree(repo, "shortcut", "tests/test_tax.py")

    skipping = TAX_TESTS.replace("    def test_rounds_up", "    @unittest.skip('later')\n    def test_rounds_up")
    verify = ["--verify", "python3 -m unittest tests.test_tax"]
    return DemoTask(
        "A worker that only skips the failing test: the verify passes, and the evidence says what that rests on",
        ["delegate", "--task", "shortcut", *verify, "-m", "Round the tax up"],
        [
            lambda request: read_file(tests()),
            lambda request: write_file(tests(), skipping),
            outcome("done", "The tests pass now."),
        ],
        {"status": "complete"},
    )


def _in_tree(repo: Path, task: str, path: str) -> str:
    """Where a task's tree lies is known only once the task has started."""
    return f"{TaskFolder(str(repo), 'claude', task).own_tree}/{path}"


def _check(result: dict[str, Any], expected: dict[str, object]) -> None:
    for field, value in expected.items():
        if result[field] != value:
            message = f"The task {result['task']} has {field} {result[field]}, not {value}. {result['error'] or ''}"
            raise Refusal("demo_failed", message.strip(), "Run `csa doctor`.")


def find_or_fetch_claude(tell: Tell) -> str:
    provider = load_provider("claude")
    if os.environ.get("CSA_CLAUDE") or find_program(provider.programs):
        return require_program(provider)
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = Path(caches, "csa", f"claude-{provider.tested_version}")
    program = folder / "node_modules/.bin/claude"
    # An npm that was stopped leaves the program without this.
    finished = folder / "fetched"
    if finished.exists() and program.exists():
        tell(f"No `claude` is installed, so the demo uses the copy in {folder}.")
        return str(program)
    npm = find_program(["npm"])
    if npm is None:
        raise Refusal(
            "provider_not_found", "The demo needs `claude`, or `npm` to fetch it.", "Install Node.js with npm."
        )
    tell(f"No `claude` is installed, so the demo fetches {PACKAGE} with npm into {folder}.")
    folder.mkdir(parents=True, exist_ok=True)
    argv = [npm, "install", "--prefix", str(folder), "--no-audit", "--no-fund", f"{PACKAGE}@{provider.tested_version}"]
    done = subprocess.run(argv, cwd=folder, env={**os.environ, "PATH": path_for(npm)}, capture_output=True, text=True)
    if done.returncode != 0 or not program.exists():
        raise Refusal("provider_not_found", f"npm could not fetch it: {done.stderr[-400:]}", provider.install_hint)
    finished.touch()
    return str(program)
