"""What a caller passes down, and output of any size, give a plain shell's result or a plain refusal."""

import errno
import json
import os
import signal
import sys

import pytest

from csa.cli import main
from csa.cli.github_text import _fenced
from csa.system.files import rename
from tests.support.repos import write
from tests.support.world import WRITE_SRC

IN_WORKTREE = (*WRITE_SRC, "--worktree")
APPEND = "sh('echo task >> src/app.py'); result()"


def after(setup):
    return ["sh", "-c", f'{setup}; exec "$@"', "sh"]


@pytest.mark.parametrize("setup", ["exec <&- >&- 2>&-", "exec 2>/dev/full", "ulimit -Sn 12", "umask 777"])
def test_a_task_goes_through_as_from_a_plain_shell(stub, setup):
    for verb in (("start", "-m", APPEND, *IN_WORKTREE, "--check"), ("diff",), ("apply",), ("clean",)):
        stub.text(*verb, "--task", "t", prefix=after(setup))
    assert (stub.repo / "src/app.py").read_text().endswith("task\n") and stub.csa("list")["tasks"] == []


def test_a_conflict_is_seen_by_a_caller_that_ignores_its_children(stub):
    stub.start(*IN_WORKTREE, prompt=APPEND)
    write(stub.repo, {"src/app.py": "mine\n"})
    ignoring = {"preexec_fn": lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN)}
    assert stub.refusal("apply", "--task", "t", **ignoring)["code"] == "apply_conflict"


@pytest.mark.parametrize("setup", ["ulimit -n 12", "ulimit -f 0"])
def test_a_low_limit_is_a_refusal(stub, setup):
    stub.start(*IN_WORKTREE, prompt=APPEND)
    assert stub.refusal("apply", "--task", "t", prefix=after(setup))["code"] == "resource_limit"
    assert stub.csa("apply", "--task", "t")["applied"] == ["src/app.py"]


def test_a_full_stdout_is_said_on_stderr(stub):
    caller = stub.spawn("status", prefix=after("exec >/dev/full"))
    assert caller.communicate()[1].startswith(b"csa: cannot write its output") and caller.returncode == 1


def test_a_runs_folder_of_another_user_names_the_fix(stub, monkeypatch, capfd):
    (stub.repo / ".agent-runs").mkdir()
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert main.main(["result", "--task", "t", "--cwd", str(stub.repo)]) == 1
    assert "chown" in json.loads(capfd.readouterr().out)["hint"]


def test_a_rename_is_tried_again(tmp_path, monkeypatch):
    failures = [PermissionError(errno.EACCES, "in use")] * 2

    def replace(source, target):
        if failures:
            raise failures.pop()
        os.rename(source, target)

    monkeypatch.setattr(os, "replace", replace)
    (tmp_path / "a").touch()
    rename(str(tmp_path / "a"), str(tmp_path / "b"))
    assert os.listdir(tmp_path) == ["b"]


def test_a_worker_s_file_name_stays_text(stub):
    stub.start(
        *IN_WORKTREE, prompt="os.mkdir('build'); open('build/\\x1b[2J', 'w'); open('src/\\x1b[2J', 'w'); result()"
    )
    for verb in ("clean", "result", "apply"):
        printed = stub.text(verb, "--task", "t")
        assert "\x1b" not in printed and "\\x1b[2J" in printed


def test_a_workflow_command_after_many_blank_lines_is_defused():
    assert _fenced("\n" * 400_000 + " ::stop").endswith(" :\u200b:stop\n```")


def test_a_cut_diff_needs_little_memory(stub):
    program = "[open(f'src/{n}', 'w').write(f'{n:099}\\n' * 10_000) for n in range(60)]; result()"
    stub.start(*IN_WORKTREE, prompt=program)
    measure = "import os, resource as r, sys; os.spawnv(0, sys.argv[1], sys.argv[1:]); print(r.getrusage(-1).ru_maxrss)"
    *lines, kilobytes = stub.text("diff", "--max-bytes", 2000, prefix=[sys.executable, "-c", measure]).splitlines()
    assert "truncated" in lines[-1] and int(kilobytes) < 50_000
    assert (stub.runs / "t/a1/diff.patch").stat().st_size > 60_000_000
