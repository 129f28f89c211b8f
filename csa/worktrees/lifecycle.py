"""A task's own checkout, at `path` on `branch`. `root` is the main tree and `folder` the task's record folder."""

import os
import shlex
import shutil
import sys
from collections.abc import Mapping

from csa.changes.baseline import ScopeCheckError, take_baseline
from csa.changes.content_store import ContentStore
from csa.changes.file_state import OTHER, git_mode
from csa.changes.uncommitted import list_uncommitted, mirror
from csa.errors import Refusal
from csa.git.queries import ask, resolve_commit
from csa.git.run import TIMEOUT_S, GitError, clean_environment, common_dir, find_git_dirs, git, refusing, split_paths
from csa.scope import RUNS_FOLDER, contains, is_internal
from csa.system.files import is_folder, parents, read_regular, remove_tree, replacing, write_all, write_file
from csa.worktrees.copied_changes import APPLIED, ORIGIN, SEEDED, CopiedChanges, CopiedChangesManifest
from csa.worktrees.merge import look_at

_FAILED = "worktree_failed"
_CHECK_GIT = "See whether `git status` and `git worktree list` work in this repository."


def check_worktree_possible(root: str, path: str, branch: str) -> None:
    with refusing(_FAILED, "make a worktree", _CHECK_GIT):
        if not resolve_commit(root, "HEAD"):
            message = "A worktree starts from a commit, and this repository has none yet."
            raise Refusal("no_commits", message, "Make a first commit, or run without --worktree.")
        _check_branch_free(root, branch)
        if os.path.lexists(path):
            hint = "Choose another task id, or move that folder away once you have what you need from it."
            raise Refusal("worktree_exists", f"{path} is left from an earlier task.", hint)
        if any(_registered_path(entry) == os.path.realpath(path) for entry in _registrations(root)):
            hint = f"Choose another task id, or run: git worktree remove {shlex.quote(path)}"
            raise Refusal("worktree_exists", f"Git still lists a worktree at {path}.", hint)


def _check_branch_free(root: str, branch: str) -> None:
    ref = f"refs/heads/{branch}"
    if not ask(root, "check-ref-format", "--normalize", ref, ok=(0, 1)):
        raise Refusal("bad_branch", f"Git does not allow a branch named {branch}.", "Choose another task id.")
    for other in ask(root, "for-each-ref", "--format=%(refname)", f"refs/heads/{branch.partition('/')[0]}").split():
        name = other.removeprefix("refs/heads/")
        if other == ref:
            hint = f"Choose another task id, or if it holds nothing you need: git branch -D {shlex.quote(name)}"
            raise Refusal("branch_exists", f"The branch {branch} already exists.", hint)
        if contains(other, ref) or contains(ref, other):
            hint = f"Rename it: git branch -m {shlex.quote(name)} NEW-NAME"
            raise Refusal("branch_exists", f"Git cannot make the branch {branch} while {name} exists.", hint)


def register_worktree(root: str, path: str, branch: str) -> str:
    """Makes the branch and an empty worktree, and returns the commit that they start from."""
    check_worktree_possible(root, path, branch)
    with refusing(_FAILED, "make a worktree", _CHECK_GIT):
        base = ask(root, "rev-parse", "HEAD")
        try:
            git(root, "worktree", "add", "--quiet", "--no-checkout", "--no-track", "-b", branch, "--", path, base)
        except (GitError, OSError):
            remove_worktree(root, path, branch)
            raise
    return base


def populate_worktree(
    root: str, path: str, folder: str, *, include_dirty: bool, env: Mapping[str, str], timeout_s: float = TIMEOUT_S
) -> None:
    """Checks the files out and records them as the task's origin. After a refusal, call `remove_worktree`."""
    hint = "Fix that cause, often a checkout filter such as Git LFS, or run without --worktree."
    with refusing(_FAILED, "check out the worktree", hint, ScopeCheckError):
        if not is_worktree(path):
            raise GitError(f"{path} is no longer a worktree")
        # The work tree is named because an inherited core.worktree would aim this at the user's own files.
        reset = ("--git-dir=.git", "--work-tree=.", "reset", "--hard", "--quiet", "--no-recurse-submodules")
        git(path, *reset, env={**clean_environment(os.environ), **env}, timeout_s=timeout_s)
        os.makedirs(folder, 0o700, exist_ok=True)
        remove_tree(f"{folder}/{APPLIED}")
        seed(root, path, folder, include_dirty=include_dirty)
        record_origin(path, folder)


def record_origin(path: str, folder: str) -> None:
    """Takes the worktree's files as they are now for the state that the task's work is measured from."""
    take_baseline(path, folder, name=ORIGIN, digest_bytes=sys.maxsize).close()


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
    if not (folders := find_git_dirs(root)):
        return
    ref = f"refs/heads/{branch}"
    remove_tree(f"{folders[1]}/{ref}.lock")
    # A branch that the user has checked out somewhere else has a path after its name, and stays.
    if ask(root, "for-each-ref", "--format=%(refname)%(worktreepath)", ref) == ref:
        git(root, "update-ref", "--no-deref", "-d", ref)


def own_registrations(root: str, path: str, branch: str) -> list[str]:
    """The folders in which git keeps this worktree's state, also if half made or if the repository has moved."""

    def is_own(entry: str) -> bool:
        registered = _registered_path(entry)
        if registered is None:
            return os.path.basename(entry) == os.path.basename(path)
        is_on_branch = read_regular(f"{entry}/HEAD").strip() == os.fsencode(f"ref: refs/heads/{branch}")
        is_alike = is_on_branch and registered.split("/")[-3:] == path.split("/")[-3:]
        # If the registered folder still exists, it is a task of the same name in another checkout.
        return (is_alike and not os.path.lexists(registered)) or registered == os.path.realpath(path)

    return list(filter(is_own, _registrations(root)))


def _registrations(root: str) -> list[str]:
    folders = find_git_dirs(root)
    if not folders or not os.path.isdir(f"{folders[1]}/worktrees"):
        return []
    return [entry.path for entry in os.scandir(f"{folders[1]}/worktrees")]


def _registered_path(entry: str) -> str | None:
    pointer = os.fsdecode(read_regular(f"{entry}/gitdir").rstrip(b"\r\n").replace(b"\0", b""))
    return os.path.realpath(os.path.dirname(os.path.join(entry, pointer))) if pointer else None


def is_worktree(path: str) -> bool:
    """Whether `path` and its registration still point at each other."""
    folders = find_git_dirs(path) if is_folder(path) else None
    return folders is not None and _registered_path(folders[0]) == os.path.realpath(path)


def is_linked(path: str) -> bool:
    """Whether git works in `path` as in a worktree, even one that has been renamed."""
    return is_folder(path) and os.path.isfile(f"{path}/.git") and find_git_dirs(path) is not None


def reconnect_worktree(root: str, path: str, branch: str) -> None:
    """Mends the links between a worktree and its repository, which hold absolute paths, after a move or a copy."""
    pointer = os.fsdecode(read_regular(f"{path}/.git", 8192)).strip()
    if not pointer.startswith("gitdir: ") or not is_folder(path) or is_worktree(path):
        return
    entry = f"{common_dir(root)}/worktrees/{os.path.basename(pointer)}"
    if not os.path.isfile(f"{entry}/HEAD") or _is_in_use(entry):
        # `git worktree prune` has dropped it, or another worktree has its name.
        if not (commit := resolve_commit(root, f"refs/heads/{branch}")):
            return
        entry = free_registration(root, path)
        write_file(f"{entry}/commondir", b"../..\n")
        write_file(f"{entry}/HEAD", os.fsencode(f"ref: refs/heads/{branch}\n"))
        git(root, f"--git-dir={entry}", "read-tree", commit)
    link_worktree(path, entry)


def _is_in_use(entry: str) -> bool:
    registered = _registered_path(entry)
    folders = find_git_dirs(registered) if registered else None
    return folders is not None and folders[0] == os.path.realpath(entry)


def free_registration(root: str, path: str) -> str:
    """A name in git's list of worktrees that none has."""
    entry = f"{common_dir(root)}/worktrees/{os.path.basename(path)}"
    os.makedirs(os.path.dirname(entry), exist_ok=True)
    while os.path.lexists(entry):
        entry += "1"
    return entry


def link_worktree(path: str, entry: str) -> None:
    """Points a worktree and its registration at each other."""
    for file, text in ((f"{entry}/gitdir", f"{os.path.realpath(path)}/.git"), (f"{path}/.git", f"gitdir: {entry}")):
        with replacing(file) as descriptor:
            write_all(descriptor, os.fsencode(f"{text}\n"))


def uncommitted_paths(tree: str) -> list[str]:
    """The staged, unstaged and untracked paths."""
    with refusing("git_failed", "list the uncommitted changes", _CHECK_GIT):
        return list_uncommitted(tree)


INCLUDE_FILE = ".worktreeinclude"


def seed(root: str, worktree: str, folder: str, *, include_dirty: bool) -> None:
    dirty = list_uncommitted(root) if include_dirty else []
    # Deletions go first, to make room where a file has become a folder or a folder a file.
    for path in sorted(dirty, key=lambda path: (look_at(root, path) is not None, path)):
        _copy(root, worktree, path)
    for path in _included(root):
        if not look_at(worktree, path):
            _copy(root, worktree, path)
    CopiedChanges(ContentStore(folder), CopiedChangesManifest(base=resolve_commit(worktree, "HEAD"))).save(
        f"{folder}/{SEEDED}"
    )


def _included(root: str) -> list[str]:
    if not os.path.isfile(f"{root}/{INCLUDE_FILE}"):
        return []
    options = ("-z", "--others", "--ignored", f"--exclude-from={INCLUDE_FILE}")
    with mirror(root) as private:
        named = split_paths(private.run("ls-files", *options, "--", f":(exclude){RUNS_FOLDER}"))
        files = [path for path in named if not is_internal(path) and not path.endswith("/")]
        return sorted(private.ignored_among(files))


def _copy(root: str, worktree: str, path: str) -> None:
    """Makes the worktree's file like the main tree's."""
    target = f"{worktree}/{path}"
    if look_at(worktree, path):
        os.unlink(target)
    info = look_at(root, path)
    if info is None or git_mode(info.st_mode) == OTHER:
        return
    for folder in (f"{worktree}/{parent}" for parent in parents(path)):
        if not os.path.lexists(folder):
            os.mkdir(folder)
        elif not is_folder(folder):
            return
    remove_tree(target)
    shutil.copy2(f"{root}/{path}", target, follow_symlinks=False)
