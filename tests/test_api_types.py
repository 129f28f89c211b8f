"""The API's keyword arguments have types, which agree with the table of options."""

import subprocess
import sys
import typing

import pytest

from csa.api.keywords import AgentOptions, DelegateOptions, PromptOptions, ReviewOptions, VerifyOptions
from csa.cli.main import verb_parser
from csa.types.options import options_of
from tests.support.tools import PROJECT

WHOLE_VERB = {"message", "cwd", "task", "on_permission_request", "allow_windows_fs"}
PROGRAM = """\
import csa
result: csa.Result = csa.delegate("x", scope=["src"], verify=["a", "b"], allow_port=[80], no_reviewer=True)
session: csa.Session = csa.review(again="r", dismiss=["f1"], detach=True)
csa.create_agent("claude", budget_usd=1, model=None).run("x", update=True)
csa.delegate("x", verfy="a")  # wrong
csa.review(apply=True)  # wrong
csa.create_agent(max_turns="3")  # wrong
session.start(rounds=1.5)  # wrong
"""


@pytest.mark.parametrize(
    ("options", "verbs", "others"),
    [
        (AgentOptions, ["start"], {"provider"}),
        (DelegateOptions, ["delegate"], WHOLE_VERB),
        (ReviewOptions, ["review"], WHOLE_VERB),
        (PromptOptions, ["start", "resume"], set()),
        (VerifyOptions, ["verify"], set()),
    ],
)
def test_the_keywords_are_those_of_the_table(options, verbs, others):
    types = typing.get_type_hints(options)
    entries = [entry for verb in verbs for entry in options_of(verb)]
    expected = {name for entry in entries for name in (entry.name, entry.keyword)} - {"from"} | {"rules"}
    assert {name for name in types if not name.startswith("no_")} ^ others == expected
    flags = {flag for verb in verbs for flag in verb_parser(verb)._option_string_actions}
    negatives = {f"no_{entry.keyword}" for entry in entries if f"--no-{entry.flag[2:]}" in flags}
    assert negatives <= {name for name in types if name.startswith("no_")} <= {f"no_{name}" for name in expected}
    for entry in entries:
        kinds = typing.get_args(types.get(entry.name, str | None))
        assert entry.is_repeatable == any("Sequence" in str(kind) for kind in kinds), entry.name
        for plain in (bool, int, float):
            assert (entry.type in (plain, plain | None)) == (plain in kinds), entry.name


def test_a_type_checker_finds_a_misspelt_or_mistyped_option(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    argv = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "program.py"]
    told = subprocess.run(argv, cwd=PROJECT, capture_output=True, text=True).stdout
    found = {int(line.split(":")[1]) for line in told.splitlines() if ": error:" in line}
    assert found == {number for number, line in enumerate(PROGRAM.splitlines(), 1) if "# wrong" in line}, told
