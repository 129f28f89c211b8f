"""A copy of a repository's index and ignore rules, and running git on that copy in a private git folder.

A tree has one for each of its repositories: the top one, its submodules and nested ones.
"""

import os
import re
from collections.abc import Collection, Container, Iterator
from contextlib import contextmanager

from csa.changes.content_store import ContentStore
from csa.changes.file_state import FileState
from csa.changes.git_state import GitState
from csa.changes.walk import file_clock_ns
from csa.git.config import GitConfig
from csa.git.private_dir import RAW_ATTRIBUTES, private_environment, temporary_git_dir
from csa.git.run import GitProcess, find_git_dirs, join_paths, split_paths
from csa.system.files import all_parents, read_regular, write_file
from csa.system.temporary import temporary_folder
from csa.types.record import Record

# Git compares times in whole seconds, so it can miss a write that follows the one in its index this closely.
YOUNG_INDEX_NS = 2 * 10**9


class IndexCopy(Record):
    """One repository as it was at the start."""

    # The repository's folder in the tree with a final slash, or empty for the top one.
    prefix: str
    object_format: str
    # The index and `info/exclude`, by their names in a git folder.
    git_files: dict[str, FileState]
    index_mtime_ns: int
    # The stored names of `is_trusted` and `git_state`.
    vouched: bool
    controls: GitState = GitState()

    @property
    def is_trusted(self) -> bool:
        """Whether the index is old enough for git to notice any later write to a file that matched it."""
        return self.vouched

    @property
    def git_state(self) -> GitState:
        return self.controls


def copy_index(prefix: str, own: str, common: str, settings: GitConfig, contents: ContentStore) -> IndexCopy:
    """Copies into `contents` from the git folders `own` and `common`."""
    files = {"info/exclude": contents.keep(settings.excludes(common))}
    if not os.path.isfile(f"{own}/index"):
        return IndexCopy(prefix, settings.object_format, files, 0, False)
    with open(f"{own}/index", "rb") as file:
        info = os.fstat(file.fileno())
        index = file.read()
    files["index"] = contents.keep(index)
    # A split index names the file that holds the rest of it.
    for name in os.listdir(own):
        if re.fullmatch(r"sharedindex\.([0-9a-f]{2})+", name) and bytes.fromhex(name.partition(".")[2]) in index:
            files[name] = contents.keep(read_regular(f"{own}/{name}"))
    is_old = info.st_ctime_ns + YOUNG_INDEX_NS <= file_clock_ns()
    return IndexCopy(prefix, settings.object_format, files, info.st_mtime_ns, is_old)


class PrivateGit:
    """Runs git on the files in `folder`, with a git folder of csa's own."""

    def __init__(self, folder: str, git_dir: str) -> None:
        self.folder = folder
        self.git_dir = git_dir

    def start(self, *args: str, stdin: bytes = b"", stdout: int | None = None) -> GitProcess:
        env = private_environment(self.git_dir, self.folder)
        return GitProcess(self.folder, *args, env=env, stdin=stdin, stdout=stdout)

    def run(self, *args: str, stdin: bytes = b"", ok: Container[int] = (0,)) -> bytes:
        with self.start(*args, stdin=stdin) as job:
            return job.finish(ok=ok)

    def ignored_among(self, paths: Collection[str]) -> set[str]:
        # The leading dot keeps a name that starts with a colon from being read as a pathspec.
        asked = join_paths([f"./{path}" for path in sorted(paths)])
        answer = self.run("check-ignore", "--no-index", "--stdin", "-z", stdin=asked, ok=(0, 1))
        return {path.removeprefix("./") for path in split_paths(answer)}

    def start_comparing(self, *options: str) -> GitProcess:
        """Starts listing the files whose metadata no longer matches the index."""
        # Any closer look at a submodule would run git in there, with its own config.
        return self.start("diff-files", "-z", "--no-renames", "--ignore-submodules=dirty", *options)


@contextmanager
def private_git(
    tree: str, index: IndexCopy, contents: ContentStore, scratch: str | None = None
) -> Iterator[PrivateGit]:
    """A temporary git folder with this index and its ignore rules, which can read the repository's objects."""
    folder = f"{tree}/{index.prefix}"
    common = None
    if folders := find_git_dirs(folder):
        _, common = folders
    with temporary_git_dir(index.object_format, borrow=common, inside=scratch) as git_dir:
        write_file(f"{git_dir}/info/attributes", RAW_ATTRIBUTES)
        for name, state in index.git_files.items():
            write_file(f"{git_dir}/{name}", contents.read(state))
            # Git distrusts entries that are as new as the index, so the copy has to keep its age.
            os.utime(f"{git_dir}/{name}", ns=(index.index_mtime_ns, index.index_mtime_ns))
        if not os.access(folder, os.X_OK):
            # Git needs somewhere to start, and will find all of the files missing.
            folder = git_dir
        yield PrivateGit(folder, git_dir)


def matching_rules(paths: Collection[str], excludes: bytes, rule_files: dict[str, bytes]) -> set[str]:
    """The files among `paths` that these rules ignore. `rule_files` has the content of each `.gitignore`, by path."""
    above = all_parents(paths) | {""}
    rule_files = {path: rules for path, rules in rule_files.items() if os.path.dirname(path) in above}
    # Git would take a file for a folder if the rules of a former folder stood in its place.
    former_folders = all_parents(rule_files).intersection(paths)
    ignored = set()
    for path in former_folders:
        ignored |= matching_rules([path], excludes, rule_files)
    with temporary_git_dir() as git_dir, temporary_folder() as skeleton:
        write_file(f"{git_dir}/info/exclude", excludes)
        for path, rules in rule_files.items():
            write_file(f"{skeleton}/{path}", rules)
        return ignored | PrivateGit(skeleton, git_dir).ignored_among(set(paths) - former_folders)
