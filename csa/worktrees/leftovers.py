"""What `--verify` or `--setup` wrote in a worktree, which is not the task's work, and whether that work has changed.

Both go by *steps*. A step is a file's fingerprint in the worktree's origin, and its fingerprint now. A file that the
worker changed and a formatter then rewrote is thus never mistaken for the formatter's alone.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from hashlib import sha256

from csa.changes.file_state import fingerprint
from csa.worktrees.work import find_work

Steps = Mapping[str, str]


def read_steps(worktree: str, folder: str, byproducts: Sequence[str], written: Collection[str] = ()) -> dict[str, str]:
    """The step of each changed file, leftovers included."""
    work = find_work(worktree, folder, {}, byproducts, written)
    return work.identities


def leftovers_after(before: Steps, after: Steps, earlier: Steps) -> dict[str, str]:
    """The leftovers once a command has turned `before` into `after`. `earlier` are those of earlier commands."""
    work = _work(before, earlier)
    leftovers = dict(earlier)
    for path, step in after.items():
        if path not in work:
            leftovers[path] = step
    return leftovers


def rewritten_files(steps: Steps, leftovers: Steps) -> list[str]:
    """The leftovers that still stand, and that are changes to a file of the origin rather than new files."""
    new = f"{fingerprint(None)}>"
    return sorted(path for path, step in leftovers.items() if steps.get(path) == step and not step.startswith(new))


def work_digest(steps: Steps, leftovers: Steps) -> str:
    """A digest that changes when the work does."""
    return sha256(json.dumps(_work(steps, leftovers), sort_keys=True).encode()).hexdigest()


def _work(steps: Steps, leftovers: Steps) -> dict[str, str]:
    return {path: step for path, step in steps.items() if leftovers.get(path) != step}
