"""A scratch tree with links, a folder outside it, and a short way to ask for a judgement."""

import os

import pytest

from csa.launcher.real_disk import RealDisk
from csa.permissions.policy import Context, judge
from csa.permissions.rules import parse_rules
from csa.providers.installation import all_agents
from csa.types.options import Mode
from csa.types.permission import FileChange, Kind, PermissionRequest, PolicyResult
from tests.support.repos import write

FILES = {
    "repo/.git/HEAD": "ref: refs/heads/main\n",
    "repo/.env": "KEY=1\n",
    "repo/README.md": "readme\n",
    "repo/app/[id]/x.tsx": "page\n",
    "repo/docs/a.md": "a\n",
    "repo/secrets/key.pem": "key\n",
    "repo/src/a.py": "a\n",
    "repo/src/b.py": "b\n",
    "repo/src/pkg/c.py": "c\n",
    "repo/src/conf/.mcp.json": "{}\n",
    "repo/src/vendored/.git/HEAD": "ref: refs/heads/main\n",
    "repo/src/linked/keep": "",
    "repo/odd/keep": "",
    "repo/dash/--pre=sh": "",
    "repo/bare/HEAD": "ref: refs/heads/main\n",
    "repo/bare/objects/keep": "",
    "outside/note.txt": "note\n",
    "outside/deep/more.txt": "more\n",
    "browser/page.yml": "page\n",
    "home/.ssh/id_ed25519": "placeholder\n",
    "home/.claude/.credentials.json": "placeholder\n",
    "home/notes.txt": "notes\n",
}
LINKS = {
    "repo/src/linked/out": "../../../outside/deep",
    "repo/src/linked/note": "../../../outside/note.txt",
    "repo/src/linked/docs": "../../docs",
    "repo/src/linked/dangling": "../../../outside/new.txt",
    "repo/odd/key": "../../home/.ssh/id_ed25519",
    "repo/odd/loop": "loop",
    "repo/odd/cwd": "/proc/self/cwd",
    "repo/odd/pkg": "../src/pkg",
}


class Gate:
    """A review run by default. `given` makes the same gate with another context."""

    def __init__(self, root, context):
        self.root = root
        self.context = context
        self.disk = RealDisk(lambda path: not path.endswith(".example"))

    def given(self, rules=(), **changes):
        if "scopes" in changes:
            changes.setdefault("mode", Mode.WRITE)
        pairs = (zip(("result", "kind", "match", "coverable"), rule, strict=False) for rule in rules)
        parsed = parse_rules([{key: value for key, value in rule if value is not None} for rule in pairs], "p")
        return Gate(self.root, self.context._replace(rules=[*self.context.rules, *parsed], **changes))

    def ask(self, kind, **fields):
        return judge(PermissionRequest(id="1", kind=kind, title="", **fields), self.context, self.disk)

    def shell(self, command, **fields):
        return self.ask(Kind.SHELL, tool="Bash", command=command, **fields)

    def read(self, *paths, **fields):
        return self.ask(Kind.FILE_READ, tool="Read", paths=list(paths), **fields)

    def edit(self, *paths, action="write"):
        return self.ask(Kind.FILE_EDIT, tool="Edit", changes=[FileChange(path, action) for path in paths])


@pytest.fixture(scope="session")
def gate_at():
    def make(root):
        tools = {"StructuredOutput": PolicyResult.ALLOW, "CronCreate": PolicyResult.BLOCK}
        tree = f"{root}/repo"
        home = f"{root}/home"
        context = Context(
            tree, tree, home, Mode.REVIEW, [], [], [], [f"{root}/browser"], tools, all_agents(home).logins
        )
        return Gate(root, context)

    return make


@pytest.fixture(scope="session")
def gate(tmp_path_factory, gate_at):
    """Judging changes nothing, so one tree serves every test."""
    root = tmp_path_factory.mktemp("gate").resolve()
    write(root, FILES)
    for name, target in LINKS.items():
        os.symlink(target, root / name)
    return gate_at(root)


@pytest.fixture(scope="session")
def writer(gate):
    return gate.given(scopes=["src"])


@pytest.fixture(scope="session")
def home():
    """No test here reads the environment, and a new folder for each of them would take longer than they do."""
