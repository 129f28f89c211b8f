"""When the evidence is gathered, what it does to the rounds, and what a verify command may get up to."""

import time

import pytest

from csa.launcher.command import LOG_END_BYTES, LOG_START_BYTES
from tests.support.world import ending

VERIFY = "sh check.sh"
FILES = {"check.sh": "for t in tests/*; do sh $t || exit; done\n", "tests/a": "grep -q 1 src/n\n", "src/n": "1\n"}
FIX = {"src/n": "12\n"}
NEEDS_FIX = {"tests/b": "grep -q 2 src/n\n"}


def reviewed(*titles):
    findings = [{"severity": "high", "title": title, "file": "src/n", "line": 1} for title in titles]
    output = {"verdict": "request-changes" if titles else "approve", "findings": findings}
    return f"result(structured_output={output!r})"


def test_prove_sends_back_a_pass_that_needs_no_change(delegate):
    run = delegate(FILES, VERIFY, FIX, NEEDS_FIX, flags=["--prove"])
    assert ending(run) == ("complete", None) and run["rounds"] == 2 and run["evidence"]["without_change"] == "failed"
    assert "also passes without the change" in delegate.heard("work2") and "whole task" in delegate.heard("work2")


@pytest.mark.parametrize(("edits", "why"), [(FIX, "also passes"), ({"tests/b": "true\n"}, "only tests")])
def test_prove_fails_at_last_and_applies_nothing(delegate, edits, why):
    run = delegate(FILES, VERIFY, edits, flags=["--prove", "--apply"])
    assert ending(run) == ("failed", "unproven") and why in run["error"] and not run["applied"]


def test_what_a_later_round_made_untrue_is_taken_back(delegate):
    rounds = [{"src/n": "2\n"}, {"tests/a": "true\n"}, {**FIX, **NEEDS_FIX, "tests/a": FILES["tests/a"]}]
    run = delegate(FILES, VERIFY, *rounds, flags=["--reviewer", "claude"], reviews=[reviewed("Weak"), reviewed()])
    assert "passed before you changed anything" in delegate.heard("work2")
    assert '"tests/a"' in delegate.heard("review1") and "as they were before, the checks fail" in delegate.heard(
        "review1"
    )
    assert ending(run) == ("complete", None) and run["warnings"] == []
    assert run["evidence"]["at_start"] == "passed" and run["evidence"]["old_tests"] is None


@pytest.mark.parametrize(
    ("flags", "trials"),
    [
        (["--no-evidence"], []),
        (["--allow-network"], []),
        (["--no-sandbox", "--evidence"], ["without_change"]),
    ],
)
def test_trials_run_unasked_only_where_they_can_leave_no_trace(delegate, flags, trials):
    assert ending(delegate(FILES, VERIFY, FIX, flags=flags)) == ("complete", None)
    assert delegate.trials() == trials


@pytest.mark.parametrize(("builds", "without_change"), [(True, "failed"), (False, None)])
def test_a_trial_never_takes_the_tasks_build_for_the_old_source(delegate, builds, without_change):
    files = {"Makefile": "build/app.js: src/n\n\tmkdir -p build; cp src/n $@\n", "src/n": "1\n"}
    run = delegate(files, "make && " * builds + "grep -q 2 build/app.js", {**FIX, "$": "make -s"})
    assert ending(run) == ("complete", None) and run["evidence"]["without_change"] == without_change
    with open(f"{run['workdir']}/build/app.js") as built:
        assert built.read() == FIX["src/n"]


def test_a_trial_that_runs_out_of_time_is_only_unknown(delegate):
    run = delegate(FILES, "grep -q 2 src/n || sleep 999", FIX, flags=["--timeout-min", 0.4])
    assert ending(run) == ("complete", None) and run["evidence"]["without_change"] is None
    assert delegate.trials() == ["without_change"]


def test_a_verify_that_hangs_is_stopped_and_is_no_pass_even_if_it_then_exits_0(delegate):
    hangs = r"trap 'exit 0' INT; grep -q 2 src/n || { printf '\e[31m1 failing\e[0m\n'; sleep 999; }"
    run = delegate(FILES, hangs, {"src/n": "3\n"}, FIX, flags=["--idle-min", 0.05, "--no-evidence"])
    assert ending(run) == ("complete", None) and run["rounds"] == 2
    assert "| 1 failing\n" in delegate.heard("work2") and "neither printed nor computed" in delegate.heard("work2")


def test_a_verify_that_computes_in_silence_is_left_alone(delegate):
    computes = "for n in $(seq 20); do awk 'BEGIN { while (n++ < 1e6); }'; sleep 0.2; done"
    run = delegate(FILES, computes, FIX, flags=["--idle-min", 0.05, "--no-evidence"])
    assert ending(run) == ("complete", None) and run["rounds"] == 1


@pytest.mark.parametrize("rounds", [2, 1])
def test_a_pass_after_a_failure_on_the_same_files_is_called_flaky(delegate, rounds):
    run = delegate(FILES, "test -d build || ! mkdir build", FIX, flags=["--no-evidence", "--rounds", rounds])
    if rounds == 1:
        run = delegate.world.resume()
    assert ending(run) == ("complete", None) and list(delegate.warnings()) == ["flaky"]


def test_a_pipe_hides_no_failure_and_an_earlier_one_is_named(delegate):
    run = delegate(FILES, "ls nothing; grep 2 src/n | tail", {"src/n": "3\n"}, FIX)
    assert ending(run) == ("complete", None) and run["rounds"] == 2
    assert "`ls nothing` exited with code 2" in delegate.warnings()["earlier_failure"]
    assert "\x1b" not in run["verify"]["output"]


def test_the_log_keeps_the_start_and_the_end_of_a_flood(delegate):
    run = delegate(FILES, "echo first; head -c 30000000 /dev/zero; echo last", FIX, flags=["--no-evidence"])
    log = (delegate.world.runs / "t/a1/verify.log").read_bytes()
    assert log.startswith(b"first\n") and log.endswith(b"last\n") and run["verify"]["output"].endswith("last\n")
    assert b"csa left out" in log and len(log) < LOG_START_BYTES + LOG_END_BYTES + 100


@pytest.mark.parametrize(("second", "end"), [(reviewed(), None), (reviewed("Off by one"), "review_rejected")])
def test_a_rebuttal_with_no_edit_is_reviewed_once(delegate, second, end):
    flags = ["--reviewer", "claude", "--rounds", 5]
    rounds = [FIX, {"says": "The range is half open."}]
    run = delegate(FILES, "echo all good", *rounds, flags=flags, reviews=[reviewed("Off by one"), second])
    assert run["reason"] == end and run["rounds"] == 2
    assert all(text in delegate.heard("review2") for text in ("| all good", "Off by one", "The range is half open."))


def test_a_tree_that_changes_during_the_review_is_not_complete(delegate):
    run = delegate(FILES, VERIFY, FIX, flags=["--reviewer", "claude"], reviews=[f"sh('echo 3 > src/n'); {reviewed()}"])
    assert ending(run) == ("failed", "scope_check_failed")


def test_the_reviewer_waits_out_a_usage_limit_and_reads_the_tasks_files(delegate):
    limit = {"status": "rejected", "resetsAt": int(time.time())}
    limited = (
        f"emit(type='rate_limit_event', rate_limit_info={limit!r}); "
        "result('You have hit your limit', is_error=True, api_error_status=429)"
    )
    reads = f"assert open('src/n').read() == {FIX['src/n']!r}; {reviewed()}"
    flags = ["--reviewer", "claude", "--wait-for-reset", "--no-evidence"]
    run = delegate(FILES, VERIFY, FIX, flags=flags, reviews=[limited, reads])
    assert ending(run) == ("complete", None) and run["rounds"] == 1 and delegate.heard("review2")
