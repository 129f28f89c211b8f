"""A review's findings by their ids: handed over one by one, and dismissed."""

import json

from csa.cli.github_text import _review_blocks
from csa.types.findings import remember_findings, settle_findings
from tests.support.repos import commit, git, write

SCRIPT = """
if "You did not write this change" in prompt:
    findings = json.load(open(os.environ["FINDINGS"]))
    result(structured_output={"verdict": "request-changes", "findings": findings, "verification": [], "risks": []})
else:
    result(structured_output={"outcome": "done", "summary": "Done.", "left": []})
"""


def finding(title, severity="high", line=1, file="src/app.py"):
    return {"severity": severity, "title": title, "file": file, "line": line, "evidence": "e", "recommendation": "r"}


def ids(review):
    return {each["title"]: each["id"] for each in review["findings"]}


def test_findings_are_picked_and_dismissed_by_id_along_a_chain(stub):
    def review(task, *flags, reports, code=0):
        (stub.folder / "findings").write_text(json.dumps(reports))
        return stub.csa("review", "--task", task, *flags, code=code)["structured_output"]

    def prompt(task):
        return (stub.runs / task / "a1/prompt.md").read_text()

    stub.env.update(STUB_SCRIPT=SCRIPT, FINDINGS=str(stub.folder / "findings"))
    write(stub.repo, {"src/app.py": "changed\n"})
    real, wrong = finding("Real", "medium"), finding("Wrong")
    assert ids(review("r1", reports=[real, wrong])) == {"Wrong": "f1", "Real": "f2"}
    assert "Real  (f2)" in stub.text("result", "--task", "r1")
    for flags in (("delegate", "--from", "r1", "--only", "f3"), ("review", "--again", "r1", "--dismiss", "f3")):
        refusal = stub.refusal(*flags)
        assert refusal["code"] == "no_such_finding" and "f1 (Wrong), f2 (Real)" in refusal["hint"]
    for flags in (("delegate", "-m", "x", "--only", "f1"), ("review", "--dismiss", "f1")):
        assert stub.refusal(*flags)["code"] == "bad_option"
    stub.csa("delegate", "--task", "fix", "--from", "r1", "--only", "f2", "--no-sandbox")
    assert "Real" in prompt("fix") and "Wrong" not in prompt("fix")

    second = review("r2", "--again", "r1", "--dismiss", "f1", "--check", reports=[finding("New"), wrong, real], code=4)
    assert ids(second) == {"Real": "f2", "New": "f3"}
    # Naming the first review again leads to the same chain.
    third = review("r3", "--again", "r1", "--check", reports=[finding("wrong.", line=7)])
    assert (third["verdict"], third["findings"]) == ("approve", [])
    assert third["dismissed_findings"] == [{"id": "f1", "title": "Wrong"}]
    assert "Wrong" in prompt("r3").partition("has dismissed")[2]
    assert "dismissed     Wrong" in stub.text("result", "--task", "r3", "--fail-on", "info")


def test_a_dismissal_hides_neither_a_namesake_nor_another_finding_on_its_line():
    first = {"verdict": "request-changes", "findings": [finding("Unchecked", line=10), finding("Unchecked", line=50)]}
    settle_findings(first, [])
    earlier = remember_findings([], first["findings"])
    earlier[0]["dismissed"] = True
    second = {"verdict": "request-changes", "findings": [finding("Unchecked", line=48), finding("Other", line=10)]}
    settle_findings(second, earlier)
    assert (second["verdict"], ids(second)) == ("request-changes", {"Unchecked": "f2", "Other": "f3"})


def test_a_base_that_is_behind_its_upstream_adds_no_teammate_s_commit(stub):
    git(stub.repo, "checkout", "-qb", "theirs")
    commit(stub.repo, {"docs/teammate.md": "theirs\n"})
    git(stub.repo, "branch", "-q", "--set-upstream-to=theirs", "main")
    git(stub.repo, "checkout", "-qb", "feature")
    commit(stub.repo, {"src/mine.py": "mine\n"})
    stub.env["STUB_SCRIPT"] = "result()"
    stub.csa("review", "--task", "r", "--base", "main")
    prompt = (stub.runs / "r/a1/prompt.md").read_text()
    assert "+mine" in prompt and "teammate" not in prompt


def test_a_finding_s_file_name_is_no_workflow_command():
    hostile = {**finding("##[error]t", file="a##[error]b"), "id": "##[error]"}
    report = "\n".join(_review_blocks({"verdict": "approve", "findings": [hostile]}))
    assert "error]b" in report and "##[" not in report
