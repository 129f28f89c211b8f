"""A task's tree and the user's path: the same files in a view, and different ones without."""

import shutil

import pytest

from tests.support.repos import write

FILES = {".git": "gitdir: elsewhere\n", "src/a.py": "a\n", "src/key.pem": "key\n", "docs/a.md": "a\n"}
OWN_PATHS = ["repo/.agent-runs/wt/t", "state/t"]


@pytest.fixture(params=OWN_PATHS)
def trees(request, tmp_path):
    """The user's path and the task's own, with the same files at each."""
    users, own = tmp_path / "repo", tmp_path / request.param
    write(users, FILES)
    write(own, FILES)
    return str(users), str(own)


@pytest.fixture(params=["starts at the user's path", "starts at its own"])
def viewed(request, trees, tmp_path, gate_at):
    tree, alias = trees
    if request.param == "starts at its own":
        alias, tree = trees
    return gate_at(tmp_path).given(tree=tree, workdir=tree, alias=alias, source=trees[0], scopes=["src"])


def test_a_call_is_judged_alike_under_both_paths(viewed, trees):
    gate = viewed.given(allow_bash=["make"])
    expected = {
        "cat {0}/src/a.py": "allow",
        "cd {0}/src && echo x > b.py && make": "allow",
        "git -C {0} status": "allow",
        "mv {0}/src/a.py src/b.py": "allow",
        "rm {0}/docs/a.md": "block",
        "rm -r {0}": "block",
        "echo x > {0}/.git": "block",
        "echo x > {0}/.agent-runs/wt/other/src/a.py": "block",
        "echo x > {0}/../src/a.py": "block",
    }
    for top in trees:
        assert {command: gate.shell(command.format(top)).result for command in expected} == expected
        assert gate.read(f"{top}/docs/a.md").result == gate.edit(f"{top}/src/new.py").result == "allow"
        assert gate.edit(f"{top}/docs/a.md").flags == ("--scope", "docs/a.md")


@pytest.mark.parametrize("match", ["src/key.pem", "{users}/src/*.pem", "{own}/src/key.pem", "{root}/re*/src/*.pem"])
def test_a_rule_holds_under_both_paths(viewed, trees, tmp_path, match):
    match = match.format(users=trees[0], own=trees[1], root=tmp_path)
    gate = viewed.given([("block", "file_read", match), ("block", "file_edit", match)], allow_bash=["make"])
    for top in trees:
        assert gate.read(f"{top}/src/key.pem").result == gate.edit(f"{top}/src/key.pem").result == "block"
        for command in (f"grep -r key {top}/src", f"grep -r key {top}/..", f"make {top}/src/key.pem"):
            assert gate.shell(command).result == "block", command
        assert gate.read(f"{top}/src/a.py").result == "allow"


def test_the_provider_is_not_trusted_to_keep_its_rules_at_the_other_path(viewed):
    gate = viewed.given(provider_rules=viewed.given([("block", "file_read", "src/key.pem")]).context.rules)
    assert gate.read(f"{gate.context.tree}/src").result == "allow"
    assert gate.read(f"{gate.context.alias}/src").result == "block"


def test_with_no_view_the_users_path_is_denied_with_the_tasks_file(trees, tmp_path, gate_at):
    users, own = trees
    gate = gate_at(tmp_path).given(tree=own, workdir=own, source=users, scopes=["src"], allow_bash=["make"])
    path = f"{users}/src/a.py"
    for judgement in (gate.read(path), gate.edit(path), gate.shell(f"rm {path}"), gate.shell(f"make {path}")):
        assert (judgement.result, judgement.flags) == ("block", ())
        assert f"{own}/src/a.py" in judgement.advice
    assert gate.edit(f"{own}/src/a.py").result == gate.shell(f"make {own}/src/a.py").result == "allow"
    # What the task lacks can still be opened by a rule or an answer.
    shutil.rmtree(f"{own}/docs")
    assert gate.read(f"{users}/docs/a.md").result == "ask"


def test_what_is_forbidden_is_so_in_the_trees_of_other_tasks(viewed, tmp_path):
    other = tmp_path / "state/other"
    write(other, FILES)
    gate = viewed.given([("block", "file_read", "src/key.pem")], tree_homes=[(f"{tmp_path}/state", 1)])
    assert gate.read(f"{other}/src/key.pem").result == gate.read(f"{other}/src").result == "block"
    assert gate.read(f"{other}/src/a.py").result == "ask"
