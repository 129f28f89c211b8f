"""Which files are neither work nor a violation: ignored files, by-products and installed dependencies."""

import os
from collections.abc import Collection, Sequence
from itertools import chain

from csa.changes.baseline import Baseline
from csa.changes.byproducts import VENV_MARKER, byproduct_test, is_dependency_folder, pattern_test
from csa.scope import covers, protector
from csa.system.files import all_parents, parents, read_regular

_MAX_ENVIRONMENT_DEPTH = 3


def harmless_among(
    baseline: Baseline, paths: Collection[str], ignored: set[str], byproducts: Sequence[str], borrow: Sequence[str]
) -> set[str]:
    """The harmless ones among `paths`, which have been written or removed. Git `ignored` some of them at the start."""
    untracked = [path for path in paths if path not in ignored and not baseline.is_tracked(path)]
    candidates = set(ignored)
    if untracked:
        candidates.update(filter(byproduct_test(byproducts), untracked))
    harmless = set()
    protected = {}
    for path in candidates:
        if guard := protector(path, ignored=path in ignored):
            protected[path] = guard
        else:
            harmless.add(path)
    # Packages ship files with protected names, and no agent loads them from there.
    dependencies = _ignored_dependencies(baseline, protected.values(), paths, borrow)
    for path, guard in protected.items():
        if dependencies.intersection(parents(guard)):
            harmless.add(path)
    if environments := _new_environments(baseline, untracked, paths):
        harmless.update(path for path in paths if covers(environments, path))
    return harmless


def _ignored_dependencies(
    baseline: Baseline, inner: Collection[str], written: Collection[str], borrow: Sequence[str]
) -> set[str]:
    """The dependency folders above these paths. Each has to be ignored, or a stray marker would make one."""
    folders = all_parents(inner)
    if not folders:
        return set()
    is_borrowed = pattern_test(borrow)
    markers = []
    for folder in folders:
        marker = f"{folder}/{VENV_MARKER}"
        is_known = folder in baseline.lent.folders or is_borrowed(folder) or marker in written
        if is_known or is_dependency_folder(f"{baseline.tree}/{folder}"):
            markers.append(marker)
    return set(map(os.path.dirname, baseline.ignored_among(markers)))


def _new_environments(baseline: Baseline, untracked: list[str], written: Collection[str]) -> list[str]:
    """The virtual environments made since the start that tell git to ignore them, as those of uv do."""
    folders = set()
    for path in untracked:
        folders.update(parents(path)[:_MAX_ENVIRONMENT_DEPTH])
    found = []
    for folder in folders:
        if not _has(baseline, written, f"{folder}/{VENV_MARKER}"):
            continue
        if not _has(baseline, written, f"{folder}/.gitignore"):
            continue
        rules = f"{baseline.tree}/{folder}/.gitignore"
        # One that is still in the sandbox's layer cannot be read here, and is judged again once it is in the tree.
        if os.path.lexists(rules) and b"*" not in read_regular(rules).splitlines():
            continue
        is_new = not any(path.startswith(f"{folder}/") for path in chain(baseline.signatures, baseline.left_to_git))
        if is_new and protector(folder, ignored=False) is None:
            found.append(folder)
    return found


def _has(baseline: Baseline, written: Collection[str], path: str) -> bool:
    return path in written or os.path.lexists(f"{baseline.tree}/{path}")
