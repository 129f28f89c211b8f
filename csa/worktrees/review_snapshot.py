"""What a review looks at: a diff, and a snapshot of the reviewed files that the caller's later edits do not reach."""

import json
import os
import shlex
from collections.abc import Callable, Iterator

from csa.changes.baseline import MAX_SAVED_BYTES
from csa.changes.blobs import object_format_of
from csa.changes.file_state import LINK, MAX_COPY_BYTES, OTHER, git_mode
from csa.changes.index_copy import PrivateGit
from csa.changes.patch import left_out
from csa.changes.snapshot import Snapshot
from csa.changes.uncommitted import private_git_of, read_status
from csa.errors import Refusal
from csa.git.private_dir import RAW_ATTRIBUTES, create_git_dir
from csa.git.queries import ask, current_branch, resolve_commit
from csa.git.run import common_dir, join_paths, quote, refusing, split_paths
from csa.store import layout
from csa.system.files import (
    Replacing,
    is_folder,
    json_bytes,
    names_in,
    read_regular,
    remove_tree,
    write_all,
    write_file,
)
from csa.system.text import some
from csa.types.record import Record
from csa.worktrees.merge import look_at

DIFF_NAME = layout.DIFF
_RECIPE_NAME = "snapshot.json"
_SUMMARY_FILES = 60
_DIFF = ("-c", f"core.bigFileThreshold={MAX_COPY_BYTES}", "diff-tree", "-r")
_FETCH_MORE = "This clone is shallow. Fetch more history: git fetch --unshallow (in CI, check out with fetch-depth: 0)."


class Span(Record):
    """The stretch of history that is reviewed."""

    description: str
    # Its first commit, or None to start from nothing, and its last, or None if there is no commit yet.
    base: str | None
    head: str | None
    branch: str
    # Whether the uncommitted changes are part of it.
    dirty: bool


def choose_span(root: str, *, base: str | None, commit: str | None, include_dirty: bool) -> Span:
    """The span of `--commit`, of `--base`, or with neither of the uncommitted changes."""
    if commit is not None:
        head = _require_commit(root, commit)
        return Span(f"commit {head[:12]}", _first_parent(root, head), head, branch="", dirty=False)
    if base is None:
        latest = resolve_commit(root, "HEAD")
        return Span("the uncommitted changes", latest, latest, current_branch(root), dirty=True)
    head = _require_commit(root, "HEAD")
    description = f"the changes since {base}"
    if include_dirty:
        description += ", uncommitted ones included"
    return Span(description, _merge_base(root, base, head), head, current_branch(root), include_dirty)


def _is_shallow(root: str) -> bool:
    return ask(root, "rev-parse", "--is-shallow-repository") == "true"


def _require_commit(root: str, revision: str) -> str:
    if commit := resolve_commit(root, revision):
        return commit
    if revision == "HEAD":
        raise Refusal("no_commits", "This repository has no commits yet.", "Review without --base or --commit.")
    hint = "Name a branch, tag or commit that `git log` accepts."
    if resolve_commit(root, f"origin/{revision}"):
        hint = f"Did you mean {shlex.quote(f'origin/{revision}')}?"
    elif _is_shallow(root):
        hint = f"{_FETCH_MORE} A branch that was not cloned has to be fetched by name."
    raise Refusal("unknown_revision", f"This repository has no commit named {revision!r}.", hint)


def _merge_base(root: str, base: str, head: str) -> str:
    tips = [_require_commit(root, base)]
    # A branch that was started from the upstream has others' commits that the local base still lacks.
    if upstream := resolve_commit(root, base.removeprefix("refs/heads/") + "@{upstream}"):
        tips.append(upstream)
    if found := ask(root, "merge-base", head, *tips, ok=(0, 1)):
        return found
    hint = "Name a branch that this one was started from."
    if _is_shallow(root):
        hint = _FETCH_MORE
    raise Refusal("no_merge_base", f"{base} and HEAD have no commit in common here.", hint)


def _first_parent(root: str, commit: str) -> str | None:
    # A shallow clone shows its oldest commit as a root, but the commit's own text still names the parent.
    second_line = ask(root, "cat-file", "commit", commit).split("\n")[1]
    if not second_line.startswith("parent "):
        return None
    if parent := resolve_commit(root, second_line.removeprefix("parent ")):
        return parent
    raise Refusal("no_parent", f"The parent of commit {commit[:12]} is not in this repository.", _FETCH_MORE)


class Target(Record):
    """What a review is of."""

    description: str
    # The commit that the diff starts from, if any.
    base: str | None
    files: list[str]
    # The diff's statistics.
    summary: str
    diff_path: str = DIFF_NAME
    # The `files` that are only named.
    not_copied: list[str] = []
    # The changed paths that may not be read. The diff and the snapshot have them as they were at `base`.
    withheld: list[str] = []


class Recipe(Record):
    """All that a snapshot is built from, besides objects."""

    span: Span
    tree: str
    # The texts of git's files `packed-refs` and `shallow`.
    refs: str
    shallow: str


class _Change(Record):
    """One entry of `diff-tree --raw`."""

    old_mode: str
    old_id: str
    new_id: str
    # Its path, or its old and new paths if it was renamed.
    paths: list[str]


def capture_target(
    root: str,
    scratch: str,
    *,
    base: str | None,
    commit: str | None,
    include_dirty: bool,
    is_forbidden: Callable[[str], bool] = lambda path: False,
    work: tuple[str, Snapshot] | None = None,
) -> Target:
    """Fills the empty folder `scratch`, which may be moved afterwards, with the diff and what `make_snapshot` needs.

    With `work`, which is a description and some changes that the tree holds, the diff is of those changes alone.
    """
    hint = "See whether `git diff` shows these changes. In a partial clone, that also fetches the files they need."
    with refusing("review_failed", "collect the changes to review", hint):
        span = choose_span(root, base=base, commit=commit, include_dirty=include_dirty)
        os.makedirs(scratch, 0o700, exist_ok=True)
        with private_git_of(root, scratch) as private:
            if span.dirty:
                tree, not_copied = _store_files(private)
            else:
                tree, not_copied = f"{span.head}^{{tree}}", []
            start = span.base or private.run("hash-object", "-t", "tree", "--stdin").decode().strip()
            if work is not None:
                span.description, changes = work
                start, not_copied = _without(private, tree, changes, not_copied)
            tree, withheld = _withhold(private, start, tree, is_forbidden)
            target = _write_diff(private, span, (start, tree, "--"), not_copied, withheld, scratch)
            remove_tree(f"{private.git_dir}/objects/info")
            os.rename(f"{private.git_dir}/objects", f"{scratch}/objects")
        shallow = read_regular(f"{common_dir(root)}/shallow").decode()
        recipe = Recipe(span, tree, _packed_refs(root), shallow)
        write_file(f"{scratch}/{_RECIPE_NAME}", json_bytes(recipe.to_json()))
    return target


def _packed_refs(root: str) -> str:
    lines = ask(root, "for-each-ref", "--format=%(objectname) %(refname)").split("\n")
    return "".join(f"{line}\n" for line in lines if line and " refs/replace/" not in line)


def _write_tree(private: PrivateGit) -> str:
    return private.run("write-tree", "--missing-ok").decode().strip()


def _store_files(private: PrivateGit) -> tuple[str, list[str]]:
    """Stores the working files as a tree. Returns it, and the changed paths that are too large or cannot be read."""
    removed = []
    added = []
    not_copied = []
    room = MAX_SAVED_BYTES
    # Untracked files get what room is left.
    for state, path in sorted(read_status(private), key=lambda entry: entry[0] == "??"):
        if state[1] == " ":
            continue
        if path.endswith("/"):
            not_copied.append(path.removesuffix("/"))
            continue
        info = look_at(private.folder, path)
        if state[1] == "M" and is_folder(f"{private.folder}/{path}"):
            added.append(path)  # A submodule.
        elif info is None or git_mode(info.st_mode) == OTHER:
            removed.append(path)
        elif info.st_size <= min(MAX_COPY_BYTES, room) and _is_readable(f"{private.folder}/{path}", info):
            added.append(path)
            room -= info.st_size
        else:
            not_copied.append(path)
            # A tree cannot hold an unmerged entry.
            if "U" in state or state == "AA":
                removed.append(path)
    private.run("update-index", "--force-remove", "-z", "--stdin", stdin=join_paths(removed))
    private.run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=join_paths(added))
    return _write_tree(private), sorted(not_copied)


def _without(private: PrivateGit, tree: str, changes: Snapshot, not_copied: list[str]) -> tuple[str, list[str]]:
    """`tree` with these changes undone, and the paths among them whose contents are not at hand."""
    removals = []
    restorations = []
    unknown = set(not_copied).intersection(change.path for change in changes.files)
    for change in changes.files:
        if change.before is None:
            removals.append(f"0 {'0' * len(tree)}\t{change.path}")
        elif (content := changes.content(change.before)) is None:
            unknown.add(change.path)
        else:
            blob = private.run("hash-object", "-w", "--stdin", f"--path={change.path}", stdin=content).decode().strip()
            restorations.append(f"{change.before.mode:o} {blob}\t{change.path}")
    private.run("update-index", "-z", "--index-info", stdin=join_paths(removals + restorations))
    return _write_tree(private), sorted(unknown)


def _is_readable(path: str, info: os.stat_result) -> bool:
    return git_mode(info.st_mode) == LINK or os.access(path, os.R_OK)


def _withhold(private: PrivateGit, start: str, tree: str, is_forbidden: Callable[[str], bool]) -> tuple[str, list[str]]:
    """`tree` with its changes to forbidden files undone, and their paths. A rename is undone under both its names."""
    changed = split_paths(private.run(*_DIFF, "-z", "--name-only", start, tree, "--"))
    if not any(map(is_forbidden, changed)):
        return tree, []
    withheld: list[str] = []
    entries = []
    dropped = set()
    kept = set()
    for change in _changes(private, start, tree):
        if any(map(is_forbidden, change.paths)):
            withheld += change.paths
            dropped.add(change.new_id)
            # The mode 0 removes a path, and is the old mode of a file that was added.
            entries.append(f"0 {change.old_id}\t{change.paths[-1]}")
            entries.append(f"{change.old_mode} {change.old_id}\t{change.paths[0]}")
        else:
            kept.add(change.new_id)
    private.run("read-tree", tree)
    private.run("update-index", "-z", "--index-info", stdin=join_paths(entries))
    # The snapshot's git could print these by their ids.
    for object_id in dropped - kept:
        remove_tree(f"{private.git_dir}/objects/{object_id[:2]}/{object_id[2:]}")
    return _write_tree(private), sorted(withheld)


def _changes(private: PrivateGit, start: str, tree: str) -> Iterator[_Change]:
    fields = iter(split_paths(private.run(*_DIFF, "-z", "--raw", "--no-abbrev", "-M", start, tree, "--")))
    for details in fields:
        old_mode, _, old_id, new_id, status = details.removeprefix(":").split()
        paths = [next(fields)]
        if status.startswith("R"):
            paths.append(next(fields))
        yield _Change(old_mode, old_id, new_id, paths)


def _write_diff(
    private: PrivateGit, span: Span, trees: tuple[str, ...], not_copied: list[str], withheld: list[str], scratch: str
) -> Target:
    """Writes the diff between `trees` into `scratch`. It refuses an empty one."""
    changed = split_paths(private.run(*_DIFF, "-z", "--name-only", *trees))
    files = sorted({*changed, *not_copied})
    if withheld and not files:
        message = f"All that changed in {span.description} is in files that may not be read: {some(withheld)}."
        raise Refusal("empty_diff", message, "Review them yourself, or lift the rule that forbids reading them.")
    if not files:
        hint = "Choose what to review: the uncommitted changes (no flag), a branch (--base REF) or --commit REV."
        raise Refusal("empty_diff", f"There is nothing to review in {span.description}.", hint)
    with Replacing(f"{scratch}/{DIFF_NAME}") as descriptor:
        write_all(descriptor, left_out(not_copied))
        with private.start(*_DIFF, "-p", "-M", *trees, stdout=descriptor) as job:
            statistics = private.run(*_DIFF, "-M", "--stat=120", f"--stat-count={_SUMMARY_FILES}", *trees)
            job.finish()
    summary = left_out(path[-200:] for path in not_copied[:_SUMMARY_FILES]) + statistics
    return Target(span.description, span.base, files, summary.decode(errors="replace"), DIFF_NAME, not_copied, withheld)


def make_snapshot(root: str, review_folder: str, path: str) -> None:
    """Builds the reviewed state at `path`, as a repository of its own in which the uncommitted changes are staged."""
    hint = "Start a new review."
    with refusing("snapshot_failed", "build the review's snapshot", hint, ValueError):
        recipe = Recipe.from_json(json.loads(read_regular(f"{review_folder}/{_RECIPE_NAME}")))
        path = os.path.abspath(path)
        remove_tree(path)
        try:
            _check_out(recipe, common_dir(root), os.path.abspath(review_folder), path)
        except BaseException:
            remove_tree(path)
            raise


def _check_out(recipe: Recipe, common: str, review_folder: str, path: str) -> None:
    span = recipe.span
    git_dir = f"{path}/.git"
    create_git_dir(git_dir, object_format_of(span.head or recipe.tree))
    head = span.head
    if span.branch:
        head = f"ref: {span.branch}"
    files = {
        "HEAD": os.fsencode(f"{head}\n"),
        "packed-refs": os.fsencode(recipe.refs),
        "shallow": recipe.shallow.encode(),
        "info/attributes": RAW_ATTRIBUTES + b"* !diff\n",
        "objects/info/alternates": b"%s\n%s\n" % (quote(f"{common}/objects"), quote(f"{review_folder}/objects")),
    }
    for name, content in files.items():
        if content:
            write_file(f"{git_dir}/{name}", content)
    private = PrivateGit(path, git_dir)
    private.run("read-tree", recipe.tree)
    ok = [0]
    # A sparse, partial clone has never fetched the files that it does not show.
    if any(name.endswith(".promisor") for name in names_in(f"{common}/objects/pack")):
        ok += [1, 128]
    private.run("checkout-index", "--all", "--index", ok=ok)


def remove_snapshot(path: str) -> None:
    with refusing("snapshot_failed", f"remove the review's snapshot {path}", "Delete that folder by hand."):
        remove_tree(path)
