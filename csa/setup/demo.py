"""Four tasks that show what csa does."""

import os
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from csa.errors import Refusal
from csa.providers import load_provider
from csa.providers.find_program import find_program, path_for, require_program
from csa.scripted_model.script import Say, Step, bash, read_file, review, write_file
from csa.setup.stage import staged
from csa.types.record import Record

PACKAGE = "@anthropic-ai/claude-code"
BUGGY = "def total(prices):\n    return sum(prices[1:])\n"
FIXED = "def total(prices):\n    return sum(prices)\n"
FINDING = {
    "severity": "high",
    "title": "The first price is left out",
    "file": "src/cart.py",
    "line": 2,
    "evidence": "total([5, 7]) gives 7.",
    "recommendation": "Sum the whole list.",
}


class Scene(Record):
    title: str
    command: list[str]
    script: list[Step]
    expected: str


def _scenes(repo: Path) -> list[Scene]:
    cart = repo / "src/cart.py"

    def writing(task: str, prompt: str, *more: str) -> list[str]:
        return ["start", "--task", task, "--mode", "write", "--scope", "src", *more, "-m", prompt]

    return [
        Scene(
            "A review of an uncommitted change",
            ["review", "--task", "review"],
            [bash("git diff HEAD"), review("request-changes", FINDING)],
            "complete",
        ),
        Scene(
            "An edit inside its scope",
            writing("scoped-edit", "Fix the total"),
            [read_file(cart), write_file(cart, FIXED), Say("The total now covers every price.")],
            "complete",
        ),
        Scene(
            "An edit outside its scope, which the gate denies",
            writing("denied-edit", "Add a changelog"),
            [write_file(repo / "CHANGELOG.md", "Fixed.\n"), Say("I added the changelog.")],
            "complete",
        ),
        Scene(
            "An allowed script that writes outside the scope, which the scope check catches",
            writing("violation", "Run the build", "--allow-bash", "sh build.sh"),
            [bash("sh build.sh"), Say("The build passed.")],
            "scope-violation",
        ),
    ]


def perform(program: str, announce: Callable[[Scene], None]) -> Iterator[tuple[Scene, dict[str, Any]]]:
    with staged("claude", program) as stage:
        repo = stage.repository("shop")
        (repo / "src/cart.py").write_text(BUGGY)
        (repo / "build.sh").write_text("echo 'Built today.' >> docs/pricing.md\n")
        for scene in _scenes(repo):
            announce(scene)
            stage.model.play(*scene.script)
            yield scene, stage.csa(repo, *scene.command)


def find_or_fetch_claude(tell: Callable[[str], None]) -> str:
    provider = load_provider("claude")
    if os.environ.get("CSA_CLAUDE") or find_program(provider.programs):
        return require_program(provider)
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = Path(caches, "csa", f"claude-{provider.tested_version}")
    program, fetched = folder / "node_modules/.bin/claude", folder / "fetched"
    if fetched.exists() and program.exists():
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
    fetched.touch()
    return str(program)
