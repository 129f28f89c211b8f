"""Third-party projects, set up in a world's repository as their users would. `tests/install-projects` fetches them."""

import hashlib
import os
import shutil
import subprocess
import sys

from tests.support.repos import commit, git, write
from tests.support.tools import TOOLS, unavailable

PROJECTS = TOOLS / "projects"
WHEELS = ("--no-index", "--find-links", PROJECTS / "wheels")
CLICK_TESTS = "pytest -q tests/test_formatting.py tests/test_parser.py"


def shell(world, *argv, cwd=None):
    done = subprocess.run(list(map(str, argv)), cwd=cwd or world.repo, env=world.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def _empty_repository(world, ignored):
    if not (PROJECTS / "installed").exists():
        unavailable("the real projects are not installed; run tests/install-projects")
    git(world.repo, "rm", "-rq", ".")
    write(world.repo, {".gitignore": "".join(f"{name}\n" for name in ignored)})
    tools = [PROJECTS / "uv/bin", PROJECTS / "pnpm/node_modules/.bin", world.env["PATH"]]
    world.env["PATH"] = os.pathsep.join(map(str, tools))


def use_click(world, installer, venv=".venv"):
    """pallets/click from its sdist, installed as editable with `pip` or `uv`."""
    _empty_repository(world, [".venv/", "__pycache__/", "dist/", "htmlcov/", ".coverage"])
    shell(world, "tar", "xzf", next(PROJECTS.glob("sdists/click-*")), "--strip-components=1", "--no-same-owner")
    commit(world.repo)
    packages = ("install", "--quiet", *WHEELS, "--editable", ".", "pytest", "pytest-cov")
    if installer == "uv":
        shell(world, "uv", "venv", "--quiet", "--no-project", "--python", sys.executable, venv)
        shell(world, "uv", "pip", *packages, "--python", venv, "--no-config")
    else:
        shell(world, sys.executable, "-m", "venv", venv)
        shell(world, world.repo / venv / "bin/pip", *packages, "--no-compile")


def use_workspace(world, manager):
    """Two packages, one of which imports the other, tested with vitest and installed with `npm` or `pnpm`."""
    _empty_repository(world, ["node_modules/", "dist/"])
    shutil.copytree(PROJECTS / f"{manager}-workspace", world.repo, symlinks=True, dirs_exist_ok=True)
    if manager == "pnpm":
        store = shutil.copytree(PROJECTS / "pnpm-store", world.home / "pnpm-store", symlinks=True)
        shell(world, "pnpm", "install", "--offline", "--frozen-lockfile", "--ignore-scripts", "--store-dir", store)
    commit(world.repo)


def fingerprint(*folders):
    """Every name, mode, link and byte below these folders."""
    found = {}
    for top in folders:
        for folder, folder_names, file_names in os.walk(top):
            for path in (os.path.join(folder, name) for name in (*folder_names, *file_names)):
                content = b""
                if os.path.islink(path):
                    content = os.fsencode(os.readlink(path))
                elif os.path.isfile(path):
                    with open(path, "rb") as file:
                        content = file.read()
                found[path] = os.lstat(path).st_mode, hashlib.sha256(content).digest()
    assert found
    return found
