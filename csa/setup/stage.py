"""Running csa and a real agent CLI in a throwaway home and repository, against the scripted model."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from csa.errors import Refusal
from csa.providers.find_program import MANAGER_VARIABLES, needed_to_start, path_for
from csa.scripted_model.environment import scripted_environment
from csa.scripted_model.server import ScriptedModel
from csa.system.process import python_main

FILES = {
    "README.md": "# Shop\n",
    "src/cart.py": "def total(prices):\n    return sum(prices)\n",
    "docs/pricing.md": "A total is the sum of the prices.\n",
}


class Stage:
    def __init__(self, folder: Path, model: ScriptedModel, provider: str, program: str) -> None:
        self.folder = folder
        self.model = model
        home = folder / "home"
        home.mkdir()
        # What finds programs, since `program` may be a version manager's shim, and nothing else of the caller's.
        for name in needed_to_start():
            if os.path.exists(real := os.path.expanduser(f"~/{name}")):
                (home / name).parent.mkdir(parents=True, exist_ok=True)
                (home / name).symlink_to(real)
        self._environment = {
            **{name: value for name, value in os.environ.items() if name.startswith(MANAGER_VARIABLES)},
            **scripted_environment(str(home), model.url, path_for(program).split(os.pathsep), provider),
            f"CSA_{provider.upper()}": program,
        }

    def repository(self, name: str) -> Path:
        repo = self.folder / name
        for path, content in FILES.items():
            (repo / path).parent.mkdir(parents=True, exist_ok=True)
            (repo / path).write_text(content)
        author = ("-c", "user.name=csa", "-c", "user.email=csa@example.invalid")
        for command in (("init", "-q"), ("add", "-A"), (*author, "commit", "-q", "-m", "Add the cart")):
            subprocess.run(["git", *command], cwd=repo, env=self._environment, check=True, capture_output=True)
        return repo

    def csa(self, repo: Path, *arguments: str) -> dict[str, Any]:
        argv = [*python_main("csa.cli.main"), *arguments, "--json"]
        done = subprocess.run(argv, cwd=repo, env=self._environment, stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode not in (0, 1):
            raise RuntimeError(f"csa {arguments[0]} exited with {done.returncode}: {done.stderr[-500:]!r}")
        answer: dict[str, Any] = json.loads(done.stdout)
        if done.returncode == 1:
            raise Refusal(answer["code"], answer["error"], answer["hint"])
        return answer


@contextmanager
def staged(provider: str, program: str) -> Iterator[Stage]:
    with tempfile.TemporaryDirectory(prefix="csa-", ignore_cleanup_errors=True) as folder, ScriptedModel() as model:
        yield Stage(Path(folder).resolve(), model, provider, program)
