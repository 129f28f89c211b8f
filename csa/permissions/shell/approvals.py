"""What lets a command run though csa cannot tell all that it does: a grant, being a known runner, or the sandbox."""

import posixpath
from collections.abc import Sequence
from functools import cached_property

from csa import scope
from csa.permissions import classifier
from csa.permissions.access import Access
from csa.permissions.judgement import Finding, Unclear, allowed, quoted
from csa.permissions.rules import finding_of
from csa.permissions.shell import git
from csa.permissions.shell.cwd_tracking import UNKNOWN
from csa.permissions.shell.effects import paths_of
from csa.permissions.shell.file_effects import FileEffects
from csa.permissions.shell.syntax import plain_words
from csa.permissions.shell.words import Word
from csa.permissions.shell.wrappers import without_harmless_wrappers
from csa.types.options import Mode
from csa.types.permission import Kind, PolicyResult


class Approvals:
    """The approvals for the parts of one script."""

    def __init__(self, access: Access, file_effects: FileEffects) -> None:
        self._access = access
        self._context = access.context
        self._file_effects = file_effects

    def find(self, words: Sequence[Word], plain: Sequence[Word], cwd: str, *, is_genuine: bool) -> Finding | None:
        """What approves the command, as it is written or without its harmless wrappers.

        It `is_genuine` unless a file of the project's could run in place of its program.
        """
        for spelling in (words, plain, self._without_caches(plain, cwd)):
            if granted := self._grant(spelling, cwd):
                return granted
        if self._context.allow_runners and self.is_safe(plain, cwd):
            return allowed("--allow-runners")
        if is_genuine:
            return self._sandbox_approval(plain, cwd)
        return None

    def _grant(self, words: Sequence[Word], cwd: str) -> Finding | None:
        if not self._is_inside(cwd, ".") or not all(word.known for word in words):
            return None
        texts = [word.text for word in words]
        for prefix, approval in self._prefixes:
            if texts[: len(prefix)] == prefix:
                return approval
        return None

    @cached_property
    def _prefixes(self) -> list[tuple[list[str], Finding]]:
        approvals = [(text, allowed(f"--allow-bash {quoted(text)}")) for text in self._context.allow_bash]
        for rule in self._context.rules:
            if rule.kind is Kind.SHELL and rule.result is PolicyResult.ALLOW and rule.match:
                approvals.append((rule.match, finding_of(rule, "The command")))
        return [(words, approval) for text, approval in approvals if (words := plain_words(text, self._context.home))]

    def _sandbox_approval(self, words: Sequence[Word], cwd: str) -> Finding | None:
        """The approval of a command that the sandbox keeps from reaching anything of the user's."""
        sandbox = self._context.sandbox
        if sandbox is None:
            return None
        if words[0].text in ("kill", "pkill") and sandbox.keeps_signals:
            return allowed("a signal inside the sandbox")
        is_git_write = words[0].text == "git" and self._context.has_own_git and git.is_plain_write(words[1:])
        if is_git_write and self._is_inside(cwd, ".") and self._file_effects.has_usual_repository(cwd):
            return allowed("git on the task's private copy")
        return None

    def _without_caches(self, words: Sequence[Word], cwd: str) -> Sequence[Word]:
        """The command without the variables in front that only move a cache, and any harmless ones among them."""
        rest = words
        if rest[0].text == "env":
            rest = rest[1:]
        while len(rest) > 1 and rest[0].known and (moved := classifier.moved_cache(rest[0].text)):
            if not self._may_hold_cache(moved, cwd):
                break
            words = rest = without_harmless_wrappers(rest[1:])
        return words

    def _may_hold_cache(self, moved: classifier.MovedCache, cwd: str) -> bool:
        real = self._access.disk.resolve(posixpath.join(cwd or "/", moved.folder)) or "/"
        # Even a reviewer can write there, and so could have any code run.
        if moved.holds_code and (self._access.is_scratch(real) or self._access.is_private_tmp(real)):
            return self._context.mode is Mode.WRITE
        return self._is_inside(cwd, moved.folder) or self._access.is_temporary(real)

    def is_safe(self, words: Sequence[Word], cwd: str) -> bool:
        if (
            not words
            or self._file_effects.paths_shifted
            or not self._is_inside(cwd, ".")
            or not all(word.known for word in words)
        ):
            return False
        try:
            texts = paths_of(self._file_effects.expand(word, cwd)[0] for word in self._without_caches(words, cwd))
        except Unclear:
            return False
        texts = classifier.without_output(texts, lambda path: self._is_temporary(cwd, path))
        return classifier.is_safe(texts, lambda path: self._is_inside(cwd, path))

    def _is_temporary(self, cwd: str, path: str) -> bool:
        return self._access.is_temporary(self._access.disk.resolve(posixpath.join(cwd, path)) or "/")

    def _is_inside(self, cwd: str, path: str) -> bool:
        if cwd == UNKNOWN:
            return False
        real = self._access.disk.resolve(posixpath.join(cwd, path))
        return real is not None and scope.contains(self._context.workdir, real)
