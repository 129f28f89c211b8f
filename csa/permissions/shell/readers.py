"""The read-only programs, each with the options that neither write, run anything, nor read unnamed files."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from csa.permissions.access import Reach
from csa.permissions.judgement import Unclear
from csa.permissions.shell.effects import Describer, Effect, Read, paths_of, reads
from csa.permissions.shell.filters import grep_skips, rg_skips
from csa.permissions.shell.options import Arguments, CommandOptions, exact, is_option, unknown_option
from csa.permissions.shell.words import Word

HERE = [Word(".")]

_CAT = CommandOptions("-A -b -e -E -n -s -t -T -u -v --number --number-nonblank --show-all --show-ends --squeeze-blank")
_HEAD_AND_TAIL = CommandOptions("-NUM -n= -c= -q -v -z --lines= --bytes= --quiet --verbose")
_WC = CommandOptions("-c -l -L -m -w --bytes --chars --lines --max-line-length --words")
_STAT = CommandOptions("-c= -L -t --format= --printf= --dereference --terse")
_FILE = CommandOptions("-b -h -i -k -L -N --brief --dereference --mime --mime-encoding --mime-type")
_CUT = CommandOptions(
    "-b= -c= -d= -f= -s -z --bytes= --characters= --complement --delimiter= --fields= --output-delimiter="
)
_NL = CommandOptions(
    "-b= -i= -n= -p -s= -v= -w= --body-numbering= --number-format= --number-separator= --number-width="
)
_SORT = CommandOptions(
    "-b -c -C -d -f -g -h -i -k= -M -n -r -s -t= -u -V -z --field-separator= --human-numeric-sort --ignore-case",
    "--key= --numeric-sort --reverse --stable --unique --version-sort",
)
_UNIQ = CommandOptions("-c -d -D -f= -i -s= -u -w= -z --count --ignore-case --repeated --unique")
_TR = CommandOptions("-c -C -d -s -t --complement --delete --squeeze-repeats")
_PWD = CommandOptions("-L -P")
_WHICH = CommandOptions("-a")
_BASENAME = CommandOptions("-a -s= -z --multiple --suffix=")
_DIRNAME = CommandOptions("-z")
_REALPATH = CommandOptions("-e -f -m -n -q -z --canonicalize --canonicalize-existing --canonicalize-missing")
_DU = CommandOptions(
    "-a -b -c -d= -h -k -m -s -x --all --apparent-size --exclude= --human-readable --max-depth= --summarize"
)
_OD = CommandOptions("-a -A= -b -c -d -j= -N= -o -t= -v -w? -x --address-radix= --format= --read-bytes= --skip-bytes=")
_CMP = CommandOptions("-b -l -n= -s --bytes= --quiet --silent --verbose")
_COMM = CommandOptions("-1 -2 -3")
_PASTE = CommandOptions("-d= -s")
_UNAME = CommandOptions("-a -i -m -n -o -p -r -s -v --all --machine")
# Not `-c`, which reads the files that a list names.
_CHECKSUM = CommandOptions("-b -t -z --binary --tag --text")
_CHECKSUMS = ("b2sum", "cksum", "md5sum", "sha1sum", "sha224sum", "sha256sum", "sha384sum", "sha512sum")
_LS = CommandOptions(
    "-1 -a -A -b -B -c -C -d -F -g -G -h -i -I= -k -l -m -n -N -o -p -q -Q -r -R -s -S -t -u -U -v -x -X --all",
    "--almost-all --classify --color? --directory --full-time --group-directories-first --human-readable --ignore=",
    "--recursive --reverse --sort= --time= --time-style=",
)
_DIFF = CommandOptions(
    "-a -b -B -c -C= -d -E -i -I= -N -p -q -r -s -t -u -U= -w -W= -x= -y -Z --brief --color? --context? --exclude=",
    "--ignore-all-space --ignore-blank-lines --ignore-case --ignore-space-change --label= --new-file --recursive",
    "--side-by-side --strip-trailing-cr --suppress-common-lines --text --unified? --width=",
)
_SEARCHING = (
    "-a -A= -b -B= -c -C= -e= -f= -F -H -i -I -l -m= -n -o -P -q -s -v -w -x --after-context= --before-context=",
    "--byte-offset --count --file= --files-with-matches --files-without-match --fixed-strings --ignore-case",
    "--invert-match --line-buffered --line-number --line-regexp --max-count= --no-filename --no-messages --null",
    "--only-matching --quiet --regexp= --text --version --with-filename --word-regexp --context=",
)
_GREP = CommandOptions(
    *_SEARCHING,
    "-NUM -E -G -h -L -r -R -T -z -Z --basic-regexp --binary-files= --color? --colour? --dereference-recursive",
    "--exclude= --exclude-dir= --extended-regexp --include= --no-group-separator --perl-regexp --recursive",
)
_RG = CommandOptions(
    *_SEARCHING,
    "-. -0 -d= -g= -j= -L -M= -N -p -r= -S -t= -T= -u -U --case-sensitive --color= --column --count-matches --crlf",
    "--files --follow --glob= --heading --hidden --iglob= --json --max-columns= --max-columns-preview --max-depth=",
    "--max-filesize= --multiline --multiline-dotall --no-config --no-heading --no-ignore --no-ignore-vcs",
    "--no-line-number --passthru --pcre2 --pretty --replace= --smart-case --sort= --sortr= --stats --trim --type=",
    "--type-add= --type-list --type-not= --unrestricted --vimgrep",
)
_FIND_BARE = (
    "( ) ! , -a -and -o -or -not -true -false -print -print0 -ls -prune -quit -empty -depth -xdev -mount -daystart"
    " -readable -writable -executable"
)
_FIND_WITH_VALUE = (
    "-name -iname -path -ipath -wholename -iwholename -regex -iregex -regextype -lname -type -maxdepth -mindepth"
    " -size -mtime -mmin -atime -amin -ctime -cmin -newermt -perm -user -group -links -printf"
)
_FIND_WITH_FILE = "-newer -samefile"


def _reading_operands(options: CommandOptions, default: Sequence[Word] = ()) -> Describer:
    def describe(words: Sequence[Word]) -> Iterator[Effect]:
        yield from reads(options.parse(words).operands or default)

    return describe


def _touching_nothing(options: CommandOptions) -> Describer:
    def describe(words: Sequence[Word]) -> Iterator[Effect]:
        yield from _echo(options.parse(words).operands)

    return describe


def _echo(words: Sequence[Word]) -> Iterator[Effect]:
    """Reads nothing, but shows the names that a wildcard matches."""
    yield from reads(word for word in words if word.matches)


def _which(words: Sequence[Word]) -> Iterator[Effect]:
    yield from (Read(path) for path in paths_of(_WHICH.parse(words).operands) if "/" in path)


def _uniq(words: Sequence[Word]) -> Iterator[Effect]:
    paths = paths_of(_UNIQ.parse(words).operands)
    if len(paths) > 1:
        raise Unclear("it writes to its second file")
    yield from map(Read, paths)


def _diff(words: Sequence[Word]) -> Iterator[Effect]:
    # Even without -r it opens the files in a folder, and it follows links to them.
    yield from reads(_DIFF.parse(words).operands, Reach.THROUGH_LINKS)


def _grep(words: Sequence[Word]) -> Iterator[Effect]:
    arguments = _GREP.parse(words)
    yield from map(Read, arguments.values("-f", "--file"))
    if arguments.has("-R", "--dereference-recursive"):
        yield from reads(searched(arguments) or HERE, Reach.THROUGH_LINKS)
    elif arguments.has("-r", "--recursive"):
        yield from reads(searched(arguments) or HERE, Reach.BELOW, grep_skips(arguments))
    else:
        yield from reads(searched(arguments))


def _rg(words: Sequence[Word]) -> Iterator[Effect]:
    arguments = _RG.parse(words)
    # Unlike grep, it reads `-f=FILE` as `-f FILE`.
    for value in arguments.values("-f", "--file"):
        yield from map(Read, {value, value.lstrip("=")})
    lists = arguments.has("--files")
    operands = arguments.operands
    if not lists:
        operands = searched(arguments)
    if arguments.has("-L", "--follow"):
        # Behind a link, a file goes by another name than the one that the globs are tried on.
        yield from reads(operands or HERE, Reach.THROUGH_LINKS)
    elif lists:
        yield from reads(operands or HERE)
    else:
        yield from reads(operands or HERE, Reach.BELOW, rg_skips(arguments))


def searched(arguments: Arguments) -> list[Word]:
    """A search's operands, less the one that is its pattern."""
    if arguments.has("-e", "--regexp", "-f", "--file") or not arguments.operands:
        return arguments.operands
    exact(arguments.operands[0])
    return arguments.operands[1:]


def _find(words: Sequence[Word]) -> Iterator[Effect]:
    folders = list(takewhile(lambda word: not is_option(word) and word.text not in ("(", "!"), words))
    yield from reads(folders or HERE)
    expression = map(exact, words[len(folders) :])
    for name in expression:
        if name in _FIND_WITH_FILE.split():
            yield Read(next(expression, "."))
        elif name in _FIND_WITH_VALUE.split():
            next(expression, None)
        elif name not in _FIND_BARE.split():
            raise unknown_option(name)


READERS: dict[str, Describer] = {
    **dict.fromkeys(_CHECKSUMS, _reading_operands(_CHECKSUM)),
    "basename": _touching_nothing(_BASENAME),
    "cat": _reading_operands(_CAT),
    "cmp": _reading_operands(_CMP),
    "comm": _reading_operands(_COMM),
    "cut": _reading_operands(_CUT),
    "diff": _diff,
    "dirname": _touching_nothing(_DIRNAME),
    "du": _reading_operands(_DU, default=HERE),
    "echo": _echo,
    "egrep": _grep,
    "exit": _echo,
    "false": _echo,
    "fgrep": _grep,
    "file": _reading_operands(_FILE),
    "find": _find,
    "grep": _grep,
    "head": _reading_operands(_HEAD_AND_TAIL),
    "ls": _reading_operands(_LS, default=HERE),
    "nl": _reading_operands(_NL),
    "od": _reading_operands(_OD),
    "paste": _reading_operands(_PASTE),
    "pwd": _touching_nothing(_PWD),
    "readlink": _reading_operands(_REALPATH),
    "realpath": _reading_operands(_REALPATH),
    "rg": _rg,
    "sort": _reading_operands(_SORT),
    "stat": _reading_operands(_STAT),
    "tac": _reading_operands(CommandOptions()),
    "tail": _reading_operands(_HEAD_AND_TAIL),
    "tr": _touching_nothing(_TR),
    "true": _echo,
    "uname": _touching_nothing(_UNAME),
    "uniq": _uniq,
    "wc": _reading_operands(_WC),
    "which": _which,
}
