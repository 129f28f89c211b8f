"""PATH, for the agent and for the task's commands.

Commands get the project's virtual environment. The worker can write there, so the programs that policy takes
as read-only are pinned ahead of it, and the agent, which no sandbox confines, has every such folder last.
"""

import os
import re
import shlex
import subprocess
from collections.abc import Callable

from csa.changes.byproducts import VENV_MARKER
from csa.launcher.context import LaunchContext
from csa.providers.find_program import path_for
from csa.providers.project import folders_down_to_workdir
from csa.providers.shell import runner
from csa.scope import contains, covers
from csa.system.files import remove_tree

# A read-only `git` starts these by name.
GIT_HELPERS = ("git-lfs", "less", "sh")
USUAL_VENVS = (".venv", "venv")


class SearchPath:
    """Works out PATH for the agent, for `--setup` and for the task's commands."""

    def __init__(self, context: LaunchContext, program: str) -> None:
        self._context = context
        self._root = context.folder.root
        self._tree = context.brief.tree
        self._callers = path_for(program).split(os.pathsep)
        self.pins = f"{context.run_files.path}/bin"
        # The paths that would run in place of a known program which the machine lacks.
        self.stand_ins: list[str] = []
        self._home = os.path.realpath(os.path.expanduser("~"))

    def for_agent(self) -> str:
        return os.pathsep.join(sorted(self._callers, key=self._is_changeable))

    def for_setup(self) -> dict[str, str]:
        """The user's own environment is left out, or an install would point it at the task's tree."""
        from csa.borrowing.links import SEARCH_PATHS
        from csa.borrowing.plan import users_environments

        environments = users_environments(self._context.folder)

        def is_users(folder: str) -> bool:
            return self._is_in_source(folder) or covers(environments, os.path.realpath(folder))

        variables = {"PATH": os.pathsep.join(folder for folder in self._callers if not is_users(folder))}
        for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
            if is_users(os.environ.get(name) or "/"):
                variables[name] = ""
        for name in SEARCH_PATHS:
            if name in os.environ:
                variables[name] = os.pathsep.join(map(self._in_own_tree, os.environ[name].split(os.pathsep)))
        return variables

    def with_venv(self, is_tracked: Callable[[str], bool]) -> dict[str, str]:
        """With the project's virtual environment, as if it were activated. Call it in the view."""
        variables = {}
        folders = list(self._callers)
        is_set_up = self._context.task.attempt.environment.how == "setup"
        if is_set_up:
            variables = self.for_setup()
            kept = variables["PATH"].split(os.pathsep)
            folders = [self._in_own_tree(folder) for folder in folders if folder in kept or self._is_in_source(folder)]
        if venv := self._find_venv(is_tracked):
            active = os.environ.get("VIRTUAL_ENV")
            if active and f"{active}/bin" in folders and not self._is_in_source(active) and not is_set_up:
                folders.insert(folders.index(f"{active}/bin") + 1, f"{venv}/bin")
            else:
                folders.insert(0, f"{venv}/bin")
                variables["VIRTUAL_ENV"] = venv
        elif venv := self._venv_known_by_path():
            folders.insert(0, f"{venv}/bin")
            variables["VIRTUAL_ENV"] = venv
        return {**variables, "PATH": os.pathsep.join(folders)}

    def for_commands(self, is_tracked: Callable[[str], bool]) -> dict[str, str]:
        """`with_venv`, and with the pins, which this makes."""
        variables = self.with_venv(is_tracked)
        folders = variables["PATH"].split(os.pathsep)
        if any(map(self._is_changeable, folders)):
            variables["PATH"] = os.pathsep.join(self._pinned(folders))
        return variables

    def _is_in_source(self, folder: str) -> bool:
        return contains(self._root, os.path.realpath(folder)) and not contains(self._root, self._home)

    def _is_changeable(self, folder: str) -> bool:
        outside = filter(os.path.isabs, self._context.task.attempt.environment.folders)
        changeable = [self._root, self._context.tree, *outside]
        return covers(changeable, os.path.realpath(folder)) or covers(changeable, folder)

    def _in_own_tree(self, folder: str) -> str:
        real = os.path.realpath(folder)
        if os.path.isabs(folder) and self._is_in_source(real) and not contains(self._tree, real):
            return self._tree + real.removeprefix(self._root)
        return folder

    def _find_venv(self, is_tracked: Callable[[str], bool]) -> str | None:
        """The nearest one at or above the working directory. One that came with the repository does not count."""
        if not self._context.task.runs_commands or os.pathsep in self._tree + self.pins:
            return None
        window = self._context.window
        for folder in reversed(folders_down_to_workdir(self._context.brief)):
            for name in (*USUAL_VENVS, *sorted(os.listdir(window + folder))):
                marker = f"{folder}/{name}/{VENV_MARKER}"
                if os.path.isfile(window + marker) and not is_tracked(os.path.relpath(marker, self._tree)):
                    return f"{folder}/{name}"
        return None

    def _venv_known_by_path(self) -> str | None:
        """Poetry and its like find an environment by the user's path, and would make another for the task's."""
        view = self._context.view
        if view is None or self._tree == view.source or os.environ.get("VIRTUAL_ENV"):
            return None
        found = [path for path in view.outside if os.path.isfile(f"{path}/{VENV_MARKER}")]
        return found[0] if len(found) == 1 else None

    def _pinned(self, folders: list[str]) -> list[str]:
        import shutil

        from csa.permissions.shell.judge import KNOWN_PROGRAMS

        trusted = os.pathsep.join(folder for folder in folders if not self._is_changeable(folder))
        changeable = list(filter(self._is_changeable, folders))
        if self._context.view is not None:
            changeable = list(map(self._in_own_tree, changeable))
        os.mkdir(self.pins, 0o700)
        self._context.cleanup.callback(remove_tree, self.pins)
        for name in {*KNOWN_PROGRAMS, *GIT_HELPERS}:
            if program := shutil.which(name, path=trusted):
                os.symlink(program, f"{self.pins}/{name}")
            else:
                self.stand_ins += [f"{folder}/{name}" for folder in changeable]
        return [self.pins, *folders]


def missing_program(context: LaunchContext, command: str) -> str | None:
    """The program that a command starts with, if bash would not find it."""
    first = re.match(r"\s*(?:\w+=[^\s'\"$`]*\s+)*([\w./+-]+)(?=[\s;&|]|$)", command)
    if first is None:
        return None
    view, workdir = context.view, context.brief.workdir
    search = subprocess.run(
        [*runner(None), f"type -- {shlex.quote(first[1])}"],
        cwd=workdir,
        env={"PATH": context.brief.shell_variables["PATH"]},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        preexec_fn=(lambda: view.join(workdir)) if view else None,
    )
    return first[1] if search.returncode else None
