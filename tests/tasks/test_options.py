"""Every option in the table, through its flag, its config key, its keyword and a resume."""

import json
import shlex
import subprocess

import pytest

from csa.cli.main import parse
from csa.cli.run_flags import choices_of
from csa.errors import Refusal
from csa.store.layout import Location
from csa.tasks.choices import choices_from
from csa.tasks.options import plan_attempt
from csa.types.options import OPENINGS, TABLE, CallOptions, FromConfig
from csa.types.permission import PermissionMode
from csa.types.task import Task
from tests.support.repos import make_repo, write

STORED = [entry for entry in TABLE.values() if entry not in CallOptions.fields and entry.name not in ("mode", "rules")]
WITH_FLAG = [entry for entry in STORED if entry.help]
IN_CONFIG = [entry for entry in STORED if entry.config is not FromConfig.NEVER]


def each(entries):
    return pytest.mark.parametrize("entry", entries, ids=lambda entry: entry.name)


def is_switch(entry):
    return entry.type in (bool, bool | None)


def samples(entry):
    """Two values that differ from each other, the first of which is not the default."""
    if is_switch(entry):
        return not entry.default, bool(entry.default)
    if entry.name == "allow_port":
        return [5432], [6379]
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
    if is_switch(entry):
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
        self.needed += ["--sandbox"] if entry.name in OPENINGS else []
        self.needed += ["--verify", "true"] if entry.name in ("prove", "gathers_evidence") else []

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
    elif not is_switch(entry):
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


@each([entry for entry in IN_CONFIG if entry.name not in ("sandbox", "max_parallel", "protect", "prove")])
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


@pytest.fixture
def writer(tmp_path, home):
    return Planner(make_repo(tmp_path / "repo", {"src/a.py": "", "src/b.py": "", "docs/c.md": ""}), home, TABLE["mode"])


@pytest.mark.parametrize("first", ["cd /", "exit 0", "true # a comment", "cat <<END\nx\nEND", "(true)", "true &"])
def test_the_one_line_of_a_repeated_verify_runs_each_command_on_its_own(writer, first):
    attempt = writer.start("--verify", first, "--verify", "test -d src && exit 7")
    assert attempt.verify_commands == [first, "test -d src && exit 7"]
    assert subprocess.run(["bash", "-c", attempt.verify], cwd=writer.repo, capture_output=True).returncode == 7


def test_several_verify_commands_replace_a_config_s_and_the_last_attempt_s(writer):
    write(writer.home, {".config/csa/config.json": json.dumps({"verify": ["a", "b"]})})
    last = writer.start()
    assert last.verify_commands == writer.resume(last).verify_commands == ["a", "b"]
    assert (
        writer.start("--verify", "c").verify_commands == writer.resume(last, "--verify", "c").verify_commands == ["c"]
    )
    assert writer.resume(last, "--no-verify").verify_commands == []
    assert writer.plan(choices_from("resume", {"verify": ["c", "d"]}), last).verify_commands == ["c", "d"]


def test_an_untrusted_verify_counts_only_in_a_closed_sandbox(writer):
    def standing(attempt):
        return attempt.verify, attempt.verify_is_untrusted, attempt.verify_was_withheld

    write(writer.repo, {".csa/config.json": json.dumps({"verify": "make"})})
    counted, withheld = ("make", True, False), (None, False, True)
    last = writer.start("--sandbox")
    assert (standing(last), last.warnings) == (counted, [])
    assert standing(writer.resume(last)) == standing(writer.resume(writer.start(), "--sandbox")) == counted
    for flags in (["--no-sandbox"], ["--allow-network"], ["--allow-write", "/opt"], ["--allow-port", "80"]):
        assert standing(writer.start("--sandbox", *flags)) == standing(writer.resume(last, *flags)) == withheld
    assert standing(writer.start("--no-verify")) == standing(writer.resume(last, "--no-verify")) == (None, False, False)
    unrun = writer.start()
    assert standing(writer.resume(unrun, *shlex.split(unrun.warning_notes[0].values["flags"]))) == (
        "make",
        False,
        False,
    )
    write(writer.home, {".config/csa/config.json": json.dumps({"verify": "mine"})})
    assert standing(writer.start("--sandbox")) == ("mine", False, False)
    write(writer.home, {".config/csa/config.json": json.dumps({"trusted_projects": [str(writer.repo)]})})
    assert standing(writer.resume(unrun)) == standing(writer.resume(last, "--no-sandbox")) == ("make", False, False)


def test_protect_starts_at_the_folder_for_a_flag_and_at_the_top_for_any_config(writer):
    write(writer.repo, {".csa/config.json": json.dumps({"protect": ["./docs/"], "prove": True})})
    choices = writer.choices("start", *writer.needed, "--protect", "a.py", "--verify", "true")
    attempt = plan_attempt(choices, None, Location(str(writer.repo), str(writer.repo), f"{writer.repo}/src")).attempt
    assert (attempt.protect, attempt.prove, attempt.warnings) == (["src/a.py", "docs"], True, [])


def test_setup_borrows_only_when_that_is_said(writer):
    last = writer.start("--setup", "make", "--borrow")
    assert last.setup_borrows and writer.resume(last).setup_borrows
    assert not writer.start("--setup", "make").setup_borrows and not writer.resume(last, "--no-borrow").setup_borrows


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"prove": True}, "--prove runs the verify"),
        ({"evidence": True}, "--evidence runs the verify"),
        ({"prove": True, "evidence": False, "verify": "true"}, "--no-evidence"),
        ({"protect": ["docs"]}, "none of the scopes"),
        ({"protect": ["src"]}, "nothing may change"),
        ({"protect": ["../other"]}, "outside"),
        ({"allow_port": [80]}, "--allow-port only widens"),
        ({"allow_domain": ["pypi.org"]}, "--allow-domain only widens"),
        *(({"allow_port": [port]}, "allow_port has") for port in (0, 65536, True, "http", "80:80", 10**5000)),
        *(({"allow_domain": [name]}, "allow_domain has") for name in ("*", "https://a.b", "a.b:443", "a.*.b", "a,b")),
        *(({"allow_domain": [name]}, "loopback") for name in ("localhost", "*.localhost", "127.0.0.1", "169.254.0.1")),
        ({"allow_env": ["KEY=secret"]}, "'KEY', which"),
        *(({name: 10**400}, "too large") for name in ("timeout_min", "budget_usd", "max_turns")),
        *(({name: "x" * 200_000}, "limit of") for name in ("verify", "setup", "model", "on_finish")),
        ({"verify": [f"check {number:0100}" for number in range(2000)]}, "limit of"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_work_is_refused_at_once(writer, options, said):
    with pytest.raises(Refusal, match=said):
        writer.plan(choices_from("start", {"mode": "write", "scope": ["src"], **options}))


def test_a_domain_is_stored_as_a_client_would_send_it(writer):
    attempt = writer.start("--sandbox", "--allow-domain", "*.Example.COM.", "--allow-domain", "bücher.example")
    assert attempt.allow_domain == ["*.example.com", "xn--bcher-kva.example"]
