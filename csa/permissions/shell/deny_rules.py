"""What stands against a command whether or not it is understood: a user's rules, and naming a forbidden file."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from csa.permissions.access import Access, credential_block
from csa.permissions.context import Context, EntryKind
from csa.permissions.judgement import Finding, Unclear, quoted
from csa.permissions.rules import finding_of, resembles
from csa.permissions.shell import wildcards
from csa.permissions.shell.syntax import Part, Script, plain_words
from csa.permissions.shell.words import Word
from csa.permissions.shell.wrappers import command_starts, innermost, spelt_out
from csa.types.permission import Kind, PolicyResult

_MAX_FOLDERS = 8
_MAX_RULED_WORDS = 500
_PATH_IN_TEXT = re.compile(r"[^\s'\"`=:;,@|&<>()\[\]{}]+")
_ATTACHED_OPTION = re.compile(r"^-[A-Za-z]+(?=[/~$])")
_HOME = re.compile(r"\$HOME\b|\$\{HOME\}|(?<![\w.~/-])~[\w-]*(?=/|$)")
_LEAVING_OUT = ("--exclude", "--ignore", "!", ":!", ":^", ":(exclude")
_INSTALLED_PROGRAM = re.compile(r"(^|/)\.?bin/[\w.-]+$")
_PROCESS_ROOT = re.compile(r"^/proc/[^/]+/root(?=/)")


def rule_findings(scripts: Sequence[Script], context: Context) -> Iterator[Finding]:
    """One finding for each ask, deny or block rule that any part resembles."""
    rules = [rule for rule in context.rules if rule.kind is Kind.SHELL and rule.result is not PolicyResult.ALLOW]
    if not rules:
        return
    commands = [spelt_out(part.words) for part in _parts(scripts)]
    for rule in rules:
        if rule.match is None:
            yield finding_of(rule, "Every command")
        elif found := _first_resembling(plain_words(rule.match, context.home) or rule.match.split(), commands):
            yield finding_of(rule, quoted(" ".join(found)))


def _first_resembling(prefix: Sequence[str], commands: Sequence[Sequence[str]]) -> Sequence[str] | None:
    for texts in commands:
        for start in command_starts(texts):
            words = texts
            if start:
                # The bound keeps a line of wrappers from costing the square of its length.
                words = texts[start : start + _MAX_RULED_WORDS]
            if resembles(prefix, words):
                return words
    return None


def credential_findings(scripts: Sequence[Script], cwd: str, access: Access) -> Iterator[Finding]:
    """A block, if the command names a credential.

    Each word is tried as a path, whole and in pieces, from every folder that the command may enter.
    """
    folders = _folders(scripts, cwd, access.context.home)
    for name in dict.fromkeys(_names(scripts, folders, access)):
        for path in {posixpath.join(folder, name) for folder in folders}:
            written = _PROCESS_ROOT.sub("", posixpath.normpath(re.sub("^/+", "/", path)))
            if access.is_credential(written) or access.is_credential(access.disk.resolve(path) or written):
                yield credential_block(written)
                return


def forbidden_file_findings(scripts: Sequence[Script], cwd: str, access: Access) -> Iterator[Finding]:
    """The findings of the user's deny and block rules on each existing file that a word could name."""
    folders = _folders(scripts, cwd, access.context.home)
    # A document is mostly text for a file, and a file that is named to be left out is not read.
    words = []
    for part in _parts(scripts):
        named = [word for word in part.words if not word.text.startswith(_LEAVING_OUT)]
        # People deny reads of `.venv` and `node_modules`, and running a program from there shows nothing of it.
        program = innermost(named)[:1]
        if program and _INSTALLED_PROGRAM.search(program[0].text):
            named.remove(program[0])
        words += named
    for name in dict.fromkeys(_names([Script([Part(words=words)])], folders, access)):
        for folder in folders:
            real = access.disk.resolve(posixpath.join(folder, name))
            if real and access.disk.entry(real) is EntryKind.FILE:
                objections = access.objections_to_reading(real)
                yield from (one for one in objections if one.by_user_rule and one.result is not PolicyResult.ASK)


def wrong_tree_findings(scripts: Sequence[Script], access: Access) -> Iterator[Finding]:
    """A block for each word that names the user's copy of one of the task's files."""
    for part in _parts(scripts):
        for word in part.words:
            if word.text.startswith("/") and (finding := access.stale_copy(word.text)):
                yield finding


def _parts(scripts: Sequence[Script]) -> Iterator[Part]:
    for script in scripts:
        yield from script.parts


def _folders(scripts: Sequence[Script], cwd: str, home: str) -> list[str]:
    """The folders that the command may enter."""
    folders = [cwd]
    for part in _parts(scripts):
        texts = [word.text for word in innermost(part.words) if not word.text.startswith("-")]
        if texts and texts[0] in ("cd", "pushd") and len(folders) < _MAX_FOLDERS:
            target = home
            if len(texts) > 1:
                target = _with_home(texts[1], home)
            folders += {posixpath.join(cwd, target), posixpath.join(folders[-1], target)} - set(folders)
    return folders


def _names(scripts: Sequence[Script], folders: Sequence[str], access: Access) -> Iterator[str]:
    """Every text in the command that could be a path."""
    home = access.context.home
    for script in scripts:
        words = []
        for part in script.parts:
            words += part.words
            words += [redirection.target for redirection in part.redirections]
        for text in dict.fromkeys((*spelt_out(words), *script.documents)):
            text = _with_home(_ATTACHED_OPTION.sub("", text), home)
            yield text
            yield from _PATH_IN_TEXT.findall(text)
        for word in dict.fromkeys(words):
            if word.pattern:
                yield from _matches(Word(word.text, pattern=_with_home(word.pattern, home)), folders, access)


def _matches(word: Word, folders: Sequence[str], access: Access) -> Iterator[str]:
    for folder in folders:
        try:
            yield from wildcards.expand(word, folder, access).matches
        except Unclear:
            continue


def _with_home(text: str, home: str) -> str:
    return _HOME.sub(lambda _: home, text)
