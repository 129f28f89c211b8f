"""The verbs `verify` and `init`, which need no worker."""

import json
import os
import pty
import signal

import pytest

from csa.changes.content_store import ContentStore
from csa.changes.file_state import FILE, state_of
from csa.changes.snapshot import Change, Snapshot
from csa.store.layout import Location
from csa.tasks.verify import verify_tree
from csa.types.options import Options
from tests.support.projects import fingerprint
from tests.support.repos import commit, write
from tests.support.users import NO_NAMESPACES, ORDINARY
from tests.support.world import PROSE, World, ending, is_running, wait_for


@pytest.fixture
def bare(tmp_path, home, model):
    """A machine with no agent CLI."""
    made = World(tmp_path, home, model, program_folders=[])
    made.env["CSA_CLAUDE"] = "/nowhere/claude"
    made.env["TMPDIR"] = str(tmp_path / "tmp")
    (tmp_path / "tmp").mkdir()
    yield made
    made.close()


def traces(world):
    return {*fingerprint(world.repo).items(), *world.home.glob(".local/state/csa/trees/*"), *world.folder.glob("tmp/*")}


def config_of(world):
    return json.loads((world.repo / ".csa/config.json").read_text())


@pytest.mark.parametrize("user", [ORDINARY, NO_NAMESPACES], ids=["view", "no view"])
def test_a_command_runs_as_a_new_task_would_see_it_and_leaves_nothing(bare, user):
    write(bare.repo, {"build/made": "", "src/new.py": "", ".env": "TOKEN=1\n"})
    before = traces(bare)
    record = bare.csa("verify", "--verify", "ls -a . build src; touch junk", "--verify", "exit 7", prefix=user)
    assert (*ending(record), record["ok"], record["verify"]["exit_code"]) == ("failed", "verify_failed", False, 7)
    seen = bare.text("verify", "--verify", "find . -type f; touch junk", "--check", prefix=user)
    assert "complete" in seen and "new.py" in seen and ".env\n" not in seen and ("made" in seen) == (user is ORDINARY)
    assert traces(bare) == before and bare.model.requests == []


def test_the_command_is_the_config_s_and_check_gives_the_exit_code(bare):
    assert "no verify command" in bare.refusal("verify")["error"]
    write(bare.repo, {".csa/config.json": '{"verify": "echo broken; false"}'})
    assert "broken" in bare.text("verify", "--check", code=3)
    assert "trusted_projects" in bare.refusal("verify", "--no-sandbox")["hint"]
    assert "--task" in bare.refusal("verify", "--apply")["hint"]


@pytest.mark.parametrize("victims", ["SIGINT", "SIGTERM", "SIGKILL", "the launcher", "all"])
def test_nothing_is_left_whatever_kills_it(bare, victims):
    before, started = traces(bare), bare.folder / "started"
    caller = bare.spawn("verify", "--no-sandbox", "--verify", f"echo $$ > {started}; exec sleep 600")
    command = wait_for(lambda: started.exists() and started.read_text().strip())
    assert bare.csa("list")["tasks"] == []
    with open(f"/proc/{caller.pid}/task/{caller.pid}/children") as listing:
        janitor, launcher = map(int, listing.read().split())
    if victims.startswith("SIG"):
        caller.send_signal(getattr(signal, victims))
    else:
        for pid in {"the launcher": [launcher], "all": [janitor, caller.pid, launcher]}[victims]:
            os.kill(pid, signal.SIGKILL)
    caller.communicate()
    if victims == "all":
        wait_for(lambda: not is_running(launcher))
        bare.csa("verify", "--verify", "true")
    wait_for(lambda: not is_running(janitor))
    assert traces(bare) == before and not is_running(command)


def test_an_overlay_is_verified_and_may_not_be_rewritten(in_process):
    def verified(command):
        return verify_tree(Location(*[str(in_process.repo)] * 3), Options(verify=command, sandbox=True), overlay)

    store = ContentStore()
    state = store.keep_as(state_of(FILE, b"new\n"), b"new\n")
    files = [Change(path, None, state) for path in ("src/new.py", ".claude/notes.md", "build/made")]
    overlay = Snapshot([*files, Change("README.md", state, None)], [store])
    assert verified("grep new src/new.py .claude/notes.md build/made && ! ls README.md").ok
    assert not verified("echo other > src/new.py").ok and not verified("rm src/new.py").ok


def test_work_by_hand_is_verified_and_applied_only_when_that_is_said(stub):
    run = stub.delegate(
        *PROSE,
        "--verify",
        "test -e src/mended",
        "--apply",
        "--rounds",
        1,
        "--no-evidence",
        prompt="open('src/new.py', 'w').close(); result()",
    )
    assert ending(run) == ("failed", "verify_failed")
    write(stub.repo / ".agent-runs/wt/t", {"src/mended": ""})
    worker = stub.env.pop("CSA_CLAUDE")
    checked = stub.csa("verify", "--task", "t")
    assert (checked["status"], checked["attempt"], checked["applied"]) == ("complete", 2, False)
    stub.env["CSA_CLAUDE"] = worker
    assert stub.resume(prompt="result()")["applied"] and (stub.repo / "src/mended").exists()


def test_a_task_with_nothing_to_verify_keeps_its_ending(stub):
    stub.start(task="review", prompt="result()")
    stub.delegate(*PROSE, prompt="result()")
    assert "no work" in stub.refusal("verify", "--task", "review", "--verify", "true")["error"]
    assert "no verify command" in stub.refusal("verify", "--task", "t")["error"]
    assert [task["status"] for task in stub.csa("list")["tasks"]] == ["failed", "failed"]
    assert stub.resume("--no-schema", task="review", prompt="result()")["status"] == "complete"


def test_init_saves_a_command_that_passes_and_changes_nothing_else(bare):
    commit(bare.repo, {".gitignore": "build/\r\n.env", ".dockerignore": "", ".csa/config.json": '{"max_turns": 9}'})
    before = traces(bare)
    refusal = bare.refusal("init", "--verify", "echo broken; false", "--trust")
    assert (refusal["code"], traces(bare)) == ("verify_failed", before) and "broken" in refusal["error"]
    assert not bare.csa("init", "--verify", "true", "--verify", "ls src")["trusted"]
    assert config_of(bare) == {"max_turns": 9, "verify": ["true", "ls src"]}
    assert (bare.repo / ".gitignore").read_bytes() == b"build/\r\n.env\r\n.agent-runs/\r\n"
    assert (bare.repo / ".dockerignore").read_text() == ".agent-runs/\n"
    assert bare.csa("init")["written"] == [] and not (bare.home / ".config").exists()


def test_init_suggests_a_command_and_runs_none_unasked(bare):
    write(bare.repo, {"Makefile": "test:\n\ttouch ~/ran\n"})
    assert "`csa init --verify 'make test'`" in bare.text("init")
    assert not (bare.home / "ran").exists() and not (bare.repo / ".csa").exists()


@pytest.mark.parametrize("answer", ["yes", "no", ""])
def test_init_shows_what_trust_would_allow_before_it_asks(bare, answer):
    write(bare.repo, {".csa/config.json": '{"allow_network": true, "max_turns": 9}'})
    bare.configure(model="sonnet")
    keyboard, terminal = pty.openpty()
    process = bare.spawn("init", "--json", stdin=terminal, stderr=terminal)
    shown = b""
    while b"[y/N]" not in shown:
        shown += os.read(keyboard, 4096)
    os.write(keyboard, f"{answer}\n".encode())
    outcome = json.loads(process.stdout.read())
    assert process.wait() == 0
    for descriptor in (keyboard, terminal):
        os.close(descriptor)
    assert b"allow_network: true" in shown and b"max_turns" not in shown and outcome["trusted"] == (answer == "yes")
    trust = {"trusted_projects": [str(bare.repo)]} if answer == "yes" else {}
    assert json.loads((bare.home / ".config/csa/config.json").read_text()) == {"model": "sonnet", **trust}


def test_init_writes_through_no_link_that_came_with_a_clone(bare):
    write(bare.home, {".profile": "mine\n"})
    (bare.repo / ".dockerignore").symlink_to(bare.home / ".profile")
    assert bare.refusal("init")["code"] == "bad_config" and (bare.home / ".profile").read_text() == "mine\n"
