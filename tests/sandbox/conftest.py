"""A repository, a home folder and a sandbox around them, owned by the user who runs the suite or by an ordinary one."""

import compileall
import json
import os
import select
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

import csa
from csa.sandbox.probe import missing_guarantees
from csa.system.files import remove_tree
from csa.types.task import Confinement
from tests.support.repos import git, make_repo, write
from tests.support.tools import unavailable

NOBODY = 65534
FILES = {
    ".gitignore": ".env\n.agent-runs/\nbuild/\n",
    ".env.example": "KEY=\n",
    "README.md": "readme\n",
    "src/app.py": "VALUE = 1\n",
    "docs/guide.md": "guide\n",
}
HOME_FILES = {
    ".claude/settings.json": "{}\n",
    ".claude/.credentials.json": "made-up-login\n",
    ".claude.json": "{}\n",
    ".ssh/id_test": "made-up-key\n",
    ".npmrc": "; made-up-token\n",
    "notes.txt": "notes\n",
}
HIDDEN = (".ssh", ".npmrc", ".aws", ".netrc", ".cargo/credentials.toml", ".cache/huggingface/token")
# Plays the launcher: holds a sandbox open until its stdin closes.
LAUNCHER = """
import json, select, sys
from csa.sandbox import landlock
from csa.sandbox.lifecycle import Sandbox
from csa.sandbox.plan import Terms, find_protected
from csa.sandbox.step import SandboxStep
nonce, arguments, abi = json.loads(sys.argv[1])
if abi:
    landlock.abi_version = lambda: abi
class Loop(dict):
    helpers, watch, forget = set(), dict.__setitem__, lambda self, descriptor: self.pop(descriptor, None)
terms, loop = Terms(**arguments), Loop()
terms.protected = find_protected(terms)
with Sandbox(nonce) as box, SandboxStep(box, terms, loop) as step:
    print(json.dumps([box.confined.program, box.confined.temp, step.plan.confinement.to_json()]), flush=True)
    while ready := min(select.select([0, *loop], [], [])[0]):
        loop[ready]()
"""


@pytest.fixture(scope="session")
def supported():
    if gaps := missing_guarantees(allow_network=False):
        unavailable(f"no sandbox here: {gaps[0].guarantee}")


@pytest.fixture(scope="session")
def template(supported):
    """What each test copies, and a copy of csa that any user can read."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        folder = Path(name)
        folder.chmod(0o755)
        shutil.copytree(Path(csa.__file__).parent, folder / "package/csa")
        compileall.compile_dir(folder / "package", quiet=2)
        write(folder / "world/home", {**HOME_FILES, ".gitconfig": "[user]\nname = t\nemail = t@example.invalid\n"})
        with pytest.MonkeyPatch.context() as patch:
            for variable in [variable for variable in os.environ if variable.startswith(("GIT_", "XDG_"))]:
                patch.delenv(variable)
            patch.setenv("HOME", str(folder / "world/home"))
            root = make_repo(folder / "world/repo", FILES)
        shutil.rmtree(root / ".git/hooks")
        write(root, {".git/hooks/post-merge": ""})
        write(root, {".env": "KEY=1\n", ".agent-runs/.gitignore": "*\n", ".agent-runs/claude/t/run.json": "{}\n"})
        write(folder / "world", {"outside/file": "outside\n"})
        yield folder


class World:
    def __init__(self, folder, package, uid, stack):
        self.folder, self.root, self.home, self.outside = (folder / name for name in ("", "repo", "home", "outside"))
        self.tree = self.root
        self.python = "/usr/bin/python3" if uid else sys.executable
        # In a checkout under /tmp, a command sees the interpreter only if it is on PATH.
        path = f"/usr/local/bin:/usr/bin:/bin:{os.path.dirname(self.python)}"
        self.environment = {"HOME": str(self.home), "PATH": path, "LANG": "C.UTF-8"}
        self.package = package
        # Takes each process into the test's own namespaces, if it has any.
        self.prefix = []
        self._uid, self._stack = uid, stack

    def use_worktree(self):
        self.tree = self.root / ".agent-runs/wt/t"
        git(self.root, "worktree", "add", "-q", self.tree)

    def spawn(self, argv, env=(), **options):
        user = {"user": self._uid, "group": self._uid, "extra_groups": []} if self._uid else {}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        options = {"cwd": self.tree, "text": True, **pipes, **user, **options}
        if self.prefix:
            argv = [*self.prefix, "env", "-C", options["cwd"], *argv]
        return self._stack.enter_context(subprocess.Popen(argv, env={**self.environment, **dict(env)}, **options))

    def sandbox(self, *scopes, abi=None, env=(), **terms):
        if self._uid:
            subprocess.run(["chown", "-hR", f"{self._uid}:{self._uid}", self.folder], check=True)
        self.nonce = os.urandom(8).hex()
        arguments = {
            "root": self.root,
            "tree": self.tree,
            "home": self.home,
            "scopes": scopes,
            "hidden": [self.home / name for name in HIDDEN],
            **terms,
        }
        argv = [self.python, "-S", "-c", LAUNCHER, json.dumps([self.nonce, arguments, abi], default=str)]
        self._launch = argv, {"PYTHONPATH": str(self.package), **dict(env)}
        self._open_sandbox()

    def _open_sandbox(self):
        self.launcher = self.spawn(*self._launch, cwd="/", stderr=None)
        self.program, temp, confinement = json.loads(self.next_line(self.launcher))
        self.temp, self.confinement = Path(temp), Confinement.from_json(confinement)

    def start(self, command, **options):
        if self.launcher.returncode is not None:
            self._open_sandbox()
        return self.spawn([self.program, command], **options)

    def run(self, command, **options):
        process = self.start(command, **options)
        output, _ = process.communicate(timeout=60)
        return SimpleNamespace(code=process.returncode, output=output)

    def succeeds(self, command, **options):
        done = self.run(command, **options)
        assert done.code == 0, done.output
        return done.output

    def all_fail(self, *commands, control=("bash", "-c")):
        """Each command fails in the sandbox, and succeeds without it: a mistake in a command is no refusal.

        They share one sandbox, since a start costs more than they do. `control` is what runs one unconfined.
        """
        script = "".join(f"({command}) >/dev/null 2>&1 && echo {index}\n" for index, command in enumerate(commands))
        assert [commands[int(index)] for index in self.succeeds(script + "true").split()] == []
        with tempfile.TemporaryDirectory(dir="/var/tmp") as saved:
            folders = [self.folder, self.temp.parent]
            subprocess.run(["cp", "-a", *folders, saved], check=True)
            for command in commands:
                process = self.spawn([*control, command])
                output, _ = process.communicate(timeout=60)
                for folder in folders:
                    remove_tree(str(folder))
                    subprocess.run(["cp", "-a", f"{saved}/{folder.name}", folder], check=True)
                assert process.returncode == 0, f"`{command}` fails without the sandbox too: {output}"
        # Its mounts were on the folders that have just been put back.
        self.launcher.communicate(timeout=60)

    @staticmethod
    def next_line(process):
        assert select.select([process.stdout], [], [], 30)[0], "the process said nothing"
        return process.stdout.readline()


def _world(template, place, uid):
    with tempfile.TemporaryDirectory(dir=place) as name, ExitStack() as stack:
        shutil.copytree(template / "world", name, dirs_exist_ok=True)
        yield World(Path(name).resolve(), template / "package", uid, stack)


@pytest.fixture
def own_world(template):
    yield from _world(template, "/var/tmp", None)


@pytest.fixture(params=["own-user-under-tmp", "ordinary-user"])
def world(request, template):
    """Under /tmp the repository has to show through the private /tmp, so both places are tried."""
    if request.param == "ordinary-user":
        yield from _world(template, "/var/tmp", NOBODY if os.geteuid() == 0 else None)
    else:
        yield from _world(template, "/tmp", None)
