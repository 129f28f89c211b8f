"""Sorts the files of each repository in a tree into clean, dirty and untracked. The rest are ignored."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

from csa.changes.blobs import read_staged
from csa.changes.content_store import ContentStore
from csa.changes.file_state import MAX_COPY_BYTES, FileState
from csa.changes.git_state import read_git_state
from csa.changes.index_copy import IndexCopy, PrivateGit, copy_checkout, private_git
from csa.changes.walk import Walker, paths_containing
from csa.git.config import GitConfig
from csa.git.queries import ask
from csa.git.run import GitError, find_git_dirs, split_paths
from csa.system.files import read_regular

_CONVERTS = rb"\bident\b|working-tree-encoding"
_CONVERTED_FILES = (":(exclude,attr:!filter !ident !working-tree-encoding)", ":(exclude,attr:filter=lfs)")


class Classification:
    """Paths are relative to the tree.

    `clean` files exist and match the index. `dirty` has every other tracked path, with its blob where the file may
    still equal it. `listing` is `files` as one NUL-terminated text, for searching.
    """

    def __init__(self, tree: str, contents: ContentStore) -> None:
        self._tree = tree
        self._contents = contents
        self.walker = Walker(tree)
        self.checkouts: list[IndexCopy] = []
        self.clean: set[str] = set()
        self.vouched: set[str] = set()
        self.dirty: dict[str, str] = {}
        self.untracked: list[str] = []
        self.ignore_files: dict[str, FileState] = {}
        self._nested: set[str] = set()
        with self._surveying(""):
            self.by_folder = self.walker.list_by_folder()
            self.files = list(chain.from_iterable(self.by_folder.values()))
            self._present = set(self.files)
            self.listing = "\0".join([*self.files, ""])
            self._git_names = paths_containing(r"\.git(?:ignore|attributes)?(?=\0)", self.listing)
        for path in self.named(".gitignore"):
            self.ignore_files[path] = contents.keep(read_regular(f"{tree}/{path}", MAX_COPY_BYTES, follow=False))
        for marker in sorted(self.named(".git"), key=len):
            self._classified_nested(marker.removesuffix(".git"))

    def named(self, name: str) -> list[str]:
        return [path for path in self._git_names if path.rpartition("/")[2] == name]

    def _classified_nested(self, prefix: str) -> None:
        if prefix and (prefix[:-1] in self.dirty or prefix in self._nested):
            try:
                with self._surveying(prefix):
                    pass
            except (GitError, PermissionError):
                # Git works in a tree that holds a broken repository. Its files count as the outer one's.
                pass

    @contextmanager
    def _surveying(self, prefix: str) -> Iterator[None]:
        """Git examines one repository while the body of the `with` block runs."""
        folder = f"{self._tree}/{prefix}"
        if not (folders := find_git_dirs(folder)):
            raise GitError(f"{folder} is not the top of a git repository")
        settings = GitConfig(folder, folders[0])
        checkout = copy_checkout(prefix, *folders, settings, self._contents)
        with (
            private_git(self._tree, checkout, self._contents) as private,
            private.start_comparing("--raw", "--no-abbrev") as differing,
            private.start("ls-files", "-z", "--others", "--exclude-standard") as others,
            private.start("ls-files", "-z", "-v") as tracked,
        ):
            yield
            hooks_path = settings.get("core.hookspath")
            checkout.controls = read_git_state(folder, *folders, settings, hooks_path=hooks_path, nested=bool(prefix))
            plain, flagged = _parse_tracked(tracked.finish(), prefix)
            dirty = _parse_differing(differing.finish(), prefix)
            untracked = _under(prefix, split_paths(others.finish()))
            self._read_sparse_rules(private, prefix, flagged)
        dirty.update(dict.fromkeys(flagged + self._converted(prefix, folders[1], settings), ""))
        self._record(checkout, set(plain), dirty, untracked)

    def _read_sparse_rules(self, private: PrivateGit, prefix: str, flagged: list[str]) -> None:
        """Git obeys a `.gitignore` that a sparse checkout has left out, from the index."""
        left_out = [path for path in flagged if f"/{path}".endswith("/.gitignore") and path not in self._present]
        if left_out:
            staged = read_staged(private, [path.removeprefix(prefix) for path in left_out])
            self.ignore_files.update({prefix + path: self._contents.keep(rules) for path, rules in staged.items()})

    def _record(self, checkout: IndexCopy, plain: set[str], dirty: dict[str, str], untracked: list[str]) -> None:
        # Git may find files that the walk did not: those in the runs folder, or below an unreadable one.
        dirty.update(dict.fromkeys(plain - self._present, ""))
        plain.difference_update(dirty)
        self.checkouts.append(checkout)
        self.clean = self.clean | plain if self.clean else plain
        if checkout.vouched:
            self.vouched = self.vouched | plain if self.vouched else plain
        self.dirty.update(dirty)
        self.untracked += untracked
        # Git lists an unignored repository as its folder, with a final slash.
        self._nested.update(path for path in untracked if path[-1] == "/")

    def _converted(self, prefix: str, common: str, settings: GitConfig) -> list[str]:
        """The tracked files whose bytes on disk cannot be worked out from their blobs."""
        rule_files = (path for path in self.named(".gitattributes") if path.startswith(prefix))
        rules = b"\n".join(read_regular(f"{self._tree}/{path}", MAX_COPY_BYTES) for path in rule_files)
        if not settings.has_custom_filter and not re.search(_CONVERTS, settings.attributes(common) + rules):
            return []
        return _under(prefix, ask(f"{self._tree}/{prefix}", "ls-files", "-z", "--", *_CONVERTED_FILES).split("\0")[:-1])


def _under(prefix: str, paths: list[str]) -> list[str]:
    return [prefix + path for path in paths] if prefix else paths


def _parse_tracked(output: bytes, prefix: str) -> tuple[list[str], list[str]]:
    """The ordinary entries of `ls-files -v`, and those that are unmerged or that git was told not to look at."""
    text = "\0" + os.fsdecode(output)
    flagged = re.findall("\0[^H] ([^\0]*)", text)
    plain = re.findall("\0H ([^\0]*)", text) if flagged else text[:-1].split("\0H ")[1:]
    return _under(prefix, plain), _under(prefix, flagged)


def _parse_differing(output: bytes, prefix: str) -> dict[str, str]:
    fields = split_paths(output)
    return {prefix + path: entry.split()[2] for entry, path in zip(fields[::2], fields[1::2], strict=True)}
