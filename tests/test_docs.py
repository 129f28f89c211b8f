"""The docs say what the product does: commands parse, examples run, and tables match the code."""

import inspect
import os
import re
import shlex
import subprocess
import sys
import textwrap

import pytest

import csa
from csa.cli.main import VERBS, parse, verb_parser
from csa.scripted_model.script import bash, outcome, review, write_file
from csa.tasks.config import KEYS
from csa.types.status import Reason, Status
from tests.support.repos import commit, git, write
from tests.support.tools import PROJECT
from tests.support.users import NO_NAMESPACES
from tests.support.world import CSA

PAGES = [PROJECT / "README.md", PROJECT / "SKILL.md", *PROJECT.glob("docs/*.md"), *PROJECT.glob("skill/references/*")]


def page(name):
    return (PROJECT / "docs" / name).read_text()


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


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


@pytest.fixture
def shell(world):
    """Runs a script where `csa` and `python3` are on PATH, and `make` does nothing."""
    for name, command in {"csa": shlex.join(CSA), "python3": sys.executable, "make": "true"}.items():
        write(world.folder / "bin", {name: f'#!/bin/sh\nexec {command} "$@"\n'})
        (world.folder / "bin" / name).chmod(0o755)
    environment = {
        **world.env,
        "PATH": f"{world.folder}/bin{os.pathsep}{world.env['PATH']}",
        "PYTHONPATH": str(PROJECT),
    }

    def run(script, code=0, **variables):
        options = {"cwd": world.repo, "env": {**environment, **variables}, "capture_output": True, "text": True}
        done = subprocess.run(["bash", "-ec", script], timeout=120, **options)
        assert (done.returncode, done.stderr) == (code, ""), done.stdout
        return done.stdout

    return run


def test_the_permission_examples(world, shell):
    text = page("permissions.md")
    write(world.repo, {"policy.json": blocks(text, "json")[0], "approve.py": blocks(text, "python")[0]})
    by_hand, by_command = blocks(text, "bash")
    world.model.play(bash("make docs"), bash("make docs"), bash("git push"))
    assert shell(by_hand).endswith(blocks(text, "text")[0])
    world.model.play(bash("make docs"), bash("make all"))
    shell(by_command)
    assert [(entry["behavior"], entry["by"]) for entry in world.decisions("rebuild")] == [
        ("allow", "handler"),
        ("deny", "handler"),
    ]


@pytest.mark.parametrize("number", [0, 1, 2])
def test_the_python_examples(world, shell, number):
    text = page("python-api.md")
    if number == 0:
        world.model.play(bash("echo x > src/fix.py"), outcome())
    else:
        world.model.play(bash("make test"), write_file(world.repo / "src/fix.py", "x"))
    assert shell(shlex.join(["python3", "-c", blocks(text, "python")[number]])) == blocks(text, "text")[number]


def test_the_readme_s_delegation(world, shell):
    write(world.folder / "bin", {"pytest": "#!/bin/sh\n"})
    (world.folder / "bin/pytest").chmod(0o755)
    world.model.play(write_file(world.repo / ".agent-runs/wt/fix/src/auth/token.py", "x\n"), bash("pytest -q"))
    assert shell(blocks((PROJECT / "README.md").read_text(), "bash")[-1]).endswith("removed fix\n")
    assert (world.repo / "src/auth/token.py").exists()


def workflow_steps(number):
    """The scripts of the steps that call csa, in the first or second workflow."""
    workflow = blocks(page("ci.md"), "yaml")[number]
    return [textwrap.dedent(script) for script in re.findall(r"run: \|\n((?: {10}.*\n)+)", workflow)]


def test_the_workflow_gates_a_pull_request(world, shell):
    gate, summary = workflow_steps(0)
    job = {"GITHUB_BASE_REF": "main", "GITHUB_STEP_SUMMARY": str(world.folder / "summary.md")}
    git(world.repo, "update-ref", "refs/remotes/origin/main", "HEAD")
    assert shell(gate, **job) + shell(summary, **job) == "" and world.model.requests == []
    commit(world.repo, {"src/app.py": "changed\n"})
    place = {"file": "src/app.py", "line": 1}
    finding = {"severity": "high", "title": "Bad", **place, "evidence": "e", "recommendation": "r"}
    world.model.play(review("request-changes", finding))
    assert shell(gate, code=4, **job).startswith("::error file=src/app.py,line=1,")
    shell(summary, **job)
    assert "### high: Bad" in (world.folder / "summary.md").read_text()


@pytest.mark.parametrize("mends", [True, False])
def test_the_workflow_produces_a_patch_only_for_a_verified_fix(world, shell, mends):
    fix, summary = workflow_steps(1)
    write(world.folder / "bin", {"make": "#!/bin/sh\ngrep -q fixed src/app.py\n"})
    request, patch = "--fix it; $(touch injected)", world.folder / "fix.patch"
    job = {"REQUEST": request, "RUNNER_TEMP": str(world.folder), "GITHUB_STEP_SUMMARY": f"{world.folder}/summary.md"}
    second_try = [bash("echo fixed > src/app.py")] if mends else []
    world.model.play(bash("echo wrong > src/app.py"), outcome(), *second_try, outcome())
    world.model.play(review("approve"), cue="You did not write this change")
    shell(fix, code=0 if mends else 3, **job)
    shell(summary, **job)
    report = (world.folder / "summary.md").read_text()
    assert request in world.heard() and git(world.repo, "status", "--porcelain") == ""
    assert (patch.exists(), "passed: make test" in report, "failed: make test" in report) == (mends, mends, not mends)
    if mends:
        git(world.repo, "apply", patch)
        assert (world.repo / "src/app.py").read_text() == "fixed\n"


def test_the_fix_workflow_on_a_runner_that_refuses_namespaces(world, shell):
    fix, _ = workflow_steps(1)
    job = {"REQUEST": "Fix it.", "RUNNER_TEMP": str(world.folder)}
    assert '"code":"sandbox_unavailable"' in shell(shlex.join([*NO_NAMESPACES, "bash", "-ec", fix]), code=1, **job)
    world.model.play(bash("echo fixed > src/app.py"), outcome())
    world.model.play(review("approve"), cue="You did not write this change")
    shell(shlex.join([*NO_NAMESPACES, "bash", "-ec", fix.replace("--sandbox", "--setup 'make deps'")]), **job)
    assert "+fixed" in (world.folder / "fix.patch").read_text()
