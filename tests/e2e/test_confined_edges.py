"""Whole runs: the further paths that a view gives to files, and what is easily lost at the edges of the sandbox."""

import socket
import sys

import pytest

from tests.sandbox.conftest import supported  # noqa: F401
from tests.support.repos import commit, git, make_repo, write
from tests.support.sandboxed import delegate, follow, outcomes, outputs, running
from tests.support.users import ORDINARY, ROOT
from tests.support.world import PROSE, WRITE_SRC

pytestmark = pytest.mark.usefixtures("supported")
BOTH_WAYS = pytest.mark.parametrize(("scope", "user"), [(".", ROOT), ("src", ORDINARY)], ids=["whole", "layer"])


@BOTH_WAYS
def test_an_opened_run_folder_does_not_open_what_the_view_keeps_there(stub, scope, user):
    commit(stub.repo, {".mcp.json": "{}"})
    tries = ["cd /run/csa-*/.git && touch planted", "cd /run/csa-*/.tree && echo x > .mcp.json"]
    run = delegate(stub, [*tries, "touch src/new; git log"], "--scope", scope, "--allow-write", "/run", prefix=user)
    assert [outcome.code == 0 for outcome in outcomes(stub)] == [False, False, True]
    assert run["changed"] == ["src/new"] and not (stub.repo / ".git/planted").exists()


def test_a_login_that_is_kept_in_the_users_tree_is_hidden(stub):
    commit(stub.repo, {".gitignore": "local/\n"})
    write(stub.repo, {"local/codex/auth.json": "made-up", "local/keys/work": "made-up", "local/notes": "notes"})
    stub.env["CODEX_HOME"] = str(stub.repo / "local/codex")
    (stub.home / ".ssh").symlink_to(stub.repo / "local/keys")
    command = (
        "touch src/new; cat ~/.ssh/work {.,.agent-runs/wt/t,/run/csa-*/.tree}/local/{codex/auth.json,keys/work,notes}"
    )
    run = delegate(stub, [command])
    assert "made-up" not in outcomes(stub)[0].output and "notes" in outcomes(stub)[0].output
    assert (run["status"], run["changed"]) == ("complete", ["src/new"])


def test_a_socket_in_the_users_tree_is_named_and_opened(stub):
    scope, user = "src", ORDINARY
    commit(stub.repo, {".gitignore": "tmp/\n"})
    write(stub.repo, {"tmp/log": ""})
    send = "import socket; s = socket.socket(1); print(s.connect_ex('tmp/db') == 0 and s.send(b'x'))"
    with socket.create_server(str(stub.repo / "tmp/db"), family=socket.AF_UNIX) as server:
        run = delegate(
            stub, ["touch src/new"], "--scope", scope, "--verify", f'{sys.executable} -c "{send}"', prefix=user
        )
        assert run["verify"]["output"].startswith("False\n")
        assert follow(stub, run, [], "refused_socket", prefix=user)["verify"]["output"] == "1\n"
        server.settimeout(10)
        with server.accept()[0] as client:
            assert client.recv(1) == b"x"


def test_what_is_sent_to_a_port_just_before_the_end_arrives(stub):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        run = delegate(stub, ["touch new"], "--allow-port", port, "--verify", f"echo x > /dev/tcp/127.0.0.1/{port}")
        server.settimeout(10)
        with server.accept()[0] as client:
            assert (run["status"], client.recv(2)) == ("complete", b"x\n")


def test_the_users_only_copy_is_kept_when_it_is_moved_to_a_hidden_folder_of_the_home(stub):
    commit(stub.repo, {".gitignore": "*.db\n"})
    write(stub.repo, {"src/local.db": "only"})
    command = "mkdir ~/.trash; mv src/local.db ~/.trash; touch ~/.trash/new; touch -d 1985-10-26 ~/.trash/unpacked"
    run = stub.start(*WRITE_SRC, *PROSE, "--sandbox", env=running(stub, command, then="result()"))
    kept = [path.read_text() for path in stub.runs.glob("t/a1/discarded/**/*") if path.is_file()]
    assert kept == ["only"] and ".trash/local.db" in " ".join(run["warnings"])


def test_commits_are_kept_wherever_the_worker_left_them(stub):
    def work(name):
        return f"echo {name} > {name}; git add {name}; git commit -qm {name}"

    commands = [
        f"git worktree add -qb aside /tmp/aside; cd /tmp/aside; {work('aside')}",
        f"git switch -q --detach; {work('detached')}; git switch -q -",
        f"git switch -qc packed; {work('packed')}; git switch -q -; git gc -q",
        "git branch idle; git clone -q . /tmp/clone && touch new",
    ]
    run = delegate(stub, commands)
    assert outputs(stub) == [""] * 4 and run["changed"] == ["new"]
    for patch in stub.runs.glob("t/a1/stashed/*.patch"):
        git(stub.repo, "apply", patch)
    assert git(stub.repo, "status", "--short") == "?? aside\n?? detached\n?? packed\n"


def test_git_works_in_a_scope_and_in_a_submodule_where_it_leaves_nothing(stub):
    library = make_repo(stub.folder / "library", {"file": "text\n"})
    git(stub.repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", library, "vendor/library")
    commit(stub.repo, {})
    command = "touch src/new; git submodule -q update --init && git -C vendor/library config planted.key made-up"
    check = "git -C src status -s && git submodule -q update --init && ! git -C vendor/library config planted.key"
    run = delegate(stub, [command], "--scope", "src", "--verify", check, prefix=ORDINARY)
    assert outputs(stub) == [""] and (run["status"], run["changed"], run["warnings"]) == ("complete", ["src/new"], [])
    assert not any(b"planted" in path.read_bytes() for path in stub.repo.rglob("config"))
