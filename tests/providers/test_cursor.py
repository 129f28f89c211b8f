"""What csa refuses for Cursor, against the stand-in."""

import json

import pytest

from csa import CapabilityUnsupportedError, PermissionResponse, create_agent
from csa.scripted_model.script import Say
from tests.providers.stage import only
from tests.support.repos import commit, write
from tests.support.world import PROSE, WRITE_SRC, Hold

pytestmark = only("cursor")


@pytest.fixture
def world(stage):
    return stage


def test_a_running_task_takes_no_answer_or_message_and_shows_no_prompt(stage):
    hold = Hold(Say("Late."))
    stage.model.play(hold)
    started = stage.start(*PROSE, "--detach", prompt="A private prompt.")
    hold.wait()
    with open(f"/proc/{started['pid']}/cmdline") as command:
        assert "private" not in command.read()
    for verb in (
        ("respond", "--request", "r1-1", "allow"),
        ("send", "-m", "Hello."),
        ("permissions", "--set-mode", "ask"),
    ):
        assert stage.refusal(*verb, "--task", "t")["code"] == "capability_unsupported"
    hold.release()
    assert "unverified" in stage.finished()["warnings"][0]


def test_the_api_says_that_there_is_no_round_trip(stage, in_process):
    with create_agent(provider="cursor", cwd=stage.repo, permission_mode="read-only") as session:
        assert session.capabilities.permission_callback == "none"
        assert session.run("Look around.").status == "complete"
        with pytest.raises(CapabilityUnsupportedError):
            session.respond("r1-1", PermissionResponse("allow"))


def test_read_only_mode_does_not_force_writes(stage):
    stage.model.play(stage.write("src/new.py"))
    run = stage.start(*WRITE_SRC, "--permission-mode", "read-only")
    assert (run["status"], run["changed"], run["denials"]) == ("complete", [], 1)


def test_rules_are_refused(stage):
    write(stage.repo, {".csa/config.json": json.dumps({"rules": [{"result": "block", "kind": "shell"}]})})
    assert "permission rules" in stage.refused_start()["error"]


@pytest.mark.parametrize("name", [".cursor/hooks.json", ".claude/settings.json"])
def test_a_repository_s_own_settings_need_consent(stage, name):
    commit(stage.repo, {name: '{"hooks": {}}'})
    assert name in stage.refused_start()["error"] and not stage.model.requests
    assert stage.start(*PROSE, "--inherit-settings")["status"] == "complete"
