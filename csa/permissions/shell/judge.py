"""Following a command part by part, through every folder that it may be in, and collecting the findings."""

import posixpath
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import filterfalse, takewhile

from csa import scope
from csa.permissions import advice
from csa.permissions.access import Access
from csa.permissions.judgement import Finding, Unclear, allowed, blocked, quoted, unapproved
from csa.permissions.prefixes import shortest_prefix
from csa.permissions.rules import finding_of
from csa.permissions.shell import git, sed
from csa.permissions.shell.approvals import Approvals
from csa.permissions.shell.cwd_tracking import (
    UNKNOWN,
    CwdTracker,
    FoldersAfter,
    destination,
    is_cd,
    is_traceable,
    pipelines,
)
from csa.permissions.shell.deny_rules import (
    credential_findings,
    forbidden_file_findings,
    rule_findings,
    wrong_tree_findings,
)
from csa.permissions.shell.effects import Describer, Effect, Read, UseRepository, Write, is_absolute
from csa.permissions.shell.file_effects import FileEffects, is_harmless
from csa.permissions.shell.readers import READERS
from csa.permissions.shell.syntax import Part, Script, TooDeep, is_sound_text, parse
from csa.permissions.shell.utilities import UTILITIES
from csa.permissions.shell.words import Word
from csa.permissions.shell.wrappers import innermost, scripts_within, shell_argument, without_harmless_wrappers
from csa.permissions.shell.writers import WRITERS
from csa.types.permission import Kind, PolicyResult

# Linux passes no longer argument to a shell.
MAX_COMMAND = 128 * 1024
MAX_WORDS = 4000
_MAX_SHELLS = 2
PROGRAMS: dict[str, Describer] = {**READERS, **UTILITIES, **WRITERS, "git": git.describe, "sed": sed.describe}
# Every name that policy trusts to mean the usual program.
KNOWN_PROGRAMS = frozenset((*PROGRAMS, "timeout"))
_BUILT_IN = ("[", "command", "echo", "exit", "false", "printf", "pwd", "test", "true", "type")
_LOST = "csa cannot tell which folder it runs in"


@dataclass
class CommandOutcome:
    """What a command, or a part of one, was found to do."""

    findings: list[Finding] = field(default_factory=list)
    changes_files: bool = False
    runs_command: bool = False


def judge_command(command: str, cwd: str, access: Access) -> CommandOutcome:
    """What stands for and against a whole command line, run from `cwd`."""
    context = access.context
    if not is_sound_text(command):
        return _uncheckable("holds a NUL or broken Unicode")
    if len(command) > MAX_COMMAND:
        return _uncheckable("is too long to check")
    try:
        scripts = scripts_within(parse(command, context.home), context.home)
    except TooDeep:
        return _uncheckable("is nested too deeply to check")
    if sum(len(part.words) + len(part.redirections) for script in scripts for part in script.parts) > MAX_WORDS:
        return _uncheckable("has too many words to check")
    outcome = _ScriptJudge(access).run(scripts[0], cwd)
    if whole := _approval_of_text(command, access):
        outcome = _approve(outcome, whole)
    if outcome.runs_command:
        outcome.findings += credential_findings(scripts, cwd, access)
        outcome.findings += forbidden_file_findings(scripts, cwd, access)
        outcome.findings += wrong_tree_findings(scripts, access)
    outcome.findings[:0] = rule_findings(scripts, context)
    return outcome


def _uncheckable(problem: str) -> CommandOutcome:
    """A block. Some modes would run an `ask`, and what a rule blocks could be hiding anywhere in the command."""
    finding = blocked("uncheckable command", f"The command {problem}.", advice="Use shorter, simpler commands.")
    return CommandOutcome([finding], runs_command=True)


def _approval_of_text(command: str, access: Access) -> Finding | None:
    if any(command.strip() == text.strip() for text in access.context.allow_bash):
        return allowed(f"--allow-bash {quoted(command.strip())}")
    for rule in access.context.rules:
        if (rule.kind, rule.result, rule.match) == (Kind.SHELL, PolicyResult.ALLOW, None):
            return finding_of(rule, "Every command")
    return None


def _approve(outcome: CommandOutcome, approval: Finding) -> CommandOutcome:
    """The outcome with `approval` in place of its open findings. Blocks and the user's rules stay as they are."""
    closed = [finding for finding in outcome.findings if not finding.is_open]
    if len(closed) == len(outcome.findings):
        return outcome
    return CommandOutcome([approval, *closed], outcome.changes_files, runs_command=True)


class _ScriptJudge:
    """Visits the parts of one script in order, and keeps what each was found to do."""

    def __init__(self, access: Access, depth: int = 0) -> None:
        self._access = access
        self._depth = depth
        self._context = access.context
        self._file_effects = FileEffects(access)
        self._approvals = Approvals(access, self._file_effects)
        self._seen: list[CommandOutcome] = []
        self._has_run_commands = False

    def run(self, script: Script, cwd: str) -> CommandOutcome:
        if script.doubt:
            self._seen.append(_unclear("The command", f"it has {script.doubt}, which csa does not follow"))
        self._follow(script, cwd)
        # Among equals the first finding names the rule, and an approval says more than a read does.
        seen = sorted(self._seen, key=lambda one: not one.runs_command)
        findings = [finding for one in seen for finding in one.findings]
        changes_files = any(one.changes_files for one in seen)
        runs_command = any(one.runs_command for one in seen)
        if changes_files and not runs_command:
            findings.insert(0, allowed("file commands inside the scopes"))
        elif not runs_command:
            findings.insert(0, allowed("read-only command"))
        return CommandOutcome(findings, changes_files, runs_command)

    def _follow(self, script: Script, cwd: str) -> None:
        if not is_traceable(script):
            cwd = UNKNOWN
        tracker = CwdTracker(cwd)
        for pipeline in pipelines(script):
            folders = tracker.before(pipeline[0].joiner)
            if len(pipeline) == 1 and is_cd(pipeline[0]):
                tracker.after([self._visit_cd(pipeline[0], folder) for folder in folders])
                continue
            before = len(self._file_effects.changed), self._has_run_commands
            self._visit_all(pipeline, folders)
            # The parts of a pipeline run at once, so the first can meet what the last has changed.
            if len(pipeline) > 1 and (len(self._file_effects.changed), self._has_run_commands) != before:
                self._visit_all(pipeline, folders)
            tracker.after([FoldersAfter(folder, folder) for folder in folders])

    def _visit_all(self, parts: Sequence[Part], folders: Sequence[str]) -> None:
        for part in parts:
            for folder in folders:
                self._visit_redirections(part, folder)
                if part.words:
                    self._visit_command(part.words, folder)

    def _visit_cd(self, part: Part, cwd: str) -> FoldersAfter:
        self._visit_redirections(part, cwd)
        try:
            folder = destination(part.words[1:], cwd, self._access.disk)
        except Unclear as unclear:
            self._seen.append(_unclear("`cd`", str(unclear)))
            return FoldersAfter(UNKNOWN, cwd)
        self._seen.append(self._judge([Read(folder)], folder, "`cd`"))
        real = self._access.disk.resolve(folder) or folder
        certain = self._access.disk.can_enter(real) and not scope.covers(self._file_effects.changed, real)
        if certain and all(map(is_harmless, _redirected(part))):
            return FoldersAfter(success=folder, failure=None)
        return FoldersAfter(success=folder, failure=cwd)

    def _visit_redirections(self, part: Part, cwd: str) -> None:
        self._seen.append(self._judge(_redirected(part), cwd, "The redirection"))

    def _visit_command(self, words: Sequence[Word], cwd: str) -> None:
        plain = without_harmless_wrappers(words)
        subject = quoted(" ".join(word.text for word in plain))
        outcome = self._judge(self._effects(plain, cwd), cwd, subject)
        if stand_in := self._stand_in(words, plain):
            doubt = _unclear(subject, f"{self._access.show(stand_in)} could run in place of the usual program")
            outcome = CommandOutcome([*doubt.findings, *outcome.findings], outcome.changes_files, True)
            plain = words
        if any(finding.is_open for finding in outcome.findings):
            if approval := self._approvals.find(words, plain, cwd, is_genuine=not stand_in):
                outcome = _approve(outcome, approval)
            else:
                outcome = self._advise(outcome, plain, cwd)
        self._seen.append(outcome)
        self._has_run_commands |= outcome.runs_command
        if self._depth < _MAX_SHELLS and (text := shell_argument(innermost(words))):
            # Whoever approves the shell approves its script, so only what stands against the script is kept.
            inner = _ScriptJudge(self._access, self._depth + 1).run(parse(text, self._context.home), cwd)
            against = [one for one in inner.findings if not one.is_open and one.result is not PolicyResult.ALLOW]
            self._seen.append(CommandOutcome(against, inner.changes_files))

    def _stand_in(self, words: Sequence[Word], plain: Sequence[Word]) -> str | None:
        """A file of the project's that the shell could find under a name that csa trusts here."""
        names = {word.text for word in words[: len(words) - len(plain)]} & KNOWN_PROGRAMS
        # Only a wrapper looks for a program where the shell has a command of its own.
        if names or plain[0].text not in _BUILT_IN:
            names |= {plain[0].text} & KNOWN_PROGRAMS
        disk = self._access.disk
        may_be_made = self._has_run_commands or self._file_effects.paths_shifted
        for path in self._context.stand_ins:
            if posixpath.basename(path) not in names:
                continue
            if may_be_made or disk.entry(path) or scope.covers(self._file_effects.changed, disk.resolve(path) or path):
                return path
        return None

    def _effects(self, words: Sequence[Word], cwd: str) -> Iterator[Effect]:
        inner = innermost(words)
        describe = None
        if inner and inner[0].known:
            describe = PROGRAMS.get(posixpath.basename(inner[0].text))
        if describe:
            arguments = []
            for word in inner[1:]:
                if word.pattern and cwd == UNKNOWN:
                    raise Unclear(_LOST)
                word, listed = self._file_effects.expand(word, cwd)
                arguments.append(word)
                yield from listed
            yield from describe(arguments)
        # Behind a path or another wrapper, the name may be any program's.
        if not describe or len(inner) != len(words) or words[0].text not in PROGRAMS:
            raise Unclear("it is not a read-only or plain file command, and no grant covers it as it is written")

    def _judge(self, effects: Iterable[Effect], cwd: str, subject: str) -> CommandOutcome:
        outcome = CommandOutcome()
        were_paths_shifted = self._file_effects.paths_shifted
        problem = None
        if cwd == UNKNOWN:
            problem = _LOST
        try:
            for effect in filterfalse(is_harmless, effects):
                if not isinstance(effect, Read | UseRepository):
                    outcome.changes_files = True
                if were_paths_shifted:
                    problem = "an earlier part moves a link or the current folder"
                if cwd != UNKNOWN or is_absolute(effect):
                    # One at a time, so that what was found before an `Unclear` is kept.
                    for finding in self._file_effects.judge(effect, cwd or "/"):
                        outcome.findings.append(finding)
        except Unclear as unclear:
            problem = str(unclear)
        if problem is not None:
            outcome.findings += _unclear(subject, problem).findings
            outcome.runs_command = True
        return outcome

    def _advise(self, outcome: CommandOutcome, words: Sequence[Word], cwd: str) -> CommandOutcome:
        """Adds the prefix that would approve the command, the classifier's opinion of it, and what would do instead."""
        texts = [word.text for word in words]
        safe, instead = self._approvals.is_safe(words, cwd), advice.instead_of(texts)
        # The next attempt has another scratch folder.
        start = list(takewhile(lambda text: not self._access.is_scratch(text), shortest_prefix(texts)))
        if self._context.allow_runners and self._approvals.is_safe(words[: len(start)], cwd):
            instead = advice.PLAINER_RUNNER
        # A grant for `cat` would open every path, one for `env` every program, and `git commit` ends in a violation.
        is_too_wide = (texts[0] != "git" and texts[0] in PROGRAMS) or not innermost(words[: len(start)])
        prefix = None
        if not is_too_wide and instead not in (advice.LEAVE_CHANGES, advice.PLAIN_MOVES):
            prefix = shlex.join(start)
        findings = []
        for finding in outcome.findings:
            if finding.is_open:
                finding = finding._replace(prefix=prefix, safe=safe, advice=instead)
                if finding.read:
                    finding = finding._replace(prefix=None)
            findings.append(finding)
        return replace(outcome, findings=findings)


def _redirected(part: Part) -> list[Effect]:
    effects: list[Effect] = []
    for redirection in part.redirections:
        target = redirection.target
        if not target.known or target.pattern:
            continue
        if redirection.writes:
            effects.append(Write(target.text))
        else:
            effects.append(Read(target.text))
    return effects


def _unclear(subject: str, problem: str) -> CommandOutcome:
    return CommandOutcome([unapproved(f"{subject} is not pre-approved: {problem}.")], runs_command=True)
