"""A git folder of csa's own. Commands run in it see none of the user's settings, and so run none of their programs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from csa.git.run import quote
from csa.system.files import write_file
from csa.system.temporary import temporary_folder

# With these, git converts nothing between a file and its blob.
RAW_ATTRIBUTES = b"* -text -eol -filter -ident -working-tree-encoding\n"
_CONFIG = """\
[core]
repositoryformatversion = {version}
untrackedCache = false
splitIndex = false
autocrlf = false
protectNTFS = false
quotePath = false
fsync = none
[pack]
compression = 0
[fastimport]
unpackLimit = 0
"""


def create_git_dir(folder: str, object_format: str = "sha1", *, borrow: str | None = None) -> None:
    """Makes an empty repository, which can read the objects of the git folder `borrow`."""
    os.makedirs(f"{folder}/refs", exist_ok=True)
    os.makedirs(f"{folder}/objects", exist_ok=True)
    write_file(f"{folder}/HEAD", b"ref: refs/heads/main\n")
    if object_format == "sha1":
        config = _CONFIG.format(version=0)
    else:
        config = _CONFIG.format(version=1) + f"[extensions]\nobjectformat = {object_format}\n"
    write_file(f"{folder}/config", config.encode())
    if borrow:
        write_file(f"{folder}/objects/info/alternates", quote(f"{borrow}/objects") + b"\n")


def private_environment(git_dir: str, work_tree: str | None = None) -> dict[str, str]:
    """The environment in which git uses this git folder, and no config but that folder's."""
    env = {}
    for name, value in os.environ.items():
        if not name.startswith("GIT_") or name == "GIT_EXEC_PATH":
            env[name] = value
    if work_tree:
        env["GIT_WORK_TREE"] = work_tree
    env["GIT_DIR"] = git_dir
    env["GIT_CONFIG_GLOBAL"] = os.devnull
    env["GIT_CONFIG_NOSYSTEM"] = "1"
    env["GIT_ATTR_NOSYSTEM"] = "1"
    # Git reads `ignore` and `attributes` from here even when it reads no config.
    env["XDG_CONFIG_HOME"] = os.devnull
    return env


@contextmanager
def temporary_git_dir(
    object_format: str = "sha1", *, borrow: str | None = None, inside: str | None = None
) -> Iterator[str]:
    """`create_git_dir` in a temporary folder, which is `inside` that one if it has room."""
    with temporary_folder(inside) as folder:
        create_git_dir(folder, object_format, borrow=borrow)
        yield folder
