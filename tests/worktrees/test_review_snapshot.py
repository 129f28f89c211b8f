"""Review targets and their snapshots."""

import pytest

from csa.worktrees.review_snapshot import capture_target, make_snapshot, remove_snapshot
from tests.support.attempts import FILES, contents, refusal, sh
from tests.support.repos import commit, git, make_repo, write


@pytest.fixture
def capture(repo, tmp_path):
    """Captures a target and moves its folder, as admission does."""

    def run(root=repo, base=None, commit=None, include_dirty=False, **options):
        (tmp_path / "scratch").mkdir(exist_ok=True)
        target = capture_target(
            str(root), str(tmp_path / "scratch"), base=base, commit=commit, include_dirty=include_dirty, **options
        )
        (tmp_path / "scratch").rename(tmp_path / "review")
        return target

    return run


@pytest.fixture
def snapshot(repo, tmp_path):
    def build(root=repo):
        make_snapshot(str(root), str(tmp_path / "review"), str(tmp_path / "snapshot"))
        return tmp_path / "snapshot"

    return build


@pytest.fixture
def _on_a_branch(repo):
    sh(repo, "git switch -qc topic; echo x > one; git add -A; git commit -qm one")
    sh(repo, "git switch -q main; echo x > upstream; git add -A; git commit -qm upstream; git switch -q topic")
    sh(repo, "echo x > two; git add -A; git commit -qm 'fix two'; echo x > dirty")


def test_the_uncommitted_changes_are_frozen(repo, tmp_path, capture, snapshot):
    sh(repo, "echo staged >> README.md; git add -A; echo x >> src/app.py; rm -r lib; ln -s src lib; echo new > new")
    reviewed = contents(repo)
    write(repo, {".env": "s", ".agent-runs/x": "x"})
    target = capture()
    assert target.files == ["README.md", "lib", "lib/util.py", "new", "src/app.py"]
    assert (target.description, target.base) == ("the uncommitted changes", git(repo, "rev-parse", "HEAD").strip())
    assert "5 files changed" in target.summary
    sh(repo, "echo later > new; git add -A; git commit -qm later")
    for _ in range(2):
        built = snapshot()
        assert contents(built) == reviewed
        assert git(built, "diff", "HEAD") == (tmp_path / "review" / target.diff_path).read_text()
        assert git(built, "log", "--format=%s") == "first\n"
        write(built, {"leftover": "x"})
    remove_snapshot(str(built))
    assert not built.exists()


@pytest.mark.usefixtures("_on_a_branch")
@pytest.mark.parametrize(
    ("options", "files"),
    [
        ({"base": "main"}, ["one", "two"]),
        ({"base": "main", "include_dirty": True}, ["dirty", "one", "two"]),
        ({"commit": "HEAD~"}, ["one"]),
        ({"commit": ":/fix two"}, ["two"]),
        ({"commit": "main~"}, sorted(FILES)),
    ],
)
def test_branches_and_commits(capture, snapshot, options, files):
    assert capture(**options).files == files
    built = snapshot()
    assert contents(built).keys() - FILES.keys() - {"one"} == set(files) - FILES.keys() - {"one"}
    if "base" in options:
        assert git(built, "diff", "--name-only", "main...HEAD").split() == ["one", "two"]


@pytest.mark.usefixtures("_on_a_branch")
def test_a_merge_is_compared_with_its_first_parent(repo, capture):
    git(repo, "merge", "-q", "main")
    assert capture(commit="HEAD").files == ["upstream"]


@pytest.mark.parametrize(
    ("before", "options", "code"),
    [
        ("touch README.md; echo x > a.log", {}, "empty_diff"),
        ("echo x > new", {"base": "main"}, "empty_diff"),
        ("", {"base": "nowhere"}, "unknown_revision"),
        ("", {"base": "--all"}, "unknown_revision"),
        ("", {"base": ""}, "unknown_revision"),
        ("", {"commit": "HEAD:README.md"}, "unknown_revision"),
        ("", {"commit": "HEAD..HEAD"}, "unknown_revision"),
        ("git checkout -q --orphan other; git commit -qm other", {"base": "main"}, "no_merge_base"),
        ("rm -rf .git; git init -q", {"base": "main"}, "no_commits"),
    ],
)
def test_refusals(repo, capture, before, options, code):
    sh(repo, before)
    assert refusal(capture, **options).code == code


@pytest.mark.usefixtures("_on_a_branch")
@pytest.mark.parametrize("options", [{"base": "origin/main"}, {"base": "elsewhere"}, {"commit": "HEAD"}])
def test_a_shallow_clone_is_told_to_fetch_more(repo, tmp_path, capture, options):
    git(repo, "clone", "-q", "--depth=1", "--no-single-branch", f"file://{repo}", tmp_path / "shallow")
    assert "Fetch more" in refusal(capture, tmp_path / "shallow", **options).hint


def test_huge_files_and_nested_repositories_are_named_but_not_copied(repo, tmp_path, capture, snapshot):
    make_repo(repo / "nested", {"a": "a"})
    sh(repo, "truncate -s 1T huge; git init -q unborn; rm README.md; mkfifo README.md")
    target = capture()
    assert target.files == ["README.md", *target.not_copied] == ["README.md", "huge", "nested", "unborn"]
    assert '"huge"' in target.summary
    assert '"huge"' in (tmp_path / "review/diff.patch").read_text()
    assert contents(snapshot()).keys() == FILES.keys() - {"README.md"}


def test_a_large_change_has_a_short_summary(repo, tmp_path, capture):
    write(repo, {f"many/{number}": "same\n" for number in range(2000)})
    write(repo, {"long": "a line of text that is added\n" * 200_000})
    target = capture()
    assert len(target.files) == 2001
    assert len(target.summary) < 10_000
    assert (tmp_path / "review/diff.patch").stat().st_size > 5_000_000


def test_a_change_cannot_hide_behind_its_own_attributes(repo, tmp_path, capture):
    commit(repo, {".gitattributes": "* -diff\n", "src/app.py": "backdoor\n"})
    capture(commit="HEAD")
    assert "+backdoor" in (tmp_path / "review/diff.patch").read_text()


def test_converted_line_endings_are_not_part_of_the_diff(repo, capture):
    sh(repo, "git config core.autocrlf true; rm -r docs; git checkout -q docs; sed -i s/two/2/ docs/d.md")
    assert "1 insertion(+), 1 deletion(-)" in capture().summary


def test_a_lost_review_folder_is_a_refusal(snapshot):
    assert refusal(snapshot).code == "snapshot_failed"


def test_a_forbidden_change_is_in_neither_the_snapshot_nor_its_objects(repo, capture, snapshot):
    write(repo, {"a.key": "hidden\n", "b.key": "twice\n", "twin": "twice\n"})
    target = capture(is_forbidden=lambda path: path.endswith(".key"))
    assert (target.files, target.withheld) == (["twin"], ["a.key", "b.key"])
    built = snapshot()
    assert (built / "twin").read_text() == "twice\n" and not list(built.glob("*.key"))
    stored = git(built, "cat-file", "--batch-all-objects", "--batch-check")
    assert git(repo, "hash-object", "a.key").strip() not in stored
