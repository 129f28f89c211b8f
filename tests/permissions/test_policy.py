import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from csa.launcher.real_disk import RealDisk
from csa.permissions import access
from csa.types.options import Mode
from csa.types.permission import Kind, PolicyResult
from tests.support.repos import write


@pytest.mark.parametrize(
    ("path", "result"),
    [
        (".", "allow"),
        (".env", "allow"),
        ("missing.txt", "allow"),
        ("src/linked/docs/a.md", "allow"),
        ("../browser/page.yml", "allow"),
        ("../repo-next-door/a", "ask"),
        ("src/linked/note", "ask"),
        ("src/linked/out/../note.txt", "ask"),
        ("odd/pkg/../../../outside/note.txt", "ask"),
        ("odd/pkg/../../src/linked/note", "ask"),
        (" ../outside/note.txt", "ask"),
        ("~/notes.txt", "ask"),
        ("~/.claude/projects/x", "ask"),
        ("~/.ssh/id_ed25519", "block"),
        ("~/.aws/credentials", "block"),
        ("~/.claude/.credentials.json", "block"),
        ("~/.claude", "block"),
        ("~", "block"),
        ("odd/key", "block"),
        ("odd/loop", "block"),
        ("odd/cwd/a", "block"),
        ("/proc/self/environ", "block"),
        ("/proc/self/task/1/environ", "block"),
    ],
)
def test_reads(gate, path, result):
    assert gate.read(path).result == result


@pytest.mark.parametrize(
    ("scopes", "path", "rule"),
    [
        (["src"], "src/new/a.py", "edit inside the scopes"),
        (["src"], "odd/pkg/c.py", "edit inside the scopes"),
        (["src"], "src/.env.example", "edit inside the scopes"),
        (["app/[id]"], "app/[id]/x.tsx", "edit inside the scopes"),
        ([".env"], ".env", "edit inside the scopes"),
        ([".claude"], ".claude/settings.json", "edit inside the scopes"),
        (["src"], "src2/a.py", "edit outside the scopes"),
        (["src"], "SRC/a.py", "edit outside the scopes"),
        (["src"], "src/../README.md", "edit outside the scopes"),
        (["src"], "src/linked/docs/a.md", "edit outside the scopes"),
        (["src"], "src/linked/dangling", "edit outside the tree"),
        (["."], "~/notes.txt", "edit outside the tree"),
        (["."], ".git/hooks/pre-commit", "edit of git's or csa's files"),
        (["."], ".agent-runs/claude/t/run.json", "edit of git's or csa's files"),
        (["."], ".env", "edit of a protected file"),
        (["."], ".csa/config.json", "edit of a protected file"),
    ],
)
def test_edits(gate, scopes, path, rule):
    judgement = gate.given(scopes=scopes).edit(path)
    assert (judgement.rule, judgement.result) == (rule, "allow" if "inside" in rule else "block")


def test_a_review_edits_nothing(gate):
    assert gate.edit("src/a.py").rule == "edit in review mode"


def test_one_bad_path_decides_for_all(writer):
    assert writer.edit("src/a.py", "README.md").result == "block"


def test_deleting_a_link_is_judged_where_the_link_is(writer):
    assert writer.edit("src/linked/note", action="delete").result == "allow"
    assert writer.edit("odd/pkg", action="delete").result == "block"


def test_a_worktree_under_the_runs_folder_is_an_ordinary_tree(gate):
    tree = f"{gate.context.tree}/.agent-runs/wt/t"
    inside = gate.given(tree=tree, workdir=tree, scopes=["."])
    assert inside.edit("src/a.py").result == "allow"
    assert inside.edit(f"{gate.context.tree}/src/a.py").result == "block"


def test_paths_start_from_the_requests_folder_and_reads_stop_at_the_working_directory(gate):
    below = gate.given(workdir=f"{gate.context.tree}/src")
    assert below.read("../a.py", cwd=f"{gate.context.tree}/src/pkg").result == "allow"
    assert below.read("../README.md").result == "ask"
    assert below.shell("git show HEAD:src/a.py HEAD:./b.py").result == "allow"
    assert below.shell("git show HEAD:README.md").result == "ask"


def test_credentials_are_found_behind_a_link_and_where_the_context_says(gate_at, tmp_path):
    write(tmp_path, {"repo/keys/id": "", "repo/login.json": "", "home/keep": ""})
    (tmp_path / "home/.ssh").symlink_to(tmp_path / "repo/keys")
    gate = gate_at(tmp_path).given(credentials=[f"{tmp_path}/repo/login.json"])
    assert {gate.read(path).result for path in ("keys/id", "login.json", ".")} == {"block"}


def test_git_is_asked_only_about_env_files(writer):
    asked = []
    gate = writer.given()
    gate.disk = RealDisk(lambda path: asked.append(path) or False)
    gate.shell("rm -r src/pkg src/.env src/.env")
    assert asked == ["src/.env"]


def test_tools(gate):
    results = [gate.ask(Kind.OTHER, tool=tool).result for tool in ("StructuredOutput", "CronCreate", "New", "")]
    assert results == ["allow", "block", "ask", "ask"]
    assert gate.given(tools={"Read": PolicyResult.BLOCK}).read("README.md").result == "block"
    assert gate.given(tools={"Bash": PolicyResult.ALLOW}).shell("./deploy").result == "ask"


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        ("pytest -q", ("--allow-bash", "pytest")),
        ("uv run --frozen pytest src -x --pdb", ("--allow-bash", "uv run --frozen pytest")),
        ("python3 -m pytest src/a.py::b", ("--allow-bash", "python3 -m pytest")),
        ("go test -run A ./...", ("--allow-bash", "go test")),
        ("pnpm --filter web test --run", ("--allow-bash", "pnpm --filter web test")),
        ("npm run generate -- --all", ("--allow-bash", "npm run generate")),
        ("python3 src/a.py --fast 3", ("--allow-bash", "python3 src/a.py")),
        ("python3 -c 'print(1)'", ("--allow-bash", "python3 -c")),
        ("DEBUG=1 ./check all", ("--allow-bash", "DEBUG=1 ./check")),
        ("git fetch origin main", ("--allow-bash", "git fetch")),
        ("timeout -k 5 60 ./check all", ("--allow-bash", "timeout -k 5 60 ./check")),
        ("uv run --python 3.12 --with mock pytest -q", ("--allow-bash", "uv run --python 3.12 --with mock pytest")),
        ("source tools.sh", ("--allow-bash", "source tools.sh")),
        ("env", ()),
        ("git mv src/a.py src/c.py", ()),
        ("git commit -m done", ()),
        ("cat ../outside/note.txt", ()),
        ("rm --interactive=never src/a.py", ()),
        ("cd src && NO_COLOR=1 pytest -k 'a b' 2>&1 | tail", ("--allow-bash", "pytest")),
        ("ruff check && mypy", ("--allow-bash", "ruff check", "--allow-bash", "mypy")),
        ("echo $(date)", ()),
        ("rm -r docs", ("--mode", "write", "--scope", "docs")),
        ("touch ./-x", ("--mode", "write", "--scope", "./-x")),
        ("make > log", ("--mode", "write", "--scope", "log", "--allow-bash", "make")),
        ("touch ../outside/x", ()),
        ("rm -r src", ()),
        ("./deploy ~/.ssh/id_ed25519", ()),
        ("ls", ()),
    ],
)
def test_the_flags_that_would_allow_a_command(gate, command, flags):
    assert gate.shell(command).flags == flags
    values = {name: [flags[i + 1] for i, flag in enumerate(flags) if flag == name] for name in flags[::2]}
    scopes = [path.removeprefix("./") for path in values.get("--scope", [])]
    mode = Mode.WRITE if "--mode" in values else Mode.REVIEW
    resumed = gate.given(scopes=scopes, mode=mode, allow_bash=values.get("--allow-bash", []))
    assert not flags or resumed.shell(command).result == "allow"


def test_the_flags_that_would_allow_an_edit(gate, writer):
    below = gate.given(workdir=f"{gate.context.tree}/src", scopes=["src/pkg"])
    assert writer.edit("docs/a.md").flags == ("--scope", "docs/a.md")
    assert below.edit("a.py").flags == ("--scope", "a.py")
    assert below.edit("../README.md").flags == ("--scope", "../README.md")
    assert writer.given([("deny", "file_edit", "docs")]).edit("docs/a.md").flags == ()
    assert gate.read("../outside/note.txt").flags == ()


def test_a_folder_too_large_to_look_through_is_not_allowed(writer, monkeypatch):
    monkeypatch.setattr(access, "MAX_ENTRIES", 1)
    assert writer.shell("rm -r src/pkg").result == "ask"
    assert writer.given([("block", "file_read", "**/*.key")]).read("src").result == "ask"


@pytest.mark.parametrize("text", [None, "", "a\0b", "\ud800", "\udcff", "a/" * 500_000, 7], ids=lambda t: ascii(t)[:9])
def test_malformed_input_is_blocked(gate, text):
    gate = gate.given(scopes=["."])
    assert {gate.read(text).result, gate.edit(text).result, gate.shell(text).result} == {"block"}


@pytest.mark.parametrize("kind", [Kind.SHELL, Kind.FILE_READ, Kind.FILE_EDIT])
def test_a_request_with_no_subject_is_blocked(writer, kind):
    assert writer.ask(kind).result == "block"


@pytest.mark.parametrize(
    "unit", ["(", "$(", '"$(', "`", "a ", "env ", "cd a;", "eval ", "{a,", "[", "*/", "a=", "~", "<<a\n", "'", "\\"]
)
def test_repetitive_commands_are_judged_and_not_allowed(gate, unit):
    ruled = gate.given([("block", "shell", "git push")])
    for repeats in (500, 30_000 // len(unit)):
        assert ruled.shell("x " + unit * repeats + "\ngit push").result != "allow"


SHELL_TEXT = st.lists(
    st.sampled_from([*" \n\t'\"\\$`(){}[]<>|&;*?~#=,/.-!\0é", "cd ", "cat ", "rm -r ", "git ", "sed ", "sh -c ", "src"])
).map("".join)


@settings(max_examples=150)
@given(SHELL_TEXT)
def test_nothing_raises_and_every_refusal_says_why(writer, text):
    gate = writer.given([("block", "shell", "git push"), ("ask", "file_read", "**/*.pem")])
    for judgement in (gate.shell(text), gate.read(text), gate.edit(text), gate.shell("ls; rm a", cwd=text)):
        assert judgement.rule
        assert bool(judgement.why) == (judgement.result != "allow")
        assert judgement.why.isprintable()
