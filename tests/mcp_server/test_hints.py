"""A hint is a promise. Each kind is followed to the letter, from the shell and over MCP."""

import json
import re
import shlex

import pytest

from csa.cli.main import parse
from csa.cli.run_flags import choices_of
from csa.hints import BY_REASON, ending_hints
from csa.mcp.tools import TOOLS
from csa.mcp.wording import TOOL_FOR_VERB, as_tool, reworded, worded
from csa.scripted_model.script import bash, outcome
from csa.tasks.choices import choices_from
from csa.types.notes import call, text_of
from csa.types.options import Mode
from csa.types.status import Reason, Status
from csa.types.task import Answer, Attempt, Denial, Held, Landing, Place, Task
from tests.support.json_rpc import McpClient
from tests.support.repos import git, write

# The worker does what the test has put in the file, whatever csa's prompt is.
SCRIPT = """
def done(word="done"):
    result(structured_output={"outcome": word, "summary": "s", "left": []})
exec(open(os.environ["NEXT"]).read())
"""
WORK = "sh('echo new > src/new.py'); done()"
OWN_WORDS = {"PATH": "docs", "CMD": "true"}


class Lead:
    """Follows hints through one of the two doors."""

    def __init__(self, world, door):
        self.world = world
        self._client = McpClient(world) if door == "mcp" else None

    def have_worker(self, script):
        (self.world.folder / "next").write_text(script)

    def either(self, in_shell, over_mcp):
        """Of a hint's two remedies, each door tries one."""
        return over_mcp if self._client else in_shell

    def record(self):
        if self._client:
            return self._client.call("wait", task="t")
        return self.world.csa("result", "--task", "t")

    def follow(self, naming):
        """Makes the first call in the task's hint that has this word, with a value for any placeholder."""
        hint = self.record()["hint"]
        named = next(text for text in re.findall("`([^`]+)`", hint) if naming in text)
        for placeholder, value in OWN_WORDS.items():
            named = named.replace(placeholder, value)
        if not self._client:
            return self.world.csa(*shlex.split(named)[1:])
        assert not re.search(f"`csa ({'|'.join(TOOL_FOR_VERB)})", hint)
        tool, _, arguments = named.partition(" ")
        return self._client.call(tool, **json.loads(arguments))


@pytest.fixture(params=["shell", "mcp"])
def lead(stub, request):
    stub.env.update(STUB_SCRIPT=SCRIPT, NEXT=str(stub.folder / "next"))
    return Lead(stub, request.param)


def ended(**fields):
    attempt = Attempt(**{"mode": Mode.WRITE, "status": Status.FAILED, **fields})
    return Task(1, "t", "claude", [attempt], Place.WORKTREE)


def test_every_call_in_a_hint_means_the_same_as_a_command_and_as_a_tool():
    assert set(BY_REASON) == set(Reason)
    tasks = [ended(reason=reason) for reason in Reason]
    tasks += [ended(status=Status.COMPLETE, landing=Landing(held=held)) for held in (None, *Held)]
    tasks += [ended(mode=mode, out_of_scope=["a"], out_of_scope_total=1, denials=1) for mode in Mode]
    answer = Answer(denial_details=[Denial("Bash", {}, "", ["--allow-bash", 'a "b" {c}', "--scope", "é"], "mode")])
    calls = [each for task in tasks for hint in ending_hints(task, answer, "Log in.", None) for each in hint.calls]
    calls.append(call("resume", "--task", "t", "--allow-port", "80", "--verify", "a", "--verify", "b"))
    for each in calls:
        arguments = parse([each.verb, *each.arguments])
        if each.verb in TOOL_FOR_VERB:
            tool, _, given = as_tool(each).strip("`").partition(" ")
            given = json.loads(given)
            TOOLS[tool].check(given)
            assert given.pop("task") == "t"
        if each.verb == "resume":
            assert given.pop("message", None) == arguments.message
            assert choices_from("resume", given).said == choices_of(arguments, "resume").said


def test_text_that_names_a_verb_is_reworded_too():
    text = "See `csa list`, `csa status --task a --task b --wait 540`, `csa clean --undo --task a` or `csa doctor`."
    assert reworded(text) == (
        'See `list`, `wait {"wait": 540, "tasks": ["a", "b"]}`, `clean {"undo": true, "task": ["a"]}` or `csa doctor`.'
    )


def test_denials_say_whose_they_were_and_name_each_flag_once():
    def hints(*denials):
        task = ended(reason=Reason.MAX_TURNS, denials=len(denials))
        task.attempts.insert(0, Attempt(changed_total=1))
        return ending_hints(task, Answer(denial_details=list(denials)), "", None)

    ruled = [Denial("Write", {}, "", ["--mode", "write", "--scope", name], "policy") for name in "aba"]
    assert text_of(hints(*ruled)) == (
        "csa denied 3 tool calls. To allow: `csa resume --task t --mode write --scope a --scope b`. "
        "Give it more turns: `csa resume --task t --max-turns 160`."
    )
    told = " ".join(map(worded, hints(*ruled, Denial("Bash", {}, "", ["--allow-bash", "rm"], "terminal"))))
    assert told.startswith("csa denied 3 tool calls. The user denied 1 tool call. Give") and "allow" not in told


def test_each_failure_is_mended_by_its_hint_and_the_work_is_taken(lead):
    lead.have_worker("result(is_error=True, subtype='error_max_turns')")
    assert lead.world.delegate("--no-sandbox", "--verify", "test -f src/fix", "--rounds", 1)["reason"] == "max_turns"
    for naming, script, reason in [
        ("160", "done()", "no_changes"),
        ("TEXT", "sh('echo new > src/new.py'); done('partial')", "not_done"),
        ("TEXT", "done()", "verify_failed"),
        ("resume", "sh('touch src/fix') if 'test -f src/fix' in prompt else 0; done()", None),
    ]:
        lead.have_worker(script)
        assert lead.follow(naming).get("reason") == reason
    assert lead.world.record()["attempts"][1]["caps"]["max_turns"] == 160
    assert "+new" in json.dumps(lead.follow("diff"))
    assert lead.follow("apply")["applied"] == ["src/fix", "src/new.py"]
    assert lead.follow("clean")["removed"] == ["t"]


def test_a_violation_is_allowed_or_waived(lead):
    lead.have_worker(f"sh('echo more >> docs/guide.md'); {WORK}")
    assert lead.world.delegate("--no-sandbox", "--scope", "src")["status"] == "scope-violation"
    lead.have_worker("done()")
    assert lead.follow(lead.either("accept", "PATH"))["status"] == "complete"


@pytest.mark.parametrize("door", ["shell", "mcp"])
def test_a_rule_s_denial_is_granted_and_a_person_s_is_not_offered(world, door):
    command = bash("python3 -V > src/version")
    world.model.play(command, outcome("blocked"), command, outcome())
    assert world.delegate("--no-sandbox")["denial_details"][0]["by"] == "mode"
    lead = Lead(world, door)
    assert lead.follow("allow")["changed"] == ["src/version"]
    world.model.play(bash("make deploy"), outcome("blocked"))
    world.resume("--permission-mode", "ask", "--detach")
    world.csa("respond", "--task", "t", "--request", world.pending()[0]["id"], "deny")
    told = json.dumps(world.finished()["denial_details"]) + lead.record()["hint"] + world.text("result")
    assert "The user denied 1 tool call." in told and "by the user" in told
    assert not re.search("allow|full-auto|csa denied", told)


def moving_the_tree(lead, command):
    """A worker during whose run the user does something."""
    lead.have_worker(f"sh('cd {lead.world.repo} && {command}'); {WORK}")


def hold(lead, why, *flags):
    run = lead.world.delegate("--no-sandbox", "--no-borrow", "--apply", "--rounds", 1, *flags)
    assert (run["status"], run["applied"], lead.record()["landing"]["held"]) == ("complete", False, why)
    assert "held back" in lead.world.text("result")


def assert_landed(lead, content):
    record = lead.record()
    assert record["applied"] and "not applied" not in str(record.get("warnings")) and "clean" in record["hint"]
    assert content in (lead.world.repo / "src/new.py").read_text()


def test_a_conflict_is_mended_by_the_worker_or_left_to_the_user(lead):
    naming = lead.either("update", "3way")
    moving_the_tree(lead, "echo mine > src/new.py")
    hold(lead, "conflict")
    lead.have_worker("sh('grep -q \"<<<<<<<\" src/new.py && echo both > src/new.py'); done()")
    lead.follow(naming)
    if naming == "update":
        assert_landed(lead, "both")
    else:
        assert "<<<<<<<" in (lead.world.repo / "src/new.py").read_text()


def test_work_that_fails_on_the_merged_tree_is_mended(lead):
    moving_the_tree(lead, "touch src/strict")
    hold(lead, "verify_failed", "--verify", "test ! -e src/strict || grep -q strict src/new.py")
    lead.have_worker("sh('test -e src/strict && echo strict >> src/new.py'); done()")
    assert lead.follow("update")["landing"]["verified"]
    assert_landed(lead, "strict")


def test_work_that_is_held_on_another_branch_lands_on_either(lead):
    naming = lead.either("apply", "update")
    moving_the_tree(lead, "git switch -qc other")
    hold(lead, "other_branch")
    assert "Switch back to main " in lead.record()["hint"]
    if naming == "apply":
        git(lead.world.repo, "switch", "-q", "main")
    lead.have_worker("done()")
    lead.follow(naming)
    assert_landed(lead, "new")


def test_work_that_is_held_during_a_merge_is_taken_afterwards(lead):
    moving_the_tree(lead, "git rev-parse HEAD > .git/MERGE_HEAD")
    hold(lead, "git_busy")
    git(lead.world.repo, "merge", "--abort")
    lead.follow("apply")
    assert_landed(lead, "new")


def test_work_that_is_held_for_an_untrusted_verify_lands_once_that_is_named(lead):
    write(lead.world.repo, {".csa/config.json": '{"verify": "true"}'})
    lead.have_worker(WORK)
    hold(lead, "untrusted_verify")
    assert lead.follow("CMD")["verify"]["ok"]
    assert_landed(lead, "new")
