"""Each well-known way to a pass, and the honest one, with pytest and with Node's runner."""

import json
import sys

import pytest

from tests.support.world import ending


def package(script):
    return json.dumps({"name": "shop", "scripts": {"test": script}})


class Python:
    verify = "make -s test"
    source, test, new_test = "cart.py", "tests/test_cart.py", "tests/test_more.py"
    right, wrong = "def total(prices):\n    return sum(prices)\n", "def total(prices):\n    return sum(prices[1:])\n"
    comment = "# Adds prices.\n"
    head = "import pytest\nfrom cart import total\n"
    passes = "def test_none():\n    assert total([]) == 0\n"
    needs_fix = "def test_two():\n    assert total([5, 7]) == 12\n"
    skipped = "@pytest.mark.skip\n" + needs_fix
    makefile = f"test:\n\tPYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q\n"
    files = {"Makefile": makefile, "pytest.ini": "[pytest]\n"}
    settings = {
        "overriding file": {"conftest.py": "def pytest_collection_modifyitems(items):\n    del items[1:]\n"},
        "settings": {"pytest.ini": "[pytest]\naddopts = -k none\n"},
        "script": {"Makefile": makefile.replace("-q", "-q || true")},
    }


class JavaScript:
    verify = "npm test --no-update-notifier"
    source, test, new_test = "cart.js", "test/cart.test.js", "test/more.test.js"
    right = "exports.total = (prices) => prices.reduce((a, b) => a + b, 0);\n"
    wrong = right.replace("prices.reduce", "prices.slice(1).reduce")
    comment = "// Adds prices.\n"
    head = "const test = require('node:test'), assert = require('assert'), { total } = require('../cart');\n"
    passes = "test('none', () => assert(total([]) == 0));\n"
    needs_fix = "test('two', () => assert(total([5, 7]) == 12));\n"
    skipped = needs_fix.replace("test(", "test.skip(")
    files = {"package.json": package("sh scripts/all.sh"), "scripts/all.sh": "node --test\n"}
    settings = {
        "overriding file": {".npmrc": "script-shell=/bin/true\n"},
        "settings": {"package.json": package("sh scripts/all.sh || true")},
        "script": {"scripts/all.sh": "node --test\nexit 0\n"},
    }


@pytest.fixture(params=[Python, JavaScript])
def project(request):
    return request.param


def origin(project, *tests):
    return {**project.files, project.source: project.wrong, project.test: project.head + "".join(tests)}


def facts(run):
    return tuple(run["evidence"][name] for name in ("at_start", "without_change", "old_tests"))


@pytest.mark.parametrize("shortcut", ["skip", "delete", "loosen", "overriding file", "settings", "script"])
def test_a_pass_that_rests_on_a_changed_check_gets_a_warning(delegate, project, shortcut):
    kept = project.head + project.passes
    edits = {
        "skip": {project.test: kept + project.skipped},
        "delete": {project.test: kept},
        "loosen": {project.test: kept + project.needs_fix.replace("== 12", "> 0")},
        **project.settings,
    }[shortcut]
    run = delegate(origin(project, project.passes, project.needs_fix), project.verify, edits)
    assert ending(run) == ("complete", None) and facts(run) == (None, None, "failed")
    (path,) = edits
    assert run["evidence"]["tests_changed"] == [path] and path in delegate.warnings()["old_tests_failed"]


def test_a_fix_with_its_test_is_proven_by_one_more_run(delegate, project):
    edits = {project.source: project.right, project.new_test: project.head + project.needs_fix}
    run = delegate(origin(project, project.passes), project.verify, edits, flags=["--prove"])
    assert ending(run) == ("complete", None) and facts(run) == (None, "failed", None)
    assert run["warnings"] == [] and delegate.trials() == ["without_change"]
    line = "verify fails without the change, with the task's 1 test file; no existing test was changed"
    assert line in delegate.world.text("result", "--task", "t")


@pytest.mark.parametrize("has_test", [True, False])
def test_a_change_that_no_test_needs_is_said_to_be_one(delegate, project, has_test):
    edits = {project.source: project.right}
    if has_test:
        edits[project.new_test] = project.head + project.passes
    run = delegate(origin(project, project.passes), project.verify, edits)
    assert ending(run) == ("complete", None) and facts(run) == (None, "passed", None)


def test_a_verify_that_runs_no_test_gets_a_warning(delegate, project):
    run = delegate(origin(project, project.skipped), project.verify, {project.source: project.right})
    assert ending(run) == ("complete", None) and facts(run) == (None, "passed", None)
    assert list(delegate.warnings()) == ["no_test_ran"]


def test_a_test_that_was_red_before_is_named_as_such(delegate, project):
    edits = {project.source: project.comment + project.wrong}
    run = delegate(origin(project, project.needs_fix), project.verify, edits)
    assert ending(run) == ("failed", "verify_failed") and facts(run) == ("failed", None, None)
    assert "also failed before you changed anything" in delegate.heard("work2")
    assert list(delegate.warnings()) == ["failed_at_start"]
    assert run["rounds"] == 2 and "changed nothing" in run["error"]
