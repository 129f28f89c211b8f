"""Random file and git operations, with the scope check held against an oracle that reads every file."""

import itertools
import os
import shutil
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from csa.changes.baseline import load_baseline
from tests.support.attempts import Attempt, contents, sh, wait_until_vouched
from tests.support.repos import git, make_repo

EXAMPLES = int(os.environ.get("ORACLE_EXAMPLES", "40"))
TRACKED = ["a", "src/a", "src/b/c", "lib/a", "lib/b/c", "kept.log"]
PATHS = [*TRACKED, "new", "src", "lib", "lib/b", "a/b", "src/b", "src/n\nl", "lib/x.log", "out/a", "lib/.gitignore"]
TEXTS = [b"old\n", b"new\n", b"", b"\0\xff", b"a\r\nb", b"*\n", b"!*.log\n"]
GIT_COMMANDS = [
    "add -A",
    "add -f {}",
    "commit -qam more",
    "commit -q --amend -m again",
    "stash -u",
    "stash pop",
    "reset --hard",
    "checkout -- {}",
    "switch -c side",
    "rm -r --cached {}",
    "mv {} moved",
    "update-index --assume-unchanged {}",
    "update-index --skip-worktree {}",
    "clean -fdx",
]
DIRT = [
    "",
    "echo dirty >> lib/a; echo mine > new; rm src/a",
    "git update-index --skip-worktree a; mkdir out; : > out/a",
]

paths = st.sampled_from(PATHS)
operations = st.lists(
    st.one_of(
        st.tuples(st.sampled_from(["write", "sneak"]), paths, st.sampled_from(TEXTS)),
        st.tuples(st.sampled_from(["link", "move"]), paths, paths),
        st.tuples(st.sampled_from(["delete", "chmod", "touch"]), paths, st.none()),
        st.tuples(st.just("git"), paths, st.sampled_from(GIT_COMMANDS)),
    ),
    max_size=8,
)


def clear(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()


def make_room(repo, name):
    for parent in reversed((repo / name).relative_to(repo).parents[:-1]):
        if (repo / parent).is_symlink() or not (repo / parent).is_dir():
            clear(repo / parent)
            (repo / parent).mkdir()
    clear(repo / name)


def perform(repo, verb, name, argument):
    path = repo / name
    is_file = name in contents(repo) and not path.is_symlink()
    if verb == "git":
        subprocess.run(["git", *(word.format(name) for word in argument.split())], cwd=repo, capture_output=True)
    elif verb == "sneak" and is_file:
        info = path.stat()
        path.write_bytes(argument.ljust(info.st_size)[: info.st_size])
        os.utime(path, ns=(info.st_atime_ns, info.st_mtime_ns))
    elif verb == "write":
        make_room(repo, name)
        path.write_bytes(argument)
    elif verb == "link":
        make_room(repo, name)
        # `git apply` gives up on a link that leads to itself.
        path.symlink_to(repo.with_name("start") / argument)
    elif verb == "move" and os.path.lexists(path):
        aside = path.rename(repo / "aside")
        make_room(repo, argument)
        aside.rename(repo / argument)
    elif verb == "delete":
        clear(path)
    elif verb == "chmod" and is_file:
        path.chmod(path.stat().st_mode ^ 0o111)
    elif verb == "touch" and is_file:
        os.utime(path)


def head(repo):
    return (repo / ".git/HEAD").read_text(), git(repo, "rev-parse", "HEAD")


def ignored_at_start(start_copy, tracked, name):
    """Puts a file of that name among the files of the start, and asks git whether it sees it."""
    probe = start_copy.with_name("probe")
    shutil.copytree(start_copy, probe, symlinks=True)
    if name not in contents(probe):
        make_room(probe, name)
        (probe / name).touch()
    seen = git(probe, "ls-files", "-z", "--others", "--exclude-standard").split("\0")
    shutil.rmtree(probe)
    return name not in tracked and name not in seen


def hold_against_oracle(repo, work, *, old_index):
    start, start_head, tracked = contents(repo), head(repo), git(repo, "ls-files", "-z").split("\0")
    start_copy = repo.with_name("start")
    shutil.copytree(repo, start_copy, symlinks=True, ignore=shutil.ignore_patterns(".git"))
    git(start_copy, "init", "-q", "--template=")
    attempt = Attempt(repo)
    assert not old_index or "lib/b/c" in attempt.baseline.left_to_git
    for operation in work:
        perform(repo, *operation)

    end = contents(repo)
    differing = sorted(name for name in {*start, *end} if start.get(name) != end.get(name))
    ignored = {name for name in differing if ignored_at_start(start_copy, tracked, name)}
    changed = [name for name in differing if name not in ignored]
    outside = [name for name in changed if name.split("/")[0] != "src"] + ["HEAD"] * (head(repo) != start_head)
    attempt.baseline.save(str(attempt.folder))
    for baseline in (attempt.baseline, load_baseline(str(repo), str(attempt.folder))):
        attempt.baseline = baseline
        outcome = attempt.check()
        assert (outcome.changed, outcome.out_of_scope, attempt.not_copied) == (changed, sorted(outside), [])
        assert ignored <= set(outcome.ignored_changes)

    for name in ignored & end.keys():
        (repo / name).unlink()
    # Empty folders are no change, but `git apply` cannot put a file where they stand.
    sh(repo, "find . -mindepth 1 -type d -empty -not -path './.git/*' -delete")
    if changed:
        attempt.undo()
    assert contents(repo) == {name: file for name, file in start.items() if name not in ignored}


@pytest.fixture
def new_repo(tmp_path):
    template = make_repo(tmp_path / "template", dict.fromkeys(TRACKED, "old\n"))
    sh(template, "printf '*.log\\nout/\\n' > .gitignore; git add -A; git commit -qm rules; rm -r .git/hooks")
    numbers = itertools.count()

    def make(dirt=""):
        repo = shutil.copytree(template, tmp_path / str(next(numbers)) / "repo")
        sh(repo, f"git update-index -q --refresh; {dirt}")
        return repo

    return make


def test_with_a_young_index(new_repo):
    @settings(max_examples=EXAMPLES)
    @given(operations, operations)
    def run(dirt, work):
        repo = new_repo()
        # Hiding an edit from git before the start would only make the oracle's first state differ from git's.
        for operation in dirt:
            if operation[0] != "sneak":
                perform(repo, *operation)
        hold_against_oracle(repo, work, old_index=False)

    run()


def test_with_an_index_old_enough_to_trust(new_repo):
    aged = []

    @settings(max_examples=EXAMPLES)
    @given(operations)
    @example([("sneak", "lib/b/c", b"new\n")])
    def run(work):
        if not aged:
            aged.extend(new_repo(DIRT[number % len(DIRT)]) for number in range(EXAMPLES + 1))
            wait_until_vouched(aged[-1])
        hold_against_oracle(aged.pop(), work, old_index=True)

    run()
