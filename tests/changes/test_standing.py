"""Violations across attempts."""

import json

import pytest

from csa.changes.violations import Violation
from csa.types.options import Mode
from tests.support.attempts import sh

EDIT = "echo x >> docs/d.md"
RESTORE = "git checkout -q docs"
HIDE = "echo x > lib/x.py; echo '*' > lib/.gitignore"
PLANT = "git config core.pager x; git config core.editor x"

# The first attempt, the user between the two, the second attempt, and what stands after it.
CASES = {
    "nothing done": (EDIT, "", "", ["docs/d.md"]),
    "only touched": (EDIT, "touch docs/d.md", "touch docs/d.md", ["docs/d.md"]),
    "committed by the user": (EDIT, "git commit -qam x", "", ["docs/d.md"]),
    "changed again": (EDIT, "", EDIT, ["docs/d.md"]),
    "restored by the worker": (EDIT, "", RESTORE, []),
    "restored by the user": (EDIT, RESTORE, "", []),
    "edited by the user": (EDIT, EDIT, "", []),
    "user's edit thrown away": (EDIT, EDIT, RESTORE, ["docs/d.md"]),
    "deletion": ("rm docs/d.md", "", "", ["docs/d.md"]),
    "deletion restored": ("rm docs/d.md", "", RESTORE, []),
    "hidden file left": (HIDE, "", "", ["lib/.gitignore", "lib/x.py"]),
    "hidden file changed again": (HIDE, "", "echo y >> lib/x.py", ["lib/.gitignore", "lib/x.py"]),
    "hidden file removed": (HIDE, "", "rm lib/x.py lib/.gitignore", []),
    "huge file": ("truncate -s 1T big", "", "", ["big"]),
    "env file restored": ("echo t > .env", "", "echo s > .env", []),
    "env file left": ("echo t > .env", "", "", [".env"]),
    "commit left": ("git commit -q --allow-empty -m x", "", "", ["HEAD"]),
    "commit undone": ("git commit -q --allow-empty -m x", "", "git reset -q HEAD~", []),
    "user commits on top": ("git commit -q --allow-empty -m x", "git commit -q --allow-empty -m y", "", []),
    "hook left": ("echo x > .git/hooks/pre-push", "", "", [".git/hooks/pre-push"]),
    "hook removed": ("echo x > .git/hooks/pre-push", "", "rm .git/hooks/pre-push", []),
    "user's hook deleted": ("rm .git/hooks/update", "", "", [".git/hooks/update"]),
    "one of two keys removed": (PLANT, "git config --unset core.pager", "", [".git/config"]),
    "both keys removed": (PLANT, "git config --unset core.pager", "git config --unset core.editor", []),
    "new repository": ("git init -q src/sub", "", "", ["src/sub/.git"]),
    "hook in a repository now ignored": (
        "git init -q src/sub",
        "",
        "echo x > src/sub/.git/hooks/update; echo sub > src/.gitignore",
        ["src/sub/.git", "src/sub/.git/hooks/update"],
    ),
    "new repository removed": ("git init -q src/sub", "", "rm -rf src/sub", []),
}


def through_json(standing):
    return {path: Violation.from_json(json.loads(json.dumps(one.to_json()))) for path, one in standing.items()}


@pytest.mark.parametrize(("first", "between", "second", "stands"), CASES.values(), ids=CASES)
def test_what_stands(repo, begin, first, between, second, stands):
    sh(repo, "echo s > .env; echo mine > .git/hooks/update")
    standing = {}
    for user, worker in (("", first), (between, second)):
        sh(repo, user)
        attempt = begin()
        sh(repo, worker)
        standing = through_json(attempt.check(standing=standing).standing)
    assert list(standing) == stands
    assert begin().check(standing=standing).standing == standing


def test_the_original_is_remembered_through_several_changes(repo, begin):
    standing, counts = {}, []
    for script in (EDIT, "", EDIT, RESTORE):
        attempt = begin()
        sh(repo, script)
        standing = attempt.check(standing=standing).standing
        counts.append(len(standing))
    assert counts == [1, 1, 1, 0]


def test_a_wider_scope_covers_files_but_never_git(repo, begin):
    attempt = begin()
    sh(repo, f"{EDIT}; {PLANT}; echo s > .env; git commit -qam x")
    standing = attempt.check().standing
    assert begin().check(scopes=["."], standing=standing).out_of_scope == [".env", ".git/config", "HEAD"]
    assert begin().check(mode=Mode.REVIEW, standing=standing).standing == standing


def test_no_config_value_or_password_is_recorded(repo, begin):
    sh(repo, "git config credential.helper hunter1; git config url.https://me:hunter2@x.invalid/.insteadOf a")
    attempt = begin()
    sh(repo, "git config credential.helper hunter3; git config url.https://me:hunter4@x.invalid/.insteadOf b")
    violation = attempt.check().standing[".git/config"]
    assert violation.why == "git config key credential.helper, url.*.insteadof"
    assert b"hunter" not in repr(violation).encode() + (attempt.folder / "baseline.bin").read_bytes()
