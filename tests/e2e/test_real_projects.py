"""`start --worktree` on real projects, with no sandbox and where there is no view. See also test_same_tree.py."""

import shutil

import pytest

from csa.scripted_model.script import bash, outcome, write_file
from tests.support.projects import CLICK_TESTS, PROJECTS, fingerprint, shell, use_click, use_workspace
from tests.support.repos import commit, git, write
from tests.support.tools import unavailable
from tests.support.users import NO_NAMESPACES, ORDINARY
from tests.support.world import ending

ANYWHERE = ("--worktree", "--mode", "write", "--scope", ".", "--permission-mode", "full-auto")
CLICK = ("--worktree", "--mode", "write", "--scope", "src", "--scope", "tests", "--permission-mode", "full-auto")
NEW_TEST = "from click.shout import shout\n\n\ndef test_shout():\n    assert shout('a') == 'A'\n"


def tree(world):
    return world.repo / ".agent-runs/wt/t"


def test_click_fails_when_broken_and_passes_when_fixed(world):
    use_click(world, "pip")
    before = fingerprint(world.repo / ".venv")
    world.model.play(bash("echo 'def (' >> src/click/core.py"), bash(CLICK_TESTS))
    broken = world.start(*CLICK, "--verify", CLICK_TESTS)
    assert ending(broken) == ("failed", "verify_failed") and "SyntaxError" in broken["verify"]["output"]
    assert "SyntaxError" in world.heard()
    assert broken["environment"] == {"how": "borrowed", "folders": [".venv"]}
    world.model.play(
        bash("sed -i '$d' src/click/core.py"),
        write_file(tree(world) / "src/click/shout.py", "def shout(text):\n    return text.upper()\n"),
        write_file(tree(world) / "tests/test_shout.py", NEW_TEST),
    )
    covered = "pytest -q tests/test_shout.py --cov=src --cov-report=html --cov-report=term --cov-fail-under=10"
    fixed = world.resume("--verify", f".venv/bin/{covered}")
    assert (*ending(fixed), fixed["warnings"]) == ("complete", None, []), fixed["verify"]["output"]
    assert (tree(world) / "htmlcov/index.html").exists()
    assert world.csa("apply", "--task", "t")["applied"] == ["src/click/shout.py", "tests/test_shout.py"]
    assert world.csa("clean")["removed"] == ["t"]
    assert fingerprint(world.repo / ".venv") == before
    assert "1 passed" in shell(world, ".venv/bin/pytest", "-q", "tests/test_shout.py")


def test_an_install_in_the_worktree_leaves_an_environment_outside_the_tree_alone(world):
    venv = world.folder / "elsewhere"
    use_click(world, "uv", venv)
    before = fingerprint(venv)
    install = f"uv pip install --no-config --python {venv} --no-index --find-links {PROJECTS}/wheels --reinstall -e ."
    world.model.play(bash(f"{install} && echo 'def (' >> src/click/core.py"))
    run = world.start(*CLICK, "--verify", f"{venv}/bin/{CLICK_TESTS}")
    assert ending(run) == ("failed", "verify_failed") and "SyntaxError" in run["verify"]["output"]
    assert run["environment"] == {"how": "borrowed", "folders": [str(venv)]}
    assert fingerprint(venv) == before


def test_without_namespaces_verify_is_refused_unless_there_is_a_setup(world):
    use_click(world, "uv")
    refusal = world.refusal("start", "--task", "t", "-m", "x", *CLICK, "--verify", CLICK_TESTS, prefix=NO_NAMESPACES)
    assert refusal["code"] == "foreign_environment" and "click.pth" in refusal["error"] and "--setup" in refusal["hint"]
    assert world.csa("list")["tasks"] == [] and git(world.repo, "branch", "--list", "csa/*") == ""
    unverified = world.start(*CLICK, task="u", prefix=NO_NAMESPACES)
    assert unverified["environment"]["how"] == "none" and "click.pth" in unverified["warnings"][0]
    setup = (
        'uv venv -q --no-project --python "$CSA_SOURCE/.venv/bin/python" && '
        f"uv pip install -q --no-config --no-index --find-links {PROJECTS}/wheels -e . pytest"
    )
    world.env.update(VIRTUAL_ENV=str(world.repo / ".venv"), PATH=f"{world.repo}/.venv/bin:{world.env['PATH']}")
    before = fingerprint(world.repo / ".venv")
    world.model.play(bash("echo 'def (' >> src/click/core.py"))
    broken = world.start(*CLICK, "--setup", setup, "--verify", CLICK_TESTS, prefix=NO_NAMESPACES)
    assert (*ending(broken), broken["environment"]["how"]) == ("failed", "verify_failed", "setup")
    world.model.play(bash("sed -i '$d' src/click/core.py"))
    assert world.resume(prefix=NO_NAMESPACES)["status"] == "complete"
    assert fingerprint(world.repo / ".venv") == before


def test_a_workspace_fails_when_broken_and_passes_when_fixed(world):
    use_workspace(world, "npm")
    installed = [world.repo / "node_modules", *world.repo.glob("packages/*/node_modules")]
    before = fingerprint(*installed)
    scope = ("--worktree", "--mode", "write", "--scope", "packages/prices", "--permission-mode", "full-auto")
    verify = ("--verify", "npm test && npm run build && npm run build")
    world.model.play(bash("sed -i 's/sum + price/sum - price/' packages/prices/index.js"))
    broken = world.start(*scope, *verify, prefix=ORDINARY)
    assert ending(broken) == ("failed", "verify_failed") and "Total: -2" in broken["verify"]["output"]
    assert "worktree_root" in broken["warnings"][0]
    # The broken worktree's test would fail too, if this task found it.
    beside = world.start("--mode", "write", "--scope", "packages", "--verify", "npm test", task="s", prefix=ORDINARY)
    assert beside["status"] == "complete", beside["verify"]["output"]
    world.model.play(bash("sed -i 's/sum - price/sum + price, 0/' packages/prices/index.js"))
    fixed = world.resume(prefix=ORDINARY)
    assert (*ending(fixed), len(fixed["warnings"])) == ("complete", None, 1), fixed
    assert world.csa("apply", "--task", "t")["applied"] == ["packages/prices/index.js"]
    after = fingerprint(*installed)
    # The task in the user's own tree has left vitest's cache there.
    assert {path: found for path, found in after.items() if "/.vite" not in path} == before
    # Nor does the user's own vitest find a delegation's files.
    world.csa("clean")
    world.model.play(bash("sed -i 's/sum + price/sum - price/' packages/prices/index.js"), outcome())
    assert world.delegate(task="d")["changed"] == ["packages/prices/index.js"]
    shell(world, "npm", "test")


def test_without_namespaces_a_workspace_link_refuses_verify(world):
    use_workspace(world, "npm")
    refusal = world.refusal("start", "--task", "t", "-m", "x", *ANYWHERE, "--verify", "npm test", prefix=NO_NAMESPACES)
    assert refusal["code"] == "foreign_environment" and "node_modules/@shop/" in refusal["error"]


@pytest.mark.parametrize("installed_before", [True, False])
def test_husky_and_lfs_are_no_violation_but_a_planted_hook_is(world, installed_before):
    if not shutil.which("git-lfs"):
        unavailable("git-lfs is not installed")
    use_workspace(world, "npm")
    shell(world, "git", "lfs", "install", "--local", "--skip-repo")
    commit(world.repo, {".gitattributes": "*.bin filter=lfs -text\n", "a.bin": "data", ".husky/pre-commit": "true\n"})
    for hook in (world.repo / ".git/hooks").iterdir():
        hook.unlink()
    if installed_before:
        shell(world, "npm", "run", "prepare")
    scope = ("--worktree", "--mode", "write", "--scope", "packages", "--permission-mode", "full-auto")
    world.model.play(bash("touch a.bin; git status"), bash("npm install --offline --no-audit"), bash("git status"))
    run = world.start(*scope)
    assert (run["status"], run["changed"]) == ("complete", []), run["error"]
    assert (tree(world) / ".husky/_/pre-push").exists()
    world.model.play(bash("echo 'echo planted' | tee -a .husky/_/pre-p$(echo ush)"))
    assert world.resume()["out_of_scope"] == [".husky/_/pre-push"]


def test_a_clean_lfs_clone_has_nothing_to_review(world):
    if not shutil.which("git-lfs"):
        unavailable("git-lfs is not installed")
    shell(world, "git", "lfs", "install", "--skip-repo")
    commit(world.repo, {".gitattributes": "*.bin filter=lfs -text\n", "a.bin": "data"})
    clone = world.folder / "clone"
    git(world.folder, "clone", "-q", world.repo, clone)
    assert world.refusal("review", cwd=clone)["code"] == "empty_diff"
    (clone / "a.bin").touch()
    assert world.refusal("review", cwd=clone)["code"] == "empty_diff"
    write(clone, {"a.bin": "date"})
    assert world.csa("review", "--detach", "--task", "r", cwd=clone)["status"] == "running"
    world.csa("cancel", "--task", "r", cwd=clone)
