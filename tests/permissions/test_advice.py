"""What a denied worker is told, and the folders and programs that the launcher adds to a run."""

import pytest

from csa.permissions import advice
from tests.support.repos import write


@pytest.mark.parametrize(
    ("command", "taught"),
    [
        ("python -m pytest", '["uv run pytest", "make docs"]'),
        ("for f in src/*; do cat $f; done", "no variables, substitutions or loops"),
        ("git mv src/a.py src/c.py", "Use plain mv"),
        ("sed -i '' s/a/b/ src/a.py", "edit tool"),
        ("source .venv/bin/activate && ls", "already active"),
        ("perl -pi -e s/a/b/ src/a.py", "edit tool"),
        ("cat ../outside/note.txt", "Keep to the working directory"),
        ("ls > /tmp/csa-list", '"/nowhere/scratch"'),
    ],
)
def test_what_csa_could_not_approve_may_be_done_another_way(writer, command, taught):
    gate = writer.given([("allow", "shell", "make docs")], allow_bash=["uv run pytest"], scratch="/nowhere/scratch")
    told = gate.shell(command).advice
    assert taught in told and "another way" not in told


@pytest.mark.parametrize("command", ["rm README.md", "cat ~/.ssh/id_ed25519", "git push", "make $A; git push"])
def test_what_is_forbidden_is_final(writer, command):
    assert writer.given([("ask", "shell", "git push")]).shell(command).advice == advice.FINAL


def test_a_runner_that_is_held_for_an_option_is_told_so(gate):
    assert gate.given(allow_runners=True).shell("uv run pytest --pdb").advice.startswith(advice.PLAINER_RUNNER)


def test_a_program_runs_from_a_folder_that_may_not_be_read(gate_at, tmp_path):
    write(tmp_path, {"repo/.venv/bin/pytest": ""})
    gate = gate_at(tmp_path).given([("block", "file_read", ".venv/**")], allow_runners=True)
    assert gate.shell("CI=1 .venv/bin/pytest -q").result == "allow"
    assert gate.shell(".venv/bin/pytest .venv/bin/pytest").result == "block"


def test_no_hint_names_the_scratch_folder_which_the_next_attempt_lacks(gate):
    gate = gate.given(scratch="/nowhere/scratch")
    assert gate.shell("python3 /nowhere/scratch/try.py").flags == ("--allow-bash", "python3")
    assert gate.shell("/nowhere/scratch/try.sh").flags == ()


def test_a_review_is_not_told_to_edit(gate):
    assert advice.EDITS not in gate.shell("./build").advice


def test_the_scratch_folder_is_open_to_a_review_but_leads_nowhere_else(gate_at, tmp_path):
    write(tmp_path, {"repo/a": "", "scratch/old": ""})
    (tmp_path / "scratch/link").symlink_to("../repo/a")
    gate = gate_at(tmp_path).given(scratch=f"{tmp_path}/scratch")
    assert gate.edit("../scratch/new").result == gate.read("../scratch/old").result == "allow"
    assert gate.shell("mkdir -p ../scratch/b && cp a ../scratch/b && rm ../scratch/link").result == "allow"
    assert gate.edit("../scratch/link").result == gate.shell("rm -r ../scratch").result == "block"


@pytest.mark.parametrize(
    ("command", "result"),
    [
        ("tree", "allow"),
        ("tree; make", "allow"),
        ("touch a; tree", "allow"),
        ("make || exit 1", "allow"),
        ("jq . a", "ask"),
        ("timeout 5 jq . a", "ask"),
        ("cp a env/bin/tree; tree", "ask"),
        ("rm -r env; mv other env; tree", "ask"),
        ("make; tree", "ask"),
        ("tree | make", "ask"),
        ("make; timeout 5 exit", "ask"),
    ],
)
def test_no_file_of_the_project_stands_in_for_a_known_program(gate_at, tmp_path, command, result):
    write(tmp_path, {"repo/a": "", "repo/env/bin/jq": "", "repo/other/b": ""})
    stand_ins = [f"{tmp_path}/repo/env/bin/{name}" for name in ("tree", "jq", "exit")]
    gate = gate_at(tmp_path).given(scopes=["."], allow_bash=["make"], stand_ins=stand_ins)
    assert gate.shell(command).result == result
