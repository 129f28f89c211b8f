"""Which files are neither work nor a violation: ignored files, by-products and installed dependencies."""

import os
from collections.abc import Collection, Sequence
from itertools import chain

from csa.changes.baseline import Baseline
from csa.changes.byproducts import DEPENDENCY_NAMES, VENV_MARKER, byproduct_test, pattern_test
from csa.scope import covers, protector
from csa.system.files import parents, read_regular


def harmless_among(
    baseline: Baseline, paths: Collection[str], ignored: set[str], byproducts: Sequence[str], borrow: Sequence[str]
) -> set[str]:
    """`paths` have been written or removed, and `ignored` are those of them that git ignored at the start."""
    untracked = [path for path in paths if path not in ignored and not baseline.is_tracked(path)]
    candidates = set(ignored)
    if untracked:
        candidates.update(filter(byproduct_test(byproducts), untracked))
    protected = {path: guard for path in candidates if (guard := protector(path, ignored=path in ignored))}
    harmless = candidates.difference(protected)
    # Packages ship files with protected names, and no agent loads them from there.
    dependencies = _ignored_dependencies(baseline, protected.values(), paths, borrow)
    harmless.update(path for path, guard in protected.items() if dependencies.intersection(parents(guard)))
    if environments := _new_environments(baseline, untracked, paths):
        harmless.update(path for path in paths if covers(environments, path))
    return harmless


def _ignored_dependencies(
    baseline: Baseline, inner: Collection[str], written: Collection[str], borrow: Sequence[str]
) -> set[str]:
    """The dependency folders above these paths. Each has to be ignored, or a stray marker would make one."""
    folders = {folder for path in inner for folder in parents(path)}
    if not folders:
        return set()
    is_borrowed = pattern_test(borrow)
    probes = [
        f"{folder}/{VENV_MARKER}"
        for folder in folders
        if os.path.basename(folder) in DEPENDENCY_NAMES
        or is_borrowed(folder)
        or _has(baseline, written, f"{folder}/{VENV_MARKER}")
    ]
    return set(map(os.path.dirname, baseline.ignored_among(probes)))


def _new_environments(baseline: Baseline, untracked: list[str], written: Collection[str]) -> list[str]:
    """The virtual environments made since the start that tell git to ignore them, as those of uv do."""
    found = []
    for folder in {folder for path in untracked for folder in parents(path)[:3]}:
        if not all(_has(baseline, written, f"{folder}/{name}") for name in (VENV_MARKER, ".gitignore")):
            continue
        rules = f"{baseline.tree}/{folder}/.gitignore"
        # One that is still in the sandbox's layer cannot be read here, and is judged again once it is in the tree.
        if os.path.lexists(rules) and b"*" not in read_regular(rules).splitlines():
            continue
        is_new = not any(path.startswith(f"{folder}/") for path in chain(baseline.signatures, baseline.vouched))
        if is_new and protector(folder, ignored=False) is None:
            found.append(folder)
    return found


def _has(baseline: Baseline, written: Collection[str], path: str) -> bool:
    return path in written or os.path.lexists(f"{baseline.tree}/{path}")
