import json

import pytest

from csa.errors import Refusal
from csa.store.layout import Location
from csa.tasks.choices import choices_from
from csa.tasks.config import parse_config
from csa.tasks.options import plan_attempt
from csa.types.permission import PermissionMode
from csa.types.task import Task
from tests.support.repos import git, write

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
    def planned(user=None, project=None, last=None, policy=None, has_handler=False, **said):
        write(home, {".config/csa/config.json": json.dumps(user or {})})
        write(tmp_path, {".csa/config.json": json.dumps(project or {})})
        if policy is not None:
            write(home, {"policy.json": json.dumps(policy)})
            said["policy"] = home / "policy.json"
        choices = choices_from("resume" if last else "start", said).copy(has_handler=has_handler)
        earlier = last and Task(1, "t", "claude", [last])
        return plan_attempt(choices, earlier, Location(*[str(tmp_path)] * 3)).attempt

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
    policy = {"permission_mode": "auto"}
    assert plan({"permission_mode": "manual"}).permission_mode == "accept-edits"
    assert plan({"permission_mode": "manual"}, {"permission_mode": "ask"}, policy=policy).permission_mode == "auto"
    assert plan(policy=policy, permission_mode=PermissionMode.ASK).permission_mode == "ask"
    assert plan({"sandbox": True}, sandbox=False).sandbox is False


def test_a_handler_is_not_bypassed_by_a_config(plan):
    assert plan({"permission_mode": "yolo"}, on_permission="false").permission_mode == "ask"
    assert plan({"permission_mode": "auto"}, has_handler=True).permission_mode == "auto"
    assert plan(last=plan(), on_permission="false").permission_mode == "ask"


def test_resume_keeps_its_own_rules_and_reads_the_configs_anew(plan):
    first = plan(policy={"rules": [BLOCK]})
    second = plan({"rules": [ALLOW], "permission_mode": "yolo", "sandbox": True}, last=first)
    assert (second.rules, len(second.config_rules)) == (first.rules, 1)
    assert (second.permission_mode, second.sandbox) == ("dont-ask", True)


def test_a_policy_on_resume_replaces_what_it_names(plan):
    first = plan(policy={**LOOSE, "sandbox": True, "allow_write": ["/opt"]})
    second = plan(last=first, policy={"rules": [], "allow_network": False, "allow_write": []})
    assert (second.rules, second.allow_network, second.allow_write) == ([], False, [])
    assert (second.permission_mode, second.byproducts) == ("full-auto", ["*"])


def test_an_untrusted_repository_may_lower_a_cap_but_not_raise_one_or_run_code(plan, tmp_path):
    project = {"budget_usd": 50, "max_turns": 10, "verify": "evil", "allow_bash": ["evil"], "model": "opus"}
    git(tmp_path, "init", "-q")
    attempt = plan({}, project, mode="write", scope=["."])
    assert (attempt.caps.budget_usd, attempt.caps.max_turns) == (5, 10)
    assert (attempt.verify, attempt.allow_bash, attempt.model) == (None, [], None)
    assert f'"trusted_projects": ["{tmp_path}"]' in attempt.warnings[0]


def test_a_config_s_default_counts_only_where_it_makes_sense(plan):
    user = {"model": "sonnet", "verify": "make test", "budget_usd": 2}
    assert (plan(user).model, plan(user).verify) == ("sonnet", None)
    other = plan(user, provider="codex")
    assert (other.model, other.caps_not_in_force) == (None, ["budget_usd"])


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
