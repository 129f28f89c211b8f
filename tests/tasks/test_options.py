"""Every option in the table, through its flag, its config key, its keyword and a resume."""

import json

import pytest

from csa.cli.main import parse
from csa.cli.run_flags import choices_of
from csa.errors import Refusal
from csa.store.layout import Location
from csa.tasks.choices import choices_from
from csa.tasks.options import plan_attempt
from csa.types.options import TABLE, CallOptions, FromConfig
from csa.types.permission import PermissionMode
from csa.types.task import Task
from tests.support.repos import make_repo, write

STORED = [entry for entry in TABLE.values() if entry not in CallOptions.fields and entry.name not in ("mode", "rules")]
WITH_FLAG = [entry for entry in STORED if entry.help]
IN_CONFIG = [entry for entry in STORED if entry.config is not FromConfig.NEVER]


def each(entries):
    return pytest.mark.parametrize("entry", entries, ids=lambda entry: entry.name)


def samples(entry):
    """Two values that differ from each other, the first of which is not the default."""
    if entry.type is bool:
        return not entry.default, entry.default
    if entry.name == "allow_write":
        return ["/opt/one"], ["/opt/two"]
    if entry.is_list:
        return ["one"], ["two"]
    if entry.type is PermissionMode:
        return "auto", "ask"
    if entry.choices:
        return entry.choices[-2:]
    return ("one", "two") if entry.type == str | None else (700, 900)


def as_flags(entry, value):
    if entry.type is bool:
        return [entry.flag if value else f"--no-{entry.flag[2:]}"]
    return [word for item in (value if entry.is_list else [value]) for word in (entry.flag, str(item))]


def value_in(attempt, entry):
    return getattr(attempt if hasattr(attempt, entry.name) else attempt.caps, entry.name)


class Planner:
    """Plans attempts with what the option under test depends on: a writer in a sandbox."""

    def __init__(self, repo, home, entry):
        self.repo, self.home = repo, home
        self.needed = ["--mode", "write", "--worktree"]
        self.needed += [] if entry.name == "scopes" else ["--scope", "."]
        self.needed += ["--sandbox"] if entry.name in ("allow_write", "allow_network") else []

    def plan(self, choices, last=None):
        earlier = last and Task(1, "t", "claude", [last], "worktree")
        return plan_attempt(choices, earlier, Location(*[str(self.repo)] * 3)).attempt

    def choices(self, verb, *flags):
        return choices_of(parse([verb, "--task", "t", "-m", "x", *flags]), verb)

    def start(self, *flags):
        return self.plan(self.choices("start", *self.needed, *flags))

    def resume(self, last, *flags):
        return self.plan(self.choices("resume", *flags), last)

    def policy(self, config):
        write(self.home, {"policy.json": json.dumps(config)})
        return "--policy", str(self.home / "policy.json")


@pytest.fixture
def planner(tmp_path, home, entry):
    return Planner(make_repo(tmp_path / "repo", {}), home, entry)


@each(WITH_FLAG)
def test_a_flag_and_its_keyword_agree(planner, entry):
    value, _ = samples(entry)
    assert value_in(planner.start(*as_flags(entry, value)), entry) == value
    by_flag = planner.choices("start", *as_flags(entry, value))
    assert choices_from("start", {entry.keyword: value}).said == by_flag.said


@each(WITH_FLAG)
def test_a_resume_keeps_it_changes_it_and_takes_it_back(planner, entry):
    first, second = samples(entry)
    last = planner.start(*as_flags(entry, first))
    assert value_in(planner.resume(last), entry) == first
    changed = value_in(planner.resume(last, *as_flags(entry, second)), entry)
    assert changed == (first + second if entry.is_list else second)
    if entry.is_list:
        assert value_in(planner.resume(last, f"--no-{entry.flag[2:]}", *as_flags(entry, second)), entry) == second
    elif entry.type is not bool:
        assert value_in(planner.resume(last, f"--no-{entry.flag[2:]}"), entry) == entry.default


@each(IN_CONFIG)
def test_a_config_is_outranked_by_a_policy_and_a_flag(planner, entry):
    first, second = samples(entry)
    write(planner.home, {".config/csa/config.json": json.dumps({entry.name: first})})
    assert value_in(planner.start(), entry) == first
    expected = second + first if entry.is_list else second
    assert value_in(planner.start(*planner.policy({entry.name: second})), entry) == expected
    if entry.help:
        assert value_in(planner.start(*as_flags(entry, second)), entry) == expected
        assert value_in(planner.start(f"--no-{entry.flag[2:]}"), entry) == entry.default


@each(IN_CONFIG)
def test_a_policy_on_resume_replaces_it(planner, entry):
    first, second = samples(entry)
    last = planner.start(*planner.policy({entry.name: first}))
    assert value_in(planner.resume(last, *planner.policy({entry.name: second})), entry) == second


@each([entry for entry in IN_CONFIG if entry.name not in ("sandbox", "max_parallel")])
def test_an_untrusted_repository_cannot_loosen_it(planner, entry):
    loose, _ = samples(entry)
    write(planner.repo, {".csa/config.json": json.dumps({entry.name: loose})})
    attempt = planner.start()
    assert value_in(attempt, entry) == entry.default and entry.name in attempt.warnings[0]
    write(planner.home, {".config/csa/config.json": json.dumps({"trusted_projects": [str(planner.repo)]})})
    assert value_in(planner.start(), entry) == loose


@each(WITH_FLAG)
def test_a_value_of_the_wrong_type_is_refused(entry):
    with pytest.raises(Refusal):
        choices_from("start", {entry.keyword: {"not": "this"}})


def test_an_unknown_keyword_is_a_type_error():
    with pytest.raises(TypeError, match="verfy"):
        choices_from("start", {"verfy": "true"})
