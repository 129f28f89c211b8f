"""The docs say what the product does: commands parse, links lead somewhere, and tables match the code."""

import inspect
import re
import shlex

import csa
from csa.cli.main import VERBS, parse, verb_parser
from csa.tasks.config import KEYS
from csa.types.status import Reason, Status
from tests.support.pages import blocks, page
from tests.support.tools import PROJECT

PAGES = [PROJECT / "README.md", PROJECT / "SKILL.md", *PROJECT.glob("docs/*.md"), *PROJECT.glob("skill/references/*")]


def documented_commands():
    lines = [
        line
        for path in PAGES
        for block in blocks(path.read_text(), r"(?:bash|powershell)")
        for line in block.splitlines()
    ]
    examples = [line for verb in VERBS for line in verb_parser(verb).epilog.splitlines()]
    for line in [*lines, *examples]:
        if found := re.match(r"\s*(?:csa|python3 -m csa|.*python3 \S+/csa\.py) (.*)", line):
            yield shlex.split(found[1].partition(" | ")[0], comments=True)


def test_every_documented_command_parses():
    commands = list(documented_commands())
    for command in commands:
        parse(command)
    assert {command[0] for command in commands} == set(VERBS)


def test_every_flag_is_documented_and_every_documented_flag_exists():
    real = {flag for verb in VERBS for flag in re.findall(r"--[a-z-]+", verb_parser(verb).format_help())}
    documented = set(re.findall(r"--[a-z-]+", page("cli.md") + page("permissions.md") + page("mcp.md")))
    assert {flag.replace("--no-", "--") for flag in real} <= {flag.replace("--no-", "--") for flag in documented}
    real |= {flag.replace("--", "--no-") for flag in real}
    ours = [path for path in PAGES if path.name != "providers.md"]
    assert {flag for path in ours for flag in re.findall(r"`(--[a-z-]+)", path.read_text())} <= real


def test_every_status_reason_key_and_argument_is_documented():
    statuses = (PROJECT / "skill/references/statuses.md").read_text()
    assert [word for word in (*Status, *Reason) if f"`{word}`" not in statuses] == []
    assert [key for key in KEYS if f"`{key}`" not in page("permissions.md")] == []
    members = [name for name in vars(csa.Session) if not name.startswith("_")]
    names = [*list(inspect.signature(csa.create_agent).parameters)[1:], *members]
    assert [name for name in names if f"`{name}" not in page("python-api.md")] == []


def test_links_and_named_tests_exist():
    for path in PAGES:
        for target in re.findall(r"\]\(([\w./-]+)", path.read_text()):
            assert (path.parent / target).exists(), f"{path.name} links to {target}"
    named = re.findall(r"`(?:tests/)?([\w/]*test_\w+\.py)(?:::(\w+))?`", page("guarantees.md"))
    assert len(named) > 10
    for file, test in named:
        assert f"def {test}" in (PROJECT / "tests" / file).read_text()
