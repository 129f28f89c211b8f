"""A delegation for the stub worker that takes three rounds: a failed verify, a finding, and an approval."""

FLAGS = ("--no-sandbox", "--verify", "grep -q 2 src/tries", "--reviewer", "claude", "--apply")
SCRIPT = """
if "You did not write this change" in prompt:
    place = {"file": "src/tries", "line": 1}
    finding = {"severity": "high", "title": "Try again", **place, "evidence": "e", "recommendation": "r"}
    findings = [] if "+3" in prompt else [finding]
    verdict = "request-changes" if findings else "approve"
    result(structured_output={"verdict": verdict, "findings": findings, "verification": [], "risks": []})
else:
    sh("echo $(( $(cat src/tries 2>/dev/null | wc -l) + 1 )) >> src/tries")
    result(structured_output={"outcome": "done", "summary": "Tried.", "left": []})
"""


def assert_earned(run):
    """`complete` needs the third try, a passed verify and an approval, and nothing less is applied."""
    if run["status"] == "complete":
        assert run["verify"]["ok"] and not run["verify"]["stale"] and run["review"]["verdict"] == "approve", run
        with open(f"{run['workdir']}/src/tries") as tries:
            assert "3" in tries.read().split()
    else:
        assert not run["applied"], run
