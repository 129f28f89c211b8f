"""Whether a task has work that its user has not taken yet.

This decides only whether `clean` keeps the task in view. A wrong answer loses nothing, since removal can be undone.
"""

import os
from itertools import chain

from csa.changes.blobs import OBJECT_FORMATS, blob_id
from csa.changes.file_state import OTHER, fingerprint
from csa.changes.uncommitted import list_uncommitted
from csa.git.queries import ask, current_branch, resolve_commit
from csa.scope import is_internal
from csa.store.layout import APPLIED
from csa.system.text import count, some
from csa.worktrees.applied import AppliedChanges
from csa.worktrees.apply import merge_again
from csa.worktrees.lifecycle import origin_commit, own_registrations
from csa.worktrees.merge import Version, read_version
from csa.worktrees.work import Work


def unsaved_work(root: str, worktree: str, branch: str, folder: str, work: Work) -> str | None:
    """The reason to keep the task, if there is one."""
    base = origin_commit(folder)
    paths = _unapplied(root, AppliedChanges.load(folder), work)
    stranded = _count_stranded(root, worktree, branch, base)
    if stranded and not os.path.exists(f"{folder}/{APPLIED}"):
        return f"it has {count(stranded, 'commit')} that no branch or tag of yours has"
    if paths and not stranded and work.tree and resolve_commit(work.tree, "HEAD") != base:
        # The user has merged or kept its commits, which takes what is in them.
        paths.intersection_update(list_uncommitted(work.tree))
    if paths:
        return f"it has changes that the main tree does not have: {some(sorted(paths))}"
    return None


def _unapplied(root: str, applied: AppliedChanges, work: Work) -> set[str]:
    """The files that `apply` would write, and those in conflict that it has never written."""
    paths = set()
    taken_back = {}
    for change in work.files:
        if is_internal(change.path):
            continue
        origin, theirs = work.versions(change)
        ours = read_version(root, change.path)
        merged = merge_again(applied, change.path, origin, ours, theirs)
        entry = applied.files.get(change.path)
        if change.after and change.after.mode == OTHER:
            paths.add(change.path)
        elif merged is ours:
            continue
        elif entry is None or entry.refused or fingerprint(entry.after) != theirs.fingerprint:
            paths.add(change.path)
        elif merged is not None:
            taken_back[change.path] = _blob_ids(theirs)
    return paths | _not_in_git(root, taken_back)


def _blob_ids(version: Version) -> set[str]:
    if version.content is None:
        return set()
    return {blob_id(version.content, object_format) for object_format in OBJECT_FORMATS}


def _not_in_git(root: str, blobs: dict[str, set[str]]) -> set[str]:
    """The paths whose blobs git lacks. An applied file also leaves the tree by a stash, or a change of branch."""
    if not blobs:
        return set()
    asked = "".join(f"{blob}\n" for blob in chain.from_iterable(blobs.values()))
    answers = ask(root, "cat-file", "--batch-check", stdin=asked.encode()).splitlines()
    stored = {answer.split()[0] for answer in answers if " blob " in answer}
    return {path for path, ids in blobs.items() if not ids & stored}


def _count_stranded(root: str, worktree: str, branch: str, base: str | None) -> int:
    """How many of the task's commits none of the user's refs reaches."""
    names = [f"refs/heads/{branch}"]
    for entry in own_registrations(root, worktree, branch):
        names.append(f"worktrees/{os.path.basename(entry)}/HEAD")
    tips = [tip for name in names if (tip := resolve_commit(root, name)) and tip != base]
    if not tips:
        return 0
    # `--all` would include the HEAD of every task's worktree.
    held = ["--exclude=refs/heads/csa/*", "--exclude=refs/csa/*", "--glob=refs/*"]
    if not current_branch(root):
        held.append("HEAD")
    if base:
        # The user's own commit. If no ref reaches it now, they have amended or rebased it away.
        held.append(base)
    return int(ask(root, "rev-list", "--count", *tips, "--not", *held, "--"))
