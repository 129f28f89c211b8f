"""Questions about the user's own repository that need its refs or its config, and run none of its programs."""

import os
from collections.abc import Container, Iterator

from csa.git.run import clean_environment, git, refusing
from csa.scope import contains

MAX_COMMITS = 10_000
_GITLINK = "160000 "
_READ_ONLY_VARIABLES = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1", "GIT_NO_REPLACE_OBJECTS": "1"}


def ask(tree: str, *args: str, stdin: bytes = b"", ok: Container[int] = (0,)) -> str:
    """Git's answer to a question about the repository at `tree` itself. A partial clone fetches nothing for it."""
    env = {**clean_environment(os.environ), **_READ_ONLY_VARIABLES, "GIT_DIR": ".git", "GIT_WORK_TREE": "."}
    return os.fsdecode(git(tree, *args, env=env, stdin=stdin, ok=ok)).removesuffix("\n")


def resolve_commit(tree: str, revision: str) -> str | None:
    """The id of the commit that a revision names, if it names one."""
    if not revision or revision.startswith(("-", "^")) or "\0" in revision:
        return None
    if ":" in revision:
        # The suffix below would become part of the text in a revision such as `:/fix typo`.
        revision = ask(tree, "rev-parse", "-q", "--verify", revision, ok=(0, 1, 128))
    commit = ask(tree, "rev-parse", "-q", "--verify", f"{revision}^{{commit}}", ok=(0, 1, 128))
    if not commit.isalnum():
        return None
    return commit


def current_branch(tree: str) -> str:
    """The full name of the checked-out branch, or nothing if HEAD is detached."""
    return ask(tree, "symbolic-ref", "-q", "HEAD", ok=(0, 1))


def submodule_containing(tree: str, path: str) -> str | None:
    """The submodule that `path` is, or lies in."""
    if path == ".":
        return None
    outermost = path.partition("/")[0]
    with refusing("git_failed", "list the submodules", "Run `git status` there, and fix what it reports."):
        entries = ask(tree, "ls-files", "-z", "--stage", "--", f":(literal){outermost}").split("\0")
    for entry in entries:
        if entry.startswith(_GITLINK):
            submodule = entry.partition("\t")[2]
            if contains(submodule, path):
                return submodule
    return None


def stored_objects(tree: str) -> Iterator[tuple[str, str]]:
    """The path and id of each version of each file and folder, as far back as `MAX_COMMITS`."""
    for entry in filter(None, ask(tree, "ls-files", "-z", "--stage").split("\0")):
        details, _, path = entry.partition("\t")
        yield path, details.split()[1]
    commits = ask(tree, "rev-list", "--all", "--reflog", f"--max-count={MAX_COMMITS}")
    options = ("--stdin", "--no-commit-id", "--raw", "--no-abbrev", "--no-renames", "--root", "-m", "-r", "-t", "-z")
    fields = ask(tree, "diff-tree", *options, stdin=f"{commits}\n".encode()).split("\0")
    for details, path in zip(fields[::2], fields[1::2], strict=False):
        for object_id in details.split()[2:4]:
            if object_id.strip("0"):
                yield path, object_id
