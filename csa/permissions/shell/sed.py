"""sed, for scripts that only print or edit their input: none of its commands that read, write or run something else."""

import re
from collections.abc import Iterator, Sequence

from csa.permissions.judgement import Unclear, quoted
from csa.permissions.shell.effects import Effect, Remove, Write, paths_of, reads
from csa.permissions.shell.options import CommandOptions, exact
from csa.permissions.shell.words import Word

_OPTIONS = CommandOptions("-e= -E -i? -n -r -s -z --expression= --in-place? --quiet --regexp-extended --silent")


def _regex(delimiter: str) -> str:
    # Versions disagree on whether a delimiter in brackets ends the expression, so none is accepted there.
    member = rf"(?:\[:[a-z]+:\]|\\[a-z.-]|[^]\[\\\n{delimiter}])"
    brackets = rf"\[\^?(?!\^){member}+\]"
    return rf"(?:[^\[\\\n{delimiter}]|\\.|{brackets})*"


_ADDRESS = rf"(?:[0-9]+(?:~[0-9]+)?|\$|/{_regex('/')}/I?)"
_RANGE = rf"(?:{_ADDRESS}(?: *, *(?:{_ADDRESS}|[+~][0-9]+))? *(?:! *)?)?"
_SUBSTITUTION = "|".join(
    rf"s[{mark}]{_regex(mark)}[{mark}](?:[^\\\n{mark}]|\\[\s\S])*[{mark}][gpiI0-9]*" for mark in "/|#,@:%!~"
)
# Added text runs to the end of a line that has no final backslash.
_ADDITION = r"[aic](?:[^\\\n]|\\[\s\S])+(?=\n|\Z)"
_COMMAND = re.compile(rf"{_RANGE}(?:\{{|{_ADDITION}|(?:[pdlnNqQ=]|{_SUBSTITUTION}) *(?=[;}}\n]|\Z))|[;}} \n]+")
_BACKUP_SUFFIX = re.compile(r"[\w.~-]*")


def describe(words: Sequence[Word]) -> Iterator[Effect]:
    arguments = _OPTIONS.parse(words)
    scripts, files = arguments.values("-e", "--expression"), arguments.operands
    if not scripts:
        scripts, files = [exact(word) for word in files[:1]], files[1:]
    if scripts == [""]:
        raise Unclear("GNU sed takes the empty word after `-i` for its script, so leave that word out")
    yield from reads(files)
    for suffix in arguments.values("-i", "--in-place"):
        if not _BACKUP_SUFFIX.fullmatch(suffix):
            raise Unclear(f"the suffix {quoted(suffix)} could put the backup anywhere")
        for path in paths_of(files):
            # It puts a new file in the old one's place, even if that was a link.
            for name in dict.fromkeys((path, path + suffix)):
                yield from (Remove(name, recursive=False), Write(name))
    for script in scripts:
        if not _is_plain(script):
            raise Unclear(f"the script {quoted(script)} may do more than print, substitute, add and delete")


def _is_plain(script: str) -> bool:
    position = 0
    while command := _COMMAND.match(script, position):
        position = command.end()
    return position == len(script)
