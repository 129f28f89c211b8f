"""The baseline in memory and on disk."""

import os
import time

import pytest

from csa.changes import walk
from csa.changes.baseline import ScopeCheckError, discard_baseline, load_baseline, take_baseline
from csa.changes.violations import check_scope
from csa.types.options import Mode
from tests.support.attempts import contents, net_diff, sh
from tests.support.repos import write


@pytest.mark.parametrize(
    "sabotage",
    ["git clean -qfdx", "for f in .agent-runs/*/*; do echo junk > $f; done; rm notes"],
    ids=["clean", "junk"],
)
def test_the_worker_cannot_reach_the_baseline(repo, begin, sabotage):
    write(repo, {"notes": os.urandom(3 << 20), "docs/d.md": "dirty\n"})
    start = contents(repo)
    attempt = begin()
    sh(repo, f"{sabotage}; echo x >> docs/d.md")
    attempt.baseline.save(str(attempt.folder))
    assert attempt.check().out_of_scope == ["docs/d.md", "notes"]
    attempt.baseline = load_baseline(str(repo), str(attempt.folder))
    assert attempt.check().out_of_scope == ["docs/d.md", "notes"]
    attempt.undo()
    assert contents(repo) == start


def test_a_saved_baseline_follows_a_moved_repository(repo, begin, tmp_path):
    begin().baseline.save(str(tmp_path / "saved"))
    moved = repo.rename(tmp_path / "moved")
    write(moved, {"README.md": "other\n"})
    baseline = load_baseline(str(moved), str(tmp_path / "saved"))
    outcome = check_scope(baseline, scopes=[], mode=Mode.WRITE, byproducts=[], standing={})
    assert outcome.out_of_scope == ["README.md"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-1],
        lambda data: data.replace(b'"prefix"', b'"prefiX"'),
        lambda data: data.replace(b"README.md", b"README.MD"),
        lambda data: data.replace(b"csavault\x01", b"csavault\x09"),
    ],
)
def test_a_damaged_baseline_is_refused(repo, begin, damage):
    saved = begin().folder / "baseline.bin"
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(ScopeCheckError, match="cannot load the saved baseline"):
        load_baseline(str(repo), str(saved.parent))


def test_a_damaged_copy_never_reaches_the_patch(repo, begin):
    write(repo, {"notes": "precious\n"})
    attempt = begin()
    saved = attempt.folder / "baseline.bin"
    saved.write_bytes(saved.read_bytes().replace(b"precious", b"PRECIOUS"))
    attempt.baseline = load_baseline(str(repo), str(attempt.folder))
    write(repo, {"notes": "PRECIOUS\n"})
    assert attempt.check().out_of_scope == attempt.not_copied == ["notes"]


def test_discarding_leaves_the_other_files(repo, begin):
    attempt = begin()
    attempt.check()
    attempt.baseline.close()
    discard_baseline(str(attempt.folder))
    assert sorted(os.listdir(attempt.folder)) == ["changes.bin", "changes.patch"]
    with pytest.raises(ScopeCheckError):
        load_baseline(str(repo), str(attempt.folder))


def test_a_plain_folder_inside_a_repository_has_no_baseline(repo, tmp_path):
    with pytest.raises(ScopeCheckError, match="not the top of a git repository"):
        take_baseline(str(repo / "src"), str(tmp_path / "saved"))


def test_is_ignored_keeps_the_rules_of_the_start(repo, begin):
    sh(repo, "echo x > kept.log; git add -f kept.log; printf '!a.log\\n/gen\\n' > lib/.gitignore")
    baseline = begin().baseline
    sh(repo, "echo '*.py' > .gitignore; rm lib/.gitignore")
    paths = [".env", "src/.env", "build/a/b", "lib/gen/x", "gen/x", "lib/a.log", "kept.log", "new.py", "build"]
    assert list(filter(baseline.is_ignored, paths)) == paths[:4]


def test_files_past_the_budget_are_still_judged_by_content(repo, begin, monkeypatch):
    monkeypatch.setattr("csa.changes.baseline.MAX_SAVED_BYTES", 10)
    write(repo, {"docs/d.md": "dirty one\n", "touched": "12345", "edited": "12345"})
    attempt = begin()
    sh(repo, "touch touched; echo x >> edited; echo x >> docs/d.md")
    assert attempt.check().changed == ["docs/d.md", "edited"]
    assert attempt.not_copied == ["edited"]


def test_a_write_just_after_the_baseline_gets_a_later_ctime(repo, begin, monkeypatch):
    write(repo, {"notes": "a"})
    written = (repo / "notes").stat().st_ctime_ns
    # A real tick is over before git has even started, so this clock moves on only while csa sleeps.
    naps = []
    monkeypatch.setattr(time, "sleep", naps.append)
    monkeypatch.setattr(walk, "file_clock_ns", lambda: written + naps.count(0.001) // 3)
    begin()
    assert walk.file_clock_ns() > written


def test_no_descriptor_or_temporary_file_is_left(repo, begin, tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    write(repo, {"notes": os.urandom(2 << 20)})
    open_before = set(os.listdir("/proc/self/fd"))
    attempt = begin()
    sh(repo, "echo x >> README.md; echo x > new")
    attempt.check()
    attempt.baseline.close()
    assert len(os.listdir("/proc/self/fd")) <= len(open_before)
    assert not os.listdir(tmp_path / "tmp")


def test_files_saved_in_format_1_still_load(repo):
    saved = os.path.join(os.path.dirname(__file__), "format1")
    baseline = load_baseline(str(repo), saved)
    assert baseline.is_ignored("a.log")
    assert check_scope(baseline, scopes=[], mode=Mode.REVIEW, byproducts=[], standing={}).changed == ["notes"]
    assert b"-mine\n+changed\n" in net_diff([saved], stat=False)
