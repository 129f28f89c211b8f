"""A repository, a home and a scripted model, with csa run as a user runs it."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from csa.scripted_model.agent import load_agent
from csa.scripted_model.environment import scripted_environment
from csa.system.process import parent_and_start
from tests.support.repos import make_repo, write
from tests.support.tools import PROJECT, npm_bin, system_folders

DEADLINE_SECONDS = 90
FILES = {
    "README.md": "# shop\n",
    "src/app.py": "def total(prices):\n    return sum(prices)\n",
    "docs/guide.md": "Add prices.\n",
    ".gitignore": "build/\n.env\n",
}
CSA = [sys.executable, "-S", str(PROJECT / "skill/scripts/csa.py")]
WRITE_SRC = ("--mode", "write", "--scope", "src")
PROSE = ("--schema", "none")


def wait_for(condition, what="the condition"):
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def is_running(pid):
    return parent_and_start(int(pid)) is not None


class Hold:
    """A model reply that comes only when the test releases it."""

    def __init__(self, reply):
        self.reached, self.released, self.reply = threading.Event(), threading.Event(), reply

    def __call__(self, request):
        self.reached.set()
        self.released.wait(DEADLINE_SECONDS)
        return self.reply

    def wait(self):
        assert self.reached.wait(DEADLINE_SECONDS), "the worker never asked the model"

    def release(self):
        self.released.set()


class World:
    def __init__(self, folder, home, model, provider="claude", program_folders=None):
        self.folder, self.home, self.model, self.provider = folder, home, model, provider
        self.repo = make_repo(folder / "repo", FILES)
        folders = [str(npm_bin(provider))] if program_folders is None else list(map(str, program_folders))
        self.env = scripted_environment(str(home), model.url, [*folders, *system_folders()], provider)
        self.runs = self.repo / ".agent-runs" / provider
        self._children = []

    def use_stub(self):
        """Swaps in a worker that runs its prompt as Python, for faults that the real one will not produce."""
        self.use_program(f"#!{sys.executable} -IS\n" + (Path(__file__).parent / "stub_claude.py").read_text())
        return self

    def use_program(self, script):
        """Makes a script the provider's program."""
        program = self.folder / f"stub-{self.provider}"
        program.write_text(script)
        program.chmod(0o755)
        self.env[f"CSA_{self.provider.upper()}"] = str(program)

    def spawn(self, *args, prefix=(), **options):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {"cwd": self.repo, "env": self.env, **streams, **options}
        self._children.append(subprocess.Popen([*map(str, prefix), *CSA, *map(str, args)], **options))
        return self._children[-1]

    def text(self, *args, code=0, stdin=None, **options):
        process = self.spawn(*args, stdin=subprocess.PIPE, **options)
        stdout, stderr = process.communicate(stdin, timeout=DEADLINE_SECONDS)
        assert process.returncode == code, (stdout + stderr).decode(errors="replace")
        assert code == 2 or not stderr, stderr.decode(errors="replace")
        return (stderr if code == 2 else stdout).decode(errors="surrogateescape")

    def csa(self, *args, **options):
        output = self.text(*args, "--json", **options)
        assert output.isascii()
        return json.loads(output)

    def refusal(self, *args, **options):
        refusal = self.csa(*args, code=1, **options)
        assert set(refusal) == {"error", "code", "hint"} and refusal["code"] != "internal", refusal
        return refusal

    def start(self, *args, task="t", prompt="Do the task.", **options):
        return self.csa("start", "--task", task, "-m", prompt, *args, **options)

    def delegate(self, *args, task="t", prompt="Do the task.", **options):
        return self.csa("delegate", "--task", task, "-m", prompt, *args, **options)

    def add_provider(self, provider):
        """Makes a second agent CLI available, such as a reviewer, with the same scripted model."""
        folders = [*self.env["PATH"].split(os.pathsep), str(npm_bin(provider))]
        self.env.update(scripted_environment(str(self.home), self.model.url, folders, provider))
        return load_agent(provider)

    def configure(self, **config):
        write(self.home, {".config/csa/config.json": json.dumps(config)})

    def resume(self, *args, task="t", prompt="Go on.", **options):
        return self.csa("resume", "--task", task, "-m", prompt, *args, **options)

    def status(self, task="t"):
        return self.csa("status", "--task", task)["tasks"][0]

    def finished(self, task="t"):
        wait_for(lambda: not self.csa("status", "--task", task, "--wait", 5)["active"], f"{task} to end")
        return self.csa("result", "--task", task)

    def pending(self, task="t", count=1):
        def waiting():
            status = self.csa("status", "--task", task)
            assert status["active"], status
            return len(status["pending"]) >= count and status["pending"]

        return wait_for(waiting, "a pending request")

    def record(self, task="t"):
        return json.loads((self.runs / task / "run.json").read_text())

    def decisions(self, task="t"):
        return self.csa("permissions", "--task", task)["resolved"]

    def heard(self):
        """All that the model was sent in its latest turn."""
        return json.dumps(self.model.requests[-1], ensure_ascii=False)

    def close(self):
        for child in self._children:
            if child.poll() is None:
                child.kill()
            child.communicate()
        for inbox in (self.repo / ".agent-runs").glob("*/*/inbox"):
            if os.path.exists(inbox):
                self.spawn("cancel", "--task", inbox.parent.name).communicate(timeout=DEADLINE_SECONDS)


def ending(record):
    return record["status"], record["reason"]


def workers_of(world):
    """The ids of this world's stub workers that are alive, whatever the records say."""
    pids = []
    for command in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if world.env["CSA_CLAUDE"].encode() in command.read_bytes().split(b"\0"):
                pids.append(int(command.parent.name))
    return pids
