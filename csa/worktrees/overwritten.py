"""The user's uncommitted work that an apply takes away.

A worktree may start with that work. If its worker then tidies up, as with `git clean`, losing it is part of the patch.
"""

import os
import time
from collections.abc import Collection

from csa.changes.file_state import fingerprint
from csa.changes.snapshot import Change
from csa.changes.uncommitted import list_uncommitted
from csa.git.queries import resolve_commit
from csa.system.text import some
from csa.types.notes import Note, call, note
from csa.worktrees.lifecycle import origin_commit
from csa.worktrees.transaction import back_up
from csa.worktrees.work import Work

_MAX_NAMED = 20


def protect_uncommitted(root: str, folder: str, work: Work, paths: Collection[str]) -> list[Note]:
    """Before `paths` are changed in `root`, saves those of which there is no other copy. Returns the warnings."""
    changes = _changes_to_uncommitted(root, work, set(paths))
    warnings = []
    if undone := _undone(folder, work, [change for change in changes if change.is_copied]):
        names = some(undone, limit=_MAX_NAMED)
        template = "The task takes away your uncommitted work in {names}. {0} has it."
        diff = call("diff", "--task", os.path.basename(folder))
        warnings.append(note("uncommitted_undone", template, diff, names=names))
    if only_copies := [change.path for change in changes if not change.is_copied]:
        saved = f"{folder}/replaced/{time.time_ns() // 10**6}"
        for path in only_copies:
            os.makedirs(os.path.dirname(f"{saved}/{path}"), exist_ok=True)
            back_up(f"{root}/{path}", f"{saved}/{path}")
        names = some(only_copies, limit=_MAX_NAMED)
        template = "The task deletes or replaces your uncommitted {names}. What you had is in {saved}."
        warnings.append(note("uncommitted_saved", template, names=names, saved=saved))
    return warnings


def _changes_to_uncommitted(root: str, work: Work, paths: set[str]) -> list[Change]:
    """The changes to files that were uncommitted at the start and still are. A file that is only moved is safe."""
    arrived = {fingerprint(change.after) for change in work.files if change.path in paths}
    changes = []
    for change in work.files:
        if change.path not in paths or change.path in work.committed or change.ignored:
            continue
        if change.before and fingerprint(change.before) not in arrived and os.path.lexists(f"{root}/{change.path}"):
            changes.append(change)
    if not changes:
        return []
    uncommitted = set(list_uncommitted(root))
    return [change for change in changes if change.path in uncommitted]


def _undone(folder: str, work: Work, changes: list[Change]) -> list[str]:
    """The files that the task has deleted, or put back as they were committed."""
    undone = {change.path for change in changes if change.after is None}
    if changes and work.tree and resolve_commit(work.tree, "HEAD") == origin_commit(folder):
        undone |= {change.path for change in changes}.difference(list_uncommitted(work.tree))
    return sorted(undone)
