"""The edges of the scope check: its start, folders that it cannot list, and changes that are none."""

import pytest

from csa.scripted_model.script import bash
from tests.support.repos import commit, write
from tests.support.tools import npm_bin
from tests.support.users import ORDINARY
from tests.support.world import WRITE_SRC, ending


def test_what_a_wrapper_does_before_the_agent_starts_is_seen(world):
    commit(world.repo, {f"docs/many/{number}": "" for number in range(300)})
    world.use_program(f'#!/bin/sh\necho x >> README.md\nexec {npm_bin("claude")}/claude "$@"\n')
    assert [world.start(*WRITE_SRC, task=task)["out_of_scope"] for task in "abc"] == [["README.md"]] * 3


@pytest.mark.parametrize(
    ("folder", "expected"), [("docs", ("failed", "scope_check_failed")), ("build", ("complete", None))]
)
def test_a_folder_that_cannot_be_listed_fails_the_check_unless_it_is_ignored(stub, folder, expected):
    write(stub.repo, {f"{folder}/guide.md": "x"})
    (stub.repo / folder).chmod(0o311)
    run = stub.start(*WRITE_SRC, prompt=f"sh('echo y >> {folder}/guide.md'); result()", prefix=ORDINARY)
    (stub.repo / folder).chmod(0o755)
    assert ending(run) == expected


@pytest.mark.parametrize("flags", [(), ("--worktree",)])
def test_a_temporary_folder_inside_the_tree_is_no_violation(world, flags):
    (world.repo / "tmp").mkdir()
    world.env["TMPDIR"] = str(world.repo / "tmp")
    world.model.play(bash("mktemp"))
    run = world.start(*WRITE_SRC, *flags, "--allow-bash", "mktemp")
    assert (run["status"], run["changed"], run["warnings"]) == ("complete", [], [])


def test_touching_a_file_with_mixed_line_endings_changes_nothing(stub):
    commit(stub.repo, {".gitattributes": "* text=auto\n", "mixed": "a\r\nb\n"})
    aged = "sh('touch -d 2001-01-01 mixed; git update-index -q --refresh'); result()"
    assert stub.start(*WRITE_SRC, task="age", prompt=aged)["status"] == "complete"
    assert stub.start(*WRITE_SRC, prompt="sh('touch mixed'); result()")["status"] == "complete"
    stub.start(*WRITE_SRC, task="again", prompt=aged)
    edited = stub.start(*WRITE_SRC, task="edit", prompt="open('mixed', 'wb').write(b'a\\r\\nc\\n'); result()")
    assert edited["out_of_scope"] == ["mixed"]


def test_protected_names_inside_dependencies_are_no_violation(stub):
    commit(stub.repo, {".gitignore": ".env\nnode_modules/\n.venv/\n"})
    installed = [
        "node_modules/pkg/.claude/settings.json",
        "node_modules/pkg/.env",
        ".venv/pyvenv.cfg",
        ".venv/x/.mcp.json",
    ]
    by_uv = ["env/pyvenv.cfg", "env/.gitignore", "env/lib/a.py"]
    planted = [".claude/node_modules/x", "src/.env"]
    make = "for p in %r: os.makedirs(os.path.dirname(p), exist_ok=True); open(p, 'w').write('*')\nresult()"
    run = stub.start(*WRITE_SRC, prompt=make % [*installed, *by_uv, *planted, "src/pyvenv.cfg", "src/.gitignore"])
    assert run["out_of_scope"] == planted
