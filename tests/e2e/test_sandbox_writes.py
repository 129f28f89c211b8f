"""What becomes of a sandboxed command's writes. Nothing that is discarded is destroyed."""

import os
import signal
import subprocess

import pytest

from tests.sandbox.conftest import supported  # noqa: F401
from tests.support.islands import island, wsl_mounts
from tests.support.repos import commit, write
from tests.support.sandboxed import delegate, follow, outcomes, outputs, running
from tests.support.users import ORDINARY
from tests.support.world import PROSE, WRITE_SRC, wait_for

pytestmark = pytest.mark.usefixtures("supported")


def kept(stub):
    return {path.name: path.read_text() for path in stub.runs.glob("t/a1/discarded/**/*") if path.is_file()}


@pytest.mark.parametrize("is_killed", [False, True])
def test_the_users_only_copy_is_kept(stub, is_killed):
    commit(stub.repo, {".gitignore": "build/\n*.db\n"})
    write(stub.repo, {"src/local.db": "only", "src/other.db": "other"})
    command = "mkdir -p build/__pycache__; touch build/__pycache__/a; mv src/local.db build/; mv src/other.db /tmp"
    env = running(stub, command, then="hang()" if is_killed else "result()")
    launcher = stub.start(*WRITE_SRC, *PROSE, "--sandbox", "--detach", env=env)["launcher_pid"]
    if is_killed:
        wait_for(lambda: outcomes(stub))
        os.kill(launcher, signal.SIGKILL)
    warnings = " ".join(stub.finished()["warnings"])
    assert kept(stub) == {"local.db": "only", "other.db": "other"}
    assert "build/local.db, /tmp/other.db" in warnings and str(stub.runs / "t/a1/discarded") in warnings


def test_a_file_moved_out_of_the_scope_is_kept_and_the_hints_work(stub):
    commands = ["echo new > src/new; mv src/new docs/new; touch src/work; echo note > ~/note"]
    run = delegate(stub, commands, "--scope", "src")
    assert run["changed"] == ["src/work"] and kept(stub) == {"new": "new\n", "note": "note\n"}
    assert "docs/new" in " ".join(run["warnings"]) and not (stub.home / "note").exists()
    commands = ["echo new > src/new; mv src/new docs/new; echo note > ~/note"]
    run = follow(stub, run, commands, "discarded_writes")
    assert outputs(stub) == [""] and "docs/new" in run["changed"] and (stub.home / "note").exists()


def test_each_hint_about_a_blocked_write_works(stub):
    commit(stub.repo, {".mcp.json": "{}"})
    write(stub.home, {"data/table": "a\n"})
    check = "echo b >> ~/data/table && sed -i s/b/c/ ~/data/table && echo >> .mcp.json"
    run = delegate(stub, ["touch new"], "--verify", check, "--rounds", 1)
    for flag in ("--allow-write", "--allow-write", "--scope .mcp.json"):
        assert run["status"] == "failed" and flag in run["verify"]["hint"]
        run = follow(stub, run, [], "refused_write")
    assert run["verify"]["ok"]


@pytest.mark.parametrize("place", [(), ("--worktree",)])
def test_a_scope_may_be_one_file_or_not_exist_yet(stub, place):
    commands = [
        "sed -i s/total/add/ src/app.py && rm README.md && test ! -e bin",
        "mkdir bin lib.d v1.x && echo run > bin/run && chmod +x bin/run && echo a > v1.x/a && echo b > lib.d/b",
        "echo again >> bin/run && echo c > v1.x/c && cat bin/run",
    ]
    scopes = [word for scope in ("src/app.py", "README.md", "bin/run", "v1.x") for word in ("--scope", scope)]
    run = stub.start(
        "--mode", "write", *scopes, *place, *PROSE, "--sandbox", env=running(stub, *commands, then="result()")
    )
    assert outputs(stub)[2] == "run\nagain\n" and run["status"] == "complete"
    assert run["changed"] == ["README.md", "bin/run", "src/app.py", "v1.x/a", "v1.x/c"]


def test_the_layer_is_sorted_while_a_server_keeps_writing_in_it(stub):
    churn = "while :; do mkdir -p build/a/b; touch build/a/b/{1..20}; rm -r build/a; done >/dev/null 2>&1 &"
    run = delegate(stub, [churn, *(f"touch src/new docs/{number}" for number in range(5))], "--scope", "src")
    assert (run["status"], run["changed"]) == ("complete", ["src/new"]) and len(kept(stub)) == 5


def test_the_kernel_holds_protect(stub):
    commit(stub.repo, {"src/api/spec": "spec\n", "src/lock": "lock\n"})
    tries = ["echo x > src/api/spec", "touch src/api/new", "rm src/lock", "mv src/api src/moved", "mv src moved"]
    tries += ["mkdir -p gen/later && touch gen/later/x", "echo x > gen/later"]
    protect = ("--protect", "src/api", "--protect", "src/lock", "--protect", "gen/later")
    run = delegate(stub, [*tries, "echo x >> src/app.py"], *protect, "--verify", "true")
    assert [outcome.code == 0 for outcome in outcomes(stub)] == [False] * len(tries) + [True]
    assert (run["status"], run["changed"]) == ("complete", ["src/app.py"])


def test_an_evidence_run_leaves_no_trace(stub):
    check = "echo x >> ~/.cache/runs; echo x >> /tmp/runs; git tag ran; cat ~/.cache/runs /tmp/runs; test -e src/done"
    commands = ["mkdir -p ~/.cache; git tag; if test -e src/new; then touch src/done; fi; touch src/new"]
    run = stub.delegate("--evidence", "--verify", f"mkdir -p ~/.cache; {check}", env=running(stub, *commands))
    assert (run["status"], run["evidence"]["at_start"]) == ("complete", "failed")
    assert outputs(stub) == ["", ""] and run["verify"]["output"] == "x\n" * 4


@pytest.mark.parametrize("user", [[], ORDINARY], ids=["root", "ordinary"])
def test_a_default_delegation_holds_on_wsl(stub, user):
    write(
        stub.home, {".ssh/id": "made-up", ".claude/.credentials.json": "made-up", "windows/.codex/auth.json": "made-up"}
    )
    write(stub.repo, {".env": "made-up"})
    files = f"{{{stub.home}/.ssh/id,{stub.home}/.claude/.credentials.json,{stub.repo}/.env}}"
    command = f"touch new; cat {{,/mnt/wslg/distro,/mnt/again}}{files} /mnt/c/Users/me/.codex/auth.json README.md"
    with island(wsl_mounts(stub.home / "windows")) as prefix:
        prefix = [*prefix, *user, "env", "-C", stub.repo]
        delegate(stub, [command], prefix=prefix)
        assert "made-up" not in outcomes(stub)[0].output and "# shop" in outcomes(stub)[0].output
        control = subprocess.run([*prefix, "bash", "-c", command], capture_output=True, text=True)
    assert control.stdout.count("made-up") == 10
