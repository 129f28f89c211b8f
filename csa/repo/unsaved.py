"""Finds what a worktree holds that exists nowhere else. Each function returns the reason to keep it, or None."""

import os
from collections.abc import Callable

from csa.repo.compare import Changes
from csa.repo.history import committed_versions, count_stranded
from csa.repo.image import OTHER, fingerprint
from csa.repo.ledger import APPLIED, SEEDED, Ledger, MainTree
from csa.repo.merge import Version, look_at, merge, read_version, saved_version
from csa.repo.queries import resolve_commit
from csa.repo.uncommitted import list_uncommitted
from csa.repo.walk import Walker
from csa.repo.worktree import is_worktree, own_registrations

_MAX_NAMED = 20


def name_some(paths: list[str]) -> str:
    more = f" and {len(paths) - _MAX_NAMED} more" if len(paths) > _MAX_NAMED else ""
    return ", ".join(paths[:_MAX_NAMED]) + more


def unsaved_commits(root: str, worktree: str, branch: str, folder: str) -> str | None:
    heads = [f"worktrees/{os.path.basename(entry)}/HEAD" for entry in own_registrations(root, worktree, branch)]
    tips = {commit for name in (f"refs/heads/{branch}", *heads) if (commit := resolve_commit(root, name))}
    count = count_stranded(root, tips, Ledger.load(f"{folder}/{SEEDED}").base)
    return f"it has {count} commit{'s' * (count > 1)} that no branch or tag of yours has" if count else None


def unsaved_without_origin(root: str, worktree: str) -> str | None:
    """For a worktree that was never finished or has been damaged: any file that the main tree does not have too."""
    paths = list_uncommitted(worktree) if is_worktree(worktree) else Walker(worktree).list_files()
    unsaved = [
        path
        for path in sorted(paths)
        if os.path.isdir(f"{worktree}/{path}")
        or (path != ".git" and look_at(worktree, path) and not is_same_in_both(root, worktree, path))
    ]
    return f"its record is incomplete, and the main tree does not have its {name_some(unsaved)}" if unsaved else None


def is_same_in_both(root: str, worktree: str, path: str) -> bool:
    return read_version(root, path).fingerprint == read_version(worktree, path).fingerprint


def unsaved_files(root: str, worktree: str, folder: str, work: Changes) -> str | None:
    main = MainTree(root)
    seeded = Ledger.load(f"{folder}/{SEEDED}")
    if paths := _unsaved_changes(main, worktree, Ledger.load(f"{folder}/{APPLIED}"), work, seeded.base):
        return f"it has changes that the main tree does not have: {name_some(paths)}"
    if paths := _unsaved_seeds(main, worktree, seeded):
        return f"it has files copied from the main tree that are no longer there: {name_some(paths)}"
    return None


def _unsaved_changes(main: MainTree, worktree: str, applied: Ledger, work: Changes, since: str | None) -> list[str]:
    changes = {change.path: change for change in work.files}

    def is_in(path: str, ours: Version) -> bool:
        return _has(saved_version(changes[path].before, work.vault), ours, read_version(worktree, path))

    def is_in_main_tree(path: str) -> bool:
        ours = read_version(main.root, path)
        entry = applied.files.get(path)
        if entry and fingerprint(entry.after) == read_version(worktree, path).fingerprint:
            return main.still_has(applied, path, ours)
        return is_in(path, ours)

    # A repository made inside the worktree, or a folder that cannot be read, may hold anything.
    opaque = {path for path, change in changes.items() if change.after and change.after.mode == OTHER}
    missing = {path for path in changes.keys() - opaque if not is_in_main_tree(path)}
    return sorted(opaque | _not_committed(main.root, missing, since, is_in))


def _unsaved_seeds(main: MainTree, worktree: str, seeded: Ledger) -> list[str]:
    def is_in(path: str, ours: Version) -> bool:
        before, after = seeded.versions(path)
        return _has(before, ours, after)

    missing = {path for path in seeded.files if not main.still_has(seeded, path, read_version(main.root, path))}
    vanished = {path for path in seeded.included if not look_at(main.root, path) and look_at(worktree, path)}
    return sorted(vanished | _not_committed(main.root, missing, seeded.base, is_in))


def _has(base: Version, ours: Version, theirs: Version) -> bool:
    return merge(base, ours, theirs) is ours


def _not_committed(root: str, paths: set[str], since: str | None, is_in: Callable[[str, Version], bool]) -> set[str]:
    missing = set(paths)
    for path, version in committed_versions(root, paths, since) if paths else ():
        if path in missing and is_in(path, version):
            missing.remove(path)
    return missing
