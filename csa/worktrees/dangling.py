"""What names a task's worktree from outside it, and so breaks once that is removed."""

import os
import re
from collections.abc import Collection

from csa.changes.snapshot import Snapshot
from csa.git.run import find_git_dirs
from csa.system.files import CHUNK, names_in, read_regular
from csa.system.text import some
from csa.types.notes import Note, note


def dangling_warnings(source: str, worktree_paths: Collection[str], work: Snapshot) -> list[Note]:
    """A warning of the links and files of the work, and of the hooks of `source`, that hold one of these paths."""
    any_path = b"|".join(re.escape(os.fsencode(path)) for path in worktree_paths)
    names_worktree = re.compile(rb"(?:%s)(?![\w-])" % any_path).search
    names = [change.path for change in work.files if names_worktree(work.content(change.after) or b"")]
    if folders := find_git_dirs(source):
        _, common = folders
        for file in ("config", *(f"hooks/{name}" for name in names_in(f"{common}/hooks"))):
            path = f"{common}/{file}"
            if names_worktree(os.fsencode(os.path.realpath(path)) + b"\n" + read_regular(path, CHUNK)):
                names.append(os.path.relpath(path, source))
    if not names:
        return []
    template = "The worktree's absolute path is in {names}, and leads nowhere once the task is cleaned."
    return [note("names_worktree", template, names=some(names, limit=20))]
