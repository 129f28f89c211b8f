"""git: the subcommands that only show or list, and those that a private copy makes harmless, with their options."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from csa.permissions.access import Reach
from csa.permissions.judgement import Unclear
from csa.permissions.shell.effects import Effect, Read, Remove, ShowContents, Transfer, UseRepository, paths_of
from csa.permissions.shell.options import Arguments, CommandOptions, exact, unknown_option
from csa.permissions.shell.readers import HERE, searched
from csa.permissions.shell.words import Word

_GLOBAL_FLAGS = ("--no-pager", "-P", "--no-optional-locks", "--literal-pathspecs")
_COLOR = "--color? --no-color"
_CHANGES = (
    f"{_COLOR} -a -b -B? -C? -D -G= -M? -p -R -s -S= -u -U? -w -W -z --abbrev? --binary --check --color-moved?"
    " --color-words? --compact-summary --diff-algorithm= --diff-filter= --dirstat? --dst-prefix= --exit-code"
    " --find-copies? --find-renames? --full-index --function-context --histogram --ignore-all-space"
    " --ignore-blank-lines --ignore-cr-at-eol --ignore-space-at-eol --ignore-space-change --ignore-submodules?"
    " --inter-hunk-context? --minimal --name-only --name-status --no-ext-diff --no-patch --no-prefix --no-renames"
    " --no-textconv --numstat --patch --patch-with-stat --patience --pickaxe-all --pickaxe-regex --quiet --raw"
    " --relative? --shortstat --src-prefix= --stat? --stat-width= --summary --text --unified? --word-diff?"
)
_COMMITS = (
    "-NUM -E -F -i --abbrev-commit --after= --all --all-match --ancestry-path --author= --before= --boundary"
    " --branches? --cherry --cherry-mark --cherry-pick --committer= --count --date= --date-order --first-parent"
    " --format? --full-history --grep= --invert-grep --left-only --left-right --max-count= --max-parents? --merges"
    " --no-merges --no-walk? --not --oneline --parents --pretty? --regexp-ignore-case --remotes? --reverse"
    " --right-only --simplify-by-decoration --since= --skip= --tags? --topo-order --until="
)
_LOG = CommandOptions(
    _CHANGES, _COMMITS, "-c -g -L= -m -n= -q --cc --decorate? --follow --graph --no-decorate --no-notes --source"
)
_REFS = "--contains= --format= --merged= --no-contains= --no-merged= --points-at= --sort="

_SUBCOMMANDS = {
    "blame": CommandOptions(
        "-b -c -C? -e -f -l -L= -M? -n -p -s -t -w --date= --line-porcelain --porcelain --show-email"
    ),
    "branch": CommandOptions(_REFS, _COLOR, "-a -r -v --all --list --remotes --show-current --verbose"),
    "cat-file": CommandOptions("-e -p -s -t"),
    "check-ignore": CommandOptions("-n -q -v --no-index --non-matching --verbose"),
    "cherry": CommandOptions("-v"),
    "config": CommandOptions("-l --get --get-all --get-regexp --list --local --name-only --show-origin --show-scope"),
    "count-objects": CommandOptions("-H -v"),
    "describe": CommandOptions("--abbrev? --all --always --contains --dirty? --exact-match --long --match= --tags"),
    "diff": CommandOptions(_CHANGES, "--cached --merge-base --staged"),
    "diff-tree": CommandOptions(_CHANGES, "-m -r -t --no-commit-id --root"),
    "for-each-ref": CommandOptions(_REFS, "--count="),
    "grep": CommandOptions(
        _COLOR,
        "-NUM -a -A= -B= -c -C= -e= -E -F -G -h -H -i -I -l -L -n -o -p -P -q -v -w -W -z --all-match --and --break",
        "--cached --count --extended-regexp --files-with-matches --fixed-strings --full-name --heading",
        "--ignore-case --line-number --max-depth= --name-only --not --or --untracked --word-regexp",
    ),
    "log": _LOG,
    "ls-files": CommandOptions(
        "-c -d -i -m -o -s -t -u -v -z --cached --deleted --directory --eol --error-unmatch --exclude=",
        "--exclude-standard --full-name --ignored --modified --others --stage --unmerged",
    ),
    "ls-tree": CommandOptions("-d -l -r -t -z --abbrev? --full-name --full-tree --long --name-only"),
    "merge-base": CommandOptions("-a --all --fork-point --is-ancestor --octopus"),
    "name-rev": CommandOptions("--name-only --tags"),
    "reflog": _LOG,
    "reflog show": _LOG,
    "remote": CommandOptions("-v --verbose"),
    "remote get-url": CommandOptions("--all --push"),
    "rev-list": CommandOptions(_COMMITS, "-n="),
    "rev-parse": CommandOptions(
        "-q --abbrev-ref? --absolute-git-dir --git-common-dir --git-dir --is-bare-repository --is-inside-work-tree",
        "--is-shallow-repository --quiet --short? --show-cdup --show-prefix --show-toplevel --symbolic-full-name",
        "--verify",
    ),
    "shortlog": CommandOptions(_COMMITS, "-e -n -s --email --numbered --summary"),
    "show": _LOG,
    "show-ref": CommandOptions("-d -q --head --heads --tags --verify"),
    "stash list": _LOG,
    "stash show": CommandOptions(_CHANGES, "--include-untracked"),
    "status": CommandOptions(
        "-b -s -u? -v -z --branch --ignore-submodules? --ignored? --long --no-renames --porcelain? --short",
        "--show-stash --untracked-files? --verbose",
    ),
    "tag": CommandOptions(_REFS, "-l -n? --list"),
    "worktree list": CommandOptions("-v --porcelain"),
}
# None of these options runs a program, prints a file or reads one that is not an operand.
_STASH = CommandOptions("-k -m= -q -u --include-untracked --index --keep-index --message= --quiet --staged")
_WRITES = {
    "add": CommandOptions("-A -N -u -v --all --intent-to-add --update --verbose"),
    "checkout": CommandOptions("-q --quiet"),
    "commit": CommandOptions("-a -m= -n -q --all --allow-empty --amend --message= --no-edit --no-verify --quiet"),
    "mv": CommandOptions("-f -k -v --force --verbose"),
    "reset": CommandOptions("-q --hard --mixed --quiet --soft"),
    "restore": CommandOptions("-q -s= -S -W --quiet --source= --staged --worktree"),
    "rm": CommandOptions("-f -q -r --cached --force --ignore-unmatch --quiet"),
    **dict.fromkeys(("stash", "stash apply", "stash drop", "stash pop", "stash push"), _STASH),
}
# With an operand these create or change something, unless one of these options makes them list.
_LISTING_OPTIONS = {
    "branch": ("--list",),
    "config": ("--get", "--get-all", "--get-regexp"),
    "reflog": (),
    "remote": (),
    "tag": ("-l", "--list"),
}
_PATCH_OPTIONS = (
    "-c -L -p -u -U -W --binary --cc --check --color-words --function-context --patch --patch-with-stat --unified"
    " --word-diff"
)
_SUMMARY_OPTIONS = (
    "-s --compact-summary --dirstat --name-only --name-status --no-patch --numstat --quiet --raw --shortstat --stat"
    " --summary"
)
_EXCLUSION = re.compile(r":(!|\^|\(exclude(,top)?\))")
_FROM_THE_TOP = re.compile(r":/|:\([a-z,]*top[a-z,]*\)|:[0-3]:|(?!:\()[^:]*:")
# A pathspec that selects no file.
_NOTHING = ".git"
_IS_PATTERN = re.compile(r"[*?:]")
_MAGIC = re.compile(r"^:\([a-z,]*\)")


def describe(words: Sequence[Word]) -> Iterator[Effect]:
    literal = any(word.text == "--literal-pathspecs" for word in words)
    folder, words = _global_options(words)
    if [word.text for word in words] == ["--version"]:
        return
    yield from _moves_and_removals(folder, words)
    name, arguments = _subcommand(words)
    operands = paths_of(arguments.operands)
    if name == "grep":
        operands = paths_of(searched(arguments) or HERE)
    # `git stash list` drops the `--` and hands what followed it to `git log`.
    for operand in operands:
        if operand.startswith("-"):
            raise unknown_option(operand)
    named = operands
    if name != "blame":
        named = [*operands, *_line_range_files(arguments)]
    local, from_top = _named_paths(named)
    # Revisions are judged as paths too, which is harmless. Given a path outside, `git diff` compares any two files.
    leaves = any(path.startswith("/") or ".." in path.split("/") for path in local)
    reach = Reach.ITSELF
    if (name == "diff" and leaves and len(operands) > 1) or arguments.has("--untracked"):
        reach = Reach.BELOW
    yield from (Read(posixpath.join(folder, path), reach) for path in local)
    shows = None
    if _prints_contents(name, arguments):
        shows = _shown(name, arguments, literal)
    yield UseRepository(folder, from_top, shows)


def is_plain_write(words: Sequence[Word]) -> bool:
    """Whether git, with these arguments, changes only its own repository and the files that it tracks."""
    try:
        folder, words = _global_options(words)
        return folder == "." and _parsed_write(words) is not None
    except Unclear:
        return False


def _parsed_write(words: Sequence[Word]) -> Arguments | None:
    for length in (2, 1):
        name = " ".join(word.text for word in words[:length])
        if name in _WRITES and len(name.split()) == length:
            arguments = _WRITES[name].parse(words[length:])
            # After `stash`, a word is a subcommand.
            if name != "stash" or not arguments.operands or arguments.separator == 0:
                return arguments
    return None


def _moves_and_removals(folder: str, words: Sequence[Word]) -> Iterator[Effect]:
    """What `git mv` and `git rm` do to files, which is what `mv` and `rm` would."""
    if not words or words[0].text not in ("mv", "rm"):
        return
    arguments = _WRITES[words[0].text].parse(words[1:])
    paths = [posixpath.join(folder, path) for path in paths_of(arguments.operands)]
    if words[0].text == "mv" and len(paths) > 1:
        yield Transfer(paths[:-1], paths[-1], recursive=True, moves=True)
    elif words[0].text == "rm" and not arguments.has("--cached"):
        yield from (Remove(path, arguments.has("-r")) for path in paths if not _IS_PATTERN.search(path))


def _prints_contents(name: str, arguments: Arguments) -> bool:
    """Whether it prints what files hold, beyond those that are named and so are judged as reads."""
    if name in ("diff", "show"):
        # `git show` prints a file that is named by its id whatever the options, so its operands are always looked at.
        return name == "show" or _prints_patches(arguments, by_default=True)
    if name == "stash show":
        # Any option of a diff switches its default from a summary to a patch.
        return _prints_patches(arguments, by_default=bool(arguments.options))
    if name in ("log", "reflog", "reflog show", "stash list", "diff-tree"):
        return _prints_patches(arguments, by_default=False)
    if name == "status":
        return arguments.has("-v", "--verbose")
    return name == "grep" or (name == "cat-file" and not arguments.has("-e", "-s", "-t"))


def _prints_patches(arguments: Arguments, *, by_default: bool) -> bool:
    if arguments.has(*_PATCH_OPTIONS.split()):
        return True
    return by_default and not arguments.has(*_SUMMARY_OPTIONS.split())


def _shown(name: str, arguments: Arguments, literal: bool) -> ShowContents:
    before, after = arguments.operands, None
    if arguments.separator is not None:
        before, after = before[: arguments.separator], paths_of(before[arguments.separator :])
    if name == "grep":
        if not arguments.has("-e"):
            # With nothing before `--`, the pattern is the first word after it, and revisions may follow.
            if not before:
                return ShowContents(paths_of(arguments.operands[1:]), None, ignores_pathspecs=True)
            before = before[1:]
        return ShowContents(paths_of(before), after, literal, default=".")
    if name == "cat-file" or _shows_only_objects(name, arguments):
        return ShowContents(paths_of(arguments.operands), [_NOTHING])
    if arguments.has("-L"):
        return ShowContents(paths_of(before), _line_range_files(arguments))
    ignores = literal or arguments.has("--follow") or name not in ("diff", "show", "log", "diff-tree")
    return ShowContents(paths_of(before), after, ignores)


def _shows_only_objects(name: str, arguments: Arguments) -> bool:
    """Whether it prints what its operands name, as in `git show HEAD:a.py`, and no commit's changes."""
    if name == "show" and not _prints_patches(arguments, by_default=True):
        return True
    operands = paths_of(arguments.operands)
    if arguments.options or arguments.separator is not None or not all(":" in operand for operand in operands):
        return False
    return (name == "show" and bool(operands)) or (name == "diff" and len(operands) == 2)


def _global_options(words: Sequence[Word]) -> tuple[str, Sequence[Word]]:
    folder, position = ".", 0
    while position < len(words):
        if exact(words[position]) in _GLOBAL_FLAGS:
            position += 1
        elif words[position].text == "-C" and position + 1 < len(words):
            folder = posixpath.join(folder, exact(words[position + 1]))
            position += 2
        else:
            break
    return folder, words[position:]


def _subcommand(words: Sequence[Word]) -> tuple[str, Arguments]:
    names = [word.text for word in words[:2]]
    length = 1
    if " ".join(names) in _SUBCOMMANDS:
        length = 2
    name = " ".join(map(exact, words[:length]))
    if name.startswith("-"):
        raise unknown_option(name)
    if name not in _SUBCOMMANDS or name.split() != names[:length]:
        raise Unclear("it is not read-only git")
    arguments = _SUBCOMMANDS[name].parse(words[length:])
    if arguments.operands and name in _LISTING_OPTIONS and not _only_shows(name, words[length:], arguments):
        raise Unclear(f"`git {name}` with an operand may change something")
    return name, arguments


def _only_shows(name: str, words: Sequence[Word], arguments: Arguments) -> bool:
    if name != "config":
        return arguments.has(*_LISTING_OPTIONS[name])
    # `git config` stops reading options at its first operand: `git config a.b --get` sets the key to "--get".
    leading = takewhile(lambda text: text.startswith("-") and text != "--", (word.text for word in words))
    lone_key = paths_of(arguments.operands) == [words[-1].text] and "." in words[-1].text
    return lone_key or any(option in _LISTING_OPTIONS[name] for option in leading)


def _line_range_files(arguments: Arguments) -> list[str]:
    """The files in options such as `-L 1,5:a.py`."""
    return [value.rpartition(":")[2] for value in arguments.values("-L")]


def _named_paths(operands: Sequence[str]) -> tuple[list[str], list[str]]:
    """The paths named from where git runs, and those named from the top, as in `HEAD:a.py`."""
    local: list[str] = []
    from_top: list[str] = []
    for operand in operands:
        if _EXCLUSION.match(operand):
            # It names what is left out, unless `git diff` takes it for a file outside the repository.
            if ".." in operand.split("/"):
                local.append(operand)
        elif start := _FROM_THE_TOP.match(operand):
            path = operand[start.end() :]
            if path.startswith(("./", "../")):
                local.append(path)
            else:
                from_top.append(path)
            local.append(operand)
        else:
            local += {operand, _MAGIC.sub("", operand)}
    return local, from_top
