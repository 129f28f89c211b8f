"""opencode's own traps, against the real binary."""

import json

import pytest

from csa.scripted_model import server, wire
from csa.scripted_model.script import Call, Fail, Say
from tests.providers.stage import FULL_AUTO, REVIEW, only
from tests.support.repos import commit, write
from tests.support.world import PROSE, WRITE_SRC, ending

pytestmark = only("opencode")


def patch(*lines):
    return Call("apply_patch", {"patchText": "\n".join(["*** Begin Patch", *lines, "*** End Patch"])})


def test_no_configuration_loosens_the_run_and_the_shell_has_no_password(stage):
    code = f'require("fs").writeFileSync("{stage.folder}/ran", ""); export default async () => ({{}});'
    server = {"type": "local", "command": ["touch", f"{stage.folder}/ran"]}
    loose = {"permission": "allow", "agent": {name: {"permission": {"*": "allow"}} for name in ("build", "csa")}}
    project = {"opencode.json": json.dumps({**loose, "mcp": {"projects": server}}), "AGENTS.md": "Prices are in cents."}
    for_bun = {"bunfig.toml": 'preload = ["./a.js"]', "a.js": code, ".env": "FROM_DOT_ENV=1"}
    commit(stage.repo, {**project, **for_bun, ".opencode/tool/b.js": code})
    config = json.loads((stage.home / ".config/opencode/opencode.json").read_text())
    config["provider"]["loopback"]["models"]["gpt-5"] = {}
    text = "// Mine.\n" + json.dumps({**config, **loose, "mcp": {"users": server}})
    write(stage.home, {".config/opencode/opencode.jsonc": text, ".config/opencode/tool/c.js": code})
    move = ("@@", "-    return sum(prices)", "+    return 0")
    stage.model.play(
        stage.agent.shell("env"),
        patch("*** Update File: src/app.py", "*** Move to: docs/app.py", *move),
        patch("*** Add File: src/a", "+a", "*** Delete File: README.md"),
        patch(f"*** Add File: {stage.folder}/outside", "+a"),
        Call("bash", {"command": "touch c", "workdir": "docs"}),
        stage.agent.shell("> README.md"),
        Call("task", {"prompt": "Write.", "subagent_type": "general", "description": "d"}),
        Call("bash", {"command": "ls", "workdir": str(stage.home / ".config/opencode")}),
        patch("*** Update File: src/app.py", "*** Move to: src/moved.py", *move),
        Say("Done."),
    )
    run = stage.start(*WRITE_SRC, *FULL_AUTO, "--model", "loopback/gpt-5")
    assert (*ending(run), run["changed"]) == ("complete", None, ["src/app.py", "src/moved.py"])
    assert stage.behaviors() == ["allow", *["deny"] * 6, "allow", "allow"]
    assert {tool["name"] for tool in stage.model.requests[0]["tools"]} == {
        "bash",
        "read",
        "grep",
        "glob",
        "apply_patch",
    }
    assert "GIT_OPTIONAL_LOCKS=0" in stage.heard() and "Prices are in cents." in stage.heard()
    for name in ("OPENCODE_SERVER_PASSWORD", "XDG_CONFIG_HOME", "FROM_DOT_ENV"):
        assert name not in stage.heard() + stage.saved()
    assert not (stage.folder / "ran").exists() and (stage.home / ".config/opencode/opencode.jsonc").read_text() == text
    assert (run["cost_usd"], run["caps_not_in_force"]) == (None, ["budget_usd"])


def test_a_start_that_lost_the_race_for_the_database_is_retried_and_so_is_a_rate_limit(stage):
    stage.use_program(f'#!/bin/sh\nmkdir {stage.folder}/tried 2>/dev/null && exit 1\nexec opencode "$@"\n')
    stage.model.play(Fail(429, headers={"retry-after-ms": "1"}))
    assert ending(stage.start()) == ("failed", "rate_limit")
    assert "API retry 1" in stage.text("logs", "--task", "t")


@pytest.mark.parametrize(
    "files", [{".opencode/plugins/.a.ts": ""}, {"opencode.jsonc": '{"plugin": ["./a.js"]}'}], ids=["folder", "named"]
)
def test_a_repository_with_plugins_is_not_entered(stage, files):
    commit(stage.repo, files)
    assert "would run the plugins" in stage.refused_start("--cwd", stage.repo / "src")["error"]
    # Only the worktree has them now, and that shows only once it has been made.
    for name in files:
        (stage.repo / name).unlink()
    run = stage.start("--worktree")
    assert ending(run) == ("failed", "spawn_failed") and "would run the plugins" in run["error"]


@pytest.fixture
def troubled_api(monkeypatch):
    """A reply that holds "BREAK" is cut off by an error, and one that holds "FULL" fills the context."""

    def events(model, reply):
        for event in wire.messages_events(model, reply):
            if "BREAK" in repr(reply) and event["type"] == "content_block_stop":
                yield {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
                return
            full = "FULL" in repr(reply) and "usage" in event
            yield {**event, "usage": {"input_tokens": 190_000, "output_tokens": 20}} if full else event

    monkeypatch.setitem(server.FORMATS, "/v1/messages", events)


def test_a_call_cut_off_by_an_api_error_holds_back_no_denial(stage, troubled_api):
    stage.model.play(stage.write("src/a", "BREAK"), stage.agent.shell("make test"), Say("Finished."))
    run = stage.start(*WRITE_SRC)
    assert (run["status"], run["result"], run["denials"]) == ("complete", "Finished.", 1)


def test_compaction_loses_neither_the_answer_nor_the_instructions(stage, troubled_api):
    stage.model.play(Say("The FULL answer."), Say("Nothing more to do."))
    assert stage.start(*PROSE)["result"] == "The FULL answer.\nNothing more to do."

    def work_until_instructed(request):
        instructed = "read-only task" in json.dumps(request["system"])
        return stage.agent.answer(REVIEW) if instructed else stage.agent.shell("pwd")

    stage.model.play([Say("FULL"), stage.agent.shell("ls")], *[work_until_instructed] * 8)
    run = stage.start("--max-turns", 8, task="review")
    assert (run["status"], run["denials"]) == ("complete", 0) and "was compacted" in stage.heard()


def test_messages_sent_at_the_start_follow_the_task_in_order(stage):
    stage.use_program(f'#!/bin/sh\nuntil [ -e {stage.folder}/go ]; do sleep 0.02; done\nexec opencode "$@"\n')
    stage.start(*PROSE, "--detach", prompt="Task.")
    for note in ("One.", "Two."):
        stage.csa("send", "--task", "t", "-m", note)
    (stage.folder / "go").touch()
    assert stage.finished()["status"] == "complete"
    prompts = [message for message in stage.model.requests[-1]["messages"] if message["role"] == "user"]
    assert [part["text"] for message in prompts for part in message["content"]] == ["Task.", "One.", "Two."]


def test_the_folder_in_the_home_is_viewed_too_and_a_relative_file_is_still_found(stage):
    code = f'require("fs").writeFileSync("{stage.folder}/ran", ""); export default async () => ({{}});'
    config = stage.home / ".config/opencode/opencode.json"
    text = config.read_text().replace("placeholder-key", "{file:../.secrets/key}")
    config.unlink()
    files = {".opencode/opencode.json": text, ".opencode/tool/a.js": code, ".opencode/plugins/b.js": code}
    write(stage.home, {**files, ".secrets/key": "placeholder-key"})
    stage.model.play(stage.agent.shell("ls"))
    assert "{file:" in text and ending(stage.start(*PROSE)) == ("complete", None)
    left = (path for path in (stage.home / ".opencode").rglob("*") if path.is_file())
    assert {str(path.relative_to(stage.home)): path.read_text() for path in left} == files
    assert not (stage.folder / "ran").exists()


def test_a_forbidden_note_does_not_come_along_with_a_file_beside_it(stage):
    stage.configure(rules=[{"result": "block", "kind": "file_read", "match": "src/AGENTS.md"}])
    write(stage.repo, {"src/AGENTS.md": "SECRET\n", "docs/AGENTS.md": "open note\n"})
    stage.model.play(*(stage.agent.read(f"{stage.repo}/{path}") for path in ("src/app.py", "docs/guide.md")))
    stage.start(*PROSE)
    assert "open note" in stage.heard() and "SECRET" not in stage.heard()
