"""A task sees the user's tree as it really is, with its own files on top."""

import os
import shutil
from pathlib import Path

import pytest

from csa.scripted_model.script import bash, outcome
from tests.support.delegations import codes, delegate, go_on, pausing, reach, resume
from tests.support.projects import fingerprint
from tests.support.repos import commit, git, make_repo, write
from tests.support.users import NO_NAMESPACES, USERS
from tests.support.world import ending

# Rebuilds by time, as make does.
BUILD = "{ test build/out -nt src/app.py || cp src/app.py build/out; }"


@USERS
def test_ignored_files_are_there_and_the_user_s_never_change(stub, user):
    commit(stub.repo, {".gitignore": "build/\n*.gen\n"})
    write(stub.repo, {"build/old": "old\n", "src/version.gen": "1\n", "cache/.gitignore": "*\n", "cache/hit": "h\n"})
    before = fingerprint(*(stub.repo / name for name in ("build", "src", "cache")))
    script = "cat build/old src/version.gen cache/hit > seen; rm -r build; mkdir build; touch build/new cache/more"
    run = delegate(stub, [script], "--verify", "pwd; ls build cache", prefix=user)
    assert (run["status"], run["changed"]) == ("complete", ["seen"])
    assert run["verify"]["output"].split() == [str(stub.repo), "build:", "new", "cache:", "hit", "more"]
    assert resume(stub, [], prefix=user)["verify"]["output"] == run["verify"]["output"]
    assert stub.csa("apply", "--task", "t")["applied"] == ["seen"]
    assert (stub.repo / "seen").read_text().split() == ["old", "1", "h"]
    assert fingerprint(*(stub.repo / name for name in ("build", "src", "cache"))) == before


def test_the_user_s_empty_folders_are_there_and_what_is_put_in_one_is_work(stub):
    (stub.repo / "var/log").mkdir(parents=True)
    (stub.repo / "src/new").mkdir()
    run = delegate(stub, ["touch src/new/file"], "--verify", "test -d var/log")
    assert (run["status"], run["changed"]) == ("complete", ["src/new/file"])


def test_no_attempt_s_landing_is_verified_while_it_rests_on_the_worker_s_ignored_files(world):
    world.model.play(bash("mkdir build; touch build/setting work"), outcome())
    world.delegate("--no-evidence", "--verify", "test -e build/setting")
    world.model.play(outcome())
    run = world.resume("--apply")
    assert (run["applied"], run["landing"]["verified"]) == (True, False) and "wrote_ignored" in codes(run)


def test_removing_a_folder_that_holds_something_lent_is_only_a_removal(stub):
    commit(stub.repo, {".gitignore": "*.gen\n"})
    write(stub.repo, {"docs/index.gen": ""})
    run = delegate(stub, ["rm -r docs"], "--verify", "test ! -e docs", "--apply")
    assert (run["status"], run["changed"], run["applied"]) == ("complete", ["docs/guide.md"], True)
    assert os.listdir(stub.repo / "docs") == ["index.gen"]


@pytest.mark.parametrize("flag", ["--no-sandbox", "--allow-network"])
def test_where_a_daemon_could_be_handed_the_path_commands_start_at_the_task_s_own(stub, flag):
    write(stub.repo, {"build/lent": ""})
    run = delegate(stub, ["touch new"], flag, "--verify", f"pwd; test -e build/lent -a -e {stub.repo}/new")
    assert (run["status"], run["verify"]["output"].strip()) == ("complete", run["workdir"])


def test_secrets_and_forbidden_files_are_left_out_and_named(stub):
    commit(
        stub.repo, {".gitignore": "build/\n.env*\n.npmrc\nnode_modules/\n*.pem\n", ".worktreeinclude": ".env.test\n"}
    )
    secrets = [".env", ".npmrc", "build/.aws/config", "build/deep/.env.local", "build/key.pem", "server.pem"]
    shown = [".env.test", "build/environment", "node_modules/pkg/.env"]
    write(stub.repo, dict.fromkeys([*secrets, *shown], "text\n"))
    stub.configure(rules=[{"result": "block", "kind": "file_read", "match": "**/*.pem"}])
    run = delegate(stub, ["touch new"], "--verify", f"ls {' '.join(secrets + shown)} 2>/dev/null", "--rounds", "1")
    assert sorted(run["verify"]["output"].split()) == shown
    assert ".env, .npmrc" in run["warnings"][-1] and "and 1 more" in run["warnings"][-1]


def test_a_submodule_is_there_with_its_git_and_is_no_work(stub):
    library = make_repo(stub.folder / "library", {"lib.py": "lib\n", ".env.sample": "sample\n"})
    git(stub.repo, "-c", "protocol.file.allow=always", "submodule", "add", library, "deps/lib")
    commit(stub.repo)
    before = fingerprint(stub.repo / "deps", stub.repo / ".git/modules")
    script = "cat deps/lib/lib.py deps/lib/.env.sample > new; cd deps/lib; echo mine > lib.py; git commit -qam mine"
    verify = "git status --short && git -C deps/lib log --format=%s"
    run = delegate(stub, [script], "--no-sandbox", "--verify", verify, "--apply")
    assert (run["status"], run["changed"]) == ("complete", ["new"])
    assert run["verify"]["output"].splitlines() == [" M deps/lib", "?? new", "mine", "first"]
    assert "dependencies_changed" in codes(run) and not run["landing"]["verified"]
    assert (stub.repo / "new").read_text() == "lib\nsample\n"
    assert fingerprint(stub.repo / "deps", stub.repo / ".git/modules") == before


@pytest.mark.parametrize("reverted", [False, True])
def test_the_user_s_later_build_is_never_taken_for_the_task_s(stub, reverted):
    write(stub.repo, {"build/out": ""})
    script = f"echo more >> README.md; {pausing(stub)}"
    delegate(stub, [script], "--detach", "--verify", f"{BUILD} && cat build/out")
    reach(stub)
    write(stub.repo, {"src/app.py": "the user's\n", "build/out": "the user's\n"})
    if reverted:
        git(stub.repo, "checkout", "src")
    go_on(stub)
    assert "sum(prices)" in stub.finished()["verify"]["output"]


def test_a_build_from_an_edit_that_was_taken_back_is_made_again(stub):
    script = f"touch new; mkdir build; sed -i.bak s/sum/bad/ src/app.py; {BUILD}; mv src/app.py.bak src/app.py"
    assert "sum(prices)" in delegate(stub, [script], "--verify", f"{BUILD} && cat build/out")["verify"]["output"]


def test_the_next_command_sees_what_the_user_has_installed_anew_and_none_of_their_new_files(world):
    commit(world.repo, {".gitignore": "node_modules/\n", "plant": "touch $VIRTUAL_ENV/planted\n"})
    venv = world.folder / "env"
    world.env["VIRTUAL_ENV"] = str(venv)

    def install(version):
        for folder in (world.repo / "node_modules", venv):
            shutil.rmtree(folder, ignore_errors=True)
            write(folder, {"pkg/version": version, "pyvenv.cfg": ""})

    def install_again(_):
        install("two\n")
        write(world.repo, {"theirs": ""})
        return bash(f"cat node_modules/pkg/version {venv}/pkg/version theirs > seen; sh plant")

    install("one\n")
    world.model.play(bash(f"cat node_modules/pkg/version {venv}/pkg/version"), install_again, outcome())
    run = world.delegate("--no-evidence", "--verify", "cat seen && test ! -e theirs")
    assert (run["status"], run["verify"]["output"]) == ("complete", "two\ntwo\n")
    assert "theirs: No such file" in world.heard() and not (venv / "planted").exists()


def test_a_verify_that_a_new_file_of_the_user_s_came_into_is_run_again(stub):
    write(stub.repo, {"build/lent": ""})
    verify = f"{pausing(stub)}; test ! -e theirs"
    delegate(stub, ["touch new"], "--detach", "--no-sandbox", "--rounds", "1", "--verify", verify)
    reach(stub)
    write(stub.repo, {"theirs": ""})
    go_on(stub)
    assert stub.finished()["status"] == "complete"


def test_an_extension_that_is_older_than_its_source_is_named(stub):
    commit(stub.repo, {".gitignore": "*.so\n", "src/fast.c": ""})
    write(stub.repo, {"src/fast.so": ""})
    run = delegate(stub, ["echo broken > src/fast.c"], "--verify", "test -e src/fast.so")
    assert run["status"] == "complete" and codes(run) == ["stale_extension"]
    assert codes(resume(stub, [], "--verify", "cp src/fast.c src/fast.so")) == []


def test_setup_with_borrow_runs_in_the_view(stub):
    write(stub.repo, {"build/lent": "lent\n"})
    run = delegate(stub, ["touch new"], "--setup", "cp build/lent build/made", "--borrow", "--verify", "cat build/made")
    assert (run["status"], run["environment"]["how"], run["changed"]) == ("complete", "borrowed", ["new"])
    assert os.listdir(stub.repo / "build") == ["lent"]


def test_the_word_sudo_is_not_the_program(stub):
    run = delegate(stub, ["touch new"], "--no-sandbox", "--verify", "echo -m 'not sudo'")
    assert run["environment"]["how"] == "borrowed"
    assert "sudo" in resume(stub, [], "--verify", "true || env X=1 sudo true")["warnings"][0]


def test_a_view_that_cannot_be_made_is_in_the_record(stub):
    run = delegate(stub, ["touch new"], prefix=NO_NAMESPACES)
    assert (ending(run), run["environment"]["how"]) == (("complete", None), "none")
    assert "refuses a user namespace" in run["warnings"][-1] and "--setup" in run["warnings"][-1]
    arguments = ("delegate", "-m", "x", "--verify", "true", "--prove")
    assert "thrown away" in stub.refusal(*arguments, prefix=NO_NAMESPACES)["error"]
    assert not list(Path(run["workdir"]).parent.glob(".*.view"))
