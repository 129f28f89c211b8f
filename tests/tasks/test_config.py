import json

import pytest

from csa.errors import Refusal
from csa.model import PermissionMode
from csa.providers import load_provider
from csa.store.layout import Location
from csa.tasks.config import parse_config
from csa.tasks.options import Wishes, plan_attempt
from tests.support.repos import write

ALLOW, BLOCK = ({"result": result, "kind": "shell", "match": "make"} for result in ("allow", "block"))
LOOSE = {
    "rules": [ALLOW, BLOCK],
    "permission_mode": "yolo",
    "byproducts": ["*"],
    "sandbox": False,
    "allow_network": True,
}


@pytest.fixture
def plan(tmp_path, home):
    def planned(user=None, project=None, last=None, **wishes):
        write(home, {".config/csa/config.json": json.dumps(user or {})})
        write(tmp_path, {".csa/config.json": json.dumps(project or {})})
        return plan_attempt(Wishes(**wishes), last, Location(*[str(tmp_path)] * 3), load_provider("claude"))

    return planned


def test_a_cloned_repository_can_only_tighten(plan, tmp_path):
    attempt = plan({"sandbox": True}, {**LOOSE, "allow_write": ["/"], "trusted_projects": [str(tmp_path)]})
    assert [rule.result for rule in attempt.config_rules] == ["block"]
    assert (attempt.permission_mode, attempt.sandbox, attempt.allow_network) == ("dont-ask", True, False)
    assert attempt.byproducts == attempt.allow_write == [] and "trusted_projects" in attempt.warnings[0]
    assert plan({"permission_mode": "auto"}, {"permission_mode": "read-only"}).permission_mode == "read-only"
    assert plan({"permission_mode": "ask"}, {"permission_mode": "dont-ask"}).permission_mode == "ask"


def test_a_trusted_repository_can_loosen(plan, tmp_path):
    attempt = plan({"trusted_projects": [str(tmp_path)], "permission_mode": "ask"}, LOOSE)
    assert (len(attempt.config_rules), attempt.permission_mode, attempt.warnings) == (2, "full-auto", [])


def test_flags_beat_the_policy_file_which_beats_the_configs(plan):
    policy = parse_config({"permission_mode": "auto"}, "policy")
    assert plan({"permission_mode": "manual"}).permission_mode == "accept-edits"
    assert plan({"permission_mode": "manual"}, {"permission_mode": "ask"}, policy=policy).permission_mode == "auto"
    assert plan(policy=policy, permission_mode=PermissionMode.ASK).permission_mode == "ask"
    assert plan({"sandbox": True}, sandbox=False).sandbox is False


def test_a_handler_is_not_bypassed_by_a_config(plan):
    assert plan({"permission_mode": "yolo"}, on_permission="false").permission_mode == "ask"
    assert plan({"permission_mode": "auto"}, has_handler=True).permission_mode == "auto"
    assert plan(last=plan(), on_permission="false").permission_mode == "ask"


def test_resume_keeps_its_own_rules_and_reads_the_configs_anew(plan):
    first = plan(policy=parse_config({"rules": [BLOCK]}, "policy"))
    second = plan({"rules": [ALLOW], "permission_mode": "yolo", "sandbox": True}, last=first)
    assert (second.rules, len(second.config_rules)) == (first.rules, 1)
    assert (second.permission_mode, second.sandbox) == ("dont-ask", True)


@pytest.mark.parametrize(
    ("data", "said"),
    [
        ({"rulez": []}, "rulez"),
        ({"permission_mode": "lax"}, "lax"),
        ({"sandbox": "yes"}, "sandbox"),
        ({"rules": [{}]}, "rule 1"),
    ],
)
def test_an_unknown_key_or_value_is_named(data, said):
    with pytest.raises(Refusal, match=f"policy.json.*{said}"):
        parse_config(data, "policy.json")
