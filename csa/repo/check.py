"""The scope check: which of an attempt's changes it was not allowed to make, and which earlier ones still stand."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence

from csa.model import Mode
from csa.record import Record
from csa.repo.baseline import Baseline, examining
from csa.repo.compare import Change, Changes, Comparison
from csa.repo.controls import CONFIG, EXCLUDE, HEAD, HOOKS, Controls, reread_controls
from csa.repo.image import ABSENT, fingerprint, has_fingerprint
from csa.scope import is_internal, permits, protector

_MAX_NAMED_KEYS = 5


class Violation(Record):
    """`original` and `left` are fingerprints: of what was there before, and of what the worker made of it.

    `in_git` marks HEAD, a hook, `info/exclude` or the config. `ignored` is what the file was when first changed.
    """

    original: str
    left: str
    why: str
    in_git: bool = False
    ignored: bool = False


class Outcome:
    def __init__(self, changes: Changes, ignored_changes: list[str], standing: dict[str, Violation]) -> None:
        self.changes = changes
        self.changed = [change.path for change in changes.files]
        self.ignored_changes = ignored_changes
        self.standing = dict(sorted(standing.items()))
        self.out_of_scope = list(self.standing)


def check_scope(
    baseline: Baseline,
    *,
    scopes: Sequence[str],
    mode: Mode,
    byproducts: Sequence[str],
    standing: Mapping[str, Violation],
) -> Outcome:
    """Compares the tree with its baseline. `standing` holds the violations that earlier attempts left."""
    in_files = {path: violation for path, violation in standing.items() if not violation.in_git}
    in_git = {name: violation for name, violation in standing.items() if violation.in_git}
    with examining("examine the tree"):
        comparison = Comparison(baseline, byproducts, in_files)
        violations = dict(_file_violations(baseline, comparison, scopes if mode is Mode.WRITE else (), in_files))
        violations.update(_git_violations(baseline, mode, in_git))
    return Outcome(comparison.changes, comparison.ignored, violations)


def fingerprints(outcome: Outcome, earlier: Mapping[str, str] | None = None) -> dict[str, str]:
    """Each change as a `Change.step`, so that it can be left out of an `apply`. The result includes `earlier`.

    A step says where a file started as well as where it ended. A file that the worker changed and a formatter then
    rewrote is thus never mistaken for the formatter's alone.
    """
    steps = dict(earlier or {})
    for change in outcome.changes.files:
        first, _, last = steps.get(change.path, "").partition(">")
        continues = last == fingerprint(change.before)
        steps[change.path] = f"{first}>{fingerprint(change.after)}" if continues else change.step
    return steps


def _file_violations(
    baseline: Baseline, comparison: Comparison, scopes: Sequence[str], standing: Mapping[str, Violation]
) -> Iterator[tuple[str, Violation]]:
    untouched = dict(standing)
    for change in comparison.changes.files:
        if violation := _judge_file(change, untouched.pop(change.path, None), scopes):
            yield change.path, violation
    for path, earlier in untouched.items():
        if not permits(scopes, path, ignored=earlier.ignored) and _is_as_left(baseline, comparison, path, earlier):
            yield path, earlier


def _judge_file(change: Change, earlier: Violation | None, scopes: Sequence[str]) -> Violation | None:
    ignored = change.ignored or (earlier is not None and earlier.ignored)
    if permits(scopes, change.path, ignored=ignored):
        return None
    original, left = fingerprint(change.before), fingerprint(change.after)
    # A file that has become ignored was not read at the start. It is taken to have been as the worker left it.
    if earlier and (original == earlier.left or (change.before and not change.before.is_exact)):
        original = earlier.original
    return (
        Violation(original, left, _why_file(change.path, ignored, scopes), ignored=ignored)
        if original != left
        else None
    )


def _why_file(path: str, ignored: bool, scopes: Sequence[str]) -> str:
    if is_internal(path):
        return "belongs to git or csa"
    if protector(path, ignored=ignored):
        return "protected file"
    return "outside the scopes" if scopes else "changed in review mode"


def _is_as_left(baseline: Baseline, comparison: Comparison, path: str, earlier: Violation) -> bool:
    return has_fingerprint(baseline.tree, path, earlier.left) if comparison.exists(path) else earlier.left == ABSENT


def _git_violations(
    baseline: Baseline, mode: Mode, standing: Mapping[str, Violation]
) -> Iterator[tuple[str, Violation]]:
    # A repository that has become ignored since is no longer watched, but what was done to it still stands.
    blamed = {label.partition("/.git/")[0] + "/" for label in standing if "/.git/" in label}
    for prefix in {*baseline.checkouts, *blamed}:
        if prefix and not os.path.lexists(f"{baseline.tree}/{prefix}.git"):
            continue  # Its removal is judged as the change to a file.
        before = baseline.checkouts[prefix].controls if prefix in baseline.checkouts else None
        after = reread_controls(f"{baseline.tree}/{prefix}", before or Controls(), nested=bool(prefix))
        if violation := _judge_config(before or after, after, standing.get(prefix + CONFIG)):
            yield prefix + CONFIG, violation
        yield from _judge_controls(prefix, before or after, after, mode, standing)


def _judge_controls(
    prefix: str, before: Controls, after: Controls, mode: Mode, standing: Mapping[str, Violation]
) -> Iterator[tuple[str, Violation]]:
    earlier_hooks = (label.removeprefix(prefix) for label in standing if label.startswith(prefix + HOOKS))
    for name in {HEAD, EXCLUDE, *before.files, *after.files, *earlier_hooks}:
        start, now = before.files.get(name, ABSENT), after.files.get(name, ABSENT)
        if name == HEAD and mode is not Mode.WRITE:
            start = now  # A review does not keep its caller from committing.
        earlier = standing.get(_label(prefix, name))
        original = earlier.original if earlier and earlier.left == start else start
        if original != now:
            yield _label(prefix, name), Violation(original, now, _why_git(name), in_git=True)


def _label(prefix: str, name: str) -> str:
    return f"{prefix}.git/HEAD" if prefix and name == HEAD else prefix + name


def _why_git(name: str) -> str:
    return {HEAD: "the checked-out commit or branch", EXCLUDE: "git's own ignore rules"}.get(name, "git hook")


def _judge_config(before: Controls, after: Controls, earlier: Violation | None) -> Violation | None:
    """Each key stands or falls alone, so that putting one right does not waive the others."""
    originals: dict[str, str | None] = dict(before.config)
    if earlier:
        left = json.loads(earlier.left)
        held = {
            key: value for key, value in json.loads(earlier.original).items() if before.config.get(key) == left[key]
        }
        originals.update(held)
    keys = sorted(key for key in {*originals, *after.config} if originals.get(key) != after.config.get(key))
    if not keys:
        return None
    original, now = (json.dumps({key: values.get(key) for key in keys}) for values in (originals, after.config))
    return Violation(original, now, "git config key " + ", ".join(keys[:_MAX_NAMED_KEYS]), in_git=True)
