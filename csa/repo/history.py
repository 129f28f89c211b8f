"""What the user's own refs hold, leaving csa's branches aside."""

from collections.abc import Collection, Iterator

from csa.repo.blobs import read_blobs
from csa.repo.merge import Version
from csa.repo.queries import ask, current_branch, resolve_commit
from csa.repo.uncommitted import mirror

_TASK_BRANCHES = "refs/heads/csa/"
_MAX_PATHSPECS = 200


def _users_refs(root: str) -> list[str]:
    """Arguments for `rev-list`. `--all` would include the HEAD of every task's worktree."""
    detached = [] if current_branch(root) else ["HEAD"]
    return [f"--exclude={_TASK_BRANCHES}*", "--glob=refs/*", *detached]


def count_stranded(root: str, commits: Collection[str], base: str | None) -> int:
    """How many commits, from these back to `base`, none of the user's refs reaches."""
    # The base was the user's own commit. If no ref reaches it now, they have amended or rebased it away.
    held = [*_users_refs(root), *([base] if base else [])]
    return int(ask(root, "rev-list", "--count", *commits, "--not", *held, "--")) if commits else 0


def committed_versions(root: str, paths: Collection[str], since: str | None) -> Iterator[tuple[str, Version]]:
    """Every form that the user's commits after `since` have given to these paths."""
    limit = [f"^{since}"] if since and resolve_commit(root, since) else []
    commits = ask(root, "rev-list", *_users_refs(root), *limit, "--")
    pathspecs = [f":(literal){path}" for path in paths] if len(paths) <= _MAX_PATHSPECS else []
    options = ("--stdin", "-r", "-m", "-z", "--root", "--raw", "--no-abbrev", "--no-commit-id", "--no-renames")
    fields = ask(root, "diff-tree", *options, "--", *pathspecs, stdin=f"{commits}\n".encode()).split("\0")[:-1]
    entries = zip(map(str.split, fields[::2]), fields[1::2], strict=True)
    found = {(path, int(entry[1], 8), entry[3]) for entry, path in entries if path in paths}
    yield from ((path, Version(None)) for path, mode, _ in found if not mode)
    files = [entry for entry in found if entry[1]]
    with mirror(root) as private:
        for (path, _, _), blob in zip(files, read_blobs(private, [entry[1:] for entry in files]), strict=True):
            yield path, Version(*blob)
