"""A commit of tasks' work and nothing else, made as the user.

The work is merged into a scratch checkout of the user's HEAD, just as `apply` merges it into their tree. Nothing refers
to the commit until the caller moves a ref to it, so a refusal or a crash before that has changed nothing.
"""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress

from csa.changes.file_state import state_of
from csa.changes.snapshot import Snapshot
from csa.changes.uncommitted import list_uncommitted
from csa.errors import Refusal
from csa.git.queries import ask, current_branch, resolve_commit
from csa.git.run import GitError, clean_environment, git, git_dirs, join_paths, split_paths
from csa.scope import contains
from csa.system.temporary import temporary_folder
from csa.system.text import some
from csa.types.notes import Note, note
from csa.worktrees.applied import applied_paths
from csa.worktrees.apply import Merging
from csa.worktrees.hooks import Hooks
from csa.worktrees.merge import Version, merge, read_version, snapshot_of
from csa.worktrees.ref_move import RefMove, staged_entries
from csa.worktrees.transaction import Transaction
from csa.worktrees.work import Work

_MAX_NAMED = 20
_WHOLE_INDEX = ("-c", "core.sparseCheckout=false", "-c", "index.sparse=false", "-c", "core.splitIndex=false")


class _Checkout:
    """A scratch folder with an index of its own. Git converts its files by the user's settings and filters."""

    def __init__(self, source: str, folder: str, commit: str) -> None:
        self.tree = f"{folder}/tree/{os.path.basename(source)}"
        self.staging = f"{folder}/staging"
        os.makedirs(self.tree)
        places = {"GIT_DIR": git_dirs(source)[0], "GIT_WORK_TREE": self.tree, "GIT_INDEX_FILE": f"{folder}/index"}
        self._env = {**clean_environment(os.environ), **places}
        self._git("read-tree", commit)

    def check_out(self, paths: Collection[str] | None) -> None:
        """Those of the paths that the commit has, or with None all its files."""
        files = split_paths(self._git("ls-files", "-z"))
        if paths is not None:
            files = sorted(set(paths).intersection(files))
        self._git("checkout-index", "-z", "--stdin", stdin=join_paths(files))

    def write_tree(self, changes: Snapshot) -> str:
        """Stages these files as they are in the folder, and returns the id of the whole."""
        deleted = [change.path for change in changes.files if change.after is None]
        self._git("update-index", "--force-remove", "-z", "--stdin", stdin=join_paths(deleted))
        self._git("update-index", "--add", "-z", "--stdin", stdin=join_paths(changes.without(deleted).paths))
        return self._git("write-tree").decode().strip()

    def _git(self, *args: str, stdin: bytes = b"") -> bytes:
        return git(self.tree, *_WHOLE_INDEX, *args, env=self._env, stdin=stdin)


@contextmanager
def _checkout(source: str, commit: str) -> Iterator[_Checkout]:
    with temporary_folder() as folder:
        yield _Checkout(source, folder, commit)


class Commit:
    """A commit on top of the HEAD of `source`, for its present branch or for a new one."""

    def __init__(self, source: str, branch: str | None) -> None:
        self._source = source
        self._hooks = Hooks(source)
        parent = resolve_commit(source, "HEAD")
        if parent is None:
            raise Refusal("no_commits", "Your branch has no commit yet.", "Make a first commit, or apply without one.")
        self._parent = parent
        self._ref = current_branch(source) or "HEAD"
        if branch is not None:
            self._ref = _free_branch(source, branch)
        _check_identity(source)
        # None until it is made, and if HEAD has all the work already.
        self.id: str | None = None
        # What the user's hooks made of the work, as a formatter does.
        self.rewrites = Snapshot()
        self.warnings: list[Note] = []

    def make(self, works: Mapping[str, Work], message: str) -> None:
        """`works` is by the folder of each task."""
        with _checkout(self._source, self._parent) as checkout:
            changes = self._merge(checkout, works)
            tree_id = checkout.write_tree(changes)
            if tree_id == ask(self._source, "rev-parse", f"{self._parent}^{{tree}}"):
                return
            text = git(self._source, "stripspace", stdin=os.fsencode(message))
            if self._hooks.check_commits:
                text = self._hooks.check(checkout.tree, self._ref, self._parent, tree_id, text)
                self._take_rewrites(checkout, tree_id, changes)
                tree_id = checkout.write_tree(self.rewrites)
        options = ["-p", self._parent]
        if ask(self._source, "config", "--type=bool", "commit.gpgSign", ok=(0, 1)) == "true":
            options.append("-S")
        self.id = git(self._source, "commit-tree", *options, tree_id, stdin=text).decode().strip()

    def _merge(self, checkout: _Checkout, works: Mapping[str, Work]) -> Snapshot:
        paths: set[str] = set()
        ignored: set[str] = set()
        for folder, work in works.items():
            paths.update(work.paths, applied_paths(folder))
            ignored.update(change.path for change in work.files if change.ignored)
        checkout.check_out(None if self._hooks.check_commits else paths)
        with Transaction(checkout.tree, checkout.staging, "") as transaction:
            merging = Merging(transaction, three_way=False)
            for folder, work in works.items():
                merging.add(folder, work, only=paths - ignored)
            if merging.conflicts:
                raise self._why_not(merging, works)
            changes = transaction.snapshot()
            with transaction.committing():
                pass
        if ignored:
            template = "The commit leaves out {names}, which git ignores."
            self.warnings.append(note("ignored_not_committed", template, names=some(sorted(ignored))))
        return changes

    def _why_not(self, merging: Merging, works: Mapping[str, Work]) -> Refusal:
        needed = set(merging.conflicts).intersection(list_uncommitted(self._source))
        # A file that was as committed when a task began has given it nothing uncommitted to build on.
        for work in works.values():
            needed.difference_update(work.committed)
        if not needed:
            return merging.refusal()
        message = f"The work builds on your uncommitted changes in {some(sorted(needed), limit=_MAX_NAMED)}."
        return Refusal(
            "needs_uncommitted", message, "Nothing was changed. Commit those first, or apply with no commit."
        )

    def _take_rewrites(self, checkout: _Checkout, tree_id: str, changes: Snapshot) -> None:
        """Keeps what the hooks have staged in the task's own files."""
        listing = ("diff-index", "--cached", "--name-only", "--no-renames", "-z")
        staged = ask(checkout.tree, *listing, tree_id, "--").split("\0")[:-1]
        modified = ask(checkout.tree, *listing, "--diff-filter=M", tree_id, "--").split("\0")[:-1]
        rewritten = changes.only(modified)
        in_place = ("--git-dir=.git", "--work-tree=.")
        git(checkout.tree, *in_place, "checkout-index", "--force", "-z", "--stdin", stdin=join_paths(rewritten.paths))
        after = ((path, Version(None), read_version(checkout.tree, path)) for path in rewritten.paths)
        self.rewrites = snapshot_of(after).since(rewritten)
        if others := sorted(set(staged).difference(rewritten.paths)):
            template = "Your hooks also changed {names}. That is not the task's work, so the commit leaves it out."
            self.warnings.append(note("hook_changes_left_out", template, names=some(others)))

    def over_tree(self) -> Snapshot:
        """What turns the user's tree, with all its uncommitted changes, into this commit."""
        paths = {*list_uncommitted(self._source), *self._entries()}
        with _checkout(self._source, self.id or self._parent) as checkout:
            checkout.check_out(paths)
            return snapshot_of(
                (path, read_version(self._source, path), read_version(checkout.tree, path)) for path in paths
            )

    def is_on_head(self) -> bool:
        """Whether the user is still on the branch and the commit that this one follows."""
        ref = current_branch(self._source) or "HEAD"
        return (ref, resolve_commit(self._source, "HEAD")) == (self._ref, self._parent)

    def make_branch(self) -> None:
        git(self._source, "update-ref", "-m", "branch: Created by csa apply", self._ref, self.id or self._parent, "")

    def move_of_head(self) -> RefMove | None:
        """The step that commits it on the present branch, and keeps whatever else the user has staged."""
        if self.id is None:
            return None
        entries = self._entries()
        before = staged_entries(self._source, entries)
        after = {path: self._restaged(path, old, before[path], new) for path, (old, new) in entries.items()}
        subject = ask(self._source, "log", "-1", "--no-show-signature", "--format=%s", self.id, "--")
        return RefMove(self._ref, self._parent, self.id, subject, before, after)

    def finish(self) -> None:
        """Does what git does after a commit on the present branch."""
        with suppress(GitError, OSError):
            git(self._source, "update-index", "-q", "--refresh", ok=(0, 1))
        with suppress(OSError):
            if complaint := self._hooks.run("post-commit", self._source, {}):
                self.warnings.append(note("hook_failed", "Your post-commit hook failed. {said}", said=complaint))

    def _entries(self) -> dict[str, tuple[str, str]]:
        """Each changed file as an entry of an index, in the parent and in the commit."""
        options = ("-r", "-z", "--raw", "--no-abbrev", "--no-renames")
        fields = split_paths(git(self._source, "diff-tree", *options, self._parent, self.id or self._parent))
        entries = {}
        for details, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old_blob, new_blob, _ = details.removeprefix(":").split()
            entries[path] = _entry(int(old_mode, 8), old_blob), _entry(int(new_mode, 8), new_blob)
        return entries

    def _restaged(self, path: str, old: str, staged: str, new: str) -> str:
        """The entry that has both the commit's change and what the user has staged in the same file."""
        if staged in (old, new):
            return new
        ours = self._version(staged)
        if not old and ours.content == b"":
            # `git add --intent-to-add` leaves such an entry.
            return new
        merged = merge(self._version(old), ours, self._version(new))
        if merged is None or merged.state is None or (staged and not staged.endswith(" 0")):
            message = f"What you have staged in {path} conflicts with the task's change."
            raise Refusal("apply_conflict", message, "Nothing was changed. Commit or unstage that first.")
        blob = ask(self._source, "hash-object", "-w", "--no-filters", "--stdin", stdin=merged.content or b"")
        return _entry(merged.state.mode, blob)

    def _version(self, entry: str) -> Version:
        if not entry:
            return Version(None)
        mode, blob, _ = entry.split()
        content = git(self._source, "cat-file", "blob", blob)
        return Version(state_of(int(mode, 8), content), content)


def _entry(mode: int, blob: str) -> str:
    if not mode:
        return ""
    return f"{mode:o} {blob} 0"


def _free_branch(source: str, name: str) -> str:
    """The ref of a branch that can be made."""
    ref = f"refs/heads/{name}"
    is_odd = name in ("HEAD", "@") or name.startswith("-") or "\0" in name
    if is_odd or ask(source, "check-ref-format", "--normalize", ref, ok=(0, 1)) != ref:
        raise Refusal("bad_branch", f"Git does not allow a branch named {name!r}.", "Choose another name.")
    for other in ask(source, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").split("\n"):
        if other and (contains(other, name) or contains(name, other)):
            raise Refusal("branch_exists", f"The branch {other} already exists.", "Choose another name.")
    if contains("csa", name):
        raise Refusal("bad_branch", "The branches under csa/ are those of tasks.", "Choose another name.")
    return ref


def _check_identity(source: str) -> None:
    for role in ("GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"):
        if not ask(source, "var", role, ok=(0, 128)):
            hint = "Set your identity with `git config user.name NAME` and `git config user.email ADDRESS`."
            raise Refusal("no_identity", "Git does not know whose name to commit under.", hint)
