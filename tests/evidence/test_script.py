"""How a verify command is judged, against the real bash."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from csa.evidence.output import ran_no_test, split_unfinished, without_escapes
from csa.evidence.pipelines import outline_of
from csa.evidence.script import REPORT, Script

FAILS = "sh -c 'echo x; exit 3'"


def bash(text):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(["bash", "--norc", "-c", text], timeout=60, check=False, **streams)


def judged(command):
    """The exit code, and each warning's code and part."""
    script = Script(command)
    done = bash(script.text)
    warnings = [script.warning(int(number), int(code)) for number, code in REPORT.findall(done.stdout)]
    return done.returncode, [(warning.code, warning.values["part"]) for warning in warnings]


@pytest.mark.parametrize(
    "command",
    [
        "X 2>&1 | tail -20",
        "X |& tee /dev/null",
        "X | head -1",
        "sh -c 'seq 100000; exit 3' | head -1",
        "X | grep -v noise",
        "X | grep -E 'a|b' | sort | LC_ALL=C /usr/bin/uniq -c",
        "X | awk '{print $1}' | sed 1q",
        "cd / && X | tail && echo done",
        "(cd /; X | tail)",
        "{ X; } 2>&1 |\n  tail # the end",
        "set -eu; X | cat; true",
        "set -o pipefail; X | tail",
        "time X | wc -l",
        "for n in 1 2; do X | tail || exit; done",
        "case a in (a|b) X | tail;; esac",
        "check() { X | tail; }\ncheck",
        "sh <<'END' | tail\necho 'a | b; (' \nexit 3\nEND",
        'a="$(echo ")" | cat)" X | tail',
    ],
)
def test_a_failure_behind_a_filter_is_a_failure(command):
    assert judged(command.replace("X", FAILS))[0] == 3


@pytest.mark.parametrize(
    "command",
    [
        "! X",
        "X || true",
        "X | tail || true",
        "X | grep -q x",
        "X | tee /dev/null | grep -q x",
        "X | awk '/x/ {found=1} END {exit !found}'",
        "yes | head -1",
        "cat /dev/zero | head -c 1",
        "seq 200000 | head -1",
        "python3 -c 'for n in range(50000): print(n)' | head -1",
        "echo fine | grep error | tail",
        "X; test $? = 3",
        "X | tail; test ${PIPESTATUS[0]} = 3",
        'test "$(X | wc -l)" = 1',
        "if X; then false; fi; true",
        "for n in 1 2; do test $n = 2 && break; done",
        "X | tail & wait",
        "test -d /; cd $_",
        "set -e; seq 200000 | head -1 >/dev/null",
        "echo 'false | tail'",
    ],
)
def test_what_passes_by_design_still_passes(command):
    assert judged(command.replace("X", FAILS)) == (0, [])


@pytest.mark.parametrize(
    ("command", "code", "part"),
    [
        ("false; true", "earlier_failure", "false"),
        ("true\ntrue && false # why\n\ntrue", "earlier_failure", "true && false"),
        ("false | tail; exit 0", "earlier_failure", "false | tail"),
        ("(false; true) >/dev/null 2>&1", "earlier_failure", "false"),
        ("set -e; false && true; true", "earlier_failure", "false && true"),
        ("for n in 1 2; do test $n = 2; done", "earlier_failure", "test $n = 2"),
        (f"{FAILS} | grep x", "piped_failure", FAILS),
        (
            "python3 -c 'while 1: print(999 * \"x\")' | head -1",
            "cut_short",
            "python3 -c 'while 1: print(999 * \"x\")'",
        ),
    ],
)
def test_a_failure_that_is_passed_over_is_named(command, code, part):
    assert judged(command) == (0, [(code, part)])


@pytest.mark.parametrize("command", ["! S", "if S; then exit 1; fi", "S && exit 1 || true", "S; test $? = 1"])
def test_a_search_whose_status_is_tested_stays_the_judge(command):
    assert judged(command.replace("S", f"{FAILS} | grep -v known"))[0] == 1


def test_a_pipe_in_a_quoted_script_cannot_be_judged_and_is_named():
    assert [spot.code for spot in Script("timeout 9 sh -c 'pytest | tail'").blind_spots] == ["inner_pipe"]
    assert Script("bash -o pipefail -c 'pytest | tail'; sh -c 'pytest | grep -q x'").blind_spots == []


def test_a_filter_that_fails_still_fails_the_command():
    assert judged("echo x | tee /no/such/folder")[0] == 1


@pytest.mark.parametrize("command", ["pytest -q && ruff check .", "echo 'open | tail", "a | | tail", "(" * 5000])
def test_a_plain_or_broken_command_is_run_as_it_is(command):
    assert Script(command).text == command


SIMPLE = st.sampled_from(
    [
        "echo a",
        "echo 'b | c; d' \\; \"e $(echo ')' | cat) ${u:-f g}\"",
        "echo $((1 | 2)) `echo h | cat` $'i\\'j' a#b",
        "x=(1 '2 )'); echo ${#x[@]}",
        "[[ a =~ ^(a|b)$ && 1 < 2 ]]",
        "((1 | 0))",
        "cat <(echo k; echo l) 2>&1",
        "cat <<< 'm; n'",
        "echo done fi } &>/dev/null",
        "{ cat <<-END\n\t| ; ' (\n\tEND\n}",
        "{ false; echo $?; }",
    ]
)
SHAPES = [
    "{}; {}",
    "{} # c; (\n{}",
    "{} && {}",
    "{} ||\n{}",
    "( {} ) | cat | tail; {}",
    "{{ {}; }} | grep -v zzz || {}",
    "if {}; then {}; fi",
    "for n in 1 2; do {}; {}; done",
    "for ((n = 0; n < 1; n++)) do {}; done; {}",
    "case a in a) {};; *) {};; esac",
    "function f {{ {}; }}; f; {}",
]
SCRIPTS = st.recursive(SIMPLE, lambda inner: st.builds(str.format, st.sampled_from(SHAPES), inner, inner), max_leaves=5)


@settings(max_examples=60)
@given(SCRIPTS)
def test_a_script_that_hides_no_failure_prints_and_exits_as_it_would_have(command):
    assert outline_of(command).statements
    plain, watched = bash(command), bash(Script(command).text)
    assert (watched.returncode, without_escapes(watched.stdout)) == (plain.returncode, plain.stdout)


@given(st.integers(0, 60))
def test_colours_go_wherever_the_output_is_cut(cut):
    output = b"\x1b[1;31mFAILED\x1b[0m \x1b]8;;file:///a\x1b\\link\x1b]8;;\x07\x1b(B\x1b[2K."
    first, rest = split_unfinished(output[:cut])
    assert without_escapes(first) + without_escapes(rest + output[cut:]) == b"FAILED link."


@pytest.mark.parametrize(
    ("none", "some"),
    [
        ("===== no tests ran in 0.01s =====", "===== 2 passed in 0.01s ====="),
        ("2 skipped, 1 warning in 0.01s", "1 passed, 2 skipped in 0.01s"),
        ("Ran 0 tests in 0.000s\n\nOK", "Ran 10 tests in 0.000s\n\nOK"),
        ("Ran 2 tests in 0.000s\n\nOK (skipped=2)", "Ran 2 tests in 0.000s\n\nOK (skipped=1)"),
        ("  0 passing (1ms)", "  10 passing (1ms)"),
        ("# tests 1\n# pass 0\n# skipped 1", "\u2139 tests 1\n\u2139 pass 1"),
        ("No tests found, exiting with code 0", "Tests:       1 skipped, 1 passed, 2 total"),
        ("?   \tapp\t[no test files]", "ok  \tapp/cart\t0.1s"),
        ("test result: ok. 0 passed; 0 failed", "test result: ok. 3 passed; 0 failed"),
    ],
)
def test_a_run_of_no_tests_is_known_by_its_summary(none, some):
    assert ran_no_test(none, is_whole=True)
    assert not ran_no_test(some, is_whole=True) and not ran_no_test(f"{some}\n{none}", is_whole=True)
