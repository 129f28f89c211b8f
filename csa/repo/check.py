"""The scope check: which of an attempt's changes it was not allowed to make, and which earlier ones still stand."""

import json
from collections.abc import Iterator, Mapping, Sequence

from csa.model import Mode
from csa.record import Record
from csa.repo.baseline import Baseline, examining
from csa.repo.compare import Change, Changes, Comparison
from csa.repo.controls import CONFIG, EXCLUDE, HEAD, Controls, reread_controls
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


def fingerprints(outcome: Outcome) -> dict[str, str]:
    """How each changed file was left."""
    return {change.path: fingerprint(change.after) for change in outcome.changes.files}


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
        Violation(original, left, _why_file(change.path, ignored, scopes), False, ignored) if original != left else None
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
    for prefix, checkout in baseline.checkouts.items():
        before = checkout.controls
        after = reread_controls(f"{baseline.tree}/{prefix}", before, nested=bool(prefix))
        if violation := _judge_config(before, after, standing.get(prefix + CONFIG)):
            yield prefix + CONFIG, violation
        labels = {_label(prefix, name): name for name in (HEAD, *before.files, *after.files)}
        labels.update(
            {label: label[len(prefix) :] for label in standing.keys() - labels if label.startswith(f"{prefix}.git/")}
        )
        labels.pop(prefix + CONFIG, None)
        for label, name in labels.items():
            start, now = before.files.get(name, ABSENT), after.files.get(name, ABSENT)
            earlier = standing.get(label)
            if name == HEAD and mode is not Mode.WRITE:
                start = now  # A review does not keep its caller from committing.
            original = earlier.original if earlier and earlier.left == start else start
            if original != now:
                yield label, Violation(original, now, _why_git(name), True)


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
    return Violation(original, now, "git config key " + ", ".join(keys[:_MAX_NAMED_KEYS]), True)
