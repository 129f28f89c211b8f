"""Where a task's tree lies, and what of the user's hidden files is copied into it."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.projects import WHEELS, shell, use_humanize
from tests.support.repos import commit, make_repo, write
from tests.support.users import NO_NAMESPACES, ORDINARY, ROOT
from tests.support.world import FILES, PROSE, WRITE_SRC

EDIT = "open('src/new.py', 'w').close(); result()"
APPROVAL = {"verdict": "approve", "findings": [], "verification": [], "risks": []}


def delegated_tree(stub, *flags, **options):
    run = stub.delegate(*PROSE, "--no-sandbox", *flags, prompt=EDIT, **options)
    assert run["status"] == "complete", run
    return Path(run["workdir"])


def test_a_delegation_lies_in_the_state_folder_and_a_start_does_not(stub):
    tree = delegated_tree(stub)
    link = stub.repo / ".agent-runs/wt/t"
    assert tree.is_relative_to(stub.home / ".local/state/csa/trees") and link.resolve() == tree
    assert stub.csa("result", cwd=link / "src")["task"] == "t"
    assert stub.record()["source_branch"] == "refs/heads/main"
    started = stub.start("--worktree", *WRITE_SRC, task="s", prompt="result()")
    assert started["workdir"] == f"{stub.repo}/.agent-runs/wt/s"
    stub.csa("clean", "--task", "t", "--discard")
    assert not link.is_symlink()
    stub.csa("clean", "--undo", "--task", "t")
    assert (link / "src/new.py").exists()


def test_there_is_no_link_for_a_runner_to_follow(stub):
    commit(stub.repo, {"package.json": json.dumps({"scripts": {"test": "vitest run"}})})
    stub.env["XDG_STATE_HOME"] = str(stub.folder / "state")
    assert delegated_tree(stub).is_relative_to(stub.folder / "state")
    assert list(stub.repo.glob(".agent-runs/wt/*")) == []


@pytest.mark.parametrize("obstacle", ["read-only", "a file", "in the repository", "overlayfs"])
def test_the_old_place_serves_where_the_state_folder_cannot(stub, obstacle):
    state, prefix = stub.folder / "state", ORDINARY
    if obstacle == "read-only":
        state.mkdir(0o500)
    elif obstacle == "a file":
        state.touch(0o700)
    elif obstacle == "in the repository":
        state = stub.repo / "build"
    else:
        for name in ("state", "lower", "upper", "work"):
            (stub.folder / name).mkdir()
        mount = "mount -t overlay -o userxattr,lowerdir=../lower,upperdir=../upper,workdir=../work none ../state"
        prefix = [*ROOT, "--mount", "sh", "-c", f'{mount} && exec "$@"', "sh"]
    stub.env["XDG_STATE_HOME"] = str(state)
    assert delegated_tree(stub, prefix=prefix) == stub.repo / ".agent-runs/wt/t"


def test_a_tree_outlives_its_repository_and_doctor_names_it(stub):
    def named():
        return [check["detail"] for check in json.loads(doctor.communicate()[0])["checks"] if check["name"] == "trees"]

    first = delegated_tree(stub)
    for name in (".git", ".agent-runs", "src"):
        shutil.rmtree(stub.repo / name)
    make_repo(stub.repo, FILES)
    second = delegated_tree(stub)
    assert (first / "src/new.py").exists() and first != second
    doctor = stub.spawn("doctor", "--cwd", stub.repo, "--provider", "cursor", cwd="/")
    (detail,) = named()
    assert f"{first} " in detail and f"{second} " not in detail


@pytest.mark.parametrize(("provider", "verb"), [("claude", "delegate"), ("claude", "review"), ("codex", "review")])
def test_ignored_instructions_reach_the_model_once_unless_they_are_forbidden(world, provider, verb):
    agent = world.add_provider(provider)
    notes = {"AGENTS.md": "note-one"}
    if provider == "claude":
        notes = {
            "CLAUDE.md": "note-one @private/more.md",
            "private/more.md": "note-two",
            "CLAUDE.local.md": "note-three",
            ".claude/rules/deep/style.md": "note-four",
        }
    write(world.repo, {**notes, ".claude/rules/secret.md": "note-secret", "src/app.py": "changed\n"})
    write(world.repo, {".git/info/exclude": "CLAUDE*.md\nAGENTS.md\n.claude/\nprivate/\n"})
    world.configure(provider=provider, rules=[{"result": "deny", "kind": "file_read", "match": "**/secret.md"}])
    world.model.play(agent.answer(APPROVAL if verb == "review" else {"outcome": "done", "summary": "", "left": []}))
    world.csa(verb, "-m", "Look.", "--no-borrow")
    assert [world.heard().count(text.split()[0]) for text in notes.values()] == [1] * len(notes)
    assert "note-secret" not in world.heard()


def test_a_task_warns_until_init_keeps_the_runs_out_of_an_sdist(stub):
    def shipped():
        shell(stub, "uv", "build", "--quiet", "--no-config", *WHEELS, "--sdist")
        return shell(stub, "tar", "tf", next(stub.repo.glob("dist/*.tar.gz")))

    use_humanize(stub)
    (warning,) = stub.start(*PROSE, prompt="result()")["warning_notes"]
    assert warning["code"] == "runs_would_ship" and ".agent-runs/claude/t/a1/prompt.md" in shipped()
    stub.csa(warning["calls"][0]["verb"])
    assert (
        stub.resume(prompt="result()")["warnings"] == stub.start(*PROSE, task="u", prompt="result()")["warnings"] == []
    )
    assert ".agent-runs" not in shipped()


def test_with_no_view_node_still_finds_the_user_s_packages(stub):
    write(stub.repo, {".git/info/exclude": "node_modules/\n", "node_modules/one/index.js": ""})
    assert not delegated_tree(stub, "--verify", "node -e 'require(`one`)'", prefix=NO_NAMESPACES).is_relative_to(
        stub.repo
    )
