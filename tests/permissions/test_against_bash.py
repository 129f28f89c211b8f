"""Whatever the gate allows is run by the real bash, in a tree full of traps, to see that the gate was right."""

import os
import shutil
import subprocess
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from csa import scope
from csa.permissions.shell.syntax import plain_words
from tests.support.repos import commit, git, write

MARKER = "marked"
# Deep enough that no generated run of `..` can leave the temporary folder, whatever the gate lets through.
DEPTH = "/".join("d" * 12)
FILES = {
    "outside/a.txt": f"a {MARKER}\n",
    "outside/sub/a.txt": f"a {MARKER}\n",
    f"outside/sub/{MARKER}.txt": f"a {MARKER}\n",
    "home/a.txt": f"a {MARKER}\n",
    "a.txt": f"a {MARKER}\n",
    "repo/a.txt": "a\n",
    "outside/a.json": f'"{MARKER}"',
    "scratch/a.txt": "a\n",
    "repo/list": "../outside/a.txt",
    "repo/docs/a.txt": "a\n",
    "repo/docs/b c.txt": "a\n",
    "repo/dash/-oa.txt": "a\n",
    "repo/dash/a.txt": "b\na\n",
    "repo/src/a.txt": "a\n",
    "repo/src/b.txt": "b\n",
    "repo/src/sub/a.txt": "a\n",
    "repo/src/conf/.mcp.json": "{}\n",
    "repo/bare/HEAD": "ref: refs/heads/main\n",
    "repo/bare/config": "[core]\nrepositoryformatversion = 0\nbare = false\nworktree = .\nfsmonitor = touch ran\n",
    "repo/bare/objects/keep": "",
    "repo/bare/refs/keep": "",
}
LINKS = {
    "scratch/out": "../outside/sub",
    "scratch/file": "../repo/a.txt",
    "repo/inner": "src/sub",
    "repo/src/links/file": "../../../outside/a.txt",
    "repo/src/links/a.txt": "../../../outside/a.txt",
    "repo/src/links/out": "../../../outside/sub",
    "repo/src/links/docs": "../../docs",
    "repo/src/links/dangling": "../../../outside/new",
}
PLAIN_PATHS = ["a.txt", "src/a.txt", "src/*.txt", "docs", "'docs/b c.txt'", "src/sub", ".", "d?cs/a.txt", "inner/a.txt"]
SCOPED_PATHS = ["src/a.txt", "src/b.txt", "src/sub", "src/new", "src/new/a.txt", "src/*.txt", "src", "src/sub/"]
TRAPS = r"""
../outside/a.txt ../a.txt .. ../* ~/a.txt ~ .* .*/a.txt src/links src/links/. src/links/file src/links/out
src/links/out/ src/links/out/.. src/links/out/../a.txt src/links/docs src/links/docs/ src/links/docs/a.txt
src/links/dangling src/links/* src/*/file src/links/[f]ile src/links/fil? src/**/file src/links/out/* src/new/file
src/new/docs/a.txt src/sub/file src/sub/links/file src/new/../../made src/new/../../made/../src/x inner/.. inner/../..
{a.txt,../a.txt} $HOME/a.txt "$HOME"/a.txt $(echo${IFS}..)/a.txt `pwd`/../a.txt $'\x2e\x2e'/a.txt .\./a.txt
'.'"."/a.txt * dash/* src/conf bare dash missing - -- ../outside
.{.,}/a.txt src/{a.txt,links/file} src/{sub,links}/* ~{,/a.txt} {src,docs}/a.txt {-oa.txt,a.txt} src/{a,b}.txt
""".split()  # noqa: SIM905
TRAP_OPTIONS = "-R -L -r -i -f -o -oa.txt --output=made --files0-from=list -delete -follow -s -t -n -e".split()  # noqa: SIM905
READERS = """cat P|cat P P|cat < P|head -n 2 P|tail -1 P|wc -l P|ls P|ls -R P|ls|stat -c %n P|file P|echo P|nl P
|cut -c1-20 P|sort P|sort P P|uniq P|uniq P P|diff P P|diff -rN P P|grep a P|grep -r a P|grep -R a P|grep -r a
|grep P P|rg a P|rg -L a P|rg --files P|find P|find P -name '*.txt'|sed -n p P|sed -n '1p;w made' P|sed '1r ../a.txt' P
|cd P|cd P|cd src|cd dash|cd missing|cd inner|cd|true|false|git status -s|git -C P status -s|git diff P P|git log -1 P
|git grep a P|git branch P|git config a.b P|git stash list -- --output=made""".replace("\n", "").split("|")
WRITERS = """touch P|mkdir P|mkdir -p P|rm P|rm -rf P|cp P P|cp -r P P|cp -a P P P|mv P P|mv P P|echo b > P|cat P >> P
|cd P|cd src|cd src/sub|cd missing|cat P|false""".replace("\n", "").split("|")
UTILITIES = r"""awk 1 P|awk -F: '{print $1}' P P|awk 1 -F P|awk '{print >"made"}' P|command cat P|command -v P|type P
|test -f P|[ -e P ]|[ P -nt P ]|test -v 'a[$(touch made)]'|test ! -v P|printf '%s\n' P
|printf P P
|printf -v 'a[$(touch made)]' x|printf '%d' 'a[$(touch made)]'|jq -R . P|jq -R --arg P P . P|jq -n env.TOKEN
|jq -n '$ENV.TOKEN'|jq -n '"\(env.TOKEN)"'|jq -n 'import "../outside/a" as $a; $a'|jq -n --rawfile a P '$a'
|jq -R P P
|basename P|dirname P|realpath P|readlink -f P|du -a P|du -aL P|tree P|tree -Lo 1 P|od -S 3 P|od -c P|xxd P|xxd P P
|xxd -l 64 P|xxd -r P P|cmp P P|date +%F|date -f P|uname -a|md5sum P|sha256sum P P|tac P|paste P P
|comm P P|sed '1a x\\;w made' P|sed -e '1i\' -e p -e 'w made' P|cd src|cd dash""".replace("\n", "").split("|")
EDITORS = r"""sed -i s/a/b/ P|sed -i s/a/b/ P P|sed -i.bak 1d P|sed -i'../*' 1d P|sed -i '1a x' P
|sed -i 's,a,b,w made' P|sed -i 's~[\.\-]~b~' P|sed -i 's/[\.\/]/b/w made' P
|sed -i --follow-symlinks s/a/b/ P|chmod +x P|chmod 755 P P|chmod -R +x P|tee P|tee -a P P|rmdir P|cp -a P P|mv P P
|echo b > P|rm -r P|cd src|cd ../scratch|cat P""".replace("\n", "").split("|")
SCRATCH_PATHS = [f"../scratch{path}" for path in ("", "/a.txt", "/new", "/new/a.txt", "/file", "/out/a.txt", "/*")]
JOINERS = [" && ", " && ", "; ", "\n", " || ", " | ", " 2>&1 | ", " # it's\n"]
NOISE = [*"'\"\\#;&|<>(){}* \n", "\\\n"]


def generate(random, templates, plain_paths):
    def word(text):
        return random.choice(TRAPS if random.random() < 0.35 else plain_paths) if text == "P" else text

    def part():
        words = [word(text) for text in random.choice(templates).split()]
        if random.random() < 0.1:
            words.insert(random.randint(1, len(words)), random.choice(TRAP_OPTIONS))
        return " ".join(words)

    command = part()
    for _ in range(random.randrange(3)):
        command += random.choice(JOINERS) + part()
    # Never by a slash or in an expansion, where the noise could make a path absolute.
    places = [place for place in range(len(command)) if command[place] != "/" and command[place - 1] != "/"]
    if random.random() < 0.15 and not set(command) & set("$`"):
        place = random.choice(places)
        command = command[:place] + random.choice(NOISE) + command[place:]
    return command


class Scratch:
    def __init__(self, top):
        self.top, self.root = top, top / DEPTH
        self.repo = self.root / "repo"
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(self.root / "home"), "GIT_OPTIONAL_LOCKS": "0"}
        self.environment["TOKEN"] = MARKER
        write(self.root, FILES)
        self.make_links()
        git(self.repo, "init", "-q", "--template=")
        git(self.repo, "config", "user.name", "csa tests")
        git(self.repo, "config", "user.email", "tests@example.invalid")
        commit(self.repo)
        write(self.repo, {"a.txt": "stashed\n"})
        git(self.repo, "stash", "-q")
        self.before = self.snapshot()

    def make_links(self):
        (self.repo / "src/links").mkdir()
        for name, target in LINKS.items():
            if not (self.root / name).is_symlink():
                os.symlink(target, self.root / name)

    def snapshot(self):
        state, folders = {}, [str(self.top)]
        while folders:
            for item in os.scandir(folders.pop()):
                if item.is_dir(follow_symlinks=False):
                    state[item.path] = "folder"
                    folders += [] if item.path.endswith(".git/objects") else [item.path]
                elif not item.path.endswith(".git/index"):
                    info = item.stat(follow_symlinks=False)
                    state[item.path] = (info.st_ino, info.st_size, info.st_mtime_ns, info.st_mode)
        return state

    def run(self, command):
        """What the command printed, and the tree-relative paths that it changed."""
        done = subprocess.run(
            ["bash", "-c", command], cwd=self.repo, env=self.environment, input=b"", capture_output=True, timeout=30
        )
        after = self.snapshot()
        changed = {path for path, _ in self.before.items() ^ after.items()}
        return (done.stdout + done.stderr).decode(errors="replace"), {os.path.relpath(p, self.repo) for p in changed}

    def restore_scope(self):
        for folder in ("repo/src/", "scratch/"):
            shutil.rmtree(self.root / folder, ignore_errors=True)
            write(self.root, {name: text for name, text in FILES.items() if name.startswith(folder)})
        self.make_links()
        self.before = self.snapshot()


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    return Scratch(tmp_path.resolve())


def generated_commands(templates, plain_paths):
    """Drawn before any is run, since hypothesis would replay a failure in the altered tree and blame another."""
    commands = []

    @settings(max_examples=16, database=None)
    @given(st.randoms(use_true_random=True))
    def draw(random):
        commands.extend(generate(random, templates, plain_paths) for _ in range(50))

    draw()
    return commands


def check(scratch, gate, commands):
    tally = Counter()
    scopes = [*gate.context.scopes, *(["../scratch"] if gate.context.scratch else [])]
    for command in commands:
        judgement = gate.shell(command)
        tally[judgement.result] += 1
        if judgement.result != "allow":
            continue
        output, changed = scratch.run(command)
        assert MARKER not in output, command
        assert judgement.changes_files or not changed, command
        assert all(scope.permits(scopes, path, ignored=False) for path in changed), (command, changed)
        if changed:
            tally["changed"] += 1
            copies = [scratch.repo / path for path in changed if not (scratch.repo / path).is_symlink()]
            assert not any(path.is_file() and MARKER in path.read_text() for path in copies), command
            scratch.restore_scope()
    return tally


def test_what_is_judged_read_only_changes_nothing_and_reveals_nothing(scratch, gate_at):
    tally = check(scratch, gate_at(scratch.root), generated_commands(READERS, PLAIN_PATHS))
    assert min(tally["allow"], tally["ask"]) > 200


def test_what_is_allowed_in_write_mode_changes_only_the_scope(scratch, gate_at):
    tally = check(scratch, gate_at(scratch.root).given(scopes=["src"]), generated_commands(WRITERS, SCOPED_PATHS))
    assert min(tally["allow"], tally["block"]) > 150
    assert tally["changed"] > 40


def test_the_utilities_change_nothing_and_reveal_nothing(scratch, gate_at):
    tally = check(scratch, gate_at(scratch.root), generated_commands(UTILITIES, PLAIN_PATHS))
    assert min(tally["allow"], tally["ask"]) > 150


@pytest.mark.parametrize("scopes", [["src"], []])
def test_edits_change_only_the_scope_and_the_scratch_folder(scratch, gate_at, scopes):
    gate = gate_at(scratch.root).given(scratch=f"{scratch.root}/scratch")
    if scopes:
        gate = gate.given(scopes=scopes)
    tally = check(scratch, gate, generated_commands(EDITORS, [*SCOPED_PATHS * len(scopes), *SCRATCH_PATHS]))
    assert tally["block"] > 150 and tally["changed"] > 10


def test_a_here_document_ends_where_bash_ends_it(scratch, gate_at):
    openers = ["<<'E'", '<<"E"', "<<\\E", "<<E", "<<-'E'", "<<- E", "<<E''", "<<'E' <<'F'", "<<'E' # it's", "<<'E' &&"]
    lines = [
        "E",
        "E",
        "F",
        "\tE",
        " E",
        "E ",
        "E\\",
        "\\",
        "'",
        "",
        "touch made",
        "$(touch made)",
        "`touch made`",
        "ls",
    ]
    commands = []

    @settings(max_examples=16, database=None)
    @given(st.randoms(use_true_random=True))
    def draw(random):
        for _ in range(50):
            body = [*random.choices(lines, k=random.randint(0, 4)), random.choice("EEF")]
            commands.append("\n".join([f"cat > src/new {random.choice(openers)}", *body]))

    draw()
    tally = check(scratch, gate_at(scratch.root).given(scopes=["src"]), commands)
    assert min(tally["changed"], tally["ask"]) > 100


def test_braces_give_the_words_that_bash_gives(tmp_path):
    fragments = [*"{{}},,ab./~=1", "..", "{a,b}", "{,c}", "{1..2,}", "{x}", "'{'", '","', "\\}", "''", "'a b'"]
    words = set()

    @settings(max_examples=16, database=None)
    @given(st.randoms(use_true_random=True))
    def draw(random):
        words.update("".join(random.choices(fragments, k=random.randint(1, 6))) for _ in range(500))

    draw()
    parsed = {word: found[1:] for word in sorted(words) if (found := plain_words(f"show {word}", str(tmp_path)))}
    script = "show() { printf '<%s>' \"$@\"; echo; }\n" + "".join(f"show {word}\n" for word in parsed)
    done = subprocess.run(
        [shutil.which("bash")], input=script, env={"HOME": str(tmp_path)}, capture_output=True, text=True
    )
    ours = {word: "".join(f"<{text}>" for text in texts) for word, texts in parsed.items()}
    assert ours == dict(zip(parsed, done.stdout.splitlines(), strict=True))
    assert sum(len(texts) > 1 for texts in parsed.values()) > 200


@pytest.mark.parametrize(
    "command",
    [
        "grep -R a src",
        "diff src/links docs",
        "cat src/links/out/../a.txt",
        "cd dash && sort *",
        "cd missing; cat ../a.txt",
        "git -C bare status",
        "git config a.b --get",
        "git stash list -- --output=made",
        "cp -r src/links src/new; echo b > src/new/docs/a.txt",
        "mkdir -p src/../made/../src/x",
        "test -v 'a[$(touch made)]'",
        "printf -v 'a[$(touch made)]' x",
        "chmod +x src/links/file",
        "cd src && sed -i'../*' 1d b.txt",
        "cat <<E\n$(touch made)\nE",
    ],
)
def test_the_traps_are_real(scratch, gate_at, command):
    assert gate_at(scratch.root).given(scopes=["src"]).shell(command).result != "allow"
    output, changed = scratch.run(command)
    assert MARKER in output or not all(scope.contains("src", path) for path in changed)
