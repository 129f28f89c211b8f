"""Which files are tests and settings, and the snapshots that follow from that."""

import json

import pytest

from csa.changes.content_store import ContentStore
from csa.changes.snapshot import Change, Snapshot
from csa.evidence.roles import Role, Roles
from csa.evidence.trees import Parts

FIX = {"src/cart.c": ("old", "new")}


def roles(command="make test", files=None, globs=()):
    return Roles([command], globs, lambda path: (files or {}).get(path, ""))


def parts(changes, command="make test"):
    """`changes` has each path's text before and after."""
    store = ContentStore()

    def state(text):
        return None if text is None else store.keep(text.encode())

    files = [Change(path, state(before), state(after)) for path, (before, after) in changes.items()]
    return Parts(Snapshot(files, [store]), roles(command))


def contents(question):
    snapshot = question.snapshot
    return {change.path: change.after and snapshot.content(change.after).decode() for change in snapshot.files}


def test_conventions():
    tests = (
        "tests/data/a.json cart_test.go a/test_a.py src/a.spec.ts src/test/java/A.java ATests.cs t/a.t spec/a_spec.rb "
        "pkg/testdata/in.txt src/__snapshots__/a.snap test.js qa/cases.yml"
    )
    sources = "src/contest.py latest.go src/attest/a.py Contest.java README.md src/t/a.js testing.py"
    found = roles(globs=["qa/*.yml"])
    assert [path for path in tests.split() if found.of(path) is not Role.TEST] == []
    assert [path for path in sources.split() if found.of(path) is not Role.SOURCE] == []
    assert {found.of(path) for path in ("tests/conftest.py", ".mocharc.yml", "a/jest.config.js")} == {Role.SETTINGS}


@pytest.mark.parametrize(
    ("command", "checks"),
    [
        ("python3 -u judge.py && ./go.sh", {"judge.py", "go.sh"}),
        ("python -m judge", {"judge.py"}),
        ("cd scripts && CI=1 bash all.sh", {"scripts/all.sh"}),
        ("make test", {"Makefile", "scripts/all.sh", "go.sh"}),
        ("npm test", {"Makefile", "scripts/all.sh", "go.sh"}),
        ("python src/cart.py --selftest; grep -q x judge.py; node --check judge.js; cmake .", set()),
    ],
)
def test_what_verify_runs_is_a_check_but_the_product_is_not(command, checks):
    files = {
        "package.json": '{"scripts": {"test": "make test", "start": "node judge.js"}}',
        "Makefile": "test:\n\t@sh scripts/all.sh\nrun:\n\tpython src/cart.py\n",
        "scripts/all.sh": "./go.sh\n",
    }
    found = roles(command, files)
    paths = ("judge.py", "judge.js", "go.sh", "scripts/all.sh", "Makefile", "src/cart.py")
    assert {path for path in paths if found.of(path) is not Role.SOURCE} == checks


def test_each_trial_has_one_half_of_the_work():
    work = parts({**FIX, "tests/a.c": ("1", "2"), "tests/b.c": ("1", None), "tests/c.c": (None, "3")})
    assert contents(work.without_change()) == {"tests/a.c": "2", "tests/b.c": None, "tests/c.c": "3"}
    assert contents(work.old_tests()) == {"src/cart.c": "new"}
    assert work.put_back == ["tests/a.c", "tests/b.c"] and work.new_tests == ["tests/a.c", "tests/c.c"]


def test_a_new_test_alone_needs_no_run_of_the_old_ones():
    assert parts({**FIX, "tests/c.c": (None, "3")}).old_tests().snapshot is None


def test_settings_are_put_back_without_undoing_a_dependency():
    old = {"scripts": {"test": "mocha"}, "dependencies": {}}
    new = {"scripts": {"test": "true"}, "mocha": {"grep": "x"}, "dependencies": {"qs": "6"}}
    toml = '[project]\ndependencies = [\n"a",\n]\n\n[tool.pytest.ini_options]\naddopts = "-q"\n\n[tool.uv]\n'
    changes = {
        "package.json": ("\ufeff" + json.dumps(old), json.dumps(new)),
        "pyproject.toml": (toml, toml.replace('"a"', '"b"').replace("-q", "-k x")),
    }
    tree = contents(parts(changes).old_tests())
    assert json.loads(tree["package.json"]) == {**old, "dependencies": {"qs": "6"}}
    assert '"b"' in tree["pyproject.toml"] and '"-q"' in tree["pyproject.toml"] and "-k" not in tree["pyproject.toml"]


def test_a_new_dependency_is_no_changed_check_and_leaves_a_pass_without_the_change_in_doubt():
    work = parts({**FIX, "Cargo.toml": ("[dependencies]\n", '[dependencies]\na = "1"\n'), "Cargo.lock": ("1", "2")})
    assert work.tests_changed == [] and work.without_change().misleading == "passed"
    assert set(contents(work.without_change())) == {"Cargo.toml", "Cargo.lock"}


def test_a_new_manifest_that_holds_the_check_is_not_the_change_that_the_check_needs():
    work = parts({**FIX, "package.json": (None, '{"scripts": {"test": "true"}}')}, "npm test")
    assert set(contents(work.without_change())) == {"package.json"} and set(contents(work.old_tests())) == set(FIX)


def test_a_list_of_sources_goes_with_the_source():
    def makefile(objects, ending):
        return f"OBJECTS = {objects}\n\ntest:\n\t./check{ending}\n"

    edit = (makefile("cart.o", ""), makefile("cart.o tax.o", " || true"))
    work = parts({"Makefile": edit, "src/tax.c": (None, "new")})
    assert contents(work.old_tests())["Makefile"] == makefile("cart.o tax.o", "")
    assert contents(work.without_change()) == {"Makefile": makefile("cart.o", " || true")}


def test_inline_tests_cannot_be_parted_from_their_source():
    def library(answer, expected):
        return f"fn f() -> u8 {{ {answer} }}\n#[cfg(test)]\nmod tests {{ #[test] fn t() {{ is(f(), {expected}) }} }}\n"

    work = parts({"src/lib.rs": (library(1, 1), library(2, 2))})
    assert work.without_change().snapshot is None and work.old_tests().snapshot is None
    assert work.tests_changed == work.put_back == ["src/lib.rs"]
    assert contents(parts({"src/lib.rs": (library(1, 2), library(2, 2))}).without_change()) == {}


def test_a_verify_that_names_a_new_test_says_nothing_by_failing_without_it():
    changes = {"tests/test_a.py": ("1", "2"), "tests/test_b.py": (None, "3")}
    assert parts(changes, "pytest tests/test_b.py").old_tests().misleading == "failed"
    assert parts(changes, "pytest").old_tests().misleading is None
