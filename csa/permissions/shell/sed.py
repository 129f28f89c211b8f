"""sed, for scripts that only print: none of its commands or flags that read, write or run something."""

import re
from collections.abc import Iterator, Sequence

from csa.permissions.judgement import Unclear, quoted
from csa.permissions.shell.effects import Effect, Remove, Write, paths_of, reads
from csa.permissions.shell.options import Options, exact
from csa.permissions.shell.words import Word

_OPTIONS = Options("-e= -E -i? -n -r -s -z --expression= --in-place? --quiet --regexp-extended --silent")


def _regex(delimiter: str) -> str:
    # Versions disagree on whether a delimiter in brackets ends the expression, so none is accepted there.
    brackets = rf"\[\^?(?:\[:[a-z]+:\]|\\[a-z]|[^]\[\\\n{delimiter}^])(?:\[:[a-z]+:\]|\\[a-z]|[^]\[\\\n{delimiter}])*\]"
    return rf"(?:[^\[\\\n{delimiter}]|\\.|{brackets})*"


_ADDRESS = rf"(?:[0-9]+(?:~[0-9]+)?|\$|/{_regex('/')}/I?)"
_RANGE = rf"(?:{_ADDRESS}(?: *, *(?:{_ADDRESS}|[+~][0-9]+))? *(?:! *)?)?"
_SUBSTITUTION = "|".join(rf"s[{mark}]{_regex(mark)}[{mark}](?:[^\\\n{mark}]|\\.)*[{mark}][gpiI0-9]*" for mark in "/|#")
_COMMAND = re.compile(rf"{_RANGE}(?:\{{|(?:[pdlnNqQ=]|{_SUBSTITUTION}) *(?=[;}}\n]|\Z))|[;}} \n]+")


def describe(words: Sequence[Word]) -> Iterator[Effect]:
    arguments = _OPTIONS.parse(words)
    scripts, files = arguments.values("-e", "--expression"), arguments.operands
    if not scripts:
        scripts, files = [exact(word) for word in files[:1]], files[1:]
    yield from reads(files)
    if arguments.has("-i", "--in-place"):
        for path in paths_of(files):
            # It puts a new file in the old one's place, even if that was a link.
            yield from (Remove(path, recursive=False), Write(path))
        raise Unclear("it edits in place, which is for the edit tool to do")
    for script in scripts:
        if not _only_prints(script):
            raise Unclear(f"the script {quoted(script)} may do more than print")


def _only_prints(script: str) -> bool:
    position = 0
    while command := _COMMAND.match(script, position):
        position = command.end()
    return position == len(script)
