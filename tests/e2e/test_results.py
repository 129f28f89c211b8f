"""What `delegate`, `review` and `result` print for people into a pipe."""

import shlex
import subprocess

import pytest

from csa.scripted_model.script import Call, bash, outcome, review, write_file
from tests.support.repos import write


def finding(severity, title):
    place = {"file": "src/app.py", "line": 1}
    return {"severity": severity, "title": title, **place, "evidence": "e", "recommendation": "r"}


@pytest.mark.parametrize("ending", ["verify_failed", "review_rejected"])
def test_the_summary_is_short_however_much_went_wrong(world, ending):
    name = "é" * 100
    denied = [write_file(world.repo / f".agent-runs/wt/t/docs/{name}{number}", "x") for number in range(9)]
    world.model.play(denied, bash(f"for n in $(seq 300); do echo x > src/{name}$n; done"), outcome("done", "My words."))
    findings = [finding("high", f"{number} \x1b[2J {name * 9}") for number in range(30)]
    world.model.play(review("request-changes", *findings), cue="You did not write this change")
    verify = f"seq 9000; : {name * 9}; test {ending} = review_rejected"
    flags = ("--scope", "src", "--verify", verify, "--reviewer", "claude", "--rounds", 1, "--check")
    text = world.text("delegate", "--task", "t", "-m", "Go.", *flags, code=3)
    assert len(text.encode()) < 2000 and "\x1b" not in text
    assert all(words in text for words in (ending, "9 tool calls", "300 files, +300 -0", "done: My words."))
    assert "`csa resume --task t" in text and text.endswith("`csa result --task t` shows the rest.\n")


def test_fail_on_and_the_reports_use_the_reviewer_s_findings(world):
    world.model.play(bash("echo a >> app.py"), outcome("done", "Added @a."))
    world.model.play(review("approve", finding("low", "A trifle")), cue="You did not write this change")
    flags = ("--cwd", "src", "--reviewer", "claude", "--fail-on", "low", "--format", "github")
    assert world.text("delegate", "-m", "Go.", *flags, code=4).startswith("::notice file=src/app.py,line=1,")
    report = world.text("result", "--format", "markdown", "--fail-on", "medium")
    assert all(words in report for words in ("1 file, +1 -0", "done: Added @&#8203;a.", "### low: A trifle"))


def test_a_second_review_says_what_still_stands(world):
    write(world.repo, {"src/app.py": "changed\n"})
    world.model.play(review("request-changes", finding("high", "One"), finding("high", "Two")))
    assert "`csa delegate --from r`" in world.text("review", "--task", "r")
    earlier = [{"title": "One", "stands": False}, {"title": "Two", "stands": True}]
    world.model.play(Call("StructuredOutput", {**review("inconclusive").input, "earlier_findings": earlier}))
    assert "  still stands  Two\n  fixed         One\n" in world.text("review", "--again", "r")
    assert "- **still stands**: Two\n- **fixed**: One" in world.text("result", "--format", "markdown")


def test_the_session_can_be_taken_over_with_the_command_that_result_gives(world):
    write(world.repo, {"it's here/a": "a"})
    world.model.play(bash("touch b"), outcome())
    run = world.delegate("--cwd", "it's here", prompt="Remember the zebra.")
    command = world.text("result").splitlines()[-1]
    assert shlex.split(command) == ["cd", run["workdir"], "&&", "claude", "--resume", run["session_id"]]
    subprocess.run(["bash", "-c", f"{command} -p Mine."], env=world.env, stdin=subprocess.DEVNULL, check=True)
    assert "Remember the zebra." in world.heard() and "Mine." in world.heard()


def test_reports_stay_within_github_s_limits(stub):
    write(stub.repo, {"src/app.py": "changed\n"})
    program = (
        "result(structured_output={'verdict': 'request-changes', 'verification': [], 'risks': [], 'findings': "
        "[{'severity': severity, 'title': f'{severity}{n}', 'file': 'src/app.py', 'line': 1, 'evidence': 'e' * 50_000, "
        "'recommendation': 'The fix.'} for severity in ('high', 'low') for n in range(12)]})"
    )
    stub.start(prompt=program)
    *findings, last = stub.text("result", "--format", "github").splitlines()
    assert [line.split()[0] for line in (*findings, last)] == ["::error"] * 10 + ["::notice"] * 10
    assert all(line.endswith("The fix.") and len(line.split("::")[2]) <= 4096 for line in findings)
    assert "24 findings%0A5 of the findings" in last and "high11" in last and "low9" in last
    report = stub.text("result", "--format", "markdown")
    assert 900_000 < len(report.encode()) < 1 << 20 and "[truncated" in report
