"""The gate allows what the sandbox and the scope check allow, and no more."""

import pytest

from csa.changes.violations import check_scope, free_among
from csa.permissions.absent_tools import useless_allowances
from csa.permissions.context import Sandbox
from csa.types.options import Mode, Options
from tests.support.attempts import sh
from tests.support.repos import commit, write

SANDBOX = Sandbox(["/opt/opened"], keeps_signals=True)
PROTECT = ["src/tests", "src/data"]
COMMANDS = {
    "mkdir -p build/lib && echo x > build/lib/a.o": True,
    "cp -r docs out": True,
    "echo x > run.log && echo x > .coverage": True,
    "rm -r lib/__pycache__ src/tests/__pycache__": True,
    "echo x > src/new.py": True,
    "echo x > out": False,
    "rm -r kept": False,
    "echo x > .env": False,
    "echo x > docs/new.md": False,
    "echo x > src/tests/test_a.py": False,
    "mv src/tests src/old": False,
    "echo x > src/data/rows.csv": False,
}


@pytest.fixture
def begun(repo, begin, gate_at):
    commit(repo, {"kept/tracked": "t\n", "src/tests/test_a.py": "test\n"})
    commit(repo, {".gitignore": ".env\nbuild/\nout/\nkept/\n*.log\ndata/\n"})
    write(repo, {"lib/__pycache__/a.pyc": "", "src/tests/__pycache__/a.pyc": "", "src/data/rows.csv": "1\n"})
    baseline = begin().baseline
    options = Options(protect=PROTECT)
    gate = gate_at(repo.parent).given(
        scopes=["src"], protect=PROTECT, free_among=lambda paths: free_among(baseline, paths, options)
    )
    return baseline, gate


@pytest.mark.parametrize(("command", "is_allowed"), COMMANDS.items())
def test_the_gate_allows_what_is_no_violation(begun, repo, command, is_allowed):
    baseline, gate = begun
    assert (gate.given(source="/elsewhere").shell(command).result == "allow") == is_allowed
    sh(repo, command)
    checked = check_scope(baseline, scopes=["src"], mode=Mode.WRITE, byproducts=(), standing={}, protect=PROTECT)
    assert (not checked.out_of_scope) == is_allowed


def test_the_users_own_ignored_files_are_open_only_to_what_the_sandbox_confines(begun):
    _, gate = begun
    confined = gate.given(sandbox=SANDBOX)
    assert gate.shell("mkdir build").result == confined.edit("build/a.o").result == "block"
    assert confined.shell("mkdir build").result == gate.given(source="/elsewhere").edit("build/a.o").result == "allow"


def test_no_flag_is_offered_against_protect(writer):
    judgement = writer.given(protect=["src/pkg"]).edit("src/pkg/c.py")
    assert (judgement.result, judgement.rule, judgement.flags) == ("block", "edit under --protect", ())


def test_tmp_and_opened_folders_are_for_sandboxed_commands_only(writer):
    confined = writer.given(sandbox=SANDBOX)
    for command in ("echo x > /tmp/o; cat /tmp/o", "mkdir -p /tmp/w && cp src/a.py /tmp/w", "touch /opt/opened/a"):
        assert (confined.shell(command).result, writer.shell(command).result) == ("allow", "block"), command
    assert confined.edit("/tmp/o").result == confined.shell(f"touch {writer.root}/outside/a").result == "block"
    assert confined.read("/tmp/o").result == confined.shell("cp -a src/linked /tmp/w").result == "ask"


@pytest.mark.parametrize(
    ("command", "result"),
    [
        ("git stash && cat src/a.py; git stash pop", "allow"),
        ("git stash push -u -m old -- src", "allow"),
        ("git add -A && git commit -qm 'Add it'", "allow"),
        ("git restore src/a.py; git checkout -- src/b.py", "allow"),
        ("git mv src/a.py src/d.py && git rm -q src/b.py", "allow"),
        ("git mv src/a.py docs/", "block"),
        ("git rm -r docs", "block"),
        ("git -c core.editor=./deploy commit", "ask"),
        ("git commit -F ../outside/note.txt", "ask"),
        ("git add -p", "ask"),
        ("git stash branch other", "ask"),
        ("cd bare && git stash", "ask"),
        ("git push", "ask"),
    ],
)
def test_git_writes_run_on_the_private_copy_alone(writer, command, result):
    own_tree = writer.given(source="/elsewhere")
    assert own_tree.given(sandbox=SANDBOX).shell(command).result == result
    assert "allow" not in (own_tree.shell(command).result, writer.given(sandbox=SANDBOX).shell(command).result)


def test_kill_runs_where_it_can_reach_only_the_workers_own(writer):
    gates = (writer.given(sandbox=SANDBOX), writer.given(sandbox=Sandbox()), writer)
    assert [gate.shell("kill -TERM 4321").result for gate in gates] == ["allow", "ask", "ask"]


def test_a_rule_that_would_allow_a_subagent_or_the_web_is_warned_of(gate):
    useless = [("allow", "network"), ("allow", "other", "Agent"), ("allow", "other", "Web*")]
    useful = [("block", "network"), ("allow", "other", "Skill"), ("allow", "shell")]
    assert len(useless_allowances(gate.given(useless).context.rules)) == len(useless)
    assert useless_allowances(gate.given(useful).context.rules) == []
