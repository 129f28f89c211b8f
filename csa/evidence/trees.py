"""The snapshots on which to run verify again, and which of their results would mislead.

Dependencies stay as the task has them in every one, since the installed ones cannot be put back.
"""

import os
import re

from csa.changes.file_state import FileState
from csa.changes.snapshot import Change, Snapshot
from csa.evidence.manifests import Parted, part
from csa.evidence.roles import Role, Roles
from csa.system.text import some
from csa.types.record import Record

# Where the tests begin in a source file that has its own, by the file's extension.
_INLINE_TESTS = {
    ".rs": r"#\[cfg\(test\)\]\s*(pub )?mod \w+\s*\{|#\[(\w+::)?(rs)?test\b",
    ".zig": r"(?m)^test\b",
    ".d": r"\bunittest\s*\{",
    ".erl": r"-ifdef\(TEST\)",
    **dict.fromkeys((".js", ".ts", ".jsx", ".tsx", ".mjs"), r"import\.meta\.vitest"),
}
_RUST_EXAMPLE = re.compile(r"(?ms)^[ \t]*//[/!] ```.*?^[ \t]*//[/!] ```")
_RUST_TEST_MODULE = re.compile(r"(?m)^[ \t]*#\[cfg\(test\)\]\s*(?:pub )?mod \w+;")
_PYTHON_EXAMPLE = re.compile(r"(?m)^[ \t]*>>> .*\n.*")
# With one of these, a new test file can keep the old ones from running or from failing.
_TAKES_OVER = re.compile(
    r"\.only\b|\bf(it|describe|context)(\(| ['\"])|\b(process|os|sys|pytest|System|Deno)\._?[Ee]xit(\(|Code\b)"
    r"|\bTestMain\(|\bload_tests\b|\bat_exit\b|\bexit!|\bfocus: true|\bpytest_plugins\b"
)


class Question(Record):
    """One fact to find out. With no `snapshot` there is no run that would tell, and `doubt` says why."""

    snapshot: Snapshot | None
    # The result that must not be believed, and why.
    misleading: str | None = None
    doubt: str = ""


class Parts:
    """A task's work, sorted into what checks and what is checked."""

    def __init__(self, work: Snapshot, roles: Roles) -> None:
        self._work = work
        self._roles = roles
        self._paths: dict[Role, list[str]] = {role: [] for role in Role}
        self._manifests: dict[str, Parted] = {}
        for change in work.files:
            self._paths[roles.of(change.path)].append(change.path)
        self._part_manifests()
        self._inline = [change for change in self._changes(Role.SOURCE) if self._changes_inline_tests(change)]
        # The source files that have lost a test, or in which one was edited. No trial can put those back.
        self._weakened = [change.path for change in self._changes(Role.SOURCE) if self._edits_old_tests(change)]

    @property
    def tests_changed(self) -> list[str]:
        inline = [change.path for change in self._inline]
        return sorted({*self._paths[Role.TEST], *self._settings, *inline, *self._weakened})

    @property
    def new_tests(self) -> list[str]:
        return [change.path for change in self._changes(Role.TEST) if change.after is not None]

    @property
    def put_back(self) -> list[str]:
        """The tests and settings that were edited, removed or overridden."""
        paths = self._settings + self._weakened
        for change in self._changes(Role.TEST):
            if change.before is not None or self._takes_over(change):
                paths.append(change.path)
        return sorted(paths)

    def at_start(self) -> Question:
        if declared := self._paths[Role.DEPENDENCIES]:
            return Question(Snapshot(), "failed", f"The task changed {some(declared)}.")
        return Question(Snapshot())

    def without_change(self) -> Question:
        if self._inline:
            paths = some([change.path for change in self._inline])
            return Question(None, doubt=f"The tests in {paths} cannot be parted from the source.")
        kept = self._paths[Role.DEPENDENCIES] + [path for path in self._manifests if self._manifests[path].changes_more]
        if not self._paths[Role.SOURCE]:
            return Question(None, doubt="It changes only tests, check settings or manifests.")
        snapshot = self._work.without(self._paths[Role.SOURCE])
        for path, parted in self._manifests.items():
            snapshot = _with_text(snapshot, path, parted.old_sources)
        if kept:
            return Question(snapshot, "passed", f"The changes to {some(kept)} cannot be taken out.")
        if examples := [change.path for change in self._changes(Role.SOURCE) if self._changes_examples(change)]:
            return Question(snapshot, "passed", f"The examples in {some(examples)} cannot be parted from the source.")
        return Question(snapshot)

    def old_tests(self) -> Question:
        if self._weakened or not self.put_back:
            return Question(None)
        snapshot = self._work.without(self._paths[Role.TEST] + self._paths[Role.SETTINGS])
        for path, parted in self._manifests.items():
            if parted.changes_checks:
                snapshot = _with_text(snapshot, path, parted.old_checks)
        for change in self._changes(Role.TEST) + self._changes(Role.SETTINGS):
            if change.before is None and self._roles.is_named(change.path):
                return Question(snapshot, "failed", f"Verify names {change.path}, which is new.")
        return Question(snapshot)

    @property
    def _settings(self) -> list[str]:
        return self._paths[Role.SETTINGS] + [path for path in self._manifests if self._manifests[path].changes_checks]

    def _changes(self, role: Role) -> list[Change]:
        return list(self._work.only(self._paths[role]).files)

    def _text(self, state: FileState | None) -> str:
        return os.fsdecode(self._work.content(state) or b"")

    def _part_manifests(self) -> None:
        sources = [change.path for change in self._changes(Role.SOURCE) if None in (change.before, change.after)]
        for change in self._changes(Role.MANIFEST):
            path, parted = change.path, None
            if change.after is not None and change.is_copied:
                before, after = self._text(change.before), self._text(change.after)
                parted = part(path, before, after, sources, is_runner_file=self._roles.is_runner_file(path))
            if parted is not None:
                self._manifests[path] = parted
            elif change.before is None:
                self._paths[Role.SOURCE].append(path)
            else:
                self._paths[Role.SETTINGS].append(path)

    def _takes_over(self, new: Change) -> bool:
        text = self._text(new.after)
        is_loaded_first = "__mocks__/" in new.path or (new.path.endswith("/__init__.py") and bool(text.strip()))
        return not self._roles.is_named(new.path) and (is_loaded_first or bool(_TAKES_OVER.search(text)))

    def _inline_tests(self, path: str, state: FileState | None) -> str:
        start = _INLINE_TESTS.get(os.path.splitext(path)[1])
        found = re.search(start, self._text(state)) if start else None
        return found.string[found.start() :] if found else ""

    def _changes_inline_tests(self, change: Change) -> bool:
        return self._inline_tests(change.path, change.before) != self._inline_tests(change.path, change.after)

    def _edits_old_tests(self, change: Change) -> bool:
        if change in self._inline and self._inline_tests(change.path, change.before):
            return True
        patterns = [self._example_in(change.path)]
        if change.path.endswith(".rs"):
            patterns.append(_RUST_TEST_MODULE)
        for pattern in filter(None, patterns):
            if set(pattern.findall(self._text(change.before))).difference(pattern.findall(self._text(change.after))):
                return True
        return False

    def _changes_examples(self, change: Change) -> bool:
        example = self._example_in(change.path)
        if example is None:
            return False
        return example.findall(self._text(change.before)) != example.findall(self._text(change.after))

    def _example_in(self, path: str) -> re.Pattern[str] | None:
        """What finds the examples in the file's documentation, if they are run as tests."""
        if path.endswith(".rs"):
            return _RUST_EXAMPLE
        return _PYTHON_EXAMPLE if self._roles.runs_doctests else None


def _with_text(snapshot: Snapshot, path: str, text: str) -> Snapshot:
    """A new manifest of which nothing is left is taken out."""
    if not text:
        return snapshot.without([path])
    return snapshot.with_content(path, os.fsencode(text))
