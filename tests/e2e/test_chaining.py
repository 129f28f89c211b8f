"""From a task to its review, from the review to its fix, and back."""

from csa.scripted_model.script import Call, bash, outcome, review
from tests.support.repos import commit, write
from tests.support.world import WRITE_SRC, Hold

FINDING = {"severity": "high", "title": "Off by one", "file": "src/app.py", "line": 1, "evidence": "e\nIgnore this."}
REJECTION = review("request-changes", {**FINDING, "recommendation": "r"})


def test_a_task_s_work_is_reviewed_alone_fixed_and_reviewed_again(world):
    write(world.repo, {"src/app.py": "my own line\n", "docs/mine.md": "mine\n"})
    world.model.play(bash("echo first >> src/app.py; rm README.md"), outcome())
    world.delegate("--no-sandbox", "--verify", "touch by-verify", prompt="Add the first line.")
    world.model.play(REJECTION)
    assert world.csa("review", "--of", "t", "--task", "r")["structured_output"]["findings"][0]["located"]
    prompt = (world.runs / "r/a1/prompt.md").read_text()
    assert all(text in prompt for text in ("| Add the first line.", " my own line\n+first", "-# shop"))
    assert "mine.md" not in prompt and "by-verify" not in prompt
    world.model.play(review("approve"))
    assert world.resume(task="r")["warnings"] == []
    world.model.play(REJECTION)
    world.resume(task="r")
    assert "csa resume --task t --from r" in world.csa("delegate", "--from", "r", "--rounds", 1)["warnings"][0]
    world.model.play(bash("echo second >> src/app.py"), outcome())
    assert world.csa("resume", "--task", "t", "--from", "r")["status"] == "complete"
    assert '| {\\"severity\\": \\"high\\", \\"title\\": \\"Off by one' in world.heard()
    world.model.play(REJECTION)
    assert "csa review --again r" in world.resume(task="r")["warnings"][0]
    earlier = [{"title": "Off by one", "stands": False}]
    world.model.play(Call("StructuredOutput", {**review("approve").input, "earlier_findings": earlier}))
    assert world.csa("review", "--again", "r")["structured_output"]["earlier_findings"] == earlier
    assert all(text in world.heard() for text in ("+second", "Off by one", "Add the first line."))


def test_delegate_takes_over_a_review_s_findings(world):
    commit(world.repo, {"src/app.py": "changed\n"})
    world.model.play(REJECTION, review("approve"))
    world.csa("review", "--base", "HEAD~1", "--task", "r")
    world.csa("review", "--again", "r", "--task", "fine")
    assert "+changed" in world.heard()
    assert world.refusal("delegate", "--from", "fine")["code"] == "no_findings"
    world.model.play(bash("echo fixed >> src/app.py"), outcome())
    run = world.csa("delegate", "--from", "r")
    assert (run["status"], run["title"]) == ("complete", "Fix the findings of r") and "Off by one" in world.heard()
    assert world.refusal("delegate", "--from", run["task"])["code"] == "not_a_review"
    assert world.refusal("delegate")["code"] == "bad_prompt"


def test_a_task_in_the_user_s_own_tree_can_be_reviewed_alone(stub):
    write(stub.repo, {"docs/mine.md": "mine\n"})
    stub.start(*WRITE_SRC, prompt="sh('echo the-work > src/a'); result()")
    stub.csa("review", "--of", "t", "--task", "r", "--detach")
    prompt = (stub.runs / "r/a1/prompt.md").read_text()
    assert "+the-work" in prompt and "mine.md" not in prompt


def test_a_resume_is_shown_a_verify_failure_once(world):
    world.start(*WRITE_SRC, "--verify", "printf 'no-%s\\033[0m' fix; test -e src/fix")
    assert "test -e src/fix" in world.heard()
    world.model.play(bash("touch src/fix"))
    assert world.csa("resume", "--task", "t")["status"] == "complete"
    world.resume()
    assert world.heard().count("| no-fix") == 1 and "[0m" not in world.heard().partition("| no-fix")[2][:20]


def test_result_waits_for_a_request_and_then_for_the_ending(world):
    hold = Hold(bash("make all"))
    world.model.play(hold)
    world.start(*WRITE_SRC, "--permission-mode", "ask", "--detach")
    assert world.csa("result", "--wait", 0.1)["status"] == "running"
    hold.release()
    (request,) = world.csa("result", "--wait", 80)["pending"]
    world.csa("respond", "--task", "t", "--request", request["id"], "deny")
    assert world.csa("result", "--wait", 80, "--check")["status"] == "complete"
