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
from csa.types.notes import Note, note
from csa.types.options import Mode
from csa.types.record import Record

_MAX_NAMED_KEYS = 5
_HOOKS_PATH = "core.hookspath"
_WHY = {HEAD: "the checked-out commit or branch", EXCLUDE: "git's own ignore rules"}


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
    """Finds the changes to git's own state that an attempt is to blame for.

    With `watched`, the caller reports each stretch; without it, every difference is the task's.
    """

    def __init__(self, baseline: Baseline, mode: Mode, *, own_tree: bool = False, watched: bool = False) -> None:
        self._baseline = baseline
        self._mode = mode
        self._own_tree = own_tree
        self._watched = watched
        self._at_stretch_start: GitState | None = None
        # The files and config keys that changed during a stretch.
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
        """The violations that stand now, by name. `standing` holds those that earlier attempts left."""
        self.end_stretch()
        earlier = self._earlier_in_git(standing)
        # A review does not keep its caller from committing.
        with_head = with_head and self._mode is Mode.WRITE
        found = {}
        for prefix in self._prefixes(earlier):
            folder = f"{self._baseline.tree}/{prefix}"
            if prefix and not os.path.lexists(f"{folder}.git"):
                continue  # Its removal is judged as the change to a file.
            if prefix in self._baseline.indexes:
                start = self._baseline.indexes[prefix].git_state
                after = reread_git_state(folder, start, nested=bool(prefix), with_head=with_head or bool(earlier))
            else:
                start = after = reread_git_state(folder, GitState(), nested=True)
            before = self._excuse(start, after, is_top=not prefix)
            if violation := _judge_config(before, after, earlier.get(prefix + CONFIG)):
                found[prefix + CONFIG] = violation
            found.update(_judge_files(prefix, before, after, earlier, with_head))
        return found

    def _prefixes(self, earlier: Mapping[str, Violation]) -> set[str]:
        """The repositories to look at."""
        prefixes = set(self._baseline.indexes)
        # A repository that has become ignored since is not in the baseline, but what was done to it still stands.
        for label in earlier:
            folder, is_nested, _ = label.partition("/.git/")
            if is_nested and not label.startswith("/"):
                prefixes.add(f"{folder}/")
        return prefixes

    def notes(self) -> list[Note]:
        """A warning for each kind of change that `violations` has excused."""
        warnings = []
        if self._by_others:
            template = "Something other than this task changed git's shared files while it ran: {names}."
            warnings.append(note("git_changed_by_others", template, names=some(sorted(self._by_others))))
        if self._husky_installed:
            template = "husky set core.hooksPath to {folder}, which holds for your own tree too."
            warnings.append(note("husky_installed", template, folder=HUSKY_FOLDER))
        return warnings

    def _read_shared(self) -> GitState:
        start = self._baseline.indexes[""].git_state
        return reread_git_state(self._baseline.tree, start, nested=False, with_head=False)

    def _earlier_in_git(self, standing: Mapping[str, Violation]) -> dict[str, Violation]:
        earlier = {}
        for label, violation in standing.items():
            if violation.in_git:
                earlier[self._present_label(label, violation)] = violation
        return earlier

    def _present_label(self, label: str, violation: Violation) -> str:
        """The name that a stored violation has today. Format 1 put a hook under core.hooksPath in `.git/hooks`."""
        files = self._baseline.indexes[""].git_state.files
        if label.startswith(HOOKS) and label not in files:
            ending = "/" + label.removeprefix(HOOKS)
            for name, now in files.items():
                if name.endswith(ending) and now == violation.left:
                    return name
        return label

    def _excuse(self, start: GitState, after: GitState, *, is_top: bool) -> GitState:
        """`start`, with each difference that is no violation taken over from `after`."""
        before = start.copy(files=dict(start.files), config=dict(start.config))
        for name in start.differences(after):
            if name in start.config or name in after.config:
                file, label = CONFIG, f"{CONFIG} ({name})"
                old, new = before.config, after.config
            else:
                file, label = name, name
                old, new = before.files, after.files
            if self._is_routine(name, start, after):
                if file == CONFIG:
                    self._husky_installed = True
            elif is_top and not self._could_have_made(name, file, start, after):
                self._by_others.add(label)
            else:
                continue
            old.pop(name, None)
            if name in new:
                old[name] = new[name]
        return before

    def _could_have_made(self, name: str, file: str, start: GitState, after: GitState) -> bool:
        """Whether the task could have changed `name`, which is `file` or a key in it."""
        if not self._watched or name in self._made:
            return True
        return file in start.editable or file in after.editable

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
    """The violations among one repository's HEAD, hooks and `info/exclude`."""
    names = {HEAD, EXCLUDE, *before.files, *after.files}
    for label in standing:
        if label.startswith(prefix):
            names.add(label.removeprefix(prefix))
    for name in names - {CONFIG}:
        original = before.files.get(name, ABSENT)
        now = after.files.get(name, ABSENT)
        if name == HEAD and not with_head:
            original = now
        label = _label(prefix, name)
        earlier = standing.get(label)
        if earlier and earlier.left == original:
            original = earlier.original
        if original != now:
            yield label, Violation(original, now, _WHY.get(name, "git hook"), in_git=True)


def _label(prefix: str, name: str) -> str:
    if prefix and name == HEAD:
        return f"{prefix}.git/HEAD"
    return os.path.join(prefix, name)


def _judge_config(before: GitState, after: GitState, earlier: Violation | None) -> Violation | None:
    """One violation for all changed keys. Each stands or falls alone, so putting one right waives no other."""
    originals: dict[str, str | None] = dict(before.config)
    if earlier:
        left = json.loads(earlier.left)
        for key, value in json.loads(earlier.original).items():
            if before.config.get(key) == left[key]:
                originals[key] = value
    keys = []
    for key in sorted({*originals, *after.config}):
        if originals.get(key) != after.config.get(key):
            keys.append(key)
    if not keys:
        return None
    original = json.dumps({key: originals.get(key) for key in keys})
    now = json.dumps({key: after.config.get(key) for key in keys})
    return Violation(original, now, "git config key " + ", ".join(keys[:_MAX_NAMED_KEYS]), in_git=True)
