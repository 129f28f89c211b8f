"""Programs that run another command.

`without_harmless_wrappers` is exact, since what it returns may be allowed. The rest is generous, and serves only
to find reasons against a command.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence

from csa.permissions.shell.syntax import Script, TooDeep, parse
from csa.permissions.shell.words import Word

_HARMLESS_VARIABLE = re.compile(
    r"(CI|CLICOLOR|COLUMNS|FORCE_COLOR|LANG|LC_ALL|NODE_ENV|NO_COLOR|PYTHONDONTWRITEBYTECODE|PYTHONHASHSEED"
    r"|PYTHONUNBUFFERED|RUST_BACKTRACE|RUST_LOG|TERM|TZ|CARGO_TERM_COLOR)=[\w.-]*|(GIT_)?PAGER=(cat)?",
    re.ASCII,
)
_DURATION = re.compile(r"[0-9]+(\.[0-9]+)?[smh]?")
_ASSIGNMENT = re.compile(r"\w+\+?=")
_ALTERNATIVES = re.compile(r"\{([^{},]*(?:,[^{},]*)+)\}")
_FIELD_SEPARATOR = re.compile(r"\$\{IFS\}|\$IFS\b")
_MAX_SCRIPTS = 200
_MAX_ALTERNATIVES = 64

KEYWORDS = frozenset(("!", "{", "if", "then", "elif", "else", "while", "until", "do", "time", "coproc", "function"))
_SHELLS = frozenset(("sh", "bash", "dash", "zsh", "ksh", "ash", "fish"))
_TRANSPARENT = KEYWORDS | {"builtin", "command", "doas", "env", "exec", "nice", "nohup", "setsid", "sudo"}
_TAKING_SCRIPTS = _SHELLS | {"alias", "env", "eval", "flock", "parallel", "script", "ssh", "su", "trap", "watch"}
_WRAPPERS = (
    _TRANSPARENT
    | _TAKING_SCRIPTS
    | {"busybox", "chroot", "chrt", "find", "ionice", "stdbuf", "strace", "taskset", "timeout", "unshare", "xargs"}
    | {"bundle", "bunx", "npx", "pipenv", "pnpm", "poetry", "python", "python3", "uv", "uvx", "yarn"}
)


def without_harmless_wrappers(words: Sequence[Word]) -> Sequence[Word]:
    start = 0
    while start < len(words) - 1 and _HARMLESS_VARIABLE.fullmatch(words[start].text):
        start += 1
    if len(words) > start + 2 and words[start].text == "timeout" and _DURATION.fullmatch(words[start + 1].text):
        start += 2
    elif len(words) > start + 1 and words[start].text == "command" and not words[start + 1].text.startswith("-"):
        start += 1
    return words[start:]


def innermost(words: Sequence[Word]) -> Sequence[Word]:
    """The command behind variables and wrappers that leave the meaning of its paths alone."""
    start = 0
    while start < len(words):
        text = words[start].text
        if text == "command" and [word.text for word in words[start + 1 : start + 2]] in (["-v"], ["-V"]):
            break
        if text == "timeout":
            start += 2
        elif posixpath.basename(text) in _TRANSPARENT or _ASSIGNMENT.match(text):
            start += 1
        else:
            break
    return words[start:]


def shell_argument(words: Sequence[Word]) -> str | None:
    """The script in `bash -c SCRIPT`."""
    if len(words) < 3 or posixpath.basename(words[0].text) not in _SHELLS:
        return None
    if re.fullmatch(r"-[a-z]*c", words[1].text) and words[2].known:
        return words[2].text
    return None


def scripts_within(script: Script, home: str) -> list[Script]:
    """The script, and every string in it that something there may run as a script."""
    scripts, seen = [script], set()
    for current in scripts:
        for text in _embedded(current):
            if text not in seen:
                seen.add(text)
                scripts.append(parse(text, home))
        if len(scripts) > _MAX_SCRIPTS:
            raise TooDeep
    return scripts


def spelt_out(words: Sequence[Word]) -> list[str]:
    """The words, with the simplest brace expansions and `$IFS` tricks carried out."""
    texts: list[str] = []
    for word in words:
        if word.known:
            texts.append(word.text)
        else:
            for field in _FIELD_SEPARATOR.split(word.text):
                texts += filter(None, _alternatives(field))
    return texts


def command_starts(texts: Sequence[str]) -> range:
    """Where a program's name may stand. After a wrapper that is anywhere, since its options are not known."""
    for place, text in enumerate(texts):
        if _ASSIGNMENT.match(text):
            continue
        if posixpath.basename(text) in _WRAPPERS:
            break
        return range(place + 1)
    return range(len(texts))


def _embedded(script: Script) -> Iterator[str]:
    """The strings that something in the script may run as a script."""
    commands = [spelt_out(part.words) for part in script.parts]
    feeds_a_shell = False
    for texts in commands:
        programs = {posixpath.basename(texts[start]) for start in command_starts(texts)}
        if "alias" in programs:
            yield from (text.partition("=")[2] for text in _phrases(texts))
        elif programs & _TAKING_SCRIPTS:
            yield from _phrases(texts)
        if "eval" in programs:
            yield " ".join(text for text in texts if text != "eval")
        feeds_a_shell |= bool(programs & _SHELLS) and not any(re.fullmatch(r"-[a-z]*c", text) for text in texts)
    if feeds_a_shell:
        for texts in commands:
            yield from _phrases(texts)
            yield " ".join(texts[1:])
    for document in script.documents:
        if feeds_a_shell:
            yield document
        else:
            yield from re.findall(r"\$\([^()\n]*\)", document)[: _MAX_SCRIPTS // 4]


def _phrases(texts: Sequence[str]) -> list[str]:
    return [text for text in texts if re.search(r"[\s;&|<>(`]", text)]


def _alternatives(text: str) -> list[str]:
    braces = _ALTERNATIVES.search(text)
    if braces is None:
        return [text]
    choices = braces.group(1).split(",")[:_MAX_ALTERNATIVES]
    return [text[: braces.start()] + choice + text[braces.end() :] for choice in choices]
