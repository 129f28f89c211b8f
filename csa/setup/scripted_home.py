"""A throwaway home in which csa runs a real agent CLI against the scripted model."""

import json
import os
import subprocess
import sys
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

AUTHOR = ("-c", "user.name=csa", "-c", "user.email=csa@example.invalid")


class ScriptedHome:
    """`folder` holds the home folder and the repositories. `program` is the provider's."""

    def __init__(self, folder: Path, model: ScriptedModel, provider: str, program: str) -> None:
        self.folder = folder
        self.model = model
        home = folder / "home"
        home.mkdir()
        # Of the caller's, it has only what finds programs, since `program` may be a version manager's shim.
        _link_version_managers(home)
        self._environment = {}
        for name, value in os.environ.items():
            if name.startswith(MANAGER_VARIABLES):
                self._environment[name] = value
        # The demo's tests need a python3, which the caller's PATH may lack.
        folders = [*path_for(program).split(os.pathsep), os.path.dirname(sys.executable)]
        self._environment.update(scripted_environment(str(home), model.url, folders, provider))
        self._environment[f"CSA_{provider.upper()}"] = program

    def make_repository(self, name: str, files: dict[str, str]) -> Path:
        """A new repository in which the files are committed."""
        repo = self.folder / name
        for path, content in files.items():
            (repo / path).parent.mkdir(parents=True, exist_ok=True)
            (repo / path).write_text(content)
        self._git(repo, "init", "-q")
        self._git(repo, "add", "-A")
        self._git(repo, *AUTHOR, "commit", "-q", "-m", "Add the cart")
        return repo

    def csa(self, repo: Path, *arguments: str) -> dict[str, Any]:
        """Runs a verb, and returns its JSON or raises its refusal."""
        argv = [*python_main("csa.cli.main"), *arguments, "--json"]
        done = subprocess.run(argv, cwd=repo, env=self._environment, stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode not in (0, 1):
            raise RuntimeError(f"csa {arguments[0]} exited with {done.returncode}: {done.stderr[-500:]!r}")
        answer: dict[str, Any] = json.loads(done.stdout)
        if done.returncode == 1:
            raise Refusal(answer["code"], answer["error"], answer["hint"])
        return answer

    def _git(self, repo: Path, *arguments: str) -> None:
        subprocess.run(["git", *arguments], cwd=repo, env=self._environment, check=True, capture_output=True)


@contextmanager
def scripted_home(provider: str, program: str) -> Iterator[ScriptedHome]:
    with tempfile.TemporaryDirectory(prefix="csa-", ignore_cleanup_errors=True) as folder, ScriptedModel() as model:
        yield ScriptedHome(Path(folder).resolve(), model, provider, program)


def _link_version_managers(home: Path) -> None:
    for name in needed_to_start():
        real = os.path.expanduser(f"~/{name}")
        if os.path.exists(real):
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).symlink_to(real)
