"""The programs that change files in ways that csa can follow."""

import re
from collections.abc import Iterator, Sequence

from csa.permissions.judgement import Unclear
from csa.permissions.shell.effects import Describer, Effect, MakeFolder, Remove, Transfer, Write, paths_of
from csa.permissions.shell.options import Arguments, CommandOptions, exact
from csa.permissions.shell.words import Word

_MKDIR = CommandOptions("-p -v --parents --verbose")
_TOUCH = CommandOptions("-a -c -d= -m -t= --date= --no-create")
_RM = CommandOptions("-d -f -i -r -R -v --dir --force --recursive --verbose")
_CP = CommandOptions("-a -f -i -n -p -r -R -u -v --archive --force --no-clobber --recursive --verbose")
_MV = CommandOptions("-f -i -n -u -v --force --no-clobber --verbose")
_TEE = CommandOptions("-a -i --append")
_NO_OPTIONS = CommandOptions()
# Taking a permission away could hide a file from the scope check.
_EXECUTABLE = re.compile(r"[ugoa]*\+x|0?755")
_RECURSIVE = ("-r", "-R", "--recursive", "-a", "--archive")


def _mkdir(words: Sequence[Word]) -> Iterator[Effect]:
    yield from map(MakeFolder, paths_of(_MKDIR.parse(words).operands))


def _touch(words: Sequence[Word]) -> Iterator[Effect]:
    yield from map(Write, paths_of(_TOUCH.parse(words).operands))


def _rm(words: Sequence[Word]) -> Iterator[Effect]:
    arguments = _RM.parse(words)
    yield from (Remove(path, arguments.has(*_RECURSIVE)) for path in paths_of(arguments.operands))


def _cp(words: Sequence[Word]) -> Iterator[Effect]:
    arguments = _CP.parse(words)
    yield _transfer(arguments, recursive=arguments.has(*_RECURSIVE), moves=False)


def _mv(words: Sequence[Word]) -> Iterator[Effect]:
    yield _transfer(_MV.parse(words), recursive=True, moves=True)


def _transfer(arguments: Arguments, *, recursive: bool, moves: bool) -> Transfer:
    if len(arguments.operands) < 2:
        raise Unclear("it needs a source and a destination")
    return Transfer(paths_of(arguments.operands[:-1]), exact(arguments.operands[-1]), recursive, moves)


def _tee(words: Sequence[Word]) -> Iterator[Effect]:
    yield from map(Write, paths_of(_TEE.parse(words).operands))


def _rmdir(words: Sequence[Word]) -> Iterator[Effect]:
    yield from (Remove(path, recursive=False) for path in paths_of(_NO_OPTIONS.parse(words).operands))


def _chmod(words: Sequence[Word]) -> Iterator[Effect]:
    operands = _NO_OPTIONS.parse(words).operands
    yield from map(Write, paths_of(operands[1:]))
    if not operands or not _EXECUTABLE.fullmatch(exact(operands[0])):
        raise Unclear("only `chmod +x` is a plain file command")


WRITERS: dict[str, Describer] = {
    "chmod": _chmod,
    "cp": _cp,
    "mkdir": _mkdir,
    "mv": _mv,
    "rm": _rm,
    "rmdir": _rmdir,
    "tee": _tee,
    "touch": _touch,
}
