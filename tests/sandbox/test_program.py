"""The confining program: ordinary work runs through it, and it runs nothing when it cannot confine."""

import json
import os
import shutil
from pathlib import Path

import pytest

from csa.sandbox.spec import LAUNCHER_SOCKET, NOT_CONFINED
from tests.support.repos import git, write
from tests.support.tools import unavailable

PROJECT = {
    "pytest.ini": "[pytest]\nfilterwarnings = error\n",
    "test_app.py": "def test_temporary_files(tmp_path):\n    (tmp_path / 'a').write_text('a')\n",
    "package.json": json.dumps({"scripts": {"test": "echo npm-passed"}}),
}


@pytest.mark.parametrize("in_worktree", [False, True])
def test_git_reports_changes(world, in_worktree):
    if in_worktree:
        world.use_worktree()
    world.sandbox("src")
    output = world.succeeds("echo 'VALUE = 2' > src/app.py && git status --porcelain && git diff")
    assert output.startswith(" M src/app.py\ndiff --git")
    assert output.endswith("+VALUE = 2\n")


def test_pytest_and_npm_pass(world):
    if not (npm := shutil.which("npm")):
        unavailable("npm is not installed")
    if world.folder.is_relative_to("/tmp"):
        world.use_worktree()
    write(world.tree, PROJECT)
    shutil.copytree(Path(pytest.__file__).parent.parent, world.outside / "site", ignore=_all_but_pytest)
    world.sandbox("src")
    env = {"PYTHONPATH": str(world.outside / "site"), "PATH": f"{os.path.dirname(npm)}:{world.environment['PATH']}"}
    output = world.succeeds(f"{world.python} -S -m pytest -q && npm test", env=env)
    assert "1 passed in" in output
    assert output.endswith("\nnpm-passed\n")


def _all_but_pytest(folder, names):
    """The suite's own packages may be somewhere that an ordinary user cannot read."""
    wanted = "pytest _pytest pluggy iniconfig packaging pygments py.py exceptiongroup tomli typing_extensions.py"
    return set(names) - set(wanted.split()) if "_pytest" in names else ()


def test_input_output_signals_and_exit_code_are_the_shells(own_world):
    own_world.sandbox()
    command = own_world.start(
        "cat; pwd; yes | head -1; echo ${LC_CTYPE-none}; exit 3", cwd=own_world.tree / "src", env={"LANG": "C"}
    )
    assert command.communicate("in\n", timeout=30)[0] == f"in\n{own_world.tree}/src\ny\nnone\n"
    assert command.returncode == 3


def test_output_that_goes_to_a_closed_file_can_be_reopened(own_world):
    own_world.sandbox()
    log = own_world.root / ".agent-runs/claude/t/verify.log"
    with log.open("w") as file:
        assert own_world.run("echo said > /dev/stderr", stdout=file).code == 0
    assert log.read_text() == "said\n"


def test_the_program_depends_on_nothing_that_a_command_can_edit(own_world):
    shutil.copytree(own_world.package / "csa", own_world.tree / "csa")
    own_world.sandbox(".", env={"PYTHONPATH": str(own_world.tree)})
    own_world.succeeds("for f in ctypes.py sitecustomize.py csa/sandbox/*.py; do echo 'exit(9)' > $f; done")
    assert own_world.succeeds("echo fine", env={"PYTHONPATH": "."}) == "fine\n"
    git(own_world.tree, "clean", "-fdxq")
    assert own_world.succeeds("echo fine") == "fine\n"
    own_world.all_fail(f"echo >> {own_world.program}", f"mv {own_world.temp.parent} moved")


def test_the_program_imports_nothing_slow(own_world):
    own_world.sandbox("src")
    program = Path(own_world.program)
    program.write_text(program.read_text().replace(" -I ", " -X importtime -I "))
    imported = {line.rpartition("|")[2].strip() for line in own_world.succeeds("true").splitlines()}
    assert "_ctypes" in imported
    assert not imported & {"collections", "ctypes", "enum", "re", "struct", "typing", "csa"}


def test_a_command_does_not_run_without_its_launcher(own_world):
    own_world.sandbox("src")
    os.unlink(own_world.temp.parent / LAUNCHER_SOCKET)
    done = own_world.run("touch src/ran")
    assert done.code == NOT_CONFINED
    assert done.output.startswith("csa sandbox: the command did not run: cannot reach the launcher")
    assert not (own_world.tree / "src/ran").exists()


def test_a_command_does_not_run_when_the_kernel_refuses_a_step(own_world):
    own_world.sandbox("src")
    # From a user namespace of its own, it has no right to join the sandbox's.
    process = own_world.spawn(["unshare", "-Ur", own_world.program, "touch src/ran"])
    assert "cannot join the sandbox" in process.communicate(timeout=30)[0]
    assert process.returncode == NOT_CONFINED
    assert not (own_world.tree / "src/ran").exists()


def test_leaving_the_sandbox_removes_its_folders(world):
    world.sandbox()
    world.succeeds(f"mkdir -p $TMPDIR/a/b && ln -s {world.outside} $TMPDIR/a/link && chmod 0 $TMPDIR/a/b $TMPDIR/a")
    world.launcher.communicate(timeout=30)
    assert not world.temp.parent.exists()
    assert (world.outside / "file").exists()
