"""A file that Claude's own rules forbid reaches the model by no route, in any kind of tree."""

import json
import subprocess

import pytest

from csa.scripted_model.script import Call, bash, review
from tests.support.repos import commit, write
from tests.support.world import PROSE

COMMANDS = ("grep -r needle .", "git log -p", "git diff HEAD", "cat absolute/x", "git show HEAD:local/y")


def deny(*rules):
    return json.dumps({"permissions": {"deny": rules}})


@pytest.mark.parametrize("verb", [("start",), ("start", "--worktree"), ("review",)], ids=" ".join)
def test_no_route_reaches_a_forbidden_file(world, verb):
    write(world.home, {".claude/settings.json": deny("Read(*.pem)", f"Read(/{world.repo}/absolute/**)")})
    secrets = dict.fromkeys(("src/k.pem", "absolute/x", "local/y"), "needle SECRET\n")
    commit(world.repo, {**secrets, "docs/n.md": "needle open\n"})
    write(world.repo, {".claude/settings.local.json": deny("Read(./.env)", "Read(/local/**)")})
    write(world.repo, {".env": "needle SECRET\n", "src/k.pem": "needle SECRET 2\n", "README.md": "changed\n"})
    places = ({}, {"path": "src"}, {"path": "local"}, {"path": "docs"}, {"path": "src", "glob": "*.pem"})
    searches = [Call("Grep", {"pattern": "needle", "output_mode": "content", **place}) for place in places]
    world.model.play(*searches, *map(bash, COMMANDS), review("approve"))
    assert world.csa(*verb, "--task", "t", "-m", "Look.")["status"] == "complete"
    assert "needle open" in world.heard() and "SECRET" not in world.heard()
    for command in COMMANDS:
        assert b"SECRET" in subprocess.check_output(command.split(), cwd=world.repo, env=world.env), command


@pytest.mark.parametrize("flags", [(), ("--inherit-settings",), ("--worktree",)], ids=" ".join)
def test_a_note_cannot_import_a_forbidden_file(world, flags):
    world.configure(rules=[{"result": "deny", "kind": "file_read", "match": match} for match in (".env", "**/k*s")])
    (world.repo / "docs/link.md").symlink_to("../src/keys/a.txt")
    write(world.repo, {".env": "SECRET\n", ".worktreeinclude": ".env\n", ".claude/settings.json": deny("Read(/x.md)")})
    notes = {"CLAUDE.md": "See @.env and @docs/more.md\n", "docs/more.md": "open note @link.md @../src/keys/.b.md\n"}
    secrets = dict.fromkeys(("src/keys/a.txt", "src/keys/.b.md", "x.md"), "SECRET\n")
    commit(world.repo, {**notes, **secrets, ".claude/rules/a.md": "open rule @../../x.md\n"})
    assert world.start(*PROSE, *flags)["status"] == "complete"
    assert "open note" in world.heard() and "open rule" in world.heard() and "SECRET" not in world.heard()
