"""Whether a task has work that its user has not taken yet.

This decides only whether `clean` keeps the task in view. A wrong answer loses nothing, since removal can be undone.
"""

import os
from itertools import chain

from csa.changes.blobs import OBJECT_FORMATS, blob_id
from csa.changes.file_state import fingerprint
from csa.changes.uncommitted import list_uncommitted
from csa.git.queries import ask, current_branch, resolve_commit
from csa.store.layout import APPLIED
from csa.system.files import read_regular, write_atomically
from csa.system.text import count, some
from csa.worktrees.applied import AppliedWork, load_applied
from csa.worktrees.apply import missing_from
from csa.worktrees.lifecycle import origin_commit, own_registrations
from csa.worktrees.merge import Version
from csa.worktrees.work import Work

_BRANCHED = "branched-"
# `--all` would include the HEAD of every task's worktree.
_USERS_REFS = ("--exclude=refs/heads/csa/*", "--exclude=refs/csa/*", "--glob=refs/*")


def unsaved_work(root: str, worktree: str, branch: str, folder: str, work: Work) -> str | None:
    """The reason to keep the task, if there is one."""
    base = origin_commit(folder)
    paths = _unapplied(root, load_applied(folder), work)
    is_on_a_branch = _is_on_a_branch(root, folder, work)
    stranded = _count_stranded(root, worktree, branch, base)
    was_taken = is_on_a_branch or os.path.exists(f"{folder}/{APPLIED}") or (work.files and not paths)
    if stranded and not was_taken:
        return f"it has {count(stranded, 'commit')} that no branch or tag of yours has"
    if is_on_a_branch:
        paths.intersection_update(change.path for change in work.files if change.ignored)
    if paths and not stranded and work.tree and resolve_commit(work.tree, "HEAD") != base:
        # The user has merged or kept its commits, which takes what is in them.
        paths.intersection_update(list_uncommitted(work.tree))
    if paths:
        return f"it has changes that the main tree does not have: {some(sorted(paths))}"
    return None


def is_merged(root: str, folder: str, work: Work, *, was_merged: bool) -> bool:
    """Whether `root` has all of the work, in its files or in its history.

    Once it `was_merged`, a conflict only shows that the user has gone on editing those lines.
    """
    lacking = set()
    for path, is_conflict in missing_from(root, load_applied(folder), work):
        if not (is_conflict and was_merged):
            lacking.add(path)
    if lacking and work.tree:
        lacking -= _in_history(root, work.tree, origin_commit(folder))
    return bool(work.files) and not lacking


def _in_history(root: str, worktree: str, base: str | None) -> set[str]:
    """The files that the worktree has as its own commits left them, if the HEAD of `root` has those commits."""
    tip = resolve_commit(worktree, "HEAD")
    if base is None or tip in (None, base) or ask(root, "rev-list", "-1", f"HEAD..{tip}", "--"):
        return set()
    committed = ask(root, "diff-tree", "-r", "-z", "--name-only", base, str(tip)).split("\0")
    return set(committed).difference(list_uncommitted(worktree))


def note_branch(folder: str, work: Work, commit: str) -> None:
    """Remembers that `apply --branch` has put this very work in a commit."""
    write_atomically(f"{folder}/{_BRANCHED}{work.digest}", commit.encode(), durable=False)


def _is_on_a_branch(root: str, folder: str, work: Work) -> bool:
    commit = resolve_commit(root, read_regular(f"{folder}/{_BRANCHED}{work.digest}").decode(errors="replace"))
    return commit is not None and not ask(root, "rev-list", "-1", commit, "--not", *_USERS_REFS, "--")


def _unapplied(root: str, applied: AppliedWork, work: Work) -> set[str]:
    """The files that `apply` would write, and those in conflict that it has never written."""
    paths = set()
    taken_back = {}
    for path, is_conflict in missing_from(root, applied, work):
        change, earlier = work.get(path), applied.get(path)
        if change is None:
            continue
        if earlier is None or path in applied.refused or fingerprint(earlier.after) != fingerprint(change.after):
            paths.add(path)
        elif not is_conflict:
            taken_back[path] = _blob_ids(work.versions(change)[1])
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
    held = list(_USERS_REFS)
    if not current_branch(root):
        held.append("HEAD")
    if base:
        # The user's own commit. If no ref reaches it now, they have amended or rebased it away.
        held.append(base)
    return int(ask(root, "rev-list", "--count", *tips, "--not", *held, "--"))
