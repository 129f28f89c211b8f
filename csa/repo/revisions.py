"""Which commits a review compares."""

import shlex

from csa.errors import Refusal
from csa.record import Record
from csa.repo.queries import ask, current_branch, resolve_commit

_FETCH_MORE = "This clone is shallow. Fetch more history: git fetch --unshallow (in CI, check out with fetch-depth: 0)."


class Span(Record):
    """From `base` (None: from nothing) to `head` (None: no commit yet), plus the uncommitted changes if `dirty`."""

    description: str
    base: str | None
    head: str | None
    branch: str
    dirty: bool


def choose_span(root: str, *, base: str | None, commit: str | None, include_dirty: bool) -> Span:
    if commit is not None:
        head = _require_commit(root, commit)
        return Span(f"commit {head[:12]}", _first_parent(root, head), head, "", False)
    if base is None:
        latest = resolve_commit(root, "HEAD")
        return Span("the uncommitted changes", latest, latest, current_branch(root), True)
    head = _require_commit(root, "HEAD")
    description = f"the changes since {base}" + (", uncommitted ones included" if include_dirty else "")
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
    if found := ask(root, "merge-base", _require_commit(root, base), head, ok=(0, 1)):
        return found
    hint = _FETCH_MORE if _is_shallow(root) else "Name a branch that this one was started from."
    raise Refusal("no_merge_base", f"{base} and HEAD have no commit in common here.", hint)


def _first_parent(root: str, commit: str) -> str | None:
    # A shallow clone shows its oldest commit as a root, but the commit's own text still names the parent.
    second_line = ask(root, "cat-file", "commit", commit).split("\n")[1]
    if not second_line.startswith("parent "):
        return None
    if parent := resolve_commit(root, second_line.removeprefix("parent ")):
        return parent
    raise Refusal("no_parent", f"The parent of commit {commit[:12]} is not in this repository.", _FETCH_MORE)
