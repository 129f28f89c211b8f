"""The project's instructions that Claude drops together with the project's settings.

Claude still loads CLAUDE.md, and the rules without `paths`, of each folder down to the working directory.
csa supplies the rest when plain Claude would: some at the start, and the others once a file that they cover is touched.
"""

import os
import re
from collections.abc import Iterator

from csa.permissions.pathglob import PathGlob
from csa.providers.base import Brief
from csa.providers.claude import config_folder, settings_files
from csa.providers.claude.settings_files import read_rules
from csa.providers.project import ancestry, folders_down_to_workdir, forbidden_globs, is_own_note, note_globs, read_note
from csa.scope import contains, rebase

LOCAL = "CLAUDE.local.md"
CLAUDE_FILES = ("CLAUDE.md", ".claude/CLAUDE.md", LOCAL)
# Read only where there is none of the above.
AGENTS_FILES = ("AGENTS.md", ".claude/AGENTS.md")
MAX_IMPORT_DEPTH = 4
_FRONT_MATTER = re.compile(r"\A---[ \t]*\n(.*?\n)---[ \t]*(?:\n|\Z)", re.DOTALL)
_PATHS = re.compile(r"^paths:(.*(?:\n[ \t-].*)*)", re.MULTILINE)
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)


class Notes:
    """The instructions that are still to be passed on. Each file is given once."""

    def __init__(self, brief: Brief) -> None:
        self._as_shown = brief.as_shown
        brief = self._brief = brief.at_own_path()
        self._given: set[str] = set()
        self._withheld = _withheld(brief)
        self._inside = folders_down_to_workdir(brief)
        self._above = [folder for folder in ancestry(brief.source)[:-1] if _is_trusted(folder)]
        self._reads_agents = not any(self._claude_files(folder) for folder in (*self._above, *self._inside))

    def at_start(self) -> list[str]:
        notes: list[str] = []
        for folder in self._above:
            for path in self._files(folder):
                notes += self._load(path)
        for folder in self._inside:
            for path in self._files(folder):
                if not path.endswith("/CLAUDE.md"):
                    notes += self._load(path)
        return notes

    def for_file(self, touched: str) -> list[str]:
        brief = self._brief
        touched = os.path.normpath(os.path.join(brief.workdir, touched))
        if brief.alias and not contains(brief.tree, touched):
            touched = rebase(touched, brief.alias, brief.tree)
        notes: list[str] = []
        for folder in ancestry(touched)[:-1]:
            is_nested = folder not in self._inside
            if is_nested and not contains(self._brief.workdir, folder):
                continue
            if is_nested:
                for path in self._files(folder):
                    notes += self._load(path)
            for path in self._rules(folder):
                globs = self._covered_by(path, folder)
                if any(match.matches(touched) for match in globs) or (is_nested and not globs):
                    notes += self._load(path)
        return notes

    def _claude_files(self, folder: str) -> list[str]:
        paths = [f"{folder}/{name}" for name in CLAUDE_FILES]
        if contains(self._brief.tree, folder) and not os.path.exists(paths[-1]):
            # It is untracked, so a worktree lacks it.
            paths[-1] = f"{self._brief.source}{folder[len(self._brief.tree) :]}/{LOCAL}"
        users_own = os.path.abspath(f"{config_folder()}/CLAUDE.md")
        return [path for path in paths if os.path.isfile(path) and path != users_own]

    def _files(self, folder: str) -> list[str]:
        own = self._claude_files(folder)
        if own or not self._reads_agents:
            return own
        return [f"{folder}/{name}" for name in AGENTS_FILES]

    def _rules(self, folder: str) -> list[str]:
        top = f"{folder}/.claude/rules"
        # A link could make the walk cover the whole disk.
        if not contains(os.path.realpath(self._brief.tree), os.path.realpath(top)):
            return []
        return sorted(f"{parent}/{name}" for parent, _, names in os.walk(top) for name in names if name.endswith(".md"))

    def _may_read(self, path: str) -> bool:
        real = os.path.realpath(path)
        if not os.path.isfile(real) or any(match.matches(name) for match in self._withheld for name in (path, real)):
            return False
        brief = self._brief
        if contains(brief.tree, path):
            return is_own_note(path, brief)
        if contains(brief.source, path):
            return is_own_note(path, brief.copy(tree=brief.source))
        return real.endswith(".md")

    def _covered_by(self, rule: str, folder: str) -> list[PathGlob]:
        """The globs in a rule's `paths`, which may be one text, a list on one line, or a list below."""
        if not self._may_read(rule):
            return []
        front = _FRONT_MATTER.match(read_note(rule))
        if front is None:
            return []
        listed = _PATHS.search(front[1])
        if listed is None:
            return []
        globs = []
        for line in listed[1].splitlines():
            line = re.sub(r"\s#.*", "", line).strip().removeprefix("- ")
            if line.startswith("["):
                line = line[1:].removesuffix("]")
            for item in re.findall(r"(?:\{[^{}]*\}|[^,])+", line):
                pattern = item.strip(" \"'")
                # As in .gitignore, a bare name matches at any depth.
                if pattern and "/" not in pattern.rstrip("/"):
                    pattern = f"**/{pattern}"
                if pattern:
                    globs += note_globs(folder, pattern)
        return globs

    def _load(self, path: str, depth: int = 0) -> Iterator[str]:
        """The file, then what it imports with `@path` from the same tree."""
        if os.path.realpath(path) in self._given or not self._may_read(path):
            return
        self._given.add(os.path.realpath(path))
        text = _FRONT_MATTER.sub("", read_note(path))
        yield f"From {self._as_shown(path)}:\n{text}"
        if depth >= MAX_IMPORT_DEPTH:
            return
        for name in re.findall(r"(?<!\S)@(\S+)", _CODE.sub("", text)):
            imported = os.path.normpath(os.path.join(os.path.dirname(path), name))
            if contains(self._brief.tree, imported) or contains(self._brief.source, imported):
                yield from self._load(imported, depth + 1)


def _withheld(brief: Brief) -> list[PathGlob]:
    """The files that Claude's settings exclude, and those that a rule keeps the worker from reading."""
    globs = []
    for pattern in settings_files.merged_names(brief, "claudeMdExcludes"):
        globs += note_globs("/", pattern)
    return globs + forbidden_globs(brief, [*read_rules(brief), *brief.options.rules, *brief.options.config_rules])


def _is_trusted(folder: str) -> bool:
    """Whether a folder is not one like /tmp, in which anyone can leave a file."""
    return os.path.isdir(folder) and not os.stat(folder).st_mode & 0o002
