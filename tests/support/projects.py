"""Third-party projects, set up in a world's repository as their users would. `tests/install-projects` fetches them."""

import hashlib
import os
import re
import shutil
import subprocess
import sys

from tests.support.repos import commit, git, make_repo, write
from tests.support.tools import PROJECT, TOOLS, unavailable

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


def _unpack(world, name, ignored):
    _empty_repository(world, ignored)
    shell(world, "tar", "xzf", next(PROJECTS.glob(f"sdists/{name}-*")), "--strip-components=1", "--no-same-owner")


def _install_editable(world, *packages):
    shell(world, "uv", "venv", "--quiet", "--no-project", "--python", sys.executable)
    shell(world, "uv", "pip", "install", "--quiet", "--no-config", *WHEELS, "--editable", ".", *packages)


def _require(*programs):
    for program in programs:
        if not os.path.exists(f"/usr/bin/{program}"):
            unavailable(f"{program} is not installed; .ci/run says how")


def use_click(world, installer, venv=".venv"):
    """pallets/click from its sdist, installed as editable with `pip` or `uv`."""
    _unpack(world, "click", [".venv/", "__pycache__/", "dist/", "htmlcov/", ".coverage"])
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


def use_humanize(world):
    """Its build generates an ignored `_version.py`, which the package imports."""
    _unpack(world, "humanize", [])
    commit(world.repo)
    git(world.repo, "tag", "4.17.0")
    _install_editable(world, "pytest")


def use_simplejson(world):
    """Its C extension is built in place."""
    _unpack(world, "simplejson", [".venv/", "__pycache__/", "build/", "*.so", "*.egg-info/"])
    commit(world.repo)
    world.env["CFLAGS"] = "-O0"
    _install_editable(world)


def use_tomlkit(world):
    """Poetry keeps its environment in the home folder, and finds it by the project's path."""
    _unpack(world, "tomlkit", ["__pycache__/", "poetry.lock"])
    shutil.rmtree(world.repo / "tests/toml-test")
    manifest = world.repo / "pyproject.toml"
    # Poetry would ask an index about them, even for an install that leaves them out.
    manifest.write_text(re.sub(r"(?s)\[dependency-groups\].*?\n\]\n", "", manifest.read_text()))
    commit(world.repo)
    (world.home / "bin").mkdir()
    (world.home / "bin/poetry").symlink_to(PROJECTS / "poetry/bin/poetry")
    (world.home / "bin/python").symlink_to(os.path.realpath(sys.executable))
    world.env["PATH"] = f"{world.home}/bin:{world.env['PATH']}"
    shell(world, "poetry", "install", "--quiet")
    (environment,) = world.home.glob(".cache/pypoetry/virtualenvs/tomlkit-*")
    shell(world, "uv", "pip", "install", "--quiet", "--no-config", *WHEELS, "--python", environment, "pytest")


def use_tomlkit_with_its_submodule(world):
    """The test suite of TOML itself is a repository of its own."""
    _unpack(world, "tomlkit", [".venv/", "__pycache__/"])
    suite = (world.repo / "tests/toml-test").rename(world.folder / "toml-test")
    (suite / ".git").unlink()
    make_repo(suite, {})
    git(world.repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", suite, "tests/toml-test")
    commit(world.repo)
    _install_editable(world, "pytest")


def use_go_workspace(world):
    """Two modules, which only an ignored `go.work` joins."""
    _require("go")
    _use_fixture(world, "go", ["go.work"])
    shell(world, "go", "work", "init", "./app", "./prices")


def use_cargo(world):
    """The user has built it, and the build finds a dependency through an ignored config."""
    _require("cargo")
    _use_fixture(world, "cargo", ["target/", "Cargo.lock", ".cargo/"])
    write(world.repo, {".cargo/config.toml": '[net]\noffline = true\n[patch.crates-io]\nprices.path = "prices"\n'})
    shell(world, "cargo", "test", "--quiet", "--lib")


def use_cmake(world):
    """A configured build, whose files hold the user's path."""
    _require("cmake", "ninja", "gcc")
    _use_fixture(world, "cmake", ["build/"])
    shell(world, "cmake", "-G", "Ninja", "-B", "build")
    shell(world, "cmake", "--build", "build")


def _use_fixture(world, name, ignored):
    _empty_repository(world, ignored)
    shutil.copytree(PROJECT / "tests/fixtures/projects" / name, world.repo, dirs_exist_ok=True)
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
