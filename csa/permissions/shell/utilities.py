"""The read-only programs that read their arguments in a way of their own, or that can be made to run or set things."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from csa.permissions.judgement import Unclear, quoted
from csa.permissions.shell.effects import Describer, Effect, Read, paths_of, reads
from csa.permissions.shell.options import CommandOptions, exact, is_option, known, unknown_option
from csa.permissions.shell.readers import HERE
from csa.permissions.shell.words import Word

_FILE_TESTS = ("-d", "-e", "-f", "-h", "-L", "-p", "-r", "-s", "-S", "-w", "-x")
_FILE_COMPARISONS = ("-ef", "-nt", "-ot")
# Not `-v`, whose operand is evaluated as arithmetic and so can run a command.
_OTHER_TESTS = ("-a", "-o", "-n", "-z", "-eq", "-ne", "-lt", "-le", "-gt", "-ge")
# Not `%n`, which sets a variable.
_FORMAT = re.compile(r"(?:[^%]|%%|%[-+ #0-9.]*[bcdfioqsuxX])*")
_DATE = CommandOptions("-d= -I? -R -u --date= --iso-8601? --rfc-3339= --rfc-email --utc")
_JQ = CommandOptions(
    "-a -c -C -e -j -M -n -r -R -s -S --compact-output --exit-status --join-output --null-input --raw-input",
    "--raw-output --slurp --sort-keys --tab --version",
)
# These read the environment, or a file that the command does not name.
_JQ_REACHES_OUT = re.compile(r"(?<![\w.])(env|import|include|modulemeta)\b|\bENV\b")
_LOOK_UP = CommandOptions("-a -p -P -t -v -V")
_AWK_OPTION = re.compile(r"-F.+|-v([a-z]\w*|OFS|FS)=.*")
# These run a program, open a file or read the environment. Only after `print` can `>` or `|` be a redirection.
_AWK_DOES_MORE = re.compile(r"system|getline|extension|ENVIRON|ARG|SYMTAB|@|\\\r?\n|print.*[>|]", re.DOTALL)
_TREE_FLAG = re.compile(r"-[adfhinpsCDF]+|--(dirsfirst|du|gitignore|noreport|prune)|--charset=[\w-]+")
_XXD_FLAG = re.compile(r"-[abeipu]|-ps|-[cgls][0-9]+")


def _test(words: Sequence[Word]) -> Iterator[Effect]:
    texts = [exact(word) for word in words]
    for text in texts:
        if text.startswith("-") and text not in (*_FILE_TESTS, *_FILE_COMPARISONS, *_OTHER_TESTS):
            raise unknown_option(text)
    for left, right in pairwise(texts):
        if left in _FILE_TESTS or left in _FILE_COMPARISONS:
            yield Read(right)
        if right in _FILE_COMPARISONS:
            yield Read(left)


def _printf(words: Sequence[Word]) -> Iterator[Effect]:
    if words and words[0].text == "--":
        words = words[1:]
    elif words and words[0].text.startswith("-") and not words[0].text.startswith("--"):
        raise unknown_option(words[0].text)
    if words and not _FORMAT.fullmatch(exact(words[0])):
        raise Unclear(f"the format {quoted(words[0].text)} may do more than print")
    yield from reads(word for word in words if word.matches)


def _date(words: Sequence[Word]) -> Iterator[Effect]:
    if not all(text.startswith("+") for text in paths_of(_DATE.parse(words).operands)):
        raise Unclear("an operand that is no +FORMAT sets the clock")
    yield from ()


def _jq(words: Sequence[Word]) -> Iterator[Effect]:
    kept: list[Word] = []
    rest = iter(words)
    for word in rest:
        if word.text == "--":
            raise unknown_option(word.text)
        if word.text in ("--arg", "--argjson"):
            exact(next(rest, word))
            exact(next(rest, word))
        else:
            kept.append(word)
    operands = _JQ.parse(kept).operands
    yield from reads(operands[1:])
    if operands and (found := _JQ_REACHES_OUT.search(exact(operands[0]))):
        raise Unclear(f"{quoted(found[0])} in its filter can read more than the files that it names")


def _look_up(words: Sequence[Word]) -> Iterator[Effect]:
    yield from (Read(path) for path in paths_of(_LOOK_UP.parse(words).operands) if "/" in path)


def _awk(words: Sequence[Word]) -> Iterator[Effect]:
    """The files that an awk reads, if it only selects and prints. Options count only before its program."""
    rest = iter(words)
    program = exact(next(rest, Word("")))
    while program.startswith("-"):
        if program in ("-F", "-v"):
            program += exact(next(rest, Word("")))
        if not _AWK_OPTION.fullmatch(program):
            raise unknown_option(program)
        program = exact(next(rest, Word("")))
    files = paths_of(map(known, rest))
    yield from map(Read, files)
    if _AWK_DOES_MORE.search(program) or any("=" in path for path in files):
        raise Unclear("its program may do more than select and print")


def _tree(words: Sequence[Word]) -> Iterator[Effect]:
    """The folders that tree lists. It takes a value even in the middle of a cluster, so `-Lo 1 x` writes to x."""
    folders = []
    rest = iter(words)
    for word in rest:
        if not is_option(word):
            folders.append(word)
        elif word.text in ("-L", "-I", "-P"):
            exact(next(rest, word))
        elif not _TREE_FLAG.fullmatch(word.text):
            raise unknown_option(word.text)
    yield from reads(folders or HERE)


def _xxd(words: Sequence[Word]) -> Iterator[Effect]:
    """The file that xxd reads. Whatever follows that is a file to write, even if it looks like an option."""
    rest = iter(words)
    for word in rest:
        if not is_option(word):
            yield from reads([word])
            if len(paths_of([word, *rest])) > 1:
                raise Unclear("it writes to whatever follows its first file")
        elif word.text in ("-c", "-g", "-l", "-s"):
            exact(next(rest, word))
        elif not _XXD_FLAG.fullmatch(word.text):
            raise unknown_option(word.text)


UTILITIES: dict[str, Describer] = {
    "[": _test,
    "awk": _awk,
    # Only with `-v`. Otherwise it is a wrapper, and the command behind it is described.
    "command": _look_up,
    "date": _date,
    "jq": _jq,
    "printf": _printf,
    "test": _test,
    "tree": _tree,
    "type": _look_up,
    "xxd": _xxd,
}
