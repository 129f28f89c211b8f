"""The less usual ways in which a failure hides, and in which a check is changed."""

import pytest

from csa.evidence.output import ran_no_test
from csa.evidence.roles import Role, Roles
from csa.evidence.script import Script
from tests.evidence.test_script import FAILS, judged
from tests.evidence.test_trees import FIX, contents, parts
from tests.support.world import ending


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ('X; echo "exit $?"', "earlier_failure"),
        ("X >/dev/null; status=$?; echo $status; uname", "earlier_failure"),
        ('X | while read -r line; do echo "$line"; done', "piped_failure"),
        ("X | (head -1; tail -1)", "piped_failure"),
        ("set -eu; X | xargs echo | tail", "piped_failure"),
        ("echo | X | xargs", "piped_failure"),
        ('said=$(X | tail) && echo "$said"', "piped_failure"),
        ('echo "$(X | tail)"', "piped_failure"),
    ],
)
def test_a_dropped_status_is_named(command, code):
    assert judged(command.replace("X", FAILS)) == (0, [(code, FAILS + " >/dev/null" * (">" in command))])


@pytest.mark.parametrize(
    "command",
    [
        "X; status=$?; uname; [[ $status = 3 ]]",
        "yes | sh -c 'read answer'",
        "seq 200000 | sh -c 'read first'",
        "set -eu; count=$(grep x /dev/null | wc -l); test $count = 0",
        "set -eu; echo a | xargs | tail",
        "! echo a | xargs false",
        "said=$(cat <<END | xargs\na\nEND\n); test $said = a",
    ],
)
def test_an_honest_pipe_passes_in_silence(command):
    assert judged(command.replace("X", FAILS)) == (0, [])


@pytest.mark.parametrize(
    ("command", "codes"),
    [
        ("pytest & ruff check & wait", ["bare_wait"]),
        ("serve & pytest && kill $! && wait", []),
        ("pytest | tail; echo ${PIPESTATUS[0]}", ["status_unused"]),
        ("pytest | tail; code=${PIPESTATUS[0]}; exit $code", []),
        ("bash --login -e -c 'pytest | tail'", ["inner_pipe"]),
        ("eval 'pytest | tail'", ["inner_pipe"]),
    ],
)
def test_what_cannot_be_watched_is_named(command, codes):
    assert [spot.code for spot in Script(command).blind_spots] == codes


def test_more_runners_say_that_they_ran_nothing():
    for line in ("[INFO] Tests are skipped.", "3 tests collected in 0.1s", "[  PASSED  ] 0 tests.", "2 xfailed in 1s"):
        assert ran_no_test(line, is_whole=True)
    assert not ran_no_test("12 checks\n0 tests failed", is_whole=True)


def test_code_in_a_folder_with_no_test_is_source_whatever_the_folder_is_called():
    sources = {"spec/parse.go": "package spec", "shop/test/client.py": "class Client: ...", "api_spec.py": ""}
    tests = {
        "a/spec/helper.rb": "",
        "a/spec/cart_spec.rb": "",
        "b/test/helper.js": "",
        "b/test/cart.js": "describe('cart', () => {})",
        "b/src/test/setup.ts": "",
        "c/test/input.json": "",
        "test/helper.py": "",
    }
    files = {**sources, **tests}
    roles = Roles(
        ["true"], [], lambda path: files.get(path, ""), lambda top: [path for path in files if path.startswith(top)]
    )
    assert {path for path in files if roles.of(path) is Role.TEST} == set(tests)


def test_a_fix_in_a_package_named_spec_can_be_proven(delegate):
    files = {"shop/spec/size.py": "SIZE = 1\n", "tests/a.sh": "true\n"}
    edits = {"shop/spec/size.py": "SIZE = 2\n", "tests/b.sh": "grep -q 2 shop/spec/size.py\n"}
    run = delegate(files, "cat tests/*.sh | sh -e", edits, flags=["--prove"])
    assert ending(run) == ("complete", None) and run["evidence"]["tests_changed"] == ["tests/b.sh"]


@pytest.mark.parametrize(
    ("command", "path", "before", "after"),
    [
        ("./main | diff - data/expected.txt", "data/expected.txt", "12", "7"),
        ("mocha checks/", "checks/cart.js", "12", "7"),
        ("pytest -q -c ci.ini", "ci.ini", "", "addopts = -k none"),
        ("cargo test", "Cargo.toml", "[lib]\n", "[lib]\ntest = false\n"),
        ("mvn test", ".mvn/maven.config", None, "-DskipTests"),
        ("go test", "a_test.go", None, "func init() { os.Exit(0) }"),
    ],
)
def test_other_changed_checks_are_put_back(command, path, before, after):
    work = parts({**FIX, path: (before, after)}, command)
    assert work.put_back == [path] and contents(work.old_tests()).get(path, before) == before


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [("src/lib.rs", "#[cfg(test)]\nmod tests;\n", ""), ("cart.py", ">>> total()\n12\n", ">>> total()\n7\n")],
)
def test_a_test_that_is_edited_inside_the_source_is_not_called_unchanged(path, before, after):
    work = parts({path: (before, after)}, "pytest --doctest-modules")
    assert work.put_back == work.tests_changed == [path] and work.old_tests().snapshot is None
    assert parts({path: ("", before)}, "pytest --doctest-modules").put_back == []
