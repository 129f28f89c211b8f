"""The manual's examples and recipes, run as they are written."""

import os
import re
import shlex
import subprocess
import sys
import textwrap
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from csa.scripted_model.script import Call, bash, outcome, review, write_file
from tests.support.pages import blocks, page
from tests.support.repos import commit, git, write
from tests.support.tools import PROJECT
from tests.support.users import NO_NAMESPACES
from tests.support.world import CSA

REVIEWER = "You did not write this change"
FINDING = {"severity": "high", "title": "Bad", "file": "src/app.py", "line": 1, "evidence": "e", "recommendation": "r"}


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


def test_the_readme_s_delegation_init_and_review(world, shell, recipe):
    readme = (PROJECT / "README.md").read_text()
    to_delegate, _, to_begin = blocks(readme, "bash")

    def while_the_user_edits(_):
        write(world.repo, {"docs/guide.md": "Edited.\n"})
        return bash("echo fixed > src/app.py; mkdir tests; touch tests/test_hex.py")

    world.model.play(while_the_user_edits, outcome())
    assert "\n".join(blocks(readme, "text")[0].splitlines()[4:7]) in shell(to_delegate)
    world.model.play(review("request-changes", FINDING))
    assert "Verdict: request-changes" in shell(to_begin)


@pytest.fixture
def recipe(world):
    """The scripts under a heading. `pytest` passes once src/app.py says that it is fixed."""
    write(world.folder / "bin", {"pytest": "#!/bin/sh\ngrep -q fixed src/app.py\n"})
    (world.folder / "bin/pytest").chmod(0o755)
    sections = dict(section.split("\n", 1) for section in page("recipes.md").split("\n## ")[1:])
    return lambda heading: blocks(sections[heading], "bash")


def test_the_recipe_that_fixes_a_bug(world, shell, recipe):
    world.model.play(bash("echo wrong > src/app.py"), outcome(), bash("echo fixed > src/app.py"), outcome())
    assert "+fixed" in shell(*recipe("Fix a bug"))
    assert git(world.repo, "status", "--porcelain") == " M src/app.py\n" and world.csa("list")["tasks"] == []


def test_the_recipe_that_protects_the_tests(world, shell, recipe):
    commit(world.repo, {"tests/test_expiry.py": "strict\n"})
    world.model.play(write_file(world.repo / "tests/test_expiry.py", ""), bash("echo fixed > src/app.py"), outcome())
    shell(*recipe("Make given tests pass without touching them"))
    assert git(world.repo, "status", "--porcelain") == " M src/app.py\n" and world.csa("result")["denials"] == 1


@pytest.fixture
def server():
    """The port of a mock that answers a request with its target."""

    class Echo(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(f"HTTP/1.0 200 OK\r\n\r\nfixed by {self.path}".encode())

    with HTTPServer(("127.0.0.1", 0), Echo) as mock:
        threading.Thread(target=mock.serve_forever, daemon=True).start()
        yield mock.server_port
        mock.shutdown()


def fetching(url):
    return bash(f"python3 -c \"import urllib.request as u; print(u.urlopen('{url}').read().decode())\" > src/app.py")


def test_the_recipe_with_a_database(world, shell, recipe, server):
    world.model.play(fetching(f"http://127.0.0.1:{server}/query"), outcome())
    shell(recipe("Test against a database")[0].replace("5432", str(server)))
    assert (world.repo / "src/app.py").read_text() == "fixed by /query\n"


def test_the_recipe_that_adds_a_dependency(world, shell, recipe, server):
    """The mock stands for the user's own proxy, and answers for the index."""
    world.model.play(fetching("http://index.invalid/dateutil"), outcome())
    proxy = {"http_proxy": f"http://127.0.0.1:{server}", "no_proxy": "127.0.0.1"}
    shell(*recipe("Add a dependency"), INDEX_HOST="index.invalid", **proxy)
    assert (world.repo / "src/app.py").read_text() == "fixed by http://index.invalid/dateutil\n"


def test_the_recipe_that_makes_a_branch(world, shell, recipe):
    world.model.play(bash("echo fixed > src/app.py"), outcome())
    shell(*recipe("Get a branch for a pull request"))
    assert git(world.repo, "show", "reject-expired:src/app.py") == "fixed\n" and git(world.repo, "status", "-s") == ""


def test_the_recipe_that_reviews_a_branch_and_fixes_it(world, shell, recipe):
    git(world.repo, "checkout", "-qb", "feature")
    commit(world.repo, {"src/app.py": "bad\n"})
    again = {**review("approve").input, "earlier_findings": [{"title": "Bad", "stands": False}]}
    world.model.play(bash("echo fixed > src/app.py"), outcome())
    world.model.play(review("request-changes", FINDING), Call("StructuredOutput", again), cue=REVIEWER)
    assert re.search(r"fixed +Bad", shell(*recipe("Review a branch, and fix what is found")))
    assert "+fixed" in world.heard() and (world.repo / "src/app.py").read_text() == "fixed\n"


def test_the_recipe_for_parallel_work(world, shell, recipe):
    world.model.play(bash("echo fixed > src/app.py"), outcome(), cue="Add type hints.")
    world.model.play(bash("echo flags >> docs/guide.md"), outcome(), cue="Document the new flags.")
    shell(*recipe("Land several tasks together"))
    assert git(world.repo, "status", "--porcelain") == " M docs/guide.md\n M src/app.py\n"
    assert world.csa("list")["tasks"] == []


def test_the_recipe_for_taking_over(world, shell, recipe):
    by_worker, after_my_edit = recipe("Take over by hand")
    world.model.play(bash("echo half > src/app.py"), outcome("partial"), outcome())
    output, tree = shell(by_worker), (world.repo / ".agent-runs/wt/parser").resolve()
    assert f"cd {tree} && claude --resume " in output
    write(tree, {"src/app.py": "fixed by hand\n"})
    shell(after_my_edit)
    assert (world.repo / "src/app.py").read_text() == "fixed by hand\n"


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
    world.model.play(review("request-changes", FINDING))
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
    world.model.play(review("approve"), cue=REVIEWER)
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
    world.model.play(review("approve"), cue=REVIEWER)
    shell(shlex.join([*NO_NAMESPACES, "bash", "-ec", fix.replace("--sandbox", "--setup 'make deps'")]), **job)
    assert "+fixed" in (world.folder / "fix.patch").read_text()
