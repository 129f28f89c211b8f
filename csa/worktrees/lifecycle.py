"""Making, mending and removing a task's worktree.

Throughout, the worktree is at `path` on `branch`, `root` is the tree that it comes from, and `folder` is the task's.
A *registration* is git's own folder for a worktree, `.git/worktrees/<name>`. It and the worktree name each other.
"""

import filecmp
import os
import re
import shlex
import shutil
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from csa.changes.baseline import ScopeCheckError, take_baseline
from csa.changes.content_store import ContentStore
from csa.changes.file_state import OTHER, git_mode
from csa.changes.head import head_commit
from csa.changes.uncommitted import list_uncommitted, private_git_of, read_status, unwatched_paths
from csa.errors import Refusal
from csa.git.queries import ask, resolve_commit
from csa.git.run import (
    TIMEOUT_S,
    GitError,
    GitProcess,
    clean_environment,
    common_dir,
    find_git_dirs,
    git,
    join_paths,
    read_git_pointer,
    refusing,
    split_paths,
)
from csa.scope import contains
from csa.store.layout import APPLIED, ORIGIN, ORIGIN_COMMIT
from csa.system.files import is_folder, names_in, parents, read_regular, remove_tree, write_atomically, write_file
from csa.types.record import Record
from csa.worktrees.included import included_files, instruction_files
from csa.worktrees.merge import look_at

_FAILED = "worktree_failed"
_CHECK_GIT = "See whether `git status` and `git worktree list` work in this repository."
# The work tree is named because an inherited core.worktree would aim git at the user's own files.
_IN_PLACE = ("--git-dir=.git", "--work-tree=.")


class _OriginCommit(Record):
    """The commit that a worktree started from. It is saved as the manifest of an empty content store."""

    base: str | None = None


def check_worktree_possible(root: str, path: str, branch: str) -> str:
    """Refuses if something stands in the way of the worktree. Returns the commit that it would start from."""
    with refusing(_FAILED, "make a worktree", _CHECK_GIT):
        base = head_commit(root)
        if base is None:
            message = "A worktree starts from a commit, and this repository has none yet."
            raise Refusal("no_commits", message, "Make a first commit, or run with --no-worktree.")
        _check_branch_free(root, branch)
        # A link there is csa's own, to the tree of an earlier task.
        if os.path.lexists(path) and not os.path.islink(path):
            hint = "Choose another task id, or move that folder away once you have what you need from it."
            raise Refusal("worktree_exists", f"{path} is left from an earlier task.", hint)
        if os.path.realpath(path) in map(_registered_path, _registrations(root)):
            hint = f"Choose another task id, or run: git worktree remove {shlex.quote(path)}"
            raise Refusal("worktree_exists", f"Git still lists a worktree at {path}.", hint)
    return base


def _check_branch_free(root: str, branch: str) -> None:
    ref = f"refs/heads/{branch}"
    if not re.fullmatch(r"\w+/[\w-]+", branch) and not ask(root, "check-ref-format", "--normalize", ref, ok=(0, 1)):
        raise Refusal("bad_branch", f"Git does not allow a branch named {branch}.", "Choose another task id.")
    first_name = branch.partition("/")[0]
    for other in ask(root, "for-each-ref", "--format=%(refname)", f"refs/heads/{first_name}").split():
        name = other.removeprefix("refs/heads/")
        if other == ref:
            hint = f"Choose another task id, or if it holds nothing you need: git branch -D {shlex.quote(name)}"
            raise Refusal("branch_exists", f"The branch {branch} already exists.", hint)
        if contains(other, ref) or contains(ref, other):
            hint = f"Rename it: git branch -m {shlex.quote(name)} NEW-NAME"
            raise Refusal("branch_exists", f"Git cannot make the branch {branch} while {name} exists.", hint)


def register_worktree(root: str, path: str, branch: str, env: Mapping[str, str] | None = None) -> str:
    """Makes the branch and an empty worktree, and returns the commit that they start from."""
    base = check_worktree_possible(root, path, branch)
    with refusing(_FAILED, "make a worktree", _CHECK_GIT):
        try:
            options = ("--quiet", "--no-checkout", "--no-track", "-b", branch)
            git(
                root,
                "worktree",
                "add",
                *options,
                "--",
                path,
                base,
                env={**clean_environment(os.environ), **(env or {})},
            )
        except (GitError, OSError):
            remove_worktree(root, path, branch)
            raise
    return base


def populate_worktree(
    root: str,
    path: str,
    folder: str,
    *,
    include_dirty: bool,
    env: Mapping[str, str],
    timeout_s: float = TIMEOUT_S,
    is_forbidden: Callable[[str], bool] = lambda path: False,
) -> list[str]:
    """Checks the files out and records them as the task's origin. After a refusal, call `remove_worktree`.

    Returns the user's uncommitted paths, whether or not they were included.
    """
    hint = "Fix that cause, often a checkout filter such as Git LFS, or run with --no-worktree."
    with refusing(_FAILED, "check out the worktree", hint, ScopeCheckError):
        if not is_worktree(path):
            raise GitError(f"{path} is no longer a worktree")
        os.makedirs(folder, 0o700, exist_ok=True)
        reset = (*_IN_PLACE, "-c", "checkout.workers=0", "reset", "--hard", "--quiet", "--no-recurse-submodules")
        with GitProcess(path, *reset, env={**clean_environment(os.environ), **env}) as checkout:
            with private_git_of(root, folder) as private:
                entries = read_status(private, ignored=True)
                unwatched = unwatched_paths(private)
            checkout.finish(timeout_s=timeout_s)
        remove_tree(f"{folder}/{APPLIED}")
        ignored = [name for state, name in entries if state == "!!"]
        uncommitted = sorted({name.removesuffix("/") for state, name in entries if state != "!!"})
        if include_dirty:
            _copy_uncommitted(root, path, uncommitted)
            _track_ignored(path, [name for state, name in entries if "A" in state])
        _copy_unwatched(root, path, unwatched, is_forbidden)
        copy_missing(root, path, [*included_files(root, ignored), *instruction_files(root, ignored)], is_forbidden)
        record_origin_commit(folder, head_commit(path))
        record_origin(path, folder)
    return uncommitted


def record_origin(path: str, folder: str) -> None:
    """Takes the worktree's files as they are now for the state that the task's work is measured from."""
    take_baseline(path, folder, name=ORIGIN, digest_bytes=sys.maxsize).close()


def record_origin_commit(folder: str, commit: str | None) -> None:
    ContentStore().save(f"{folder}/{ORIGIN_COMMIT}", _OriginCommit(commit))


def origin_commit(folder: str) -> str | None:
    """The commit that the task's worktree started from, if that is still known."""
    try:
        _, manifest = ContentStore.load(f"{folder}/{ORIGIN_COMMIT}")
        return _OriginCommit.from_json(manifest).base
    except (OSError, ValueError):
        return None


def remove_worktree(root: str, path: str, branch: str) -> None:
    """Removes the folder, its registration and its branch, in whatever state they are, with any work in them."""
    with refusing(_FAILED, f"remove the worktree {path}", "Delete that folder by hand, then retry."):
        entries = own_registrations(root, path, branch)
        # The rename is one step, so a removal that is cut short never looks like a worktree with deleted files.
        trash = f"{os.path.dirname(path)}/.{os.path.basename(path)}.removed"
        remove_tree(trash)
        if os.path.lexists(path):
            os.rename(path, trash)
        for entry in entries:
            remove_tree(f"{entry}/gitdir")
            remove_tree(entry)
        delete_branch(root, branch)
        remove_tree(trash)


def delete_branch(root: str, branch: str) -> None:
    if find_git_dirs(root) is None:
        return
    ref = f"refs/heads/{branch}"
    remove_tree(f"{common_dir(root)}/{ref}.lock")
    # A branch that the user has checked out somewhere else has a path after its name, and stays.
    if ask(root, "for-each-ref", "--format=%(refname)%(worktreepath)", ref) == ref:
        git(root, "update-ref", "--no-deref", "-d", ref)


def own_registrations(root: str, path: str, branch: str) -> list[str]:
    """This worktree's registrations, also if they are half made or if the repository has moved."""
    return [entry for entry in _registrations(root) if _is_registration_of(entry, path, branch)]


def _is_registration_of(entry: str, path: str, branch: str) -> bool:
    registered = _registered_path(entry)
    if registered is None:
        return os.path.basename(entry) == os.path.basename(path)
    if registered == os.path.realpath(path):
        return True
    # If the registered folder still exists, it is a task of the same name in another checkout.
    if os.path.lexists(registered):
        return False
    is_on_branch = read_regular(f"{entry}/HEAD").strip() == os.fsencode(f"ref: refs/heads/{branch}")
    return is_on_branch and registered.split("/")[-3:] == path.split("/")[-3:]


def _registrations(root: str) -> list[str]:
    if find_git_dirs(root) is None:
        return []
    parent = f"{common_dir(root)}/worktrees"
    return [f"{parent}/{name}" for name in names_in(parent)]


def _registered_path(entry: str) -> str | None:
    """The worktree that a registration names."""
    dot_git = read_git_pointer(f"{entry}/gitdir")
    if dot_git is None:
        return None
    return os.path.realpath(os.path.dirname(dot_git))


def is_worktree(path: str) -> bool:
    """Whether `path` and its registration still point at each other."""
    folders = find_git_dirs(path)
    if folders is None or not is_folder(path):
        return False
    return _registered_path(folders[0]) == os.path.realpath(path)


def is_linked(path: str) -> bool:
    """Whether git works in `path` as in a worktree, even one that has been renamed."""
    return is_folder(path) and os.path.isfile(f"{path}/.git") and find_git_dirs(path) is not None


def reconnect_worktree(root: str, path: str, branch: str) -> None:
    """Mends the links between a worktree and its repository, which hold absolute paths, after a move or a copy."""
    pointer = read_git_pointer(f"{path}/.git") or ""
    if not os.path.dirname(pointer).endswith("/worktrees") or not is_folder(path) or is_worktree(path):
        return
    entry = f"{common_dir(root)}/worktrees/{os.path.basename(pointer)}"
    if not os.path.isfile(f"{entry}/HEAD") or _is_in_use(entry):
        # `git worktree prune` has dropped it, or another worktree has its name.
        commit = resolve_commit(root, f"refs/heads/{branch}")
        if commit is None:
            return
        entry = free_registration(root, path)
        write_file(f"{entry}/commondir", b"../..\n")
        write_file(f"{entry}/HEAD", os.fsencode(f"ref: refs/heads/{branch}\n"))
        git(root, f"--git-dir={entry}", "read-tree", commit)
    link_worktree(path, entry)


def _is_in_use(entry: str) -> bool:
    """Whether a registration and some worktree point at each other."""
    registered = _registered_path(entry)
    if registered is None:
        return False
    folders = find_git_dirs(registered)
    return folders is not None and folders[0] == os.path.realpath(entry)


def free_registration(root: str, path: str) -> str:
    """The path for a new registration."""
    entry = f"{common_dir(root)}/worktrees/{os.path.basename(path)}"
    os.makedirs(os.path.dirname(entry), exist_ok=True)
    while os.path.lexists(entry):
        entry += "1"
    return entry


def link_worktree(path: str, entry: str) -> None:
    """Points a worktree and its registration at each other."""
    write_atomically(f"{entry}/gitdir", os.fsencode(f"{os.path.realpath(path)}/.git\n"), durable=False)
    # A draft that a kill left beside it would pass for the task's work.
    write_file(f"{path}/.git", os.fsencode(f"gitdir: {entry}\n"))


def uncommitted_paths(tree: str) -> list[str]:
    """`list_uncommitted`, where a failure is a refusal."""
    with refusing("git_failed", "list the uncommitted changes", _CHECK_GIT):
        return list_uncommitted(tree)


def _copy_uncommitted(root: str, worktree: str, paths: list[str]) -> None:
    # Deletions go first, to make room where a file has become a folder or a folder a file.
    for path in sorted(paths, key=lambda path: look_at(root, path) is not None):
        _copy(root, worktree, path)


def _track_ignored(worktree: str, copied: list[str]) -> None:
    """Tracks the copied files that the user has added by force. As ignored files, their changes would be no work."""
    if not copied:
        return
    listing = git(worktree, *_IN_PLACE, "ls-files", "-z", "--others", "--ignored", "--exclude-standard")
    forced = sorted(set(split_paths(listing)).intersection(copied))
    if forced:
        settings = ("--literal-pathspecs", "-c", "core.sparseCheckout=false")
        options = ("--force", "--intent-to-add", "--pathspec-from-file=-", "--pathspec-file-nul")
        git(worktree, *_IN_PLACE, *settings, "add", *options, stdin=join_paths(forced))


def _copy_unwatched(root: str, worktree: str, paths: list[str], is_forbidden: Callable[[str], bool]) -> None:
    """People hide their own settings from git in this way, and their commands run with those."""
    for path in paths:
        with suppress(OSError):
            if filecmp.cmp(f"{root}/{path}", f"{worktree}/{path}"):
                continue
        if not is_forbidden(path):
            _copy(root, worktree, path)


def copy_missing(root: str, tree: str, paths: Iterable[str], is_forbidden: Callable[[str], bool]) -> None:
    """Copies files that git ignores into a task's tree, where they replace nothing."""
    for path in paths:
        if not os.path.lexists(f"{tree}/{path}") and os.access(f"{root}/{path}", os.R_OK) and not is_forbidden(path):
            _copy(root, tree, path)


def _copy(root: str, worktree: str, path: str) -> None:
    """Makes the worktree's file like the main tree's."""
    target = f"{worktree}/{path}"
    if look_at(worktree, path):
        os.unlink(target)
    info = look_at(root, path)
    if info is None or git_mode(info.st_mode) == OTHER:
        return
    for parent in parents(path):
        folder = f"{worktree}/{parent}"
        if not os.path.lexists(folder):
            os.mkdir(folder)
        elif not is_folder(folder):
            return
    remove_tree(target)
    shutil.copy2(f"{root}/{path}", target, follow_symlinks=False)
