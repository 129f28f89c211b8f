"""The git folder that a task's commands get in place of the real one. It borrows the user's objects.

Commands can write all of it, hooks and config included. So no git outside the sandbox ever runs in it: to keep what is
left there, a git folder of csa's own borrows its objects.
"""

import os
import re
from collections.abc import Iterator
from itertools import chain

from csa.changes.baseline import Baseline
from csa.git.private_dir import create_git_dir, private_environment, temporary_git_dir
from csa.git.queries import ask
from csa.git.run import git, git_dirs, quote, split_paths
from csa.sandbox.layer import files_in
from csa.system.files import is_folder, read_regular, write_file
from csa.types.record import Record

# Read by git from the folder that all worktrees share, and from a worktree's own.
SHARED_FILES = ("info/exclude", "info/attributes", "info/grafts", "shallow")
OWN_FILES = ("info/sparse-checkout", "config.worktree")
# The user's settings hold, but for those that need a key, start a daemon or run a hook.
CONFIG = b"""\
[core]
repositoryformatversion = %d
[extensions]
%s
[include]
path = %s
path = config.worktree
[core]
bare = false
fsmonitor = false
logAllRefUpdates = true
hooksPath = /dev/null
[user]
name = csa
email = csa@localhost
[commit]
gpgSign = false
[tag]
gpgSign = false
[gc]
auto = 0
[maintenance]
auto = false
"""
ORIGIN_MESSAGE = b"The uncommitted changes that the task started from\n"
MAX_KEPT = 50
READING_SECONDS = 60
MAKES_A_COMMIT = ("commit", "cherry-pick", "revert", "am", "merge", "rebase")
# In the copy, the commit that HEAD was at first.
START = "CSA_START"
OBJECT_ID = r"[0-9a-f]{40}(?:[0-9a-f]{24})?"


class SetAside(Record):
    """Work that is in the copy, and not in the tree."""

    # `stash`, or the name of a branch.
    where: str
    paths: list[str]
    patch: bytes


def make_copy(copy: str, origin: Baseline, commit: str, branch: str, common_inside: str | None) -> None:
    """HEAD is `commit`, plus what `origin` had uncommitted. A view has the user's git folder at `common_inside`."""
    own, common = git_dirs(origin.tree)
    index = origin.indexes[""]
    create_git_dir(copy, index.object_format, borrow=common)
    for name, state in index.git_files.items():
        write_file(f"{copy}/{name}", origin.contents.read(state))
        # Git distrusts entries that are as new as the index, so the copy has to keep its age.
        os.utime(f"{copy}/{name}", ns=(index.index_mtime_ns, index.index_mtime_ns))
    for folder, names in ((common, SHARED_FILES), (own, OWN_FILES)):
        for name in names:
            if content := read_regular(f"{folder}/{name}"):
                write_file(f"{copy}/{name}", content)
    # With the user's stash in sight, popping one that was never made would pour their work into the task's.
    refs = ask(origin.tree, "for-each-ref", "--format=%(objectname) %(refname)").splitlines()
    write_file(f"{copy}/packed-refs", os.fsencode("".join(f"{ref}\n" for ref in refs if " refs/stash" not in ref)))
    head = f"refs/heads/{branch}"
    write_file(f"{copy}/HEAD", os.fsencode(f"ref: {head}\n"))
    write_file(f"{copy}/{head}", f"{commit}\n".encode())
    if changes := b"".join(_uncommitted(origin)):
        start = b"commit %s\ncommitter csa <csa@localhost> now\n" % os.fsencode(head)
        start += _data(ORIGIN_MESSAGE) + f"from {commit}\n".encode()
        environment = private_environment(copy, copy)
        git(copy, "fast-import", "--quiet", "--date-format=now", env=environment, stdin=start + changes)
        git(copy, "read-tree", "--reset", "-i", "HEAD", env=environment)
    write_file(f"{copy}/{START}", _read(f"{copy}/{head}"))
    objects = f"{common_inside or common}/objects"
    # `git clone` does not understand quotes there.
    write_file(f"{copy}/objects/info/alternates", (quote(objects) if "\n" in objects else os.fsencode(objects)) + b"\n")
    is_extended = index.object_format != "sha1"
    extension = f"objectformat = {index.object_format}".encode() if is_extended else b""
    write_file(f"{copy}/config", CONFIG % (is_extended, extension, quote(f"{common_inside or common}/config")))


def _uncommitted(origin: Baseline) -> Iterator[bytes]:
    """Commands for `git fast-import`. The origin has a copy of just those files that differ from the commit's."""
    missing = sorted(origin.dirty - origin.signatures.keys())
    if missing and not os.path.exists(f"{git_dirs(origin.tree)[0]}/info/sparse-checkout"):
        for path in origin.by_repository(missing).get("", []):
            if not os.path.isdir(f"{origin.tree}/{path}"):  # A submodule.
                yield b"D %s\n" % quote(path)
    for path in origin.by_repository(origin.states).get("", []):
        state = origin.state_of(path)
        if state is not None and (content := origin.contents.find(state)) is not None:
            yield b"M %o inline %s\n%s" % (state.mode, quote(path), _data(content))


def _data(content: bytes) -> bytes:
    return b"data %d\n%s\n" % (len(content), content)


def set_aside_in(copy: str, common: str) -> list[SetAside]:
    """The stashes, and the commits that were left. Call when no command is alive."""
    stashes = [new for _, new, _ in _moves(f"{copy}/logs/refs/stash")]
    left = _left_behind(copy)
    if not stashes and not left:
        return []
    found = []
    object_format = "sha256" if len(stashes[0] if stashes else left[0][1]) == 64 else "sha1"
    with temporary_git_dir(object_format) as reader:
        borrowed = [quote(f"{folder}/objects") + b"\n" for folder in (common, copy)]
        write_file(f"{reader}/objects/info/alternates", b"".join(borrowed))
        for stash in stashes[-MAX_KEPT:]:
            # The third parent, if there is one, holds the untracked files.
            untracked = _ask(reader, "rev-parse", "-q", "--verify", f"{stash}^3").decode().split()
            found.append(_as_patch(reader, "stash", [(f"{stash}^", stash), *(("--root", tip) for tip in untracked)]))
        for name, tip in left[:MAX_KEPT]:
            base = _ask(reader, "merge-base", tip, _head(copy)).decode().strip()
            found.append(_as_patch(reader, name, [(base or "--root", tip)]))
    return [entry for entry in found if entry.paths]


def _moves(log: str) -> list[tuple[str, str, str]]:
    """The entries of a reflog: the old commit, the new one, and the message."""
    return re.findall(rf"^({OBJECT_ID}) ({OBJECT_ID}) [^\t\n]*\t?(.*)", os.fsdecode(_read(log)), re.MULTILINE)


def _left_behind(copy: str) -> list[tuple[str, str]]:
    """The name and the tip of each line of commits that commands have made and then left.

    The reflogs tell, since they hold only what commands did, and outlast the packing of refs.
    """
    heads = f"{copy}/logs/refs/heads"
    branches = {}
    if all(is_folder(f"{copy}/{folder}") for folder in ("logs", "logs/refs")):
        branches = {name: _moves(f"{heads}/{name}") for name in files_in(heads)}
    of_head = _moves(f"{copy}/logs/HEAD")
    made = {new for _, new, message in chain(of_head, *branches.values()) if message.startswith(MAKES_A_COMMIT)}
    current = os.fsdecode(_read(f"{copy}/HEAD")).strip().removeprefix("ref: refs/heads/")
    left = {}
    for old, _, message in of_head:
        if message.startswith(f"checkout: moving from {old}"):
            left[old] = "a detached HEAD"
    for name, moves in branches.items():
        if moves and name != current:
            left[moves[-1][1]] = name
    return [(name, tip) for tip, name in left.items() if tip in made]


def _head(copy: str) -> str:
    """The commit that HEAD is at. It has a reflog only once it has moved."""
    if moves := _moves(f"{copy}/logs/HEAD"):
        return moves[-1][1]
    found = re.match(OBJECT_ID, os.fsdecode(_read(f"{copy}/{START}")))
    return found[0] if found else "HEAD"


def _as_patch(reader: str, where: str, spans: list[tuple[str, str]]) -> SetAside:
    entry = SetAside(where, [], b"")
    for span in spans:
        entry.paths += split_paths(_ask(reader, "diff-tree", "-r", "--no-commit-id", "--name-only", "-z", *span))
        entry.patch += _ask(reader, "diff-tree", "--no-commit-id", "--patch", "--binary", *span)
    return entry


def _ask(reader: str, *args: str) -> bytes:
    """A command may have damaged the objects, and what cannot be read is lost already."""
    return git(reader, *args, env=private_environment(reader), ok=(0, 1, 128), timeout_s=READING_SECONDS)


def _read(path: str) -> bytes:
    return read_regular(path, 1 << 22, follow=False)
