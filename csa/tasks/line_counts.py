"""How many lines an attempt added to each file, and removed from it."""

import os

from csa.git.private_dir import private_environment
from csa.git.run import GitError, git
from csa.store.layout import CHANGES_PATCH
from csa.system.files import read_regular

# git reads a patch whole, and nobody needs the figures that much.
MAX_PATCH_BYTES = 16 << 20


def line_counts(attempt_folder: str) -> dict[str, tuple[int, int]]:
    """By path, from the patch that the attempt recorded. It leaves out binary files, and is empty if it cannot tell."""
    patch = read_regular(f"{attempt_folder}/{CHANGES_PATCH}", MAX_PATCH_BYTES + 1)
    if not patch or len(patch) > MAX_PATCH_BYTES:
        return {}
    try:
        listing = git("/", "apply", "--numstat", "-z", env=private_environment(os.devnull), stdin=patch)
    except (GitError, OSError):
        return {}
    counts: dict[str, tuple[int, int]] = {}
    for row in os.fsdecode(listing).split("\0")[:-1]:
        added, removed, path = row.split("\t", 2)
        if added.isdigit():
            # A file that became a link has two rows.
            added_before, removed_before = counts.get(path, (0, 0))
            counts[path] = (added_before + int(added), removed_before + int(removed))
    return counts
