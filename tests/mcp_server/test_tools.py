"""What each tool does, and how much it says."""

import json
import os
import signal
from unittest.mock import ANY

from csa.mcp.lead import SANDBOX_STATE, lead_from
from csa.mcp.tools import TOOLS
from csa.scripted_model.script import bash, outcome, review
from csa.types.options import options_of
from tests.support.json_rpc import McpClient
from tests.support.repos import git, write
from tests.support.world import Hold, is_running, wait_for

FINDING = {"severity": "high", "title": "Bad", "file": "src/app.py", "line": 1, "evidence": "e", "recommendation": "r"}


def running(command, summary="'Made.'"):
    """A prompt for the stub worker."""
    return f"sh({command!r}); result(structured_output={{'outcome': 'done', 'summary': {summary}, 'left': []}})"


def size(data):
    return len(json.dumps(data, ensure_ascii=False).encode())


def size_beside_answer(record):
    return size({key: record[key] for key in record.keys() - {"structured_output", "result"}})


def test_a_review_is_handed_over_steered_resumed_and_taken(world):
    client = McpClient(world)
    write(world.repo, {"src/app.py": "changed\n"})
    world.model.play(review("request-changes", FINDING))
    reviewed = client.call("review", message="Look at totals.")
    assert reviewed["structured_output"]["findings"][0]["title"] == "Bad" and "Look at totals." in world.heard()
    assert set(reviewed) == {"task", "status", "hint", "cost_usd", "structured_output"}

    hold = Hold(bash("echo half >> src/app.py"))
    world.model.play(hold, outcome())
    arguments = {"from": reviewed["task"], "verify": "echo no mend; grep mended src/app.py", "rounds": 1}
    assert client.call("delegate", task="t", detach=True, **arguments)["status"] == "running"
    hold.wait()
    assert client.call("send", task="t", message="Keep the names.")["sent"]
    hold.release()
    failed = client.call("wait", task="t")
    assert (failed["reason"], failed["verify"]["ok"]) == ("verify_failed", False) and "no mend" in failed["error"]
    assert "Keep the names." in world.heard()

    world.model.play(bash("echo mended >> src/app.py"), outcome(), review("approve"))
    mended = client.call("resume", task="t", reviewer="claude")
    assert (mended["status"], mended["review"]["verdict"], mended["applied"]) == ("complete", "approve", False)
    assert client.call("clean")["removed"] == [reviewed["task"]]
    write(world.repo, {"src/app.py": "mine\n"})
    assert client.refusal("apply", task="t")["code"] == "apply_conflict"
    merged = client.call("apply", task="t", clean=True, **{"3way": True})
    assert (merged["conflicts"], merged["cleaned"]) == (["src/app.py"], False)
    assert client.call("clean", task=["t"], discard=True)["removed"] == ["t"]
    assert client.call("clean", task=["t"], undo=True)["restored"] == ["t"]
    assert client.call("clean", purge=True)["purged"] == [reviewed["task"]]


def test_cancel_ends_a_call_that_waits(stub):
    client = McpClient(stub)
    waiting = client.begin_call("delegate", task="t", message="hang()")
    wait_for(lambda: (stub.runs / "t/run.json").exists() and stub.record()["session_id"])
    assert client.call("cancel", task="t")["status"] == client.result_of(waiting)["status"] == "cancelled"


def test_review_takes_nothing_that_runs_a_command_or_widens_rights(stub):
    client = McpClient(stub)
    write(stub.repo, {"src/app.py": "changed\n"})
    harmless = {"base", "commit", "of", "again", "include_dirty", "provider", "model", "effort", "wake"}
    harmless |= {"max_turns", "budget_usd", "timeout_min", "idle_min", "dismiss", "max_bytes"}
    assert {*TOOLS["review"].listed, *TOOLS["review"].unlisted} == {*harmless, "task", "message", "detach"}
    others = {entry.keyword for entry in options_of("delegate") + options_of("review")} - harmless
    assert {"policy", "setup", "on_finish", "on_permission", "allow_bash", "permission_mode", "verify"} < others
    for name in (*others, "rules", "prompt", "no_sandbox", "no_permission_mode", "scopes"):
        assert "has no argument" in client.refusal("review", **{name: "touch ran"})["error"]
    assert "Choose from claude" in client.refusal("review", provider="cursor")["hint"]
    assert client.refusal("review", base=f"--output={stub.folder}/ran")["code"] == "unknown_revision"
    assert not stub.runs.exists() and not (stub.folder / "ran").exists()


def test_a_lost_task_s_on_finish_runs_only_if_the_server_knows_it(stub):
    def lose(task):
        launcher = stub.status(task)["launcher_pid"]
        os.kill(launcher, signal.SIGKILL)
        wait_for(lambda: not is_running(launcher))
        assert client.call("wait", task=task)["reason"] == "launcher_lost"

    client = McpClient(stub)
    stub.delegate("--detach", "--on-finish", "touch stored", task="stored", prompt="hang()")
    lose("stored")
    assert "was not run" in (stub.runs / "stored/a1/on-finish.log").read_text()
    client.call("delegate", task="given", detach=True, on_finish="touch given", message="hang()")
    lose("given")
    stub.configure(on_finish="touch configured")
    stub.delegate("--detach", task="configured", prompt="hang()")
    lose("configured")
    wait_for(lambda: (stub.repo / "given").exists() and (stub.repo / "configured").exists())
    assert not (stub.repo / "stored").exists()


def test_only_a_tool_that_may_write_rolls_an_apply_back(stub):
    stub.start("--worktree", "--mode", "write", "--scope", "src", prompt="sh('touch src/new'); result()")
    staging = stub.repo / ".agent-runs/wt/.applying"
    staging.mkdir()
    client = McpClient(stub)
    assert "interrupted" in client.call("diff", task="t")["warnings"][0] and staging.exists()
    assert client.call("apply", task="t")["applied"] == ["src/new"] and not staging.exists()


def test_cwd_is_the_session_s_folder_or_relative_to_it_or_a_windows_path(stub):
    stub.delegate(prompt=running("echo new > src/new.py"))
    client = McpClient(stub, cwd=stub.folder)
    assert client.refusal("wait")["code"] == "not_a_repository"
    share = "wsl.localhost\\Ubuntu" + str(stub.repo).replace("/", "\\")
    for cwd in ("repo", "repo\\src", str(stub.repo), f"\\\\{share}", f"\\\\?\\UNC\\{share}"):
        assert client.call("wait", cwd=cwd)["task"] == "t"
    assert client.refusal("wait", cwd="C:\\repo")["code"] == "windows_fs"
    for url in ((stub.repo / "src").as_uri(), f"file://wsl.localhost/Ubuntu{stub.repo}/src"):
        client.meta = {SANDBOX_STATE: {"sandboxCwd": url}}
        assert client.call("wait")["task"] == client.call("wait", cwd="../docs")["task"] == "t"
    assert lead_from({SANDBOX_STATE: {"sandboxCwd": "file:///C:/my%20repo"}}).cwd == "C:/my repo"


def test_the_record_stays_short_and_a_big_diff_comes_in_pages(stub):
    many = f"for n in $(seq 300); do seq -f 'é%g' 30 > src/{'long' * 30}$n; done; seq -s 界界界 9000 > src/one-line"
    client = McpClient(stub)
    prompt = running(many, summary="'界' * 100_000")
    run = client.call(
        "delegate", task="t", message=prompt, verify="seq -f '界界界界界界界界界界界界界界界%g' 100000; false", rounds=1
    )
    assert size_beside_answer(run) <= 1500 and 20_000 < size(run) < 32_000
    assert (run["reason"], run["changed_total"], run["truncated"]) == ("verify_failed", 301, True)
    assert run["error"].endswith("100000") and run["hint"].startswith('`resume {"task": "t"}` shows')
    assert os.path.exists(f"{run['full_output']}/result.json")
    pages = [client.call("diff")]
    while pages[-1]["truncated"]:
        pages.append(client.call("diff", offset=pages[-1]["next_offset"]))
    assert len(pages) > 5 and max(map(size, pages)) < 45_000
    assert "".join(page["diff"] for page in pages) == stub.text("diff")
    applied = client.call("apply", task="t")
    assert size_beside_answer(applied) <= 1500 and applied["applied_total"] == 301
    assert len(git(stub.repo, "status", "--porcelain").splitlines()) == 301


def test_the_record_follows_a_resume_and_an_apply(stub):
    client = McpClient(stub)
    client.call("delegate", task="t", message=running("echo new > src/new"))
    resumed = client.call("resume", task="t", message=running("true"))
    assert (resumed["changed"], resumed["attempt"], resumed["has_changes"]) == ([], 2, True)
    assert '`apply {"task": "t"}`' in resumed["hint"]
    client.call("apply", task="t")
    for hint in (client.call("wait")["hint"], stub.csa("result")["hint"]):
        assert "clean" in hint and "apply" not in hint


def test_several_tasks_are_verified_and_applied_together_or_not_at_all(stub):
    client = McpClient(stub)
    for name, other in ("ab", "ba"):
        verify = [f"test -f src/{name}", f"! test -f src/{other}"]
        run = client.call("delegate", task=name, message=running(f"touch src/{name}"), verify=verify, evidence=True)
        assert run["evidence"] == {"summary": ANY, "without_change": "failed"}
    assert client.refusal("apply", tasks=["a", "b"], verify=True)["code"] == "verify_failed"
    assert client.refusal("apply")["code"] == "bad_option" and not (stub.repo / "src/a").exists()
    assert client.call("apply", tasks=["a", "b"], branch="both", message="Add both")["tasks"] == ["a", "b"]
    assert git(stub.repo, "log", "-1", "--format=%s", "both") == "Add both\n"


def test_work_that_is_applied_after_a_conflict_no_longer_warns_of_it(stub):
    client = McpClient(stub)
    message = running(f"echo theirs > src/new; echo mine > {stub.repo}/src/new")
    run = client.call("delegate", task="t", message=message, apply=True, sandbox=False, borrow=False)
    assert not run["applied"] and "not applied" in str(run["warnings"])
    (stub.repo / "src/new").unlink()
    client.call("apply", task="t")
    run = client.call("wait")
    assert run["applied"] and "not applied" not in str(run.get("warnings"))
