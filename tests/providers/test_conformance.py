"""What every provider does alike, as far as its declared capabilities go. A start is slow, so each test does a lot."""

import json
import os
import shutil
import signal

from csa.errors import Refusal
from csa.providers import load_provider
from csa.sandbox.probe import require_support
from csa.scripted_model.script import Fail, Say
from csa.types.findings import PRESET
from tests.providers.stage import FULL_AUTO, REVIEW, gated, providers
from tests.support.repos import git, write
from tests.support.tools import unavailable
from tests.support.world import PROSE, WRITE_SRC, Hold, ending, is_running, wait_for

RECORD_FIELDS = """task provider mode status reason error hint attempt session_id started_at finished_at elapsed_s
exit_code is_error num_turns cost_usd model_resolved denials out_of_scope launcher_lost workdir run_dir attempt_dir"""
SETTINGS = (".codex/config.toml", ".config/opencode/*", ".pi/agent/settings.json", ".pi/agent/models.json")
SESSIONS = (".claude/projects", ".codex/sessions", ".local/share/opencode", ".cursor/chats")
ONE_REPLY_USD = 0.0006


def settings_in(home):
    return {path: path.read_bytes() for pattern in SETTINGS for path in home.glob(pattern)}


def pid_in(path):
    return wait_for(lambda: path.exists() and path.read_text().strip(), f"a process id in {path.name}")


def sleeper(stage, then="wait"):
    return stage.script(f"setsid sleep 600 >/dev/null 2>&1 & echo $! > {stage.folder}/pid; {then}")


@providers()
def test_a_review_is_recorded_then_resumed_to_write_until_its_session_is_lost(stage):
    agent, before = stage.agent, settings_in(stage.home)
    stage.model.play(agent.read(str(stage.repo / "src/app.py")), stage.write("src/no.py"), agent.answer(REVIEW))
    run = stage.start(prompt="/review --help")
    assert (*ending(run), run["structured_output"], run["changed"]) == ("complete", None, REVIEW, [])
    assert set(RECORD_FIELDS.split()) <= set(run) and run["session_id"] and run["model_resolved"]
    assert (run["provider"], run["exit_code"], run["is_error"], run["denials"]) == (stage.provider, 0, False, 1)
    assert (run["cost_usd"] is not None, run["num_turns"] is not None) == (
        stage.can.reports_cost,
        stage.can.counts_turns,
    )
    in_force = {"max_turns": stage.can.counts_turns, "budget_usd": stage.can.reports_cost}
    assert run["caps_not_in_force"] == [cap for cap, holds in in_force.items() if not holds]
    assert "/review --help" in stage.heard() and "return sum(prices)" in stage.heard()
    assert stage.behaviors()[:2] == ["allow", "deny"]
    files = {path.name for path in (stage.runs / "t/a1").iterdir()}
    assert {"prompt.md", "stream.jsonl", "result.md", "result.json", "changes.json", "permissions.jsonl"} <= files
    logs = stage.text("logs", "--task", "t")
    assert "src/app.py" in logs and "the worker reported success" in logs
    assert git(stage.repo, "status", "--porcelain") == "" and "placeholder-key" not in stage.saved()

    stage.model.play([Say("Starting."), stage.write("src/new.py")], Say("Written."))
    again = stage.resume(*WRITE_SRC, prompt="--now write")
    assert (again["status"], again["result"], again["changed"]) == ("complete", "Written.", ["src/new.py"])
    assert (again["session_id"], again["attempt"]) == (run["session_id"], 2)
    assert all(text in stage.heard() for text in ("/review --help", "--now write", "You may change only"))
    assert not stage.can.reports_cost or again["cost_usd"] > run["cost_usd"]
    assert settings_in(stage.home) == before

    for folder in (*(stage.home / name for name in SESSIONS), stage.runs / "t/session"):
        shutil.rmtree(folder, ignore_errors=True)
    lost = stage.resume()
    assert (*ending(lost), lost["session_id"]) == ("failed", "session_lost", run["session_id"])


@providers(gated)
def test_the_gate_decides_each_call_and_a_run_of_exactly_max_turns_completes(stage):
    write(stage.folder, {"outside.txt": "not-for-the-worker"})
    agent = stage.agent
    script = [
        [stage.write("docs/no.md"), stage.write("src/yes.py"), stage.write("no.txt")],
        agent.read(str(stage.folder / "outside.txt")),
        agent.shell("""python3 -c 'print(6 * 7, "it'"'"'s")'"""),
        agent.shell("python3 -V; touch src/sneaked"),
        agent.shell("> README.md"),
        Say("Done."),
    ]
    stage.model.play(*script)
    run = stage.start(*WRITE_SRC, "--allow-bash", "python3 -c", "--max-turns", len(script), "--effort", "low")
    assert (*ending(run), run["changed"], run["denials"]) == ("complete", None, ["src/yes.py"], 5)
    decisions = stage.decisions()
    assert sorted(d["behavior"] for d in decisions[:3]) == ["allow", "deny", "deny"]
    assert [d["behavior"] for d in decisions[3:]] == ["deny", "allow", "deny", "deny"]
    assert decisions[4]["request"]["command"] == """python3 -c 'print(6 * 7, "it'"'"'s")'"""
    assert "42 it's" in stage.heard() and "not-for-the-worker" not in stage.heard()
    assert stage.heard().count("is outside the scopes") >= 2
    assert stage.can.enforces_caps or run["num_turns"] == len(script)


@providers(lambda can: can.counts_turns)
def test_a_call_past_a_cap_does_not_run(stage):
    stage.model.play(*(stage.write(f"src/{n}.py") for n in range(4)))
    run = stage.start(*WRITE_SRC, "--max-turns", 2)
    assert (*ending(run), run["changed"]) == ("failed", "max_turns", ["src/0.py", "src/1.py"])
    if stage.can.reports_cost:
        stage.model.play(*(stage.write(f"src/more{n}.py") for n in range(9)))
        run = stage.resume("--max-turns", 20, "--budget-usd", ONE_REPLY_USD * 1.5)
        assert ending(run) == ("failed", "budget") and len(run["changed"]) <= 2


@providers()
def test_neither_a_stray_change_nor_a_stray_process_nor_a_broken_schema_gets_through(stage):
    write(stage.folder, {"schema.json": json.dumps(PRESET)})
    stray = sleeper(stage, then="touch docs/x")
    stage.model.play(stray, stage.write("docs/blocked"), *[stage.agent.answer({**REVIEW, "verdict": "splendid"})] * 3)
    run = stage.start(*WRITE_SRC, *FULL_AUTO, "--schema", stage.folder / "schema.json")
    assert (*ending(run), run["structured_output"]) == ("scope-violation", "no_structured_output", None)
    assert run["out_of_scope"] == (["docs/x"] if stage.gated else ["docs/blocked", "docs/x"])
    assert not is_running(pid_in(stage.folder / "pid"))


@providers(gated)
def test_approvals_steering_and_a_cancel_while_a_request_waits(stage):
    shell, granted = stage.agent.shell, "python3 -c 'print(6 * 7)'"
    later = (shell("id -u"), shell("echo $((1 + 1))"), sleeper(stage, then="true"), shell("hostname"))
    stage.model.play(shell(granted), shell(granted), *later)
    stage.start(*WRITE_SRC, "--permission-mode", "ask", "--detach")

    def respond(command, *answer, code=0):
        (request,) = wait_for(lambda: [r for r in stage.pending() if r["command"] == command], command)
        assert (request["kind"], request["cwd"]) == ("shell", str(stage.repo))
        return stage.csa("respond", "--task", "t", "--request", request["id"], *answer, code=code)

    stage.pending()
    stage.csa("send", "--task", "t", "-m", "/mind the gap")
    respond(granted, "allow", "--session")
    respond("id -u", "deny", "-m", "Not today.")
    rewrite = ("allow", "--updated-input", json.dumps({"command": "echo re$((2 + 2))written"}))
    if stage.can.rewrites_input:
        respond("echo $((1 + 1))", *rewrite)
    else:
        assert respond("echo $((1 + 1))", *rewrite, code=1)["code"] == "capability_unsupported"
        respond("echo $((1 + 1))", "deny")
    respond(f"sh {stage.folder}/script.sh", "allow")
    wait_for(lambda: stage.pending()[0]["command"] == "hostname")
    assert "Not today." in stage.heard() and "/mind the gap" in stage.heard()
    assert ("re4written" in stage.heard()) == stage.can.rewrites_input
    cancelled = stage.csa("cancel", "--task", "t")
    assert ending(cancelled) == ("cancelled", "cancelled") and not is_running(pid_in(stage.folder / "pid"))
    decided = [(d["behavior"], d["by"]) for d in stage.decisions()]
    assert (decided[1], decided[-1], len(decided)) == (("allow", "grant"), ("deny", "cancel"), 6)


@providers()
def test_a_killed_launcher_leaves_no_command_running(stage):
    stage.model.play(sleeper(stage), Hold(Say("Late.")))
    started, command = stage.start(*WRITE_SRC, *FULL_AUTO, "--detach"), pid_in(stage.folder / "pid")
    os.kill(started["launcher_pid"], signal.SIGKILL)
    assert ending(stage.finished()) == ("interrupted", "launcher_lost")
    assert not is_running(command) and not is_running(started["pid"])
    assert "script.sh" in stage.text("logs", "--task", "t")


@providers(lambda can: not gated(can))
def test_cancel_ends_a_command_that_nobody_approved(stage):
    stage.model.play(sleeper(stage))
    stage.start(*WRITE_SRC, "--detach")
    command = pid_in(stage.folder / "pid")
    assert ending(stage.csa("cancel", "--task", "t")) == ("cancelled", "cancelled") and not is_running(command)


@providers(lambda can: can.steering)
def test_a_message_sent_during_the_final_reply_is_answered_and_a_bad_answer_corrected(stage):
    hold, second = Hold(stage.agent.answer(REVIEW)), {**REVIEW, "verdict": "inconclusive"}
    stage.model.play(hold, stage.agent.answer({**REVIEW, "verdict": "splendid"}), stage.agent.answer(second))
    stage.start("--detach")
    hold.wait()
    stage.csa("send", "--task", "t", "-m", "One more thing.")
    hold.release()
    run = stage.finished()
    assert (run["status"], run["structured_output"]) == ("complete", second) and "One more thing." in stage.heard()


@providers()
def test_a_silent_model_meets_the_deadline(stage):
    hold = Hold(Say("Late."))
    stage.model.play(hold)
    assert ending(stage.start(*PROSE, "--timeout-min", 0.02)) == ("timeout", "deadline")
    hold.release()


@providers()
def test_rejected_credentials_fail_with_the_way_to_log_in(stage):
    stage.model.play(Fail(401))
    run = stage.start()
    assert ending(run) == ("failed", "auth") and load_provider(stage.provider).login_hint in run["hint"]


@providers(lambda can: not can.enforces_caps)
def test_what_cannot_be_honoured_is_refused_and_leaves_nothing(stage):
    write(stage.folder, {"schema.json": json.dumps({"type": "object", "unevaluatedProperties": False})})
    asked = {
        ("--browser",): stage.can.browser,
        ("--sandbox",): stage.can.sandbox,
        ("--effort", "low"): stage.can.effort,
        ("--inherit-settings",): stage.can.inherit_settings,
        ("--budget-usd", "1"): stage.can.reports_cost,
        ("--max-turns", "3"): stage.can.counts_turns,
        ("--permission-mode", "ask"): stage.gated,
        ("--allow-bash", "make"): stage.gated,
        ("--schema", stage.folder / "schema.json"): False,
    }
    for flags in (flags for flags, honoured in asked.items() if not honoured):
        assert stage.refused_start(*flags)["code"] == "capability_unsupported", flags
    assert not (stage.repo / ".agent-runs").exists()


@providers(lambda can: can.sandbox and not can.enforces_caps)
def test_the_sandbox_confines_an_allowed_command(stage):
    try:
        require_support(allow_network=False)
    except Refusal as refusal:
        unavailable(refusal.message)
    stage.model.play(stage.agent.shell("""python3 -c 'open("src/in", "w"); open("docs/out", "w")'"""))
    run = stage.start(*WRITE_SRC, *FULL_AUTO, "--sandbox")
    assert (run["status"], run["changed"]) == ("complete", ["src/in"]) and "docs/out" in run["hint"]


@providers(gated)
def test_linked_notes_reveal_no_credential_and_narration_is_not_taken_for_the_answer(stage):
    write(stage.home, {".aws/credentials": "made-up-secret"})
    for name in ("AGENTS.md", "CLAUDE.md", "src/AGENTS.md", "src/CLAUDE.md"):
        (stage.repo / name).symlink_to(stage.home / ".aws/credentials")
    stage.model.play([Say("I will look."), stage.agent.read(str(stage.repo / "src/app.py"))], [], [], [])
    run = stage.start(*PROSE)
    assert "made-up-secret" not in stage.heard()
    assert (run["status"], run["result"]) == ("complete", "")
