"""The last step of `apply --commit`: the user's index and branch move to a commit that has been prepared."""

import os
from collections.abc import Collection, Mapping

from csa.git.queries import ask, resolve_commit
from csa.git.run import git, join_paths
from csa.types.record import Record

# By path, `<mode> <blob> <stage>`. It is empty for a file that is not in the index.
Entries = Mapping[str, str]


class RefMove(Record):
    """A transaction's journal holds this. The ref moves last, and from then on the transaction counts as done."""

    ref: str
    old: str
    new: str
    subject: str
    staged_before: dict[str, str]
    staged_after: dict[str, str]

    def make(self, tree: str) -> None:
        self._stage(tree, self.staged_after)
        git(tree, "update-ref", "-m", f"commit: {self.subject}", self.ref, self.new, self.old)

    def is_made(self, tree: str) -> bool:
        """Also if the user has committed on top of it since."""
        tip = resolve_commit(tree, self.ref)
        if tip is None or resolve_commit(tree, self.new) is None:
            return False
        return ask(tree, "merge-base", self.new, tip, ok=(0, 1)) == self.new

    def take_back(self, tree: str) -> None:
        """Puts back the index's entries, but for those that the user has staged since."""
        earlier = {}
        for path, entry in staged_entries(tree, self.staged_after).items():
            if entry == self.staged_after[path] != self.staged_before[path]:
                earlier[path] = self.staged_before[path]
        if earlier:
            self._stage(tree, earlier)

    def _stage(self, tree: str, entries: Entries) -> None:
        removal = f"0 {'0' * len(self.new)} 0"
        lines = [f"{entry or removal}\t{path}" for path, entry in entries.items()]
        git(tree, "update-index", "-z", "--index-info", stdin=join_paths(sorted(lines)))


def staged_entries(tree: str, paths: Collection[str]) -> dict[str, str]:
    entries = dict.fromkeys(paths, "")
    for line in os.fsdecode(git(tree, "ls-files", "-z", "--stage")).split("\0"):
        entry, _, path = line.partition("\t")
        if path in entries:
            entries[path] = entry
    return entries
