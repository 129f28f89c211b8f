"""The digest of a worktree's work."""

import json
from collections.abc import Collection, Mapping, Sequence
from hashlib import sha256

from csa.worktrees.work import find_work


def read_steps(worktree: str, folder: str, byproducts: Sequence[str], written: Collection[str] = ()) -> dict[str, str]:
    return find_work(worktree, folder, {}, byproducts, written).identities


def work_digest(steps: Mapping[str, str], leftovers: Mapping[str, str]) -> str:
    work = {path: step for path, step in steps.items() if leftovers.get(path) != step}
    return sha256(json.dumps(work, sort_keys=True).encode()).hexdigest()
