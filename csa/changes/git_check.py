"""The scope check's part for git itself: HEAD, hooks, `info/exclude` and the config.

All but HEAD are shared by every worktree of a repository, so a difference alone does not say who made it. A launcher
therefore reads them before and after each stretch in which one of the task's programs could be running. What changed
between the stretches is someone else's doing, and only a warning.
"""

import json
import os
from collections.abc import Iterator, Mapping

from csa.changes.baseline import Baseline
from csa.changes.file_state import ABSENT
from csa.changes.git_state import (
    CONFIG,
    EXCLUDE,
    HEAD,
    HOOKS,
    HUSKY_FOLDER,
    HUSKY_HOOK,
    LFS_HOOK,
    GitState,
    config_digest,
    reread_git_state,
)
from csa.system.text import some
from csa.types.options import Mode
from csa.types.record import Record

_MAX_NAMED_KEYS = 5
_HOOKS_PATH = "core.hookspath"


class Violation(Record):
    """A change that the task was not allowed to make."""

    # Fingerprints of what was there before, and of what the worker made of it.
    original: str
    left: str
    why: str
    # Whether it is to HEAD, a hook, `info/exclude` or the config.
    in_git: bool = False
    # Whether the file was ignored when it was first changed.
    ignored: bool = False


class GitCheck:
    """With `watched`, the caller reports each stretch; without it, every difference is the task's."""

    def __init__(self, baseline: Baseline, mode: Mode, *, own_tree: bool = False, watched: bool = False) -> None:
        self._baseline = baseline
        self._mode = mode
        self._own_tree = own_tree
        self._watched = watched
        self._at_stretch_start: GitState | None = None
        self._made: set[str] = set()
        self._by_others: set[str] = set()
        self._husky_installed = False

    def begin_stretch(self) -> None:
        if self._at_stretch_start is None:
            self._at_stretch_start = self._read_shared()

    def end_stretch(self) -> None:
        if self._at_stretch_start is not None:
            self._made |= self._at_stretch_start.differences(self._read_shared())
            self._at_stretch_start = None

    def violations(self, standing: Mapping[str, Violation], *, with_head: bool = True) -> dict[str, Violation]:
        """`standing` holds the violations that earlier attempts left."""
        self.end_stretch()
        earlier = self._earlier_in_git(standing)
        checkouts = self._baseline.checkouts
        # A repository that has become ignored since is no longer watched, but what was done to it still stands.
        blamed = {label.partition("/.git/")[0] + "/" for label in earlier if "/.git/" in label and label[0] != "/"}
        found = {}
        for prefix in {*checkouts, *blamed}:
            if prefix and not os.path.lexists(f"{self._baseline.tree}/{prefix}.git"):
                continue  # Its removal is judged as the change to a file.
            start = checkouts[prefix].controls if prefix in checkouts else None
            after = reread_git_state(f"{self._baseline.tree}/{prefix}", start or GitState(), nested=bool(prefix))
            before = self._excuse(start or after, after, is_top=not prefix)
            if violation := _judge_config(before, after, earlier.get(prefix + CONFIG)):
                found[prefix + CONFIG] = violation
            # A review does not keep its caller from committing.
            found.update(_judge_files(prefix, before, after, earlier, with_head and self._mode is Mode.WRITE))
        return found

    def warnings(self) -> list[str]:
        """Of what `violations` has excused."""
        warnings = []
        if self._by_others:
            names = some(sorted(self._by_others))
            warnings.append(f"Something other than this task changed git's shared files while it ran: {names}.")
        if self._husky_installed:
            warnings.append(f"husky set core.hooksPath to {HUSKY_FOLDER}, which holds for your own tree too.")
        return warnings

    def _read_shared(self) -> GitState:
        return reread_git_state(
            self._baseline.tree, self._baseline.checkouts[""].controls, nested=False, with_head=False
        )

    def _earlier_in_git(self, standing: Mapping[str, Violation]) -> dict[str, Violation]:
        """Format 1 named a hook under core.hooksPath as if it were in `.git/hooks`."""
        start = self._baseline.checkouts[""].controls
        earlier = {}
        for label, violation in standing.items():
            if label.startswith(HOOKS) and label not in start.files:
                ending = "/" + label.removeprefix(HOOKS)
                same = (name for name, now in start.files.items() if name.endswith(ending) and now == violation.left)
                label = next(same, label)
            if violation.in_git:
                earlier[label] = violation
        return earlier

    def _excuse(self, start: GitState, after: GitState, *, is_top: bool) -> GitState:
        """`start`, with each difference that is no violation taken over from `after`."""
        before = start.copy(files=dict(start.files), config=dict(start.config))
        for name in start.differences(after):
            is_key = name in start.config or name in after.config
            if self._is_routine(name, start, after):
                self._husky_installed |= is_key
            elif is_top and not self._could_have_made(name, CONFIG if is_key else name, start, after):
                self._by_others.add(f"{CONFIG} ({name})" if is_key else name)
            else:
                continue
            own, theirs = (before.config, after.config) if is_key else (before.files, after.files)
            own.pop(name, None)
            if name in theirs:
                own[name] = theirs[name]
        return before

    def _could_have_made(self, name: str, file: str, start: GitState, after: GitState) -> bool:
        return not self._watched or name in self._made or file in (*start.editable, *after.editable)

    def _is_routine(self, name: str, start: GitState, after: GitState) -> bool:
        """Whether Git LFS restored a hook of its own, or husky set itself up in the task's own tree."""
        if name == _HOOKS_PATH:
            is_husky = after.config.get(name) == config_digest(name, HUSKY_FOLDER)
            return self._own_tree and is_husky and name not in start.config
        if name in start.files and name not in start.standard:
            return False
        if after.standard.get(name) == HUSKY_HOOK:
            return self._own_tree and name in after.editable and os.path.dirname(name).endswith(HUSKY_FOLDER)
        return after.standard.get(name) == LFS_HOOK


def _judge_files(
    prefix: str, before: GitState, after: GitState, standing: Mapping[str, Violation], with_head: bool
) -> Iterator[tuple[str, Violation]]:
    earlier_names = {label.removeprefix(prefix) for label in standing if label.startswith(prefix)}
    for name in {HEAD, EXCLUDE, *before.files, *after.files, *earlier_names} - {CONFIG}:
        start, now = before.files.get(name, ABSENT), after.files.get(name, ABSENT)
        if name == HEAD and not with_head:
            start = now
        earlier = standing.get(_label(prefix, name))
        original = earlier.original if earlier and earlier.left == start else start
        if original != now:
            yield _label(prefix, name), Violation(original, now, _why(name), in_git=True)


def _label(prefix: str, name: str) -> str:
    if prefix and name == HEAD:
        return f"{prefix}.git/HEAD"
    return os.path.join(prefix, name)


def _why(name: str) -> str:
    return {HEAD: "the checked-out commit or branch", EXCLUDE: "git's own ignore rules"}.get(name, "git hook")


def _judge_config(before: GitState, after: GitState, earlier: Violation | None) -> Violation | None:
    """Each key stands or falls alone, so that putting one right does not waive the others."""
    originals: dict[str, str | None] = dict(before.config)
    if earlier:
        left = json.loads(earlier.left)
        for key, value in json.loads(earlier.original).items():
            if before.config.get(key) == left[key]:
                originals[key] = value
    keys = sorted(key for key in {*originals, *after.config} if originals.get(key) != after.config.get(key))
    if not keys:
        return None
    original = json.dumps({key: originals.get(key) for key in keys})
    now = json.dumps({key: after.config.get(key) for key in keys})
    return Violation(original, now, "git config key " + ", ".join(keys[:_MAX_NAMED_KEYS]), in_git=True)
