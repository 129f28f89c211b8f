"""Sorts the files of each repository in a tree into clean, dirty and untracked. The rest are ignored."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain

from csa.changes.blobs import read_staged
from csa.changes.content_store import ContentStore
from csa.changes.file_state import MAX_COPY_BYTES, FileState
from csa.changes.git_state import read_git_state
from csa.changes.index_copy import IndexCopy, PrivateGit, copy_index, private_git
from csa.changes.walk import Walker, paths_containing
from csa.git.config import GitConfig
from csa.git.queries import ask
from csa.git.run import GitError, git_dirs, split_paths
from csa.system.files import read_regular

_CONVERTS = rb"\bident\b|working-tree-encoding"
_CONVERTED_FILES = (":(exclude,attr:!filter !ident !working-tree-encoding)", ":(exclude,attr:filter=lfs)")


class Classification:
    """The files of a tree, by what git makes of them. Paths are relative to the tree."""

    def __init__(self, tree: str, contents: ContentStore) -> None:
        self._tree = tree
        self._contents = contents
        self.walker = Walker(tree)
        self.indexes: list[IndexCopy] = []
        # The files that exist and match the index, and those of them whose index is old enough to be trusted.
        self.clean: set[str] = set()
        self.left_to_git: set[str] = set()
        # Every other tracked path, with its blob's id where the file may still equal the blob.
        self.dirty: dict[str, str] = {}
        self.untracked: list[str] = []
        self.ignore_files: dict[str, FileState] = {}
        self._untracked_repositories: set[str] = set()
        with self._classifying(""):
            self.by_folder = self.walker.list_by_folder()
            files = list(chain.from_iterable(self.by_folder.values()))
            self._present = set(files)
            # Every file's path with a NUL after it, for `paths_containing`.
            self.listing = "\0".join([*files, ""])
            self._git_names = paths_containing(r"\.git(?:ignore|attributes)?(?=\0)", self.listing)
        for path in self.named(".gitignore"):
            rules = read_regular(f"{tree}/{path}", MAX_COPY_BYTES, follow=False)
            self.ignore_files[path] = contents.keep(rules)
        for marker in sorted(self.named(".git"), key=len):
            self._classify_nested(marker.removesuffix(".git"))

    def named(self, name: str) -> list[str]:
        """The path of each `.git`, `.gitignore` or `.gitattributes`."""
        return [path for path in self._git_names if os.path.basename(path) == name]

    def _classify_nested(self, prefix: str) -> None:
        """Looks into a submodule, or into another repository that is not ignored."""
        is_submodule = prefix.removesuffix("/") in self.dirty
        if is_submodule or prefix in self._untracked_repositories:
            # Git works in a tree that holds a broken repository. Its files count as the outer one's.
            with suppress(GitError, PermissionError), self._classifying(prefix):
                pass

    @contextmanager
    def _classifying(self, prefix: str) -> Iterator[None]:
        """Has git examine one repository while the body of the `with` block runs."""
        folder = f"{self._tree}/{prefix}"
        own, common = git_dirs(folder)
        settings = GitConfig(folder, own)
        index = copy_index(prefix, own, common, settings, self._contents)
        with (
            private_git(self._tree, index, self._contents) as private,
            private.start_comparing("--raw", "--no-abbrev") as differing,
            private.start("ls-files", "-z", "--others", "--exclude-standard") as others,
            private.start("ls-files", "-z", "-v") as tracked,
        ):
            yield
            hooks_path = settings.get("core.hookspath")
            index.controls = read_git_state(folder, own, common, settings, hooks_path=hooks_path, nested=bool(prefix))
            ordinary, flagged = _parse_tracked(tracked.finish(), prefix)
            dirty = _parse_differing(differing.finish(), prefix)
            untracked = _under(prefix, split_paths(others.finish()))
            self._read_sparse_rules(private, prefix, flagged)
        for path in flagged + self._converted(prefix, common, settings):
            dirty[path] = ""
        self._record(index, set(ordinary), dirty, untracked)

    def _read_sparse_rules(self, private: PrivateGit, prefix: str, flagged: list[str]) -> None:
        """Reads each `.gitignore` that a sparse checkout has left out, since git obeys it from the index."""
        left_out = []
        for path in flagged:
            if f"/{path}".endswith("/.gitignore") and path not in self._present:
                left_out.append(path.removeprefix(prefix))
        if left_out:
            for path, rules in read_staged(private, left_out).items():
                self.ignore_files[prefix + path] = self._contents.keep(rules)

    def _record(self, index: IndexCopy, clean: set[str], dirty: dict[str, str], untracked: list[str]) -> None:
        # Git may find files that the walk did not: those in the runs folder, or below an unreadable one.
        for path in clean - self._present:
            dirty[path] = ""
        clean.difference_update(dirty)
        self.indexes.append(index)
        self.clean = _union(self.clean, clean)
        if index.is_trusted:
            self.left_to_git = _union(self.left_to_git, clean)
        self.dirty.update(dirty)
        self.untracked += untracked
        # Git lists an unignored repository as its folder, with a final slash.
        nested = {marker.removesuffix(".git") for marker in self.named(".git")} - {""}
        if nested:
            self._untracked_repositories.update(nested.intersection(untracked))

    def _converted(self, prefix: str, common: str, settings: GitConfig) -> list[str]:
        """The tracked files whose bytes on disk cannot be worked out from their blobs."""
        rules = [settings.attributes(common)]
        for path in self.named(".gitattributes"):
            if path.startswith(prefix):
                rules.append(read_regular(f"{self._tree}/{path}", MAX_COPY_BYTES))
        if not settings.has_custom_filter and not re.search(_CONVERTS, b"\n".join(rules)):
            return []
        listing = ask(f"{self._tree}/{prefix}", "ls-files", "-z", "--", *_CONVERTED_FILES)
        return _under(prefix, listing.split("\0")[:-1])


def _union(earlier: set[str], more: set[str]) -> set[str]:
    """`earlier | more`, without copying the large set of a tree's first repository."""
    if not earlier:
        return more
    return earlier | more


def _under(prefix: str, paths: list[str]) -> list[str]:
    if not prefix:
        return paths
    return [prefix + path for path in paths]


def _parse_tracked(output: bytes, prefix: str) -> tuple[list[str], list[str]]:
    """The ordinary entries of `ls-files -v`, and those that are unmerged or that git was told not to look at."""
    text = "\0" + os.fsdecode(output)
    flagged = re.findall("\0[^H] ([^\0]*)", text)
    if flagged:
        text = re.sub("\0[^H] [^\0]*", "", text)
    ordinary = text.removesuffix("\0").split("\0H ")[1:]
    return _under(prefix, ordinary), _under(prefix, flagged)


def _parse_differing(output: bytes, prefix: str) -> dict[str, str]:
    """The blob's id for each path of `diff-files --raw`."""
    fields = split_paths(output)
    blobs = {}
    for details, path in zip(fields[::2], fields[1::2], strict=True):
        blobs[prefix + path] = details.split()[2]
    return blobs
