"""What a tree has checked out. It is read from git's files where those are plain, since a run of git costs more."""

import os
import re

from csa.git.queries import current_branch, resolve_commit
from csa.git.run import git_dirs
from csa.system.files import read_regular

_OBJECT_ID = "[0-9a-f]{40}|[0-9a-f]{64}"
# What stands in `HEAD` where the refs are kept in a table.
_PLACEHOLDER = "ref: refs/heads/.invalid"


def head_branch(tree: str) -> str:
    """The full name of the checked-out branch, or nothing if HEAD is detached."""
    head = _read(f"{git_dirs(tree)[0]}/HEAD")
    if head.startswith("ref: ") and head != _PLACEHOLDER:
        return head.removeprefix("ref: ")
    return current_branch(tree)


def head_commit(tree: str) -> str | None:
    """The id of the checked-out commit, or None on a branch that has none yet."""
    own, common = git_dirs(tree)
    head = _read(f"{own}/HEAD")
    if head.startswith("ref: refs/heads/"):
        head = _read(f"{common}/{head.removeprefix('ref: ')}")
    if re.fullmatch(_OBJECT_ID, head):
        return head
    return resolve_commit(tree, "HEAD")


def _read(path: str) -> str:
    return os.fsdecode(read_regular(path, 4096)).strip()
