"""Git's part in setting a worktree aside, and in bringing it back.

The folder keeps only the files that differ from its last commit. Refs under `refs/csa/<name>/` keep that commit, the
branch and whatever was staged from `git gc`, and git's own folder for the worktree moves to the task's `notes`.
Each step can be repeated after a crash. `tree` is where the worktree is now, and `place` where it belongs.
"""

import errno
import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress

from csa.changes.blobs import object_format_of
from csa.changes.file_state import EXECUTABLE, FILE, LINK, git_mode
from csa.git.private_dir import RAW_ATTRIBUTES, private_environment, temporary_git_dir
from csa.git.queries import ask, resolve_commit
from csa.git.run import GitError, common_dir, git, join_paths, split_paths
from csa.store.folders import is_shielded, shield_from_git_clean
from csa.system.files import (
    CHUNK,
    is_folder,
    remove_tree,
    touch,
    write_atomically,
    write_file,
)
from csa.worktrees.lifecycle import delete_branch, free_registration, origin_commit, own_registrations
from csa.worktrees.merge import look_at

# The note that files were dropped has the commit in its name, so that it is usually empty and fits on a full disk.
# It lists the commit's files that were missing already.
_DROPPED = "dropped-"
_REGISTRATION = "registration"
# Added to the name of a worktree, for a folder in which its files are prepared.
DRAFT = ".part"


def drop_copies(tree: str, notes: str) -> None:
    """Deletes the files that the worktree's last commit has byte for byte.

    Their folders stay, since the view marks on a folder that it hides the user's.
    """
    commit = _dropped_commit(notes) or resolve_commit(tree, "HEAD")
    if commit is None:
        return
    copies = []
    missing = []
    for mode, blob, path in _files_of(tree, commit):
        try:
            info = look_at(tree, path)
            if info is None:
                missing.append(path)
            elif git_mode(info.st_mode) == mode and _holds_blob(f"{tree}/{path}", info.st_size, blob):
                copies.append(path)
        except PermissionError:
            missing.append(path)
    if not _dropped_commit(notes):
        write_atomically(f"{notes}/{_DROPPED}{commit}", join_paths(missing))
    for path in copies:
        with suppress(PermissionError):
            os.unlink(f"{tree}/{path}")


def restore_copies(root: str, tree: str, notes: str) -> None:
    """Undoes `drop_copies`."""
    commit = _dropped_commit(notes)
    if commit is None:
        return
    note = f"{notes}/{_DROPPED}{commit}"
    with open(note, "rb") as file:
        missing = set(split_paths(file.read()))
    wanted = [path for _, _, path in _files_of(root, commit) if path not in missing and not look_at(tree, path)]
    with temporary_git_dir(object_format_of(commit), borrow=common_dir(root)) as git_dir:
        write_file(f"{git_dir}/info/attributes", RAW_ATTRIBUTES)
        # They are checked out elsewhere first, so that a full disk leaves no half of a file to pass for a whole one.
        draft = f"{tree}{DRAFT}"
        remove_tree(draft)
        os.mkdir(draft, 0o700)
        env = private_environment(git_dir, draft)
        try:
            git(draft, "read-tree", commit, env=env)
            git(draft, "checkout-index", "-z", "--stdin", env=env, stdin=join_paths(wanted))
            for path in wanted:
                os.makedirs(os.path.dirname(f"{tree}/{path}"), exist_ok=True)
                os.rename(f"{draft}/{path}", f"{tree}/{path}")
        finally:
            remove_tree(draft)
    os.unlink(note)


def _dropped_commit(notes: str) -> str | None:
    for name in os.listdir(notes):
        commit = name.removeprefix(_DROPPED)
        # A draft of the note has a dot in its name.
        if name.startswith(_DROPPED) and commit.isalnum():
            return commit
    return None


def _files_of(repository: str, commit: str) -> Iterator[tuple[int, str, str]]:
    """The mode, blob id and path of each regular file."""
    for entry in ask(repository, "ls-tree", "-r", "-z", commit).split("\0")[:-1]:
        details, _, path = entry.partition("\t")
        mode, _, blob = details.split()
        if int(mode, 8) in (FILE, EXECUTABLE):
            yield int(mode, 8), blob, path


def _holds_blob(path: str, size: int, blob: str) -> bool:
    digest = hashlib.new(object_format_of(blob), b"blob %d\0" % size)
    with open(path, "rb", buffering=0) as file:
        while chunk := file.read(min(CHUNK, size + 1)):
            digest.update(chunk)
    return digest.hexdigest() == blob


def lock_registration(root: str, place: str, branch: str) -> None:
    """Keeps git from pruning a worktree whose folder has left `place`, until `unregister` has had room to run."""
    for entry in own_registrations(root, place, branch):
        touch(f"{entry}/locked")


def unregister(root: str, place: str, branch: str, notes: str, name: str) -> None:
    """Frees the worktree's path and branch for another task."""
    entries = own_registrations(root, place, branch)
    revisions = {"branch": f"refs/heads/{branch}", "base": origin_commit(notes) or ""}
    if entries:
        revisions["head"] = f"worktrees/{os.path.basename(entries[0])}/HEAD"
    pins: dict[str, str] = {}
    for role, revision in revisions.items():
        commit = resolve_commit(root, revision)
        if commit and commit not in pins.values():
            pins[role] = commit
    if entries and (staged := _staged_tree(root, entries[0])):
        pins["staged"] = staged
    commands = "".join(f"update refs/csa/{name}/{role} {target}\n" for role, target in pins.items())
    git(root, "update-ref", "--stdin", stdin=commands.encode())
    for entry in entries:
        _move_folder(entry, f"{notes}/{_REGISTRATION}")
    delete_branch(root, branch)


def _staged_tree(root: str, entry: str) -> str | None:
    """A tree of the blobs that are staged, if any. `write-tree` would refuse in the middle of a conflict."""
    try:
        fields = split_paths(git(root, f"--git-dir={entry}", "diff-index", "--cached", "--raw", "-z", "HEAD", "--"))
    except GitError:
        return None
    blobs = set()
    for details in fields[::2]:
        _, mode, _, blob, _ = details.split()
        if int(mode, 8) in (FILE, EXECUTABLE, LINK) and blob.strip("0"):
            blobs.add(blob)
    if not blobs:
        return None
    listing = "".join(f"100644 blob {blob}\t{blob}\n" for blob in blobs)
    return ask(root, "mktree", "--missing", stdin=listing.encode())


def is_branch_taken(root: str, branch: str, name: str) -> bool:
    """Whether the task's branch has been made again, as something else."""
    pinned = resolve_commit(root, f"refs/csa/{name}/branch")
    return pinned is not None and resolve_commit(root, f"refs/heads/{branch}") not in (None, pinned)


def register_again(root: str, place: str, branch: str, notes: str, name: str) -> None:
    """Undoes `unregister` and `lock_registration`, but for the pins."""
    if commit := resolve_commit(root, f"refs/csa/{name}/branch"):
        remove_tree(f"{common_dir(root)}/refs/heads/{branch}.lock")
        git(root, "update-ref", f"refs/heads/{branch}", commit)
    saved = f"{notes}/{_REGISTRATION}"
    back_link = os.fsencode(f"{os.path.realpath(place)}/.git\n")
    if os.path.isdir(saved):
        # A move to another file system may have been cut short, and goes on where it was.
        entries = own_registrations(root, place, branch) or [free_registration(root, place)]
        write_file(f"{saved}/gitdir", back_link)
        _move_folder(saved, entries[0])
    for entry in own_registrations(root, place, branch):
        remove_tree(f"{entry}/locked")
        if is_folder(place) and not is_folder(f"{place}/.git"):
            write_atomically(f"{entry}/gitdir", back_link, durable=False)
            # Written in place: a draft that a crash left in the worktree would pass for the task's work.
            remove_tree(f"{place}/.git")
            write_file(f"{place}/.git", os.fsencode(f"gitdir: {entry}\n"))


def shield(tree: str) -> None:
    """Replaces the link to git with what keeps `git clean` away. That comes in one step, to be known again."""
    if is_folder(tree) and not is_folder(f"{tree}/.git"):
        remove_tree(f"{tree}/.git")
        draft = f"{tree}{DRAFT}"
        remove_tree(draft)
        shield_from_git_clean(draft)
        os.rename(f"{draft}/.git", f"{tree}/.git")
        os.rmdir(draft)


def unshield(tree: str) -> None:
    draft = f"{tree}{DRAFT}"
    remove_tree(draft)
    if is_shielded(tree):
        os.rename(f"{tree}/.git", draft)
        remove_tree(draft)


def unpin(root: str, name: str) -> None:
    """Deletes the refs that `unregister` made."""
    commands = ask(root, "for-each-ref", "--format=delete %(refname)", f"refs/csa/{name}/")
    if commands:
        git(root, "update-ref", "--stdin", stdin=f"{commands}\n".encode())


def _move_folder(source: str, target: str) -> None:
    try:
        os.rename(source, target)
    except OSError as error:
        if error.errno not in (errno.EXDEV, errno.ENOTEMPTY):
            raise
        shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
        remove_tree(source)
