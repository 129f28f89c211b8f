"""The scope check: which of an attempt's changes it was not allowed to make, and which earlier ones still stand."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from csa.changes.baseline import Baseline, examining
from csa.changes.compare import Comparison
from csa.changes.file_state import ABSENT, fingerprint, has_fingerprint
from csa.changes.git_check import GitCheck, Violation
from csa.changes.harmless import harmless_among
from csa.changes.snapshot import Change
from csa.scope import ANY_NAME, covers, is_internal, permits, protector
from csa.types.notes import Note
from csa.types.options import Mode, Options


class CheckResult:
    """What a scope check found."""

    def __init__(self, comparison: Comparison, standing: dict[str, Violation], notes: list[Note]) -> None:
        self.notes = notes
        self.comparison = comparison
        self.changes = comparison.changes
        self.changed = self.changes.paths
        # The ignored files and by-products that were written or removed.
        self.ignored_changes = comparison.ignored
        # Every violation that stands now, this attempt's or an earlier one's.
        self.standing = dict(sorted(standing.items()))
        self.out_of_scope = list(self.standing)


def check_scope(
    baseline: Baseline,
    *,
    scopes: Sequence[str],
    mode: Mode,
    byproducts: Sequence[str],
    standing: Mapping[str, Violation],
    borrow: Sequence[str] = (),
    git_check: GitCheck | None = None,
    leftovers: Mapping[str, str] | None = None,
    written: Collection[str] = (),
    protect: Sequence[str] = (),
) -> CheckResult:
    """Compares the tree with its baseline. `standing` holds the violations that earlier attempts left.

    `leftovers` has the step of each file that `--verify` changed in an earlier round, which is not the worker's doing.
    """
    if git_check is None:
        git_check = GitCheck(baseline, mode)
    if mode is not Mode.WRITE:
        scopes = ()
    in_files = {path: violation for path, violation in standing.items() if not violation.in_git}
    with examining("examine the tree"):
        comparison = Comparison(baseline, byproducts, in_files, borrow, written)
        if held := _held_among(baseline, comparison.ignored, protect, byproducts):
            comparison = Comparison(baseline, byproducts, {*in_files, *held}, borrow, written)
        if leftovers:
            comparison.changes = comparison.changes.without(
                dict(comparison.changes.identities.items() & leftovers.items())
            )
        violations = dict(_file_violations(baseline, comparison, scopes, protect, in_files))
        violations.update(git_check.violations(standing))
    return CheckResult(comparison, violations, git_check.notes())


def free_among(baseline: Baseline, paths: Collection[str], options: Options) -> set[str]:
    """The paths that may change whatever the scopes, since the check takes them for neither work nor a violation."""
    outer = {path for path in paths if not is_internal(path)}
    harmless = harmless_among(baseline, outer, baseline.ignored_among(outer), options.byproducts, options.borrow)
    return harmless - _held_among(baseline, harmless, options.protect, options.byproducts)


def _held_among(
    baseline: Baseline, harmless: Collection[str], protect: Sequence[str], byproducts: Sequence[str]
) -> set[str]:
    """Those that `protect` holds though they are harmless: `--protect data` does if git ignores that very folder.

    `--protect tests` leaves `tests/__pycache__` alone.
    """
    inside = [path for path in harmless if covers(protect, path)]
    if not inside:
        return set()
    probes = {probe: path for path in protect for probe in (path, f"{path}/{ANY_NAME}")}
    found = harmless_among(baseline, probes, baseline.ignored_among(probes), byproducts, ())
    named = [probes[probe] for probe in found]
    return {path for path in inside if covers(named, path)}


def _file_violations(
    baseline: Baseline,
    comparison: Comparison,
    scopes: Sequence[str],
    protect: Sequence[str],
    standing: Mapping[str, Violation],
) -> Iterator[tuple[str, Violation]]:
    untouched = dict(standing)
    for change in comparison.changes.files:
        if violation := _judge_file(change, untouched.pop(change.path, None), scopes, protect):
            yield change.path, violation
    for path, earlier in untouched.items():
        is_permitted = permits(scopes, path, ignored=earlier.ignored, protect=protect)
        if not is_permitted and _is_as_left(baseline, comparison, path, earlier):
            yield path, earlier


def _judge_file(
    change: Change, earlier: Violation | None, scopes: Sequence[str], protect: Sequence[str]
) -> Violation | None:
    ignored = change.ignored or (earlier is not None and earlier.ignored)
    if permits(scopes, change.path, ignored=ignored, protect=protect):
        return None
    original = fingerprint(change.before)
    left = fingerprint(change.after)
    # A file that has become ignored was not read at the start. It is taken to have been as the worker left it.
    was_unread = change.before is not None and not change.before.is_exact
    if earlier and (original == earlier.left or was_unread):
        original = earlier.original
    if original == left:
        return None
    return Violation(original, left, _why_file(change.path, ignored, scopes, protect), ignored=ignored)


def _why_file(path: str, ignored: bool, scopes: Sequence[str], protect: Sequence[str]) -> str:
    if is_internal(path):
        return "belongs to git or csa"
    if covers(protect, path):
        return "under --protect"
    if protector(path, ignored=ignored):
        return "protected file"
    if scopes:
        return "outside the scopes"
    return "changed in review mode"


def _is_as_left(baseline: Baseline, comparison: Comparison, path: str, earlier: Violation) -> bool:
    """Whether the file is still as an earlier attempt's worker left it."""
    if not comparison.exists(path):
        return earlier.left == ABSENT
    return has_fingerprint(baseline.tree, path, earlier.left)
