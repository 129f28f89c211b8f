"""One repository of a tree (the top one, a submodule or a nested one) as it was at the start, and what git says of it.

Git only ever sees a copy of the index and the ignore rules, in a private git folder.
"""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from csa.record import Record
from csa.repo.controls import Controls
from csa.repo.disk import parents, temporary_folder, write_file
from csa.repo.git import Job, find_git_dirs, git, join_paths, split_paths
from csa.repo.image import Image
from csa.repo.private import RAW_ATTRIBUTES, private_environment, temporary_git_dir
from csa.repo.vault import Vault


class Checkout(Record):
    """`prefix` is the repository's folder in the tree with a final slash, or empty for the top one.

    `git_files` are the index and `info/exclude`, by their names in a git folder. `vouched` says that the index is old
    enough for git to notice any later write to a file that matched it.
    """

    prefix: str
    object_format: str
    git_files: dict[str, Image]
    index_mtime_ns: int
    vouched: bool
    controls: Controls = Controls()


class PrivateGit:
    """Runs git on a checkout's files with its index and its rules of the start."""

    def __init__(self, folder: str, git_dir: str) -> None:
        self.folder = folder
        self.git_dir = git_dir

    def start(self, *args: str, stdin: bytes = b"", stdout: int | None = None) -> Job:
        return Job(self.folder, *args, env=private_environment(self.git_dir, self.folder), stdin=stdin, stdout=stdout)

    def run(self, *args: str) -> bytes:
        with self.start(*args) as job:
            return job.finish()

    def start_comparing(self, *options: str) -> Job:
        """Starts listing the files whose metadata no longer matches the index."""
        # Any closer look at a submodule would run git in there, with its own config.
        return self.start("diff-files", "-z", "--no-renames", "--ignore-submodules=dirty", *options)


@contextmanager
def private_git(tree: str, checkout: Checkout, vault: Vault) -> Iterator[PrivateGit]:
    folder = f"{tree}/{checkout.prefix}"
    folders = find_git_dirs(folder)
    with temporary_git_dir(checkout.object_format, borrow=folders[1] if folders else None) as git_dir:
        write_file(f"{git_dir}/info/attributes", RAW_ATTRIBUTES)
        for name, image in checkout.git_files.items():
            write_file(f"{git_dir}/{name}", vault.read(image))
            # Git distrusts entries that are as new as the index, so the copy has to keep its age.
            os.utime(f"{git_dir}/{name}", ns=(checkout.index_mtime_ns, checkout.index_mtime_ns))
        yield PrivateGit(folder if os.access(folder, os.X_OK) else git_dir, git_dir)


def matching_rules(paths: Collection[str], excludes: bytes, rule_files: dict[str, bytes]) -> set[str]:
    """The files among `paths` that these rules ignore. `rule_files` has the content of each `.gitignore`, by path."""
    above = {parent for path in {path.rpartition("/")[0] + "/" for path in paths} for parent in parents(path)}
    rule_files = {
        path: rules for path, rules in rule_files.items() if path.rpartition("/")[0] in above or "/" not in path
    }
    # Git would take a file for a folder if the rules of a former folder stood in its place.
    former_folders = {parent for path in rule_files for parent in parents(path)}.intersection(paths)
    ignored = {path for path in former_folders if matching_rules([path], excludes, rule_files)}
    with temporary_git_dir() as git_dir, temporary_folder() as skeleton:
        write_file(f"{git_dir}/info/exclude", excludes)
        for path, rules in rule_files.items():
            write_file(f"{skeleton}/{path}", rules)
        # The leading dot keeps a name that starts with a colon from being read as a pathspec.
        asked = join_paths([f"./{path}" for path in paths if path not in former_folders])
        env = private_environment(git_dir, skeleton)
        answer = git(skeleton, "check-ignore", "--no-index", "--stdin", "-z", env=env, stdin=asked, ok=(0, 1))
    return ignored.union(path[2:] for path in split_paths(answer))
