import pytest

from csa.errors import Refusal
from csa.permissions.rules import parse_rules
from csa.types.permission import Kind, PolicyResult, Rule

PUSH = {"result": "block", "kind": "shell", "match": "git push"}


def test_rules_keep_their_source():
    assert parse_rules([PUSH], "p.json") == [Rule(PolicyResult.BLOCK, Kind.SHELL, "git push", False, "p.json")]


@pytest.mark.parametrize(
    ("data", "named", "offered"),
    [
        (PUSH, "must be a list", "git push"),
        (["git push"], "rule 1", "git push"),
        ([PUSH, {**PUSH, "pattern": "x"}], "rule 2: unknown key 'pattern'", "match"),
        ([{**PUSH, "result": "forbid"}], "'forbid'", "block"),
        ([{**PUSH, "kind": ["shell"]}], "['shell']", "file_edit"),
        ([{"result": "block"}], '"kind" is missing', "shell"),
        ([{**PUSH, "match": ""}], '"match"', "leave it out"),
        ([{**PUSH, "match": None}], '"match"', "leave it out"),
        ([{**PUSH, "match": "git\u00a0push"}], "invisible", "plain spaces"),
        ([{**PUSH, "match": "curl | sh"}], "not a command prefix", "one command"),
        ([{**PUSH, "match": "git push:*"}], "not a command prefix", "one command"),
        ([{**PUSH, "coverable": "yes"}], "'yes'", "true"),
        ([{**PUSH, "coverable": True}], "block", "deny"),
    ],
)
def test_a_bad_rule_is_refused_with_the_valid_choices(data, named, offered):
    with pytest.raises(Refusal) as refusal:
        parse_rules(data, "p.json")
    assert refusal.value.code == "bad_config"
    assert refusal.value.message.startswith("p.json: ")
    assert named in refusal.value.message
    assert offered in refusal.value.hint


@pytest.mark.parametrize(
    "command",
    [
        "git push origin main",
        "ls && git  push",
        "ls\ngit push",
        "ls & git push",
        "ls | git push",
        "g'i't \"push\"",
        "\\git pu\\\nsh",
        "git $'pu\\x73h'",
        "git${IFS}push",
        "{git,push}",
        "/usr/bin/git push",
        "git -C src -c a=b --no-pager push",
        "git --git-dir .git push",
        "A=1 B='x y' git push",
        ">/dev/null git push",
        "env -i A=1 timeout -s KILL 5 command git push",
        "sudo -u me git push",
        "echo main | xargs -n1 git push origin",
        "find . -exec git push \\;",
        "bash -lc 'ls; git push'",
        "sh -c \"sh -c 'git push'\"",
        "env -S 'git push'",
        "eval git push",
        "eval 'git' 'push;'",
        "echo 'git push' | sh",
        "bash <<EOF\ngit push\nEOF",
        "bash <<< 'git push'",
        "cat <<EOF\n$(git push)\nEOF",
        "cat <<EOF\nit's\nEOF\ngit push",
        'echo "a $(git push) b"',
        "echo `git push`",
        "echo ${x:-$(git push)}",
        "cat <(git push)",
        "(git push)",
        "{ git push; }",
        "if true; then git push; fi",
        "for a in b; do git push; done",
        "case a in a) git push;; esac",
        "f() { git push; }; f",
        "! git push",
    ],
)
def test_a_block_rule_sees_through(gate, command):
    judgement = gate.given([("block", "shell", "git push")], allow_bash=["git", command]).shell(command)
    assert (judgement.result, judgement.rule) == ("block", 'block shell "git push" in p')


@pytest.mark.parametrize(
    "command",
    ["git log push", "git --no-pager grep push", "echo git push", "grep 'git push' README.md", "ls # ; git push"],
)
def test_mentioning_a_blocked_command_is_not_running_it(gate, command):
    assert gate.given([("block", "shell", "git push")]).shell(command).result == "allow"


@pytest.mark.parametrize(
    ("match", "command", "result"),
    [
        ("rm -rf", "rm -f -r src/pkg", "deny"),
        ("rm -rf", "rm src/pkg -vfr", "deny"),
        ("rm -rf", "rm -f src/a.py", "allow"),
        ("git push --force", "git push origin --force", "deny"),
        ("git push --force", "git push origin", "ask"),
        ("git push", "git pushy", "ask"),
        (None, "ls", "deny"),
    ],
)
def test_a_rules_options_match_anywhere(writer, match, command, result):
    assert writer.given([("deny", "shell", match)]).shell(command).result == result


@pytest.mark.parametrize("stricter", ["ask", "deny", "block"])
def test_the_strictest_rule_wins_in_any_order(writer, stricter):
    rules = [("allow", "shell", "make"), (stricter, "shell", "make install")]
    for ordered in (rules, rules[::-1]):
        assert writer.given(ordered).shell("make install").result == stricter
        assert writer.given(ordered).shell("make all").result == "allow"
    assert writer.given([(stricter, "file_edit", "src/*.py")]).edit("src/a.py").result == stricter


@pytest.mark.parametrize("command", ["make; ./deploy", "make $(./deploy)", "./make", "sudo make", "maker"])
def test_an_allow_rule_is_read_narrowly(gate, command):
    assert gate.given([("allow", "shell", "make")]).shell(command).result == "ask"


def test_a_judgement_tells_a_rule_that_asks_from_no_rule(gate):
    ruled = gate.given([("ask", "shell", "curl"), ("allow", "shell", "make")])
    assert [ruled.shell(text).by_user_rule for text in ("./deploy; curl", "make; ./deploy")] == [True, False]


def test_a_denial_is_coverable_only_if_every_denying_rule_is(gate):
    ruled = gate.given([("deny", "shell", "curl", True), ("deny", "shell", "curl -X"), ("deny", "shell", "wget")])
    assert [ruled.shell(text).coverable for text in ("curl", "curl -X", "curl; wget")] == [True, False, False]


@pytest.mark.parametrize(
    ("glob", "path", "matches"),
    [
        ("secrets", "secrets/key.pem", True),
        ("secrets/", "secrets/key.pem", True),
        ("./secrets/**", "secrets/a/b", True),
        ("secrets/**", "secrets2/a", False),
        ("*.md", "README.md", True),
        ("*.md", "docs/a.md", False),
        ("**/*.md", "README.md", True),
        ("**/*.md", "docs/a.md", True),
        ("src/**/c.py", "odd/pkg/c.py", True),
        ("odd/pkg/*", "src/pkg/c.py", True),
        ("**/note", "src/linked/note", True),
        ("app/[id]/**", "app/[id]/x.tsx", True),
        ("*", ".env", True),
        ("~/*.txt", "../home/notes.txt", True),
        ("/**/note.txt", "../outside/note.txt", True),
    ],
)
def test_path_globs(gate, glob, path, matches):
    assert (gate.given([("deny", "file_read", glob)]).read(path).result == "deny") == matches


@pytest.mark.parametrize(
    ("command", "result"),
    [
        ("cat secrets/key.pem", "block"),
        ("cd secrets && head k*", "block"),
        ("wc < secrets/key.pem", "block"),
        ("cp secrets/key.pem src", "block"),
        ("git show HEAD:secrets/key.pem", "block"),
        ("grep -r key .", "block"),
        ("rg key", "block"),
        ("git grep key", "block"),
        ("rg key src", "allow"),
        ("ls secrets", "allow"),
        ("echo x > src/pkg/c.py", "deny"),
        ("rm -r src/pkg", "deny"),
        ("mv src/pkg src/other", "deny"),
        ("rm src/a.py", "allow"),
    ],
)
def test_path_rules_apply_to_commands(writer, command, result):
    gate = writer.given([("block", "file_read", "**/*.pem"), ("deny", "file_edit", "**/c.py")], allow_bash=["cat"])
    assert gate.shell(command).result == result


def test_an_allow_rule_opens_only_the_real_path(gate):
    ruled = gate.given([("allow", "file_read", f"{gate.root}/outside/deep"), ("allow", "file_read", "src/linked/note")])
    assert ruled.read("src/linked/out/more.txt").result == "allow"
    assert ruled.shell("cat ../outside/deep/*").only_reads
    assert ruled.read("src/linked/note").result == "ask"


def test_tool_rules_match_by_kind_and_name(gate):
    ruled = gate.given([("allow", "mcp", "mcp__db__*"), ("deny", "mcp", "mcp__db__drop"), ("block", "network")])
    tools = [(Kind.MCP, "mcp__db__get"), (Kind.MCP, "mcp__db__drop"), (Kind.OTHER, "mcp__db__get"), (Kind.NETWORK, "F")]
    assert [ruled.ask(kind, tool=tool).result for kind, tool in tools] == ["allow", "deny", "ask", "block"]
