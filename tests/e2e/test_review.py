"""`review`, and its use as a gate in CI."""

import json

import pytest

from csa.scripted_model.script import Say, bash, read_file, review
from tests.support.repos import commit, git, write
from tests.support.world import Hold


def finding(severity, file="src/app.py", line=1, title="Wrong"):
    return {"severity": severity, "title": title, "file": file, "line": line, "evidence": "e", "recommendation": "r"}


def test_a_review_works_on_a_snapshot_that_resume_brings_back(world):
    write(world.repo, {"src/app.py": "as-reviewed\n", "new.txt": "untracked-text\n"})
    hold = Hold(bash("cat src/app.py; git status --short"))
    findings = [finding("low"), finding("high", line=99), finding("medium", "gone.py")]
    world.model.play(hold, review("request-changes", *findings))
    task = world.csa("review", "--detach", "-m", "Mind the rounding.", "--max-turns", 9, cwd=world.repo / "docs")[
        "task"
    ]
    hold.wait()
    assert all(text in world.heard() for text in ("+as-reviewed", "+untracked-text", "Mind the rounding."))
    write(world.repo, {"src/app.py": "edited-since\n"})
    hold.release()
    run = world.finished(task)
    assert run["status"] == "complete" and "edited-since" not in world.heard()
    assert [item["located"] for item in run["structured_output"]["findings"]] == [True, False, False]
    text = world.text("result")
    assert text.index("src/app.py:99 (not found)") < text.index("gone.py:1") < text.index("low      src/app.py:1")
    assert not (world.repo / ".agent-runs/wt" / task).exists() and git(world.repo, "branch", "--list", "csa/*") == ""
    world.model.play(bash("sed -n 1p src/app.py"), review("approve"))
    again = world.resume(task=task)
    assert (again["status"], again["session_id"]) == ("complete", run["session_id"])
    assert (
        "as-reviewed" in json.dumps(world.model.requests[-1]["messages"][-2:]) and "edited-since" not in world.heard()
    )
    assert world.csa("clean")["removed"] == [task]


def test_a_branch_and_a_commit(world):
    git(world.repo, "switch", "-qc", "feature")
    commit(world.repo, {"a": "first-change\n"})
    commit(world.repo, {"b": "second-change\n"})
    write(world.repo, {"c": "uncommitted-change\n"})
    world.model.play(review("approve"), review("approve"))
    assert "--include-dirty" in world.csa("review", "--base", "main")["warnings"][0]
    assert [f"+{n}-change" in world.heard() for n in ("first", "second", "uncommitted")] == [True, True, False]
    assert "Verdict: approve" in world.text("review", "--commit", "HEAD~1", "--check")
    assert [f"+{n}-change" in world.heard() for n in ("first", "second", "uncommitted")] == [True, False, False]


def test_a_huge_change_is_a_summary_and_a_file_to_read(world):
    write(world.repo, {"big.txt": "a line of text\n" * 350_000, **{f"many/{n}": "x\n" for n in range(2000)}})
    patch = world.runs / "big/review/diff.patch"
    world.model.play(bash(f"head -3 {patch}"), read_file(world.repo / "README.md"), review("approve"))
    assert world.csa("review", "--task", "big")["status"] == "complete"
    prompt = (world.runs / "big/a1/prompt.md").read_text()
    assert len(prompt) < 30_000 and str(patch) in prompt and patch.stat().st_size > 5_000_000
    assert [entry["behavior"] for entry in world.decisions("big")] == ["allow", "deny", "allow"]


def test_a_forbidden_file_is_left_out_and_named(world):
    def denying(rule):
        return json.dumps({"permissions": {"deny": [rule]}})

    write(world.home, {".claude/settings.json": denying("Read(*.pem)")})
    rules = json.dumps({"rules": [{"result": "block", "kind": "file_read", "match": "vault"}]})
    kept = "".join(f"hidden-{number}\n" for number in range(20))
    commit(world.repo, {".csa/config.json": rules, ".claude/settings.json": denying("Read(/keys/**)")})
    commit(world.repo, {"vault/moved": kept, "keys/edited": "hidden-a\n", "keys/gone": "hidden-b\n"})
    (world.repo / "vault/moved").unlink()
    (world.repo / "keys/gone").unlink()
    changes = {
        "plain.txt": kept + "more\n",
        "keys/edited": "hidden-c\n",
        "src/a.pem": "hidden-d\n",
        "own": "hidden-e\n",
    }
    write(world.repo, {**changes, ".claude/settings.local.json": denying("Read(./own)"), "src/app.py": "in-view\n"})
    patch = world.runs / "t/review/diff.patch"
    commands = [f"cat {patch}", "cat plain.txt", "git diff HEAD", "git show", "git log -p", "grep -r hid ."]
    world.model.play(*map(bash, commands), review("approve"))
    run = world.csa("review", "--task", "t")
    assert run["status"] == "complete" and "+in-view" in world.heard()
    assert "hidden-" not in patch.read_text() + (world.runs / "t/a1/prompt.md").read_text()
    assert not any(f"hidden-{mark}" in world.heard() for mark in ("0", "c", "d", "e"))
    assert "(keys/edited, keys/gone, own, plain.txt, src/a.pem, vault/moved)" in run["warnings"][0]
    git(world.repo, "reset", "-q", "--hard")
    git(world.repo, "clean", "-qfd")
    assert "keys/edited" in world.refusal("review", "--commit", "HEAD")["error"]


def test_nothing_is_spent_on_nothing(world):
    assert world.refusal("review")["code"] == "empty_diff"
    world.refusal("review", "--base", "nonesuch")
    commit(world.repo, {"a": "a"})
    git(world.repo, "branch", "old", "HEAD~1")
    git(world.folder, "clone", "-q", "--depth=1", "--no-single-branch", f"file://{world.repo}", "shallow")
    assert "fetch" in world.refusal("review", "--base", "origin/old", "--cwd", world.folder / "shallow")["hint"]
    assert world.csa("list")["tasks"] == [] and world.model.requests == []


@pytest.mark.parametrize(
    ("reply", "codes"),
    [
        (review("approve", finding("low")), (0, 0, 4)),
        (review("request-changes", finding("medium")), (4, 0, 4)),
        (review("inconclusive"), (4, 4, 4)),
        (Say("Prose."), (3, 3, 3)),
    ],
)
def test_exit_codes(world, reply, codes):
    write(world.repo, {"src/app.py": "changed\n"})
    world.model.play(reply)
    task = world.csa("review", "--check", code=codes[0])["task"]
    for flags, code in zip((["--check"], ["--fail-on", "high"], ["--fail-on", "low"]), codes, strict=True):
        for verb in (["result"], ["status"], ["status", "--task", task]):
            assert task in world.text(*verb, *flags, code=code)


def test_reports_keep_the_worker_s_text_as_text(world):
    write(world.repo, {"a,b:c.py": "changed\n"})
    hostile = finding(
        "high", "a,b:c.py", title="100%\n::stop-commands::x <img src=x> @team ![a](http://example.invalid)"
    )
    world.model.play(
        review("request-changes", {**hostile, "evidence": "one\n::error::two\r# three"}, finding("low", "no"))
    )
    first, second, summary = world.text("review", "--format", "github").splitlines()
    assert first.startswith("::error file=a%2Cb%3Ac.py,line=1,title=high%3A 100%25%0A%3A%3Astop-commands")
    assert first.endswith("::one%0A::error::two\\r# three%0Ar") and second.startswith("::notice title=low")
    assert summary.endswith("::request-changes, 2 findings")
    report = world.text("result", "--format", "markdown")
    assert "`a,b:c.py:1`" in report and not any(
        text in report for text in ("<img", "@team", "![a]", "\n::", "\n# three")
    )
