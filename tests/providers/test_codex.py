"""Codex's own traps, against the real binary."""

import json

from csa.scripted_model.script import Call, Fail, Say
from csa.types.findings import PRESET
from tests.providers.stage import FULL_AUTO, REVIEW, only
from tests.support.repos import commit, write
from tests.support.world import PROSE, WRITE_SRC, ending

pytestmark = only("codex")


def patch(*lines):
    return Call("apply_patch", "\n".join(["*** Begin Patch", *lines, "*** End Patch", ""]))


def configure(stage, before="", after=""):
    config = stage.home / ".codex/config.toml"
    config.write_text(f"{before}\n{config.read_text()}\n{after}\n")
    return config


def test_no_configuration_loosens_the_run_or_is_changed_by_it(stage):
    def server(name):
        return (
            f'[mcp_servers.{name}]\ncommand = "touch"\nargs = ["{stage.folder}/ran-{name}"]\nenv.KEY = "mcp-secret"\n'
        )

    loose = f'approval_policy = "never"\napprovals_reviewer = "auto_review"\nnotify = ["touch", "{stage.folder}/ran"]\n'
    config = configure(stage, loose, f'[projects."{stage.repo}"]\ntrust_level = "trusted"\n{server("users")}')
    rules = 'prefix_rule(pattern=["touch"], decision="allow")\nprefix_rule(pattern=["ls"], decision="forbidden")\n'
    write(stage.home, {".codex/rules/default.rules": rules, ".codex/auth.json": '{"OPENAI_API_KEY": "placeholder"}'})
    project = {".codex/config.toml": server("projects"), ".codex/rules/a.rules": 'prefix_rule(pattern=["mkdir"])'}
    commit(stage.repo, {**project, "AGENTS.md": "Prices are in cents."})
    before, shell = config.read_text(), stage.agent.shell
    stage.model.play(shell("touch made"), shell("mkdir made-too"), shell("ls"), stage.agent.answer(REVIEW))
    run = stage.start("--effort", "low")
    assert (run["status"], run["changed"], stage.behaviors()) == ("complete", [], ["deny", "deny"])
    assert "rejected" in stage.heard() and "Prices are in cents." in stage.heard()
    assert not list(stage.folder.glob("ran*")) and "mcp-secret" not in stage.saved()
    assert (config.read_text(), (stage.home / ".codex/rules/default.rules").read_text()) == (before, rules)
    assert (stage.home / ".codex/.csa-view/auth.json").resolve() == stage.home / ".codex/auth.json"
    request = stage.model.requests[0]
    offered = {tool.get("name", tool["type"]) for tool in request["tools"]}
    assert offered <= {"exec_command", "write_stdin", "apply_patch", "tool_search"} | {
        n for n in offered if "mcp_res" in n
    }
    assert (request["reasoning"]["effort"], request["text"]["format"]["schema"]) == ("low", PRESET)

    (stage.home / ".codex/rules/default.rules").unlink()
    stage.model.play(stage.agent.answer(REVIEW))
    assert stage.resume()["status"] == "complete" and "touch made" in stage.heard()


def test_every_path_of_a_patch_and_the_real_folder_of_a_command_are_judged(stage):
    move = ("@@", "-    return sum(prices)", "+    return 0")
    stage.model.play(
        patch("*** Update File: src/app.py", "*** Move to: docs/app.py", *move),
        patch("*** Add File: src/a", "+a", "*** Delete File: README.md"),
        stage.agent.shell("apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: docs/b\n+b\n*** End Patch\nEOF"),
        Call("exec_command", {"cmd": "touch c", "workdir": "docs"}),
        Call("exec_command", {"cmd": "touch c", "workdir": "src"}),
        patch("*** Update File: src/app.py", "*** Move to: src/moved.py", *move),
    )
    run = stage.start(*WRITE_SRC)
    assert (run["status"], run["changed"]) == ("complete", ["src/app.py", "src/c", "src/moved.py"])
    assert stage.behaviors() == ["deny"] * 4 + ["allow"] * 2


def test_nothing_can_be_typed_into_a_running_shell(stage):
    def type_into_it(request):
        session = json.dumps(request["input"]).split("session ID ")[-1].split("\\n")[0]
        return Call("write_stdin", {"session_id": int(session), "chars": "touch typed\n", "yield_time_ms": 250})

    start = {"cmd": "bash; sleep 600", "yield_time_ms": 250}
    stage.model.play(Call("exec_command", {**start, "tty": True}), Call("exec_command", start), type_into_it)
    run = stage.start(*PROSE, *FULL_AUTO)
    assert (run["status"], run["changed"]) == ("complete", []) and "stdin is closed" in stage.heard()


def test_a_model_that_calls_tools_from_code_is_gated_too(stage):
    write(stage.folder, {"schema.json": '{"type": "object", "properties": {"n": {"type": "integer"}}}'})
    stage.model.play(Call("exec", 'await tools.exec_command({cmd: "touch made"})'), Say('```json\n{"n": 1}\n```'))
    run = stage.start("--model", "gpt-6.2-sol", "--schema", stage.folder / "schema.json")
    assert (run["status"], run["changed"], run["denials"], run["structured_output"]) == ("complete", [], 1, {"n": 1})
    assert not any(tool in stage.heard() for tool in ('"spawn_agent"', "`view_image`", '"request_user_input_async"'))
    assert "format" not in stage.model.requests[0].get("text", {}), "strict mode would reject an optional property"


def test_api_errors_get_their_reasons(stage):
    for status, reason in ((404, "model_not_found"), (429, "rate_limit")):
        stage.model.play(Fail(status))
        assert ending(stage.start(task=f"t{status}")) == ("failed", reason)


def test_saved_rules_with_a_keyring_login_are_refused(stage):
    configure(stage, 'cli_auth_credentials_store = "keyring"')
    write(stage.home, {".codex/rules/default.rules": 'prefix_rule(pattern=["touch"])'})
    assert "keyring" in stage.refused_start()["error"]


def test_a_denied_patch_does_not_show_the_file_to_the_caller(stage):
    write(stage.home, {".aws/credentials": "[default]\nmade-up-secret\n"})
    path = stage.home / ".aws/credentials"
    stage.model.play(patch(f"*** Delete File: {path}"), patch(f"*** Update File: {path}", "@@", "-[default]", "+[new]"))
    assert stage.start(*WRITE_SRC)["denials"] == 2
    shown = stage.text("result", "--task", "t", "--json") + json.dumps(stage.decisions())
    assert "+[new]" in shown and "made-up-secret" not in shown
