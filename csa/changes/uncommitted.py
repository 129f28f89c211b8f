"""What `git status` would say, found out without running a filter or any other program of the repository's."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from csa.changes.blobs import is_in_lfs, read_staged
from csa.changes.byproducts import is_dependency_folder
from csa.changes.content_store import ContentStore
from csa.changes.file_state import read_state
from csa.changes.head import head_commit
from csa.changes.index_copy import YOUNG_INDEX_NS, PrivateGit, copy_index, private_git
from csa.changes.walk import take_signatures
from csa.git.config import GitConfig
from csa.git.queries import ask
from csa.git.run import GitError, git_dirs, join_paths, split_paths
from csa.scope import RUNS_FOLDER, contains, covers
from csa.system.files import all_parents, write_file

# The settings that decide whether a file counts as changed.
_COPIED_SETTINGS = {
    "autocrlf": ("true", "input"),
    "eol": ("lf", "crlf"),
    "filemode": ("false",),
    "symlinks": ("false",),
}
# What tells installed dependencies from a test's fixture of that name, and from vendored code that is to be committed.
_SIGNS_OF_INSTALL = ("bin/python", ".bin", ".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml")
_NO_FILTER = ("unspecified", "unset")
_SPELLINGS = {"yes": "true", "on": "true", "1": "true", "no": "false", "off": "false", "0": "false"}


@contextmanager
def private_git_of(tree: str, scratch: str | None = None) -> Iterator[PrivateGit]:
    """A private git folder with the tree's HEAD, index, ignore rules and line-ending rules."""
    own, common = git_dirs(tree)
    settings = GitConfig(tree, own)
    contents = ContentStore(scratch)
    index = copy_index("", own, common, settings, contents)
    with private_git(tree, index, contents, scratch) as private:
        # `!diff` keeps a change from hiding itself by declaring its files binary.
        write_file(f"{private.git_dir}/info/attributes", settings.attributes(common) + b"* -filter !diff\n")
        with open(f"{private.git_dir}/config", "a") as config:
            config.write("[core]\nsafecrlf = false\n" + "".join(_copied_settings(settings)))
        if head := head_commit(tree):
            write_file(f"{private.git_dir}/HEAD", f"{head}\n".encode())
        yield private


def _copied_settings(settings: GitConfig) -> Iterator[str]:
    for name, values in _COPIED_SETTINGS.items():
        value = settings.get(f"core.{name}").lower()
        value = _SPELLINGS.get(value, value)
        if value in values:
            yield f"{name} = {value}\n"


def read_status(private: PrivateGit, *, ignored: bool = False) -> list[tuple[str, str]]:
    """Git's two-letter state and the path of each uncommitted file.

    A nested repository is one path that ends in a slash. So are installed dependencies that nobody has told git to
    ignore, such as a new `.venv`. With `ignored`, each file or folder that an ignore rule matches is listed as `!!`.
    """
    options = ["--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=dirty"]
    if ignored:
        options.append("--ignored=matching")
    entries = []
    for entry in split_paths(private.run("status", *options)):
        state, path = entry[:2], entry[3:]
        if not contains(RUNS_FOLDER, path):
            entries.append((state, path))
    entries = _with_installs_as_one(private, entries)
    unchanged = _only_filtered(private, [path for state, path in entries if state[1] == "M"])
    uncommitted = []
    for state, path in entries:
        if path in unchanged:
            state = f"{state[0]} "
        if state != "  ":
            uncommitted.append((state, path))
    return uncommitted


def _with_installs_as_one(private: PrivateGit, entries: list[tuple[str, str]]) -> list[tuple[str, str]]:
    installs: list[str] = []
    for folder in sorted(all_parents(path for state, path in entries if state == "??")):
        if covers(installs, folder) or not _is_install(f"{private.folder}/{folder}"):
            continue
        if not private.run("ls-files", "--", f":(literal){folder}"):
            installs.append(folder)
    others = [(state, path) for state, path in entries if state != "??" or not covers(installs, path)]
    return others + [("??", f"{folder}/") for folder in installs]


def _is_install(folder: str) -> bool:
    return is_dependency_folder(folder) and any(os.path.lexists(f"{folder}/{name}") for name in _SIGNS_OF_INSTALL)


def _only_filtered(private: PrivateGit, modified: list[str]) -> set[str]:
    """The files that differ from their blobs only because a filter, such as Git LFS, stands between the two."""
    if not modified:
        return set()
    answer = ask(private.folder, "check-attr", "-z", "--stdin", "filter", stdin=join_paths(modified)).split("\0")
    filtered = []
    for path, value in zip(answer[::3], answer[2::3], strict=False):
        if value not in _NO_FILTER:
            filtered.append(path)
    if not filtered:
        return set()
    # Git compares the content of a file that is as new as the index. An index that seems newer stops that.
    index = f"{private.git_dir}/index"
    written_ns = os.stat(index).st_mtime_ns
    os.utime(index, ns=(written_ns, written_ns + YOUNG_INDEX_NS))
    with private.start_comparing("--name-only") as job:
        touched = set(split_paths(job.finish()))
    os.utime(index, ns=(written_ns, written_ns))
    blobs = read_staged(private, filtered)
    unchanged = set()
    for path, signature in take_signatures(private.folder, filtered).items():
        blob = blobs.get(path, b"")
        if blob.startswith(b"version https://git-lfs"):
            state, _ = read_state(f"{private.folder}/{path}", signature, sys.maxsize)
            if is_in_lfs(blob, state):
                unchanged.add(path)
        elif path not in touched:
            unchanged.add(path)
    return unchanged


def unwatched_paths(private: PrivateGit) -> list[str]:
    """The tracked files that `read_status` never lists, since they are marked skip-worktree or assume-unchanged.

    Those that a sparse checkout leaves out are not among them.
    """
    listing = os.fsdecode(private.run("ls-files", "-v", "-z"))
    marked = re.findall("\0([a-zS]) ([^\0]+)", f"\0{listing}")
    return [path for mark, path in marked if mark not in "sS" or os.path.lexists(f"{private.folder}/{path}")]


def list_only_staged(tree: str) -> list[str]:
    """The files of which the index has a version that is neither the committed one nor the one on disk."""
    # Usually nothing is staged, and finding that out takes no look at the files. It fails on a branch with no commit.
    with suppress(GitError):
        if not ask(tree, "diff-index", "--cached", "--name-only", "HEAD", "--"):
            return []
    with private_git_of(tree) as private:
        return [path for state, path in read_status(private) if state[0] in "AM" and state[1] != " "]


def list_uncommitted(tree: str) -> list[str]:
    """The staged, unstaged and untracked paths."""
    with private_git_of(tree) as private:
        return sorted({path.removesuffix("/") for _, path in read_status(private)})
