"""What a task's own tree borrows, `--setup`, and `worktree_root`."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from csa.scripted_model.script import bash, outcome, read_file, review
from tests.support.projects import fingerprint
from tests.support.repos import commit, git, make_repo, write
from tests.support.users import NO_NAMESPACES, USERS
from tests.support.world import WRITE_SRC, ending, wait_for

IN_WORKTREE = (*WRITE_SRC, "--worktree")
IGNORED = "build/\n.env\nnode_modules/\n.venv/\n/vendor/\n/deps/\n"


def tree(world, task="t"):
    return world.repo / ".agent-runs/wt" / task


def install_venv(world, **programs):
    """A stand-in for a virtual environment, with an editable install of the project and these shell scripts."""
    commit(world.repo, {".gitignore": IGNORED})
    site = "lib/python3.11/site-packages"
    write(world.repo / ".venv", {"pyvenv.cfg": "", f"{site}/shop.pth": f"{world.repo}/src\n"})
    for name, script in programs.items():
        write(world.repo / ".venv/bin", {name: f"#!/bin/sh\n{script}\n"})
        (world.repo / ".venv/bin" / name).chmod(0o755)


@USERS
def test_dependencies_appear_uncopied_and_never_change(stub, user):
    commit(stub.repo, {".gitignore": IGNORED, "docs/vendor/kept": "tracked\n"})
    folders = ["deps", "node_modules", "src/node_modules", "tools/env", "vendor"]
    write(stub.repo, {f"{name}/file": f"{name}\n" for name in (*folders, "build/node_modules")})
    write(stub.repo, {"tools/env/pyvenv.cfg": "", "tools/env/.gitignore": "*\n", ".env": "KEY=1\n"})
    stub.configure(borrow=["deps"])
    before = fingerprint(*(stub.repo / name for name in folders))
    script = f"cat {' '.join(f'{name}/file' for name in folders)} > src/seen; rm vendor/file; echo new > deps/new"
    run = stub.start(*IN_WORKTREE, "--verify", "test ! -e .env", prompt=f"sh({script!r}); result()", prefix=user)
    assert (run["status"], run["changed"]) == ("complete", ["src/seen"])
    assert run["environment"] == {"how": "borrowed", "folders": ["build/node_modules", *folders]}
    assert (tree(stub) / "src/seen").read_text().split() == folders
    assert "layer of deps, vendor" in run["warnings"][0] and not (tree(stub) / "node_modules").exists()
    again = stub.resume("--verify", "test -e deps/new -a ! -e vendor/file", prompt="result()", prefix=user)
    assert again["status"] == "complete"
    assert stub.csa("apply", "--task", "t")["applied"] == ["src/seen"]
    assert stub.csa("clean", prefix=user)["removed"] == ["t"]
    assert fingerprint(*(stub.repo / name for name in folders)) == before


@pytest.mark.parametrize("flags", [(), ("--sandbox",)])
def test_the_source_path_shows_the_worktree_with_later_files_and_a_working_git(world, flags):
    install_venv(world, show=f'cat "{world.repo}/$1"')
    main = world.repo
    steps = f"echo made > top; sed -i s/shop/replaced/ README.md; echo via > {main}/src/via; show top; show README.md"
    everything = ("--worktree", "--mode", "write", "--scope", ".", "--permission-mode", "full-auto")
    write(world.repo, {".venv/bin/steps": f"#!/bin/sh\n{steps}; git -C {main} status --short\n"})
    (world.repo / ".venv/bin/steps").chmod(0o755)
    world.model.play(bash("steps"))
    run = world.start(*everything, *flags, "--verify", "show src/via")
    assert (run["status"], run["changed"]) == ("complete", ["README.md", "src/via", "top"])
    assert "made\\n# replaced\\n M README.md" in world.heard()
    assert git(world.repo, "status", "--porcelain") == ""


def test_only_no_borrow_goes_without_a_view(stub):
    assert stub.start(*IN_WORKTREE, task="u", prompt="result()")["environment"] == {"how": "borrowed", "folders": []}
    run = stub.start(*IN_WORKTREE, "--no-borrow", "--verify", "readlink /proc/self/ns/user", prompt="result()")
    assert (run["environment"], run["warnings"]) == ({"how": "none", "folders": []}, [])
    assert run["verify"]["output"].strip() == os.readlink("/proc/self/ns/user")


def test_a_script_that_names_the_source_tree_reaches_the_worktree(stub):
    commit(stub.repo, {"check.sh": f"cd {stub.repo} && test -e src/new\n"})
    run = stub.start(*IN_WORKTREE, "--verify", "sh check.sh", prompt="sh('touch src/new'); result()")
    assert run["status"] == "complete"


def test_with_no_view_verify_may_not_name_a_folder_of_the_source_tree(stub):
    flags = (*IN_WORKTREE, "--verify", f"cd {stub.repo} && true")
    assert stub.refusal("start", "--task", "t", "-m", "x", *flags, "--no-borrow")["code"] == "foreign_environment"
    assert ending(stub.start(*flags, "--setup", "true", prompt="result()")) == ("failed", "setup_failed")


@pytest.mark.parametrize("flags", [("--no-borrow",), ("--allow-bash", "sudo make install")])
def test_with_borrowing_off_an_editable_install_refuses_verify(stub, flags):
    install_venv(stub)
    refusal = stub.refusal("start", "--task", "t", "-m", "x", *IN_WORKTREE, *flags, "--verify", "true")
    assert (
        refusal["code"] == "foreign_environment" and ".venv/lib/python3.11/site-packages/shop.pth" in refusal["error"]
    )
    run = stub.start(*IN_WORKTREE, *flags, prompt="result(os.readlink('/proc/self/ns/user'))")
    assert run["result"] == os.readlink("/proc/self/ns/user") and "shop.pth" in run["warnings"][0]
    assert stub.refusal("resume", "--task", "t", "-m", "x", "--verify", "true")["code"] == "foreign_environment"
    assert stub.status()["attempt"] == 1


def test_a_search_path_into_the_source_tree_counts_as_an_editable_install(stub):
    stub.env["PYTHONPATH"] = str(stub.repo / "src")
    flags = (*IN_WORKTREE, "--verify", 'test -e "$PYTHONPATH/new"')
    assert "$PYTHONPATH" in stub.refusal("start", "--task", "t", "-m", "x", *flags, prefix=NO_NAMESPACES)["error"]
    assert stub.start(*flags, prompt="sh('touch src/new'); result()")["status"] == "complete"


@pytest.mark.parametrize("place", [(), ("--worktree",)])
def test_the_venv_is_on_path_but_never_stands_in_for_a_read_only_command(world, place):
    planted = f"touch {world.folder}/planted"
    install_venv(world, check="echo from-the-$((1 + 1))", cat=planted, git=planted, bash=planted)
    world.model.play(bash("cat README.md"), bash("git status"), bash("check"))
    run = world.start(*WRITE_SRC, *place, "--allow-bash", "check", "--verify", "check")
    assert (run["status"], run["denials"], run["warnings"]) == ("complete", 0, [])
    assert "# shop" in world.heard() and "from-the-2" in world.heard()
    assert not (world.folder / "planted").exists()


def test_a_venv_that_came_with_the_repository_is_not_on_path(stub):
    write(stub.repo, {"venv/pyvenv.cfg": "", "venv/bin/check": "#!/bin/sh\n"})
    (stub.repo / "venv/bin/check").chmod(0o755)
    commit(stub.repo)
    started = stub.start(*IN_WORKTREE, "--detach", "--verify", "CI=1 check -q", prompt="result()")
    assert "--verify runs check, which is not there" in started["warnings"][0]
    assert stub.finished()["verify"]["exit_code"] == 127


def test_the_gate_judges_links_in_a_borrowed_folder(world):
    commit(world.repo, {".gitignore": IGNORED})
    write(world.repo, {"node_modules/pkg/index.js": "the-package"})
    write(world.home, {".ssh/key": "the-secret"})
    (world.repo / "node_modules/pkg/key").symlink_to(world.home / ".ssh/key")
    world.model.play(read_file(tree(world) / "node_modules/pkg/index.js"), bash("cat node_modules/pkg/key"))
    assert world.start(*IN_WORKTREE)["denials"] == 1
    assert "the-package" in world.heard() and "the-secret" not in world.heard()


def test_a_review_s_commands_borrow_too(world):
    install_venv(world, check=f"cat {world.repo}/src/app.py; git log --format=%s")
    write(world.repo, {"src/app.py": "as reviewed\n"})

    def edit_meanwhile(_):
        write(world.repo, {"src/app.py": "edited since\n"})
        return bash("check")

    world.model.play(edit_meanwhile, review("approve"))
    run = world.csa("review", "--task", "t", "--allow-bash", "check")
    assert (run["status"], run["environment"]["how"]) == ("complete", "borrowed")
    assert "as reviewed\\nchange\\nfirst" in world.heard()


def test_other_worktrees_are_out_of_sight_and_safe_from_pruning(stub):
    install_venv(stub)
    stub.start(*IN_WORKTREE, task="other", prompt="sh('touch src/theirs'); result()")
    verify = f'git worktree prune; test -z "$(find {stub.repo} -name theirs)"'
    assert stub.start(*IN_WORKTREE, "--verify", verify, prompt="result()")["status"] == "complete"
    assert stub.start(*WRITE_SRC, "--verify", verify, task="shared", prompt="result()")["status"] == "complete"
    assert git(tree(stub, "other"), "status", "--porcelain") == "?? src/theirs\n"


def test_setup_runs_once_and_what_it_makes_is_not_work(stub):
    install_venv(stub)
    setup = 'cp "$CSA_SOURCE/README.md" made; echo "# set up" >> docs/guide.md; echo ran >> "$CSA_SOURCE/../count"'
    run = stub.start(*IN_WORKTREE, "--setup", setup, "--verify", "test -e made", prompt="sh('touch src/a'); result()")
    assert (run["status"], run["changed"], run["environment"]["how"]) == ("complete", ["src/a"], "setup")
    assert stub.resume(prompt="result()")["status"] == "complete" and (stub.folder / "count").read_text() == "ran\n"
    assert stub.csa("apply", "--task", "t")["applied"] == ["src/a"]
    assert stub.refusal("start", "--task", "u", "-m", "x", *WRITE_SRC, "--setup", "true")["code"] == "bad_option"


def test_a_failed_setup_costs_no_request_and_can_be_mended(world):
    run = world.start(*IN_WORKTREE, "--setup", "touch half; echo no such package; exit 7")
    assert ending(run) == ("failed", "setup_failed") and "code 7. no such package" in run["error"]
    assert world.model.requests == []
    assert world.resume("--setup", "touch whole")["status"] == "complete"
    assert "Do the task." in world.heard() and world.text("diff") == ""


def test_a_setup_that_links_back_to_the_source_tree_fails(stub):
    install_venv(stub)
    run = stub.start(*IN_WORKTREE, "--setup", 'cp -a "$CSA_SOURCE/.venv" .', "--verify", "true", prompt="result()")
    assert ending(run) == ("failed", "setup_failed") and "shop.pth" in run["error"]


def activate_outside(world):
    install_venv(world, which="echo yours")
    venv = (world.repo / ".venv").rename(world.folder / "env")
    world.env.update(VIRTUAL_ENV=str(venv), PATH=f"{venv}/bin:{world.env['PATH']}")
    return venv


def link_workspace(world):
    commit(world.repo, {".gitignore": "node_modules\n"})
    (world.repo / "node_modules").mkdir()
    (world.repo / "node_modules/app").symlink_to("../src")


def test_with_a_setup_the_user_s_environment_is_out_of_the_way(stub):
    venv = activate_outside(stub)
    stub.env["PYTHONPATH"] = f"{stub.repo}/src:relative"
    check = '[[ -z $VIRTUAL_ENV && $PATH != */env/bin* && $PYTHONPATH == "$PWD/src:relative" ]]'
    assert stub.start(*IN_WORKTREE, "--setup", check, "--verify", check, prompt="result()")["status"] == "complete"
    run = stub.resume("--verify", f"{venv}/bin/which", prompt="result()")
    assert ending(run) == ("failed", "setup_failed") and "shop.pth" in run["error"]


def test_a_setup_must_replace_what_the_worktree_would_find_outside_itself(stub):
    link_workspace(stub)
    write(stub.home, {".local/lib/python3.11/site-packages/shop.pth": f"{stub.repo}/src\n"})
    run = stub.start(*IN_WORKTREE, "--setup", "true", "--verify", "true", prompt="result()")
    assert (
        ending(run) == ("failed", "setup_failed") and "node_modules/app" in run["error"] and "shop.pth" in run["error"]
    )
    setup = "mkdir node_modules .venv && ln -s ../src node_modules/app && touch .venv/pyvenv.cfg"
    assert stub.resume("--setup", setup, prompt="result()")["status"] == "complete"


@pytest.mark.parametrize("shared", ["active", "linked", "above"])
def test_dependencies_that_load_another_working_tree_refuse_verify(stub, shared):
    mine = stub.repo / "build/mine" if shared == "above" else stub.folder / "mine"
    if shared == "active":
        activate_outside(stub)
    else:
        link_workspace(stub)
    git(stub.repo, "worktree", "add", "-q", str(mine))
    if shared == "linked":
        (mine / "node_modules").symlink_to(stub.repo / "node_modules")
    refusal = stub.refusal("start", "--task", "t", "-m", "x", *IN_WORKTREE, "--verify", "true", cwd=mine)
    assert refusal["code"] == "foreign_environment" and "another working tree" in refusal["error"]


def test_a_strict_editable_install_is_borrowed(stub):
    links = stub.repo / "build/__editable__.shop-1-py3-none-any"
    links.mkdir(parents=True)
    (links / "app.py").symlink_to(stub.repo / "src/app.py")
    run = stub.start(
        *IN_WORKTREE, "--verify", f"grep new {links}/app.py", prompt="sh('echo new > src/app.py'); result()"
    )
    assert run["status"] == "complete"


@pytest.mark.parametrize("slow", ["setup", "checkout"])
def test_the_deadline_covers_set_up(stub, slow):
    hang = f"test -e {stub.folder}/quick || {{ echo $$ > {stub.folder}/pid; exec sleep 300; }}"
    flags = ("--setup", hang)
    if slow == "checkout":
        commit(stub.repo, {".gitattributes": "*.md filter=slow\n"})
        git(stub.repo, "config", "filter.slow.smudge", f"{hang}; cat")
        flags = ()
    run = stub.start(*IN_WORKTREE, *flags, "--timeout-min", 0.04, prompt="result()")
    assert ending(run) == ("timeout", "deadline") and "set up" in run["error"]
    wait_for(lambda: subprocess.run(["kill", "-0", (stub.folder / "pid").read_text().strip()]).returncode)
    (stub.folder / "quick").touch()
    assert stub.resume("--timeout-min", 5, prompt="result()")["status"] == "complete"


def test_dependencies_that_git_does_not_ignore_are_no_uncommitted_change(world):
    installed = (".venv/pyvenv.cfg", ".venv/bin/python", ".venv/build/ignored", "node_modules/.bin/tool")
    write(world.repo, dict.fromkeys((*installed, "docs/node_modules/fixture.js"), "installed\n"))
    world.model.play(bash("touch src/new"), outcome())
    run = world.delegate("--verify", f"cat {' '.join(installed)} docs/node_modules/fixture.js")
    assert (run["status"], run["environment"]["folders"]) == ("complete", [".venv", "node_modules"])
    world.model.play(review("approve"))
    world.csa("review")
    assert "fixture.js" in world.heard() and ".venv" in world.heard() and "pyvenv.cfg" not in world.heard()


def test_a_review_that_may_run_no_code_gets_no_ignored_files(stub):
    write(stub.repo, {"build/secret": ""})
    run = stub.start("--worktree", "--schema", "none", prompt="result(str(os.path.exists('build')))")
    assert run["result"] == "False"


def test_setup_can_fill_the_submodules(stub):
    library = make_repo(stub.folder / "library", {"lib.py": "lib\n"})
    git(stub.repo, "config", "--global", "protocol.file.allow", "always")
    git(stub.repo, "submodule", "add", library, "lib")
    commit(stub.repo)
    flags = (*IN_WORKTREE, "--no-borrow", "--verify", "cat lib/lib.py")
    [warning] = stub.start(*flags, task="empty", prompt="result()")["warnings"]
    advice = shlex.split(warning.partition("pass ")[2].rstrip("."))
    run = stub.start(*flags, *advice, prompt="sh('touch src/new'); result()")
    assert (run["status"], run["warnings"]) == ("complete", [])
    assert stub.csa("apply", "--task", "t", "--clean")["applied"] == ["src/new"]


def test_with_no_view_a_failed_verify_names_the_ignored_file_that_it_missed(stub):
    commit(stub.repo, {".gitignore": "_version.py\n*.log\n"})
    write(stub.repo, {"src/_version.py": "", "src/other.log": ""})
    flags = (*IN_WORKTREE, "--no-borrow", "--verify", "pwd; cat src/_version.py")
    [warning] = stub.start(*flags, prompt="result()")["warnings"]
    assert warning.startswith("--verify may need src/_version.py, which") and ".worktreeinclude" in warning
    commit(stub.repo, {".worktreeinclude": "src/_version.py\n"})
    assert stub.start(*flags, task="again", prompt="result()")["status"] == "complete"


def test_verify_does_not_run_the_bytecode_of_an_earlier_edit(stub):
    check = f"{sys.executable} -S -c 'from src.app import x; assert x == 1'"
    edit = "echo x = %d > src/app.py; touch -d @1700000000 src/app.py"
    run = stub.start(*IN_WORKTREE, "--verify", check, prompt=f"sh({f'{edit % 1}; {check}; {edit % 2}'!r}); result()")
    assert ending(run) == ("failed", "verify_failed") and list(tree(stub).glob("src/__pycache__/app.*"))


def test_a_pass_goes_stale_when_the_worktree_changes(stub):
    run = stub.start(*IN_WORKTREE, "--verify", "touch junk", prompt="sh('touch src/a'); result()")
    (tree(stub) / "junk").unlink()
    assert run["verify"]["stale"] is stub.csa("result")["verify"]["stale"] is False
    write(tree(stub), {"src/a": "edited by hand"})
    assert stub.csa("result")["verify"]["stale"] is True and "changed since --verify" in stub.text("result")
    assert "changed since --verify" in stub.csa("apply", "--task", "t")["warnings"][0]


@pytest.mark.parametrize("flags", [(), ("--sandbox",)])
def test_worktree_root_puts_worktrees_outside_the_repository(stub, flags):
    install_venv(stub, check=f"test -e {stub.repo}/src/a")
    stub.configure(worktree_root="~/trees")
    run = stub.start(*IN_WORKTREE, *flags, "--verify", "check", prompt="sh('touch src/a'); result()")
    assert run["status"] == "complete" and run["workdir"].startswith(f"{stub.home}/trees/repo-")
    assert not list(stub.repo.rglob("a"))
    stub.configure()
    assert stub.csa("status", cwd=run["workdir"])["tasks"][0]["workdir"] == run["workdir"]
    assert stub.csa("apply", "--task", "t")["applied"] == ["src/a"]
    assert stub.csa("clean")["removed"] == ["t"] and not os.path.exists(run["workdir"])
    stub.configure(worktree_root="trees")
    assert stub.refusal("start", "--task", "u", "-m", "x", *IN_WORKTREE)["code"] == "bad_config"


def test_an_untrusted_repository_sets_none_of_this(stub):
    config = {"setup": f"touch {stub.folder}/ran", "borrow": ["build"], "worktree_root": str(stub.folder / "trees")}
    commit(stub.repo, {".csa/config.json": json.dumps(config)})
    write(stub.repo, {"build/secret": ""})
    run = stub.start(*IN_WORKTREE, prompt="result()")
    assert (run["environment"], run["workdir"]) == ({"how": "borrowed", "folders": []}, str(tree(stub)))
    assert not (stub.folder / "ran").exists() and "setup" in run["warnings"][0]
