import itertools

import pytest

from csa.errors import Refusal
from csa.permissions.modes import MODE_NAMES, is_no_looser, parse_mode, settle
from csa.types.permission import Grant, Kind, PermissionMode

MODES = ("read-only", "dont-ask", "ask", "accept-edits", "auto", "full-auto")
RUNS, WAITS, DENIED = "allow", "pending", "deny"
# fmt: off
TABLE = {
    #                              read-only dont-ask ask    accept-edits auto  full-auto
    ("allow", "file read"):       (RUNS,     RUNS,    RUNS,   RUNS,       RUNS,   RUNS),
    ("allow", "read-only shell"): (RUNS,     RUNS,    RUNS,   RUNS,       RUNS,   RUNS),
    ("allow", "tool"):            (RUNS,     RUNS,    RUNS,   RUNS,       RUNS,   RUNS),
    ("allow", "prefix"):          (DENIED,   RUNS,    RUNS,   RUNS,       RUNS,   RUNS),
    ("allow", "tool by rule"):    (DENIED,   RUNS,    RUNS,   RUNS,       RUNS,   RUNS),
    ("allow", "edit"):            (DENIED,   RUNS,    WAITS,  RUNS,       RUNS,   RUNS),
    ("allow", "file command"):    (DENIED,   RUNS,    WAITS,  RUNS,       RUNS,   RUNS),
    ("ask", "test runner"):       (DENIED,   DENIED,  WAITS,  WAITS,      RUNS,   RUNS),
    ("ask", "other command"):     (DENIED,   DENIED,  WAITS,  WAITS,      WAITS,  RUNS),
    ("ask", "outside read"):      (DENIED,   DENIED,  WAITS,  WAITS,      WAITS,  RUNS),
    ("deny", "coverable"):        (DENIED,   DENIED,  WAITS,  WAITS,      WAITS,  RUNS),
    ("deny", "not coverable"):    (DENIED,   DENIED,  WAITS,  WAITS,      WAITS,  DENIED),
    ("block", "outside edit"):    (DENIED,   DENIED,  DENIED, DENIED,     DENIED, DENIED),
}
# fmt: on


@pytest.fixture(scope="module")
def calls(writer):
    rules = [("deny", "shell", "curl", True), ("deny", "shell", "git push"), ("allow", "mcp", "mcp__db__*")]
    gate = writer.given(rules, allow_bash=["./check"])
    return {
        "file read": gate.read("README.md"),
        "read-only shell": gate.shell("git status"),
        "tool": gate.ask(Kind.OTHER, tool="StructuredOutput"),
        "prefix": gate.shell("./check"),
        "tool by rule": gate.ask(Kind.MCP, tool="mcp__db__query"),
        "edit": gate.edit("src/a.py"),
        "file command": gate.shell("touch src/new"),
        "test runner": gate.shell("pytest -q"),
        "other command": gate.shell("./deploy"),
        "outside read": gate.read("../outside/note.txt"),
        "coverable": gate.shell("curl"),
        "not coverable": gate.shell("git push"),
        "outside edit": gate.edit("README.md"),
    }


def action(judgement, mode, grants=()):
    return settle(judgement, parse_mode(mode), grants).action


@pytest.mark.parametrize(("result", "call"), TABLE)
def test_every_cell(calls, result, call):
    assert calls[call].result == result
    assert tuple(action(calls[call], mode) for mode in MODES) == TABLE[result, call]


@pytest.mark.parametrize(
    ("call", "mode", "by"),
    [
        ("edit", "dont-ask", "policy"),
        ("edit", "read-only", "mode"),
        ("test runner", "auto", "classifier"),
        ("test runner", "full-auto", "mode"),
        ("test runner", "dont-ask", "mode"),
        ("coverable", "full-auto", "mode"),
        ("not coverable", "full-auto", "policy"),
        ("outside edit", "full-auto", "policy"),
    ],
)
def test_who_settles(calls, call, mode, by):
    assert settle(calls[call], parse_mode(mode), []).by == by


def test_whatever_does_not_run_says_why(calls):
    settlements = [settle(judgement, mode, []) for judgement in calls.values() for mode in PermissionMode]
    assert all(bool(one.why) == (one.action != RUNS) for one in settlements)


def test_a_mode_that_is_no_looser_runs_nothing_more():
    runs = {mode: {call for call, row in TABLE.items() if row[MODES.index(mode)] == RUNS} for mode in PermissionMode}
    for mode, than in itertools.product(PermissionMode, repeat=2):
        offers_approval = (mode, than) in (("ask", "dont-ask"), ("accept-edits", "dont-ask"))
        assert is_no_looser(mode, than) == (runs[mode] <= runs[than] and not offers_approval)


def test_spellings():
    assert set(MODE_NAMES) == {*MODES, "manual", "yolo"}
    assert (parse_mode("manual"), parse_mode("yolo")) == ("accept-edits", "full-auto")


@pytest.mark.parametrize("text", ["acceptEdits", "", None, ["auto"]])
def test_an_unknown_mode_lists_the_known_ones(text):
    with pytest.raises(Refusal) as refusal:
        parse_mode(text)
    assert refusal.value.code == "bad_permission_mode"
    assert "accept-edits" in refusal.value.hint


@pytest.mark.parametrize("call", ["edit", "file command", "other command", "outside read", "not coverable"])
def test_a_remembered_answer_settles_the_same_call(calls, call):
    assert {action(calls[call], mode, calls[call].grants) for mode in MODES[1:]} == {RUNS}
    assert settle(calls[call], PermissionMode.ASK, calls[call].grants).by == "grant"
    assert action(calls[call], "read-only", calls[call].grants) == (RUNS if call == "outside read" else DENIED)


def test_blocks_hold_against_every_mode_grant_and_rule(writer):
    gate = writer.given([("allow", kind) for kind in Kind], allow_bash=["rm", "cat"])
    grants = [Grant(Kind.FILE_READ, "/"), Grant(Kind.OTHER, "CronCreate")]
    grants += [Grant(Kind.FILE_EDIT, f"{gate.context.tree}/README.md"), Grant(Kind.SHELL, "rm README.md")]
    for judgement in (
        gate.edit("README.md"),
        gate.shell("rm README.md"),
        gate.read("~/.ssh/id_ed25519"),
        gate.shell("cat ~/.ssh/id_ed25519"),
        gate.ask(Kind.OTHER, tool="CronCreate"),
    ):
        assert {action(judgement, mode, grants) for mode in MODE_NAMES} == {DENIED}


def test_a_remembered_read_covers_that_path_and_below_for_reading_only(writer):
    grants = writer.read("../outside/deep").grants
    assert grants == (Grant(Kind.FILE_READ, f"{writer.root}/outside/deep"),)
    covered = [writer.read("src/linked/out/more.txt"), writer.shell("cd ../outside/deep && cat *.txt | wc -l")]
    uncovered = [
        writer.read("../outside/note.txt"),
        writer.read("../outside/deeper"),
        writer.read("../outside/deep/more.txt", "../outside/note.txt"),
        writer.edit("../outside/deep/more.txt"),
        writer.shell("cat ../outside/deep/more.txt | sh"),
        writer.shell("cp ../outside/deep/more.txt src"),
        writer.shell("git -C ../outside/deep log"),
    ]
    assert {action(judgement, "read-only", grants) for judgement in covered} == {RUNS}
    assert {action(judgement, "dont-ask", grants) for judgement in uncovered} == {DENIED}


def test_other_remembered_answers_are_exact(writer):
    grants = [*writer.shell("./deploy a").grants, *writer.edit("src/pkg").grants]
    grants += writer.ask(Kind.NETWORK, tool="WebFetch").grants
    assert action(writer.ask(Kind.NETWORK, tool="WebFetch"), "ask", grants) == RUNS
    for other in (writer.shell("./deploy a b"), writer.edit("src/pkg/c.py"), writer.ask(Kind.NETWORK, tool="Other")):
        assert action(other, "ask", grants) == WAITS
