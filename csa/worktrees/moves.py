"""How the user's tree has moved: the files in which it now differs from a task's origin."""

import os
from contextlib import closing

from csa.changes.baseline import Baseline, examining, load_baseline
from csa.changes.byproducts import byproduct_test
from csa.changes.compare import differences
from csa.changes.file_state import fingerprint
from csa.changes.head import head_commit
from csa.changes.snapshot import Snapshot
from csa.changes.uncommitted import private_git_of, read_status, unwatched_paths
from csa.git.queries import ask
from csa.git.run import git_dirs
from csa.scope import is_internal
from csa.store.layout import ORIGIN
from csa.system.files import read_json
from csa.worktrees.applied import load_applied
from csa.worktrees.checkpoint import SETUP_CHANGES
from csa.worktrees.lifecycle import origin_commit

# What git leaves in its folder while it waits for a person, and the word for that.
_UNDER_WAY = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick",
    "BISECT_LOG": "bisection",
}


def find_moves(source: str, folder: str, worktree: str) -> Snapshot:
    """What the user has changed in `source` since the origin of the task in `folder`."""
    with closing(load_baseline(worktree, folder, name=ORIGIN)) as origin:
        return made_by_others(users_files(source, folder, origin, head_commit(source)), folder)


def users_files(source: str, folder: str, origin: Baseline, head: str | None) -> Snapshot:
    """The user's tree, whose commit is `head`, as a snapshot over the origin. Ignored files are not in it."""
    with examining("examine your tree"):
        with private_git_of(source) as private:
            suspects = {path.removesuffix("/") for _, path in read_status(private)}
            suspects.update(unwatched_paths(private), origin.dirty, origin.states)
        base = origin_commit(folder)
        if head != base and head and base:
            suspects.update(ask(source, "diff-tree", "-r", "-z", "--name-only", base, head).split("\0")[:-1])
        is_cache = byproduct_test(())
        suspects = {path for path in suspects if origin.is_tracked(path) or not (is_internal(path) or is_cache(path))}
        found = differences(origin, source, suspects)
        # A copy that `.worktreeinclude` brought is the task's own.
        copies = origin.ignored_among(path for path in found.paths if path in origin.states)
    return found.without(copies.union(_as_before_setup(found, folder)))


def _as_before_setup(found: Snapshot, folder: str) -> list[str]:
    """The files that differ only because `--setup` has changed the origin's."""
    before = read_json(f"{folder}/{SETUP_CHANGES}")
    if not isinstance(before, dict):
        return []
    return [change.path for change in found.files if before.get(change.path) == fingerprint(change.after)]


def made_by_others(found: Snapshot, folder: str) -> Snapshot:
    """Without the files that are as an earlier apply of the task left them."""
    applied = load_applied(folder)
    own = []
    for change in found.files:
        if (earlier := applied.get(change.path)) and fingerprint(earlier.after) == fingerprint(change.after):
            own.append(change.path)
    return found.without(own)


def operation_under_way(tree: str) -> str | None:
    """The merge, rebase or the like that git is in the middle of."""
    own, _ = git_dirs(tree)
    for name, operation in _UNDER_WAY.items():
        if os.path.lexists(f"{own}/{name}"):
            return operation
    return None
