"""Bad input gets a clear error, and leaves nothing behind."""

import json
import os
import shutil

import pytest

from csa.cli import main
from tests.support.repos import git, write
from tests.support.tools import npm_bin
from tests.support.world import PROSE, WRITE_SRC

START = ("start", "--task", "t", "-m", "result()")


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (("start", "--task", "Bad_Id", "-m", "x"), "bad_task_id"),
        (("start", "--task", "t\n", "-m", "x"), "bad_task_id"),
        (("start", "--task", "t", "-m", " "), "bad_prompt"),
        (("start", "--task", "t", "--prompt", "missing.md"), "bad_prompt"),
        (("start", "--task", "t", "--prompt", "/dev/zero"), "bad_prompt"),
        ((*START, "--mode", "write"), "bad_scope"),
        ((*START, "--scope", "src"), "bad_scope"),
        *(((*START, *WRITE_SRC, "--scope", scope), "bad_scope") for scope in ("..", ".git/hooks", "src/*.py", "")),
        ((*START, "--schema", "README.md"), "bad_schema"),
        ((*START, "--policy", "README.md"), "bad_config"),
        ((*START, "--include-dirty"), "bad_option"),
        ((*START, "--allow-network"), "bad_option"),
        ((*START, "--allow-bash", " "), "bad_option"),
        ((*START, "--cwd", "/"), "not_a_repository"),
        ((*START, "--cwd", "nowhere"), "bad_cwd"),
        ((*START, "--cwd", "C:\\Users\\dev"), "windows_fs"),
        (("result",), "no_such_task"),
        (("cancel", "--task", "../../x"), "no_such_task"),
    ],
)
def test_a_refusal_leaves_nothing(stub, arguments, code):
    assert stub.refusal(*arguments)["code"] == code
    assert not (stub.repo / ".agent-runs").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        (),
        ("begin",),
        ("start", "--task", "t"),
        (*START, "--mod", "sonnet"),
        (*START, "--prompt", "file"),
        *((*START, "--budget-usd", cap) for cap in ("0", "-1", "nan", "inf")),
        (*START, "--max-turns", "1.5"),
        ("status", "--wait", "soon"),
    ],
)
def test_usage_errors_exit_2(stub, arguments):
    assert "usage: csa" in stub.text(*arguments, code=2)


def test_a_scope_inside_a_submodule_is_refused(stub):
    git(stub.repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", "./", "vendor")
    assert "submodule" in stub.refusal(*START, "--mode", "write", "--scope", "vendor/src")["error"]


def test_windows_paths_reach_the_same_repository(stub):
    stub.env["WSL_DISTRO_NAME"] = "Ubuntu"
    write(stub.folder, {"my prompt.md": "result('from the file')\r\n".encode("utf-16")})
    share = "\\\\wsl.localhost\\Ubuntu" + str(stub.folder).replace("/", "\\")
    run = stub.csa(
        "start", "--task", "t", "--cwd", f"{share}\\repo", "--prompt", f"{share}\\my prompt.md", *PROSE, cwd="/"
    )
    assert (run["result"], run["workdir"]) == ("from the file", str(stub.repo))


def test_inherited_git_variables_do_not_redirect_the_check(stub):
    stub.env.update(GIT_DIR="/nowhere", GIT_INDEX_FILE="/nowhere/index", GIT_WORK_TREE="/")
    assert stub.start(*WRITE_SRC, prompt="sh('git mv README.md src/'); result()")["out_of_scope"] == ["README.md"]


def test_claude_is_found_under_nvm_past_a_windows_shim(world):
    nvm = world.home / ".nvm/versions/node/v22.1.0/bin"
    write(world.folder, {"shims/claude": '#!/bin/sh\nbasedir=`cygpath -w "$0"`\n'})
    write(nvm, {"node": "#!/bin/sh\n", "../../v9.0.0/bin/claude": "#!/bin/sh\nexit 9\n"})
    for program in (world.folder / "shims/claude", nvm / "node", nvm / "../../v9.0.0/bin/claude"):
        program.chmod(0o755)
    (nvm / "claude").symlink_to(npm_bin("claude") / "claude")
    for tool in ("git", "bash", "cat"):
        (world.folder / "shims" / tool).symlink_to(shutil.which(tool))
    world.env["PATH"] = str(world.folder / "shims")
    run = world.start(*PROSE, "--verify", "command -v node")
    assert (run["status"], run["verify"]["output"].strip()) == ("complete", str(nvm / "node"))


def test_a_bug_is_one_json_error(monkeypatch, capfd):
    monkeypatch.setattr(os.path, "realpath", lambda path: 1 / 0)
    code = main.main(["status"])
    monkeypatch.undo()
    printed = capfd.readouterr()
    assert (code, json.loads(printed.out)["code"], printed.err) == (1, "internal", "")


def test_other_platforms_are_pointed_to_wsl(monkeypatch, capfd):
    monkeypatch.setattr("sys.platform", "win32")
    assert main.main(["status"]) == 1 and "wsl.exe" in capfd.readouterr().out
