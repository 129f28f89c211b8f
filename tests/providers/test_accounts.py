"""What real accounts and models do to a run: refusals, limits, long answers and slow ones."""

import json
import re
import time

import pytest

from csa.launcher.replay import Replay
from csa.providers.base import UNSEEN_WORK_SECONDS
from csa.scripted_model.script import Call, Fail, Say, Stream
from csa.store.layout import TaskFolder
from csa.store.records import load_task
from csa.types import events
from tests.providers.stage import REVIEW, gated, only, providers
from tests.support.repos import write
from tests.support.world import PROSE, WRITE_SRC, ending

NO_CREDIT = Fail(400, "Your credit balance is too low to access the Anthropic API.")
TOO_LONG = Fail(400, "prompt is too long: 250000 tokens > 200000 maximum")
OPENAI_NO_CREDIT = Fail(429, "You exceeded your current quota.", code="insufficient_quota")
OPENAI_TOO_LONG = Fail(400, "Your input exceeds the context window of this model.", code="context_length_exceeded")
REFUSAL = Stream([Say("No.")], "refusal")


def subscribe(stage):
    stage.env["CLAUDE_CODE_OAUTH_TOKEN"] = stage.env.pop("ANTHROPIC_API_KEY")


def window(status, resets_at):
    """The headers with which each API tells of a plan's usage."""
    return {
        "anthropic-ratelimit-unified-status": status,
        "anthropic-ratelimit-unified-reset": str(resets_at),
        "anthropic-ratelimit-unified-representative-claim": "five_hour",
        "x-codex-primary-used-percent": "100" if status == "rejected" else "10",
        "x-codex-primary-window-minutes": "300",
        "x-codex-primary-reset-at": str(resets_at),
    }


@providers(gated)
@pytest.mark.parametrize("reason", ["refused", "billing", "context_full"])
def test_a_failure_that_waiting_will_not_cure_has_its_own_reason(stage, reason):
    failures = {"refused": REFUSAL, "billing": NO_CREDIT, "context_full": TOO_LONG}
    if stage.provider == "codex":
        failures.update(billing=OPENAI_NO_CREDIT, context_full=OPENAI_TOO_LONG)
    stage.model.play(*[failures[reason]] * 6)
    run = stage.start(*PROSE)
    assert ending(run) == ("failed", reason) and "Once the API" not in run["hint"]
    assert len(stage.model.requests) < 6


@providers(gated)
def test_an_answer_that_was_cut_off_arrives_whole_and_is_accounted_for(stage):
    narration = [Say("Let me look."), stage.agent.shell("ls")]
    stage.model.play(narration, Stream([Say("First ha")], "max_tokens"), [Say("lf."), Say("Second half.")])
    run = stage.start(*PROSE)
    assert (run["status"], run["warnings"]) == ("complete", [])
    assert run["result"].replace("\n", "") == "First half.Second half."
    attempt = stage.record()["attempts"][-1]
    assert (attempt["usage"]["input_tokens"], attempt["usage"]["output_tokens"]) == (300, 60)
    # The scripted model is no provider that Codex has a login for.
    assert attempt.get("paid_by") == (None if stage.provider == "codex" else "api_key")

    stage.model.play([], [], [])
    stage.model.requests.clear()
    assert stage.resume()["warnings"] == ["The worker ended with an empty answer."]
    assert stage.record()["attempts"][-1]["usage"]["input_tokens"] == 300 + 100 * len(stage.model.requests)


@only("codex", "opencode")
def test_json_that_was_cut_off_is_put_together_and_no_tool_call_is_forced(stage):
    text = json.dumps(REVIEW)
    stage.model.play(Stream([Say(text[:20])], "max_tokens"), Say(text[20:]))
    assert stage.start()["structured_output"] == REVIEW
    assert stage.model.requests[0].get("tool_choice") in (None, "auto", {"type": "auto"})


@only("claude", "codex", "opencode")
def test_a_limit_that_was_hit_has_its_reset_time(stage):
    resets_at = int(time.time()) + 7200
    if stage.provider == "claude":
        subscribe(stage)
    headers = {**window("rejected", resets_at), "retry-after": "7200"}
    stage.model.play(Fail(429, "Usage limit reached.", headers, code="usage_limit_reached"))
    run = stage.start(*PROSE)
    assert ending(run) == ("failed", "rate_limit") and "The limit resets at" in run["error"]
    # opencode counts the wait from when it was told.
    assert resets_at <= stage.record()["attempts"][-1]["resets_at"] < resets_at + 120


@only("claude", "codex")
def test_a_brief_limit_has_no_reset_time(stage):
    if stage.provider == "claude":
        subscribe(stage)
        stage.env["CLAUDE_CODE_MAX_RETRIES"] = "0"
    stage.model.play(
        Stream([stage.agent.shell("ls")], headers=window("allowed", int(time.time()) + 400_000)), Fail(429)
    )
    run = stage.start(*PROSE)
    assert ending(run) == ("failed", "rate_limit") and "resets" not in run["error"]
    attempt = stage.record()["attempts"][-1]
    assert attempt.get("resets_at") is None and (stage.provider == "codex" or attempt["paid_by"] == "subscription")


@only("codex")
def test_codex_says_what_its_login_is(stage):
    config = stage.home / ".codex/config.toml"
    config.write_text(config.read_text() + "requires_openai_auth = true\n")
    write(stage.home, {".codex/auth.json": '{"OPENAI_API_KEY": "placeholder-key"}'})
    assert stage.start(*PROSE)["status"] == "complete"
    assert stage.record()["attempts"][-1]["paid_by"] == "api_key" and "placeholder-key" not in stage.saved()


@providers(gated)
def test_a_retry_wait_is_announced_and_a_call_that_is_still_streaming_shows(stage, monkeypatch):
    """What the launcher makes of these signs is in test_silence.py, where no real time passes."""
    wait, limited_at = 1, []
    if stage.provider == "pi":
        settings = stage.home / ".pi/agent/settings.json"
        settings.write_text(settings.read_text().replace('"baseDelayMs": 10', f'"baseDelayMs": {wait * 1000}'))
    raw = stage.folder / "raw"
    stage.use_program(f'#!/bin/bash\nexec {stage.provider} "$@" > >(tee -a {raw}) 2> >(tee -a {raw} >&2)\n')

    def limit(_):
        limited_at.append(time.time())
        return Fail(429, headers={"retry-after": str(wait)})

    stage.model.play(Stream([stage.write("src/long.py", "x = 1\n" * 80)], seconds=0.2), limit)
    run = stage.start(*WRITE_SRC)
    assert (*ending(run), run["changed"]) == ("complete", None, ["src/long.py"])
    assert "TRACE" not in stage.saved() and "input_json_delta" not in stage.saved()

    folder = TaskFolder(str(stage.repo), stage.provider, "t")
    with monkeypatch.context() as patched:
        patched.setattr(time, "time", lambda: limited_at[0] - 0.01)
        heard = list(Replay(folder, load_task(folder), 1).events())
    kinds = list(map(type, heard))
    assert heard[kinds.index(events.Retrying) + 1].seconds >= wait
    if stage.provider == "opencode":
        assert heard[kinds.index(events.ToolStarted) - 1] == events.Quiet(UNSEEN_WORK_SECONDS)
    else:
        assert len(re.findall(r"input_json_delta|toolcall_delta|TRACE.*delta", raw.read_text())) > 3


@only("claude")
def test_the_model_that_took_over_after_a_refusal_is_named(stage):
    stage.model.play(REFUSAL, REFUSAL, Say("Here it is."))
    run = stage.start(*PROSE)
    first, last = stage.model.requests[0]["model"], stage.model.requests[-1]["model"]
    assert (run["result"], run["model_resolved"]) == ("Here it is.", last) and first != last
    assert run["warnings"] == [f"The model {last} took over from {first}."]


@only("claude")
def test_an_effort_that_the_model_lacks_is_a_warning(stage):
    (warning,) = stage.start(*PROSE, "--model", "claude-haiku-4-5", "--effort", "high")["warnings"]
    assert "--effort high did not take hold" in warning


@only("codex")
def test_one_denial_in_a_script_of_calls_loses_none_of_the_others(stage):
    commands = ["touch made", "cat README.md", "cat docs/guide.md"]
    script = f"""for (const cmd of {json.dumps(commands)}) {{
        try {{ text((await tools.exec_command({{cmd}})).output) }} catch (error) {{ text("refused") }}
    }}"""
    stage.model.play(Call("exec", script), Say("Done."))
    run = stage.start(*PROSE, "--model", "gpt-6.2-sol")
    assert (run["result"], run["denials"], len(stage.model.requests)) == ("Done.", 1, 2)
    assert all(text in stage.heard() for text in ("# shop", "Add prices.", "csa denied"))
