"""`start`, `result` and `list` through the real claude."""

import json
import stat

import pytest

from csa.scripted_model.script import Call, Say, bash, read_file, review, write_file
from tests.support.repos import git, write
from tests.support.world import PROSE, WRITE_SRC, Hold, ending

FINDING = {
    "severity": "high",
    "title": "Wrong",
    "file": "src/app.py",
    "line": 2,
    "evidence": "e",
    "recommendation": "r",
}
RECORD_FIELDS = """task provider mode status reason error hint attempt session_id started_at finished_at elapsed_s
exit_code is_error num_turns cost_usd model_resolved denials out_of_scope launcher_lost workdir run_dir attempt_dir"""


def test_a_review_returns_the_preset_and_leaves_its_files(world):
    world.model.play(bash("git log --oneline"), review("request-changes", FINDING))
    run = world.start()
    assert ending(run) == ("complete", None)
    assert set(RECORD_FIELDS.split()) <= set(run)
    assert run["structured_output"]["findings"] == [{**FINDING, "id": "f1"}]
    assert (run["exit_code"], run["is_error"], run["denials"], run["changed"]) == (0, False, 0, [])
    assert run["cost_usd"] > 0 and run["model_resolved"].startswith("claude")
    assert "first" in world.heard()
    files = {path.name for path in (world.runs / "t/a1").iterdir()}
    assert {"prompt.md", "stream.jsonl", "stderr.log", "result.md", "result.json", "changes.json"} <= files
    assert {"version": 1, "task": "t", "status": "complete", "mode": "review"}.items() <= world.record().items()
    assert world.record()["caps"] == {"max_turns": 80, "budget_usd": 5, "timeout_min": 45, "idle_min": 10}
    assert stat.S_IMODE((world.runs / "t").stat().st_mode) == 0o700
    assert git(world.repo, "status", "--porcelain") == ""
    assert ".agent-runs/" in (world.repo / ".git/info/exclude").read_text()
    assert world.csa("result", "--task", "t") == run
    assert world.csa("list")["tasks"] == [world.status()]


def test_a_review_has_no_editing_tools_and_cannot_write_from_the_shell(world):
    world.model.play(write_file(world.repo / "new", "x"), bash("echo x > new"), bash("git diff --output=new"))
    run = world.start(*PROSE)
    assert (run["status"], run["denials"], run["changed"]) == ("complete", 3, [])
    offered = {tool["name"] for tool in world.model.requests[0]["tools"]}
    assert offered - {"DeferredToolPlaceholder"} == {"Bash", "Read", "Grep", "Glob", "Skill"}
    assert "--mode write --scope new" in run["hint"]


def test_write_mode_edits_in_scope_only(world):
    world.model.play(
        write_file(world.repo / "src/new.py", "x = 1\n"),
        read_file(world.repo / "src/app.py"),
        Call("Edit", {"file_path": str(world.repo / "src/app.py"), "old_string": "sum", "new_string": "max"}),
        write_file(world.repo / "docs/new.md", "no"),
        bash("mkdir src/pkg && mv src/new.py src/pkg/"),
        Say("All done."),
    )
    run = world.start(*WRITE_SRC)
    assert (run["status"], run["result"], run["structured_output"]) == ("complete", "All done.", None)
    assert run["changed"] == ["src/app.py", "src/pkg/new.py"]
    (denial,) = run["denial_details"]
    assert denial["tool"] == "Write" and "--scope docs/new.md" in denial["hint"]
    assert not (world.repo / "docs/new.md").exists()


def test_scopes_are_literal_paths(world):
    scopes = ["app/[id]", "app/(auth)", "routes/$id.tsx", "my docs", "src\\auth", ".vscode"]
    inside = ["app/[id]/p.tsx", "app/(auth)/p.tsx", "routes/$id.tsx", "my docs/a", "src/auth/a", ".vscode/s.json"]
    world.model.play([write_file(world.repo / path, "x") for path in [*inside, "app/i/p.tsx", "MY DOCS/a"]])
    run = world.start("--mode", "write", *(f"--scope={scope}" for scope in scopes))
    assert (run["status"], run["changed"], run["denials"]) == ("complete", sorted(inside), 2)


def test_a_subdirectory_is_the_worker_s_whole_view(world):
    world.model.play(read_file(world.repo / "README.md"), write_file(world.repo / "src/lib/a.py", "x"))
    run = world.start("--cwd", world.repo / "src", "--mode", "write", "--scope", "lib")
    assert (run["changed"], run["denials"], run["workdir"]) == (["src/lib/a.py"], 1, str(world.repo / "src"))
    assert world.csa("list", cwd=world.repo / "docs")["tasks"][0]["task"] == "t"


def test_allow_bash_admits_a_prefix_and_nothing_joined_to_it(world):
    world.model.play(bash("python3 -c 'print(6 * 7)' 2>&1 | tail -1"), bash("python3 -c 'print(1)'; curl -V"))
    run = world.start(*PROSE, "--allow-bash", "python3 -c")
    assert [decision["behavior"] for decision in world.decisions()] == ["allow", "deny"]
    assert '"42"' in world.heard() and run["denials"] == 1


def test_model_effort_and_schema_reach_claude(world):
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", "type": "object", "required": ["n"]}
    (world.folder / "schema.json").write_bytes(json.dumps(schema).encode("utf-16"))
    world.model.play(Call("StructuredOutput", {"n": 3}))
    run = world.start("--schema", world.folder / "schema.json", "--model", "sonnet", "--effort", "low")
    assert (run["status"], run["structured_output"]) == ("complete", {"n": 3})
    request = world.model.requests[0]
    assert "sonnet" in request["model"] and run["model_resolved"] == request["model"]
    assert request["output_config"]["effort"] == "low"


@pytest.mark.parametrize("prompt", ["/clear", "Read @secret.txt"])
def test_a_prompt_reaches_the_model_as_text(world, prompt):
    write(world.repo, {"secret.txt": "the-content"})
    assert world.csa("start", "--task", "t", "--prompt", "-", *PROSE, stdin=prompt.encode())["status"] == "complete"
    assert prompt in world.heard() and "the-content" not in world.heard()


def test_detach_returns_while_the_worker_runs(world):
    hold = Hold(Say("Late."))
    world.model.play(hold)
    started = world.start(*PROSE, "--detach")
    assert set(started) == {"task", "attempt", "status", "pid", "pgid", "launcher_pid", "run_dir", "warnings"}
    hold.wait()
    status = world.status()
    assert (status["status"], status["worker_alive"], status["pid"]) == ("running", True, started["pid"])
    assert status["idle_s"] >= 0 and status["pending"] == []
    assert world.csa("list", "--active")["tasks"][0]["task"] == "t"
    assert world.csa("result", "--check", code=5)["result"] is None
    waiter = world.spawn("status", "--wait", 60, "--json")
    hold.release()
    assert json.loads(waiter.communicate()[0])["transitions"] == [{"task": "t", "from": "running", "to": "complete"}]
    assert world.csa("list", "--active")["tasks"] == []


def test_denials_are_counted_in_full_and_lead_the_result(world):
    world.model.play([write_file(world.repo / f"docs/{n}.md", "x") for n in range(30)], Say("done"))
    run = world.start(*WRITE_SRC)
    assert (run["status"], run["denials"], run["changed"]) == ("complete", 30, [])
    assert run["hint"].startswith("csa denied 30 tool calls and nothing changed.")
    text = world.text("result")
    assert text.index("30 tool calls") < text.index("changed  nothing") < text.index("done")


def test_large_tool_output_can_be_read_back(world):
    def read_saved_output(request):
        return read_file(json.dumps(request).split("saved to: ")[-1].split("\\n")[0])

    write(world.repo, {"build/big.txt": "line\n" * 20_000})
    world.model.play(bash("cat build/big.txt"), read_saved_output, read_file(world.home / ".gitconfig"))
    world.start(*PROSE)
    assert [decision["behavior"] for decision in world.decisions()] == ["allow", "allow", "deny"]
