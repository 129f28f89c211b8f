"""A file that may not be read is printed by no command that the gate allows, as the real programs show."""

import json
import os
import shlex
import subprocess
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from csa.launcher.forbidden import with_forbidden_files
from csa.providers import load_provider
from csa.providers.base import Brief
from csa.types.options import Options
from tests.support.repos import commit, git, make_repo, write

MARKER = "marked"
SETTINGS = {"permissions": {"deny": ["Read(./.env)", "Read(*.pem)", "Read(/src/vault/**)", "Bash(curl *)", 7]}}
TEMPLATES = """git diff R R|git diff R|git diff R -- P|git diff R R -- P P|git diff R P|git diff P P|git diff --cached
|git diff --stat R|git diff --stat -U1 R|git show R|git show R R|git show R -- P P|git show --stat R|git show --all R
|git log -p|git log -p R -- P P|git log -p P P|git log --stat R|git log -p --follow -- P|git log -L1,1:P|git status -vv
|git grep a|git grep a R|git grep a R -- P P|git grep -e a P|git grep -- a R|git grep --untracked a -- P|git blame P
|git cat-file -p R|git cat-file blob R|git stash show -p|git stash show -w|git stash list -p|git diff-tree -p R R
|git -C src diff R -- P P|git -C src log -p|git -C src grep a -- P|git --literal-pathspecs log -p -- P P|git reflog -p
|grep -r a P|grep -r a G G G|grep -r a P G G|rg --hidden a Q Q Q|rg -uu a P Q Q|cat P|diff -r P docs"""
WORDS = {
    "R": "HEAD HEAD HEAD~1 HEAD~2 HEAD~2..HEAD stash HEAD:src HEAD:docs HEAD:src/a.py HEAD:./src HEAD~2:old.pem HEAD:"
    " :src/key.pem HEAD^{tree} :/first",
    "P": ". src docs docs src/a.py src/a.py '*.py' '*.pem' 's*' old.pem src/vault ':!*.pem' ':!src' ':!src/vault/'"
    " ':!src/key.pem/' ':(exclude,top)old.pem' ':(glob)**' ':(icase)SRC' :/ .. ../docs",
    "G": "--include='*.py' --include='*.pem' --include='[k]*' --exclude='*.pem' --exclude=.env --exclude-dir=vault"
    " --exclude-dir=src --exclude-dir=.git",
    "Q": "-g'*.py' -g'*.pem' -g'!*.pem' -g'!.env' -g'!vault' -g'!src' -g'*' -g'src/**' --glob='!*.pem' --iglob='*.PEM'",
}


@pytest.fixture
def repo(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_", "CLAUDE_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    write(tmp_path, {"home/.gitconfig": "[user]\nname = csa tests\nemail = tests@example.invalid\n"})
    return make_repo(tmp_path.resolve() / "repo", {"docs/a.md": "a\n", "src/a.py": "a\n", ".gitignore": ".env\n"})


@pytest.fixture
def guard(repo, gate_at):
    def make(tree=repo, rules=()):
        gate = gate_at(repo.parent).given(rules, tree=str(tree), workdir=str(tree))
        brief = Brief(Options(), None, None, str(repo), str(tree), str(tree), "", "")
        gate.context = with_forbidden_files(gate.context, brief, load_provider("claude"))
        return gate

    write(repo, {".claude/settings.local.json": json.dumps(SETTINGS), ".env": f"a {MARKER}\n"})
    return make


def with_secrets(repo):
    def version(number):
        return {
            "src/key.pem": f"a {MARKER} {number}\n",
            "src/vault/x": f"a {MARKER}{number}\n",
            "src/a.py": "a" * number,
        }

    commit(repo, {"old.pem": f"a {MARKER}\n", **version(1)})
    (repo / "old.pem").unlink()
    commit(repo, version(2))
    commit(repo, {"docs/a.md": "aa\n", **version(3)})
    write(repo, version(4))
    git(repo, "stash", "-q")
    write(repo, version(5))


def output_of(command, repo):
    environment = {"PATH": os.environ["PATH"], "HOME": os.environ["HOME"]}
    done = subprocess.run(
        ["bash", "-c", command], cwd=repo, env=environment, stdin=subprocess.DEVNULL, capture_output=True
    )
    return (done.stdout + done.stderr).decode(errors="replace")


def test_no_allowed_command_prints_a_forbidden_file(repo, guard):
    with_secrets(repo)
    words = {letter: listing.split() for letter, listing in WORDS.items()}
    words["R"] += git(repo, "rev-parse", "HEAD:src", "HEAD:src/key.pem", "HEAD:src/vault/x", "HEAD~1").split()
    templates = TEMPLATES.replace("\n", "").replace(":P", ":src/a.py").split("|")
    commands = set()

    @settings(max_examples=16, database=None)
    @given(st.randoms(use_true_random=True))
    def draw(random):
        for template in random.choices(templates, k=120):
            commands.add(" ".join(random.choice(words.get(word, [word])) for word in template.split()))

    draw()
    gate, tally = guard(), Counter()
    for command in sorted(commands):
        result = gate.shell(command).result
        tally[result] += 1
        if result == "allow":
            assert MARKER not in output_of(command, repo), command
    assert min(tally["allow"], tally["block"]) > 150


@pytest.mark.parametrize("command", ["git diff", "git show", "git log -p", "git grep a", "git diff HEAD~3"])
def test_the_advice_for_git_works(repo, guard, command):
    with_secrets(repo)
    judgement = guard().shell(command)
    assert judgement.result == "block" and MARKER in output_of(command, repo)
    followed = f"{command} {judgement.advice.partition('end with: ')[2]}"
    assert guard().shell(followed).result == "allow"
    assert "src/a.py" in output_of(followed, repo) and MARKER not in output_of(followed, repo)


def test_a_forbidden_file_that_git_never_held_costs_little(repo, guard):
    gate = guard()
    for command in ("git log -p", "git grep a", "grep -r a --exclude=.env .", "rg a -g '*.py'", "grep -r a src"):
        assert gate.shell(command).result == "allow", command
    assert gate.shell("grep -r a .").result == gate.read(".env").result == "block"
    # Claude's own search passes over the file.
    assert gate.read(".").result == "allow"


def test_naming_a_forbidden_file_is_blocked_in_a_granted_command(guard):
    gate = guard().given(allow_bash=["python3"])
    assert gate.shell("python3 -c \"print(open('.env').read())\"").result == "block"
    assert gate.shell("python3 src/a.py --exclude=.env").result == "allow"


def test_what_is_forbidden_in_the_source_is_forbidden_in_its_copy(repo, guard):
    rule = f"Read(/{repo}/docs/*.md)"
    write(repo.parent, {"home/.claude/settings.json": json.dumps({"permissions": {"deny": [rule]}})})
    tree = repo / ".agent-runs/wt/t"
    git(repo, "worktree", "add", "-q", "--detach", str(tree))
    gate = guard(tree, [("block", "file_read", f"{repo.parent}/*/src/a.py")])
    for path in ("docs/a.md", "src/a.py"):
        assert gate.read(path).result == gate.read(os.path.dirname(path)).result == "block"
        assert gate.shell(f"git log -p -- {shlex.quote(os.path.dirname(path))}").result == "block"
    assert gate.read(".gitignore").result == "allow"
    assert guard().shell("cat .agent-runs/wt/t/docs/a.md").result == "block"
