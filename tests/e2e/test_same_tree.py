"""A command gives the same result in a task as in the user's tree with the work applied, on real projects and tools."""

import shlex
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import pytest

from csa.scripted_model.agent import load_agent
from tests.support import projects
from tests.support.projects import fingerprint
from tests.support.users import ORDINARY, ROOT
from tests.support.world import ending

DONE = {"outcome": "done", "summary": "Changed it.", "left": []}
SUBTRACT = "s/first + second/first - second/"


class Project(NamedTuple):
    set_up: Callable
    verify: str
    file: str
    comment: str
    # A `sed` script that breaks the file, and what the verify command then prints.
    breaks: str
    symptom: str


PROJECTS = {
    "generated file": Project(
        projects.use_humanize,
        "pytest -q tests/test_filesize.py",
        "src/humanize/filesize.py",
        "#",
        "s/1024/1025/",
        "AssertionError",
    ),
    "extension": Project(
        projects.use_simplejson,
        "python -c 'import simplejson._speedups' && python -m unittest simplejson.tests.test_dump",
        "simplejson/encoder.py",
        "#",
        "s/item_separator = ', '/item_separator = '; '/",
        "FAILED",
    ),
    "poetry": Project(
        projects.use_tomlkit,
        "poetry run pytest -q tests/test_write.py",
        "tomlkit/api.py",
        "#",
        "$a def (",
        "SyntaxError",
    ),
    "submodule": Project(
        projects.use_tomlkit_with_its_submodule,
        "pytest -q tests/test_toml_tests.py -k bool",
        "tomlkit/items.py",
        "#",
        's/FALSE = "false"/FALSE = "untrue"/',
        "failed",
    ),
    "pnpm": Project(
        partial(projects.use_workspace, manager="pnpm"),
        "pnpm test",
        "packages/prices/index.js",
        "//",
        "s/sum + price/sum - price/",
        "Total: -2",
    ),
    "go.work": Project(
        projects.use_go_workspace, "go run example.com/app", "prices/prices.go", "//", SUBTRACT, "wrong total"
    ),
    "cargo": Project(projects.use_cargo, "cargo test -q --lib", "prices/src/lib.rs", "//", SUBTRACT, "wrong total"),
    "cmake": Project(
        projects.use_cmake,
        "cmake --build build && ctest --test-dir build --output-on-failure",
        "prices.c",
        "//",
        SUBTRACT,
        "wrong total",
    ),
}
# Each project meets both workers and both kinds of user, and each pairing gives both verdicts on some project.
PAIRINGS = [("claude", ROOT), ("codex", ORDINARY), ("claude", ORDINARY), ("codex", ROOT)]


def users_files(world):
    environments = world.home.glob(".cache/pypoetry/virtualenvs/*")
    found = fingerprint(world.repo, *environments)
    return {path: file for path, file in found.items() if "/.git/" not in path and "/.agent-runs" not in path}


@pytest.mark.parametrize(("number", "project"), list(enumerate(PROJECTS.values())), ids=list(PROJECTS))
def test_a_harmless_change_is_complete_and_a_break_is_not(world, number, project):
    def delegate(task, pairing, command):
        provider, user = PAIRINGS[pairing % len(PAIRINGS)]
        agent = load_agent(provider)
        world.configure(provider=provider, rounds=1)
        world.model.play(agent.shell(command), agent.answer(DONE))
        return world.delegate("--verify", project.verify, task=task, prefix=user)

    world.add_provider("codex")
    project.set_up(world)
    before = users_files(world)
    harmless = delegate("harmless", number, f"echo '{project.comment} A remark.' >> {project.file}")
    assert (*ending(harmless), harmless["changed"]) == ("complete", None, [project.file]), harmless["verify"]
    broken = delegate("broken", number ^ 1, shlex.join(["sed", "-i", project.breaks, project.file]))
    assert ending(broken) == ("failed", "verify_failed") and project.symptom in broken["verify"]["output"]
    assert users_files(world) == before
