"""The well-known test, lint and build runners, however they are launched, for `auto` and `--allow-runners`.

These run the repository's own code. "Safe" means that this is all they were asked to do, inside the working directory.
A command is read as launchers (`uv run`), then a runner (`pytest`) or a script (`npm run test:unit`), then arguments.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

# Whether a path, as the command would take it, is inside the working directory.
IsInside = Callable[[str], bool]

# Each runner, with the options that are harmless in it besides `_OPTION`.
_PYTHON_RUNNERS = {
    "pytest": "-l -W -Werror --nf --capture --dist --import-mode --cov-branch --cov-fail-under --cov-report --sw"
    " --no-cov --disable-warnings --exitfirst --last-failed --showlocals --strict-markers --doctest-modules"
    " --log-cli-level --asyncio-mode --cache-clear --disable-pytest-warnings --failed-first --fixtures --full-trace"
    " --markers --new-first --no-summary --numprocesses --randomly-seed --reruns --runxfail --setup-show --stepwise",
    "unittest": "-b -f -p",
    "mypy": "-p --ignore-missing-imports --no-error-summary --pretty --python-version --show-error-codes"
    " --no-incremental",
    "pyright": "-p",
    "flake8": "--count --max-line-length --statistics",
    "pylint": "--disable --enable --errors-only",
    "ruff check": "--no-cache --no-fix --output-format --statistics",
    "ruff format": "--no-cache",
    "black": "--line-length",
    "isort": "--check-only",
}
_JS_TEST = (
    "--maxWorkers --no-cache --no-coverage --passWithNoTests --project --reporter --testNamePattern --testPathPattern"
    " --watch=false --watchAll=false"
)
_NODE_RUNNERS = {
    "jest": f"{_JS_TEST} -i --forceExit --testPathPatterns",
    "vitest run": _JS_TEST,
    "vitest": _JS_TEST,
    "ava": "",
    "tape": "",
    "mocha": "-g --exit --recursive --reporter",
    "eslint": "--ext",
    "tsc": "-b -p --build --pretty --project --skipLibCheck",
    "prettier": "-l --list-different",
    "playwright test": "-g --list --project --reporter --retries --workers",
    **dict.fromkeys(("biome check", "biome ci", "biome lint", "biome format"), "--max-diagnostics --reporter"),
    **dict.fromkeys(("markdownlint", "markdownlint-cli2", "oxlint", "stylelint"), ""),
    **dict.fromkeys(("svelte-check", "vue-tsc", "tsgo"), "-p --project"),
}
_GO = "-p -bench -benchmem -failfast -json -list -parallel -shuffle -skip -tags -trimpath"
_CARGO = (
    "-p -D -W --bin --bins --doc --examples --exact --no-deps --no-default-features --no-fail-fast --no-run --package"
    " --message-format --test-threads"
)
_OTHER_RUNNERS = {
    **dict.fromkeys(("go test", "go vet", "go build"), _GO),
    **dict.fromkeys(("cargo test", "cargo check", "cargo build", "cargo clippy", "cargo nextest run"), _CARGO),
    **dict.fromkeys(("node --test", "bun test", "deno test", "deno lint", "deno check", "golangci-lint run"), ""),
    **dict.fromkeys(("dotnet test", "dotnet build", "swift test", "swift build", "mix test", "cargo fmt"), ""),
    **dict.fromkeys(("rspec", "rubocop", "phpunit", "shellcheck", "staticcheck"), ""),
    **dict.fromkeys(("mix compile", "mix credo", "mix dialyzer"), "--force --warnings-as-errors"),
    "mix format": "--check-formatted",
    "ctest": "-R --output-on-failure --test-dir",
    "gofmt": "-d -e -l",
}
_RUNNERS = {**_PYTHON_RUNNERS, **_NODE_RUNNERS, **_OTHER_RUNNERS}
# These rewrite files unless they are told only to look.
_FORMATTERS = ("ruff format", "black", "isort", "prettier", "cargo fmt", "mix format")
_LOOKING = ("--check", "--check-formatted", "--check-only", "--diff", "-l", "--list-different")
# Other options can name a program to run or a place to write, or switch on fixing.
_OPTION = re.compile(
    r"-[qvxs]+|-[kmntj]\d*|-r[a-zA-Z]|-r[fEsxXpP]+|-(run|count|race|short|cover|timeout)|--"
    r"|--(quiet|verbose|silent|tb|maxfail|lf|ff|co|collect-only|durations|no-header|color|no-color|cov|timeout"
    r"|ignore|deselect|strict|check|diff|select|noEmit|run|runInBand|ci|coverage|bail|grep|filter|max-warnings"
    r"|release|workspace|all|all-targets|all-features|features|lib|test|tests|locked|offline|nocapture"
    r"|version)"
)
# Code from elsewhere, more arguments from `@file`, and a coverage report that overwrites the file after its colon.
_REACHES_OUT = re.compile(r".*://|@|(npm|jsr):|(annotate|html|json|lcov|markdown(-append)?|xml):", re.DOTALL)
# unittest calls whatever a dotted name leads to, such as `code.interact`.
_DOTTED_NAME = re.compile(r"\w+(\.\w+)+")
_NAMES_TESTS = re.compile(r"(test|case|suite)\w*$|\.py$", re.IGNORECASE)

# A launcher that downloads what it lacks, or imports it, may start only the runners of its own language.
_LAUNCHERS = {
    **dict.fromkeys(("python -m", "python -B -m", "python -u -m", "uvx"), _PYTHON_RUNNERS),
    **dict.fromkeys(("npx", "bunx", "bun x", "npm exec"), _NODE_RUNNERS),
    **dict.fromkeys(("uv run", "poetry run", "pipenv run", "pdm run", "hatch run", "bundle exec"), _RUNNERS),
    **dict.fromkeys(("mise exec --", "mise x --", "time", "env"), _RUNNERS),
}
_LAUNCHER_FLAG = re.compile(
    r"-q|-y|--(quiet|yes|no|no-install|frozen|locked|offline|no-sync|active|dev|all-extras|all-groups|all-packages)|--"
)
_LAUNCHER_SELECTORS = {"uv run": ("--extra", "--group", "--package", "--project", "--directory")}
_VARIABLE = re.compile(r"(PYTHONPATH|CGO_ENABLED|RAILS_ENV|MIX_ENV)=([\w./-]*)")
_LOCAL_BIN = re.compile(r"((?:.*/)?)(?:\.?venv/bin|node_modules/\.bin|vendor/bin)/([^/]+)")
_PYTHON = re.compile(r"python3(\.\d+)?")

_MANAGERS = ("npm", "pnpm", "yarn", "bun")
_MANAGER_FLAG = re.compile(r"-[rs]|--(recursive|silent|workspaces|if-present|parallel|stream)")
_MANAGER_SELECTORS = ("--filter", "-F", "-C", "--dir", "--cwd", "--prefix", "--workspace")
_SCRIPT = re.compile(r"(tests?|lint|build|check|typecheck|type-check|(fmt|format)[:-]check)([:_-][A-Za-z0-9]+)*")
_DOES_MORE = re.compile(r"fix|write|update|watch|serve|deploy|publish|release|push|upload|install|clean", re.IGNORECASE)
# Every operand of these names more work to do, so each has to be a known one.
_TASK_RUNNERS = ("make", "just", "task", "mise run", "turbo run", "mvn", "./mvnw", "gradle", "./gradlew", "rake")
_TASKS = ("all", "compile", "verify")
_TASK_OPTION = re.compile(r"-[sqk]|-j\d*|--quiet|--offline")
_MAKE_FLAG = re.compile(r"-[sqk]|-j\d+|--quiet")
_TOX_ARGUMENTS = re.compile(r"( (-[qvp]+|run|-e ?(py[\d.]*|tests?|lint|type|typing|mypy)))*")
# With `+n` a shell would run the file after all.
_FILES_ONLY = re.compile(r"( [^-+ ]\S*)+")
_CMAKE_ARGUMENTS = re.compile(r"( (-j ?\d*|--parallel( \d+)?|--config \w+))*")


# The variables that say where a tool keeps its cache. It would run the code in one of the second kind.
_CACHES = ("GOCACHE", "GOTMPDIR", "GOLANGCI_LINT_CACHE", "MYPY_CACHE_DIR", "RUFF_CACHE_DIR", "TMPDIR")
_CACHES_OF_CODE = (
    *("CARGO_TARGET_DIR", "GOMODCACHE", "MISE_CACHE_DIR", "npm_config_cache", "PYTHONPYCACHEPREFIX", "UV_CACHE_DIR"),
    "XDG_CACHE_HOME",
)


class MovedCache(NamedTuple):
    folder: str
    holds_code: bool


def moved_cache(word: str) -> MovedCache | None:
    """What a variable in front of a command does, if it only moves a cache."""
    name, _, folder = word.partition("=")
    if name in (*_CACHES, *_CACHES_OF_CODE) and folder and "~" not in folder:
        return MovedCache(folder, name in _CACHES_OF_CODE)
    return None


def without_output(words: list[str], is_temporary: IsInside) -> list[str]:
    """A Go build without its `-o PATH`, if that is a temporary one."""
    if words[:3] == ["go", "build", "-o"] and words[3:] and is_temporary(words[3]):
        return [*words[:2], *words[4:]]
    return words


def is_safe(words: Sequence[str], is_inside: IsInside) -> bool:
    return runner_length(words, is_inside) > 0


def runner_length(words: Sequence[str], is_inside: IsInside) -> int:
    """How many of the words launch and name a runner. Zero unless the whole command is safe."""
    command, runners = _without_launchers(words, is_inside)
    if runners is _RUNNERS and command and command[0] in _MANAGERS and command[:2] != ["bun", "test"]:
        arguments = _script_arguments(command, is_inside)
    elif runners is _RUNNERS and (name := _name_among(command, _TASK_RUNNERS)):
        arguments = _task_arguments(command[len(name.split()) :], name, is_inside)
    else:
        arguments = _runner_arguments(command, runners, is_inside)
    if arguments is None:
        return 0
    return len(words) - len(arguments)


def launcher_length(words: Sequence[str]) -> int:
    """How many of the words only launch what follows them."""
    return len(words) - len(_without_launchers(words, lambda path: True)[0])


def _without_launchers(words: Sequence[str], is_inside: IsInside) -> tuple[list[str], dict[str, str]]:
    """The command that is launched, and the runners that it may be."""
    command, runners = list(words), _RUNNERS
    while command and runners is _RUNNERS:
        command[0] = _program(command[0], is_inside)
        if (variable := _VARIABLE.fullmatch(command[0])) and is_inside(variable[2]):
            command = command[1:]
        elif command[0] == "timeout" and command[1:] and command[1].isdigit():
            command = command[2:]
        elif launcher := _name_among(command, _LAUNCHERS):
            runners = _LAUNCHERS[launcher]
            command = command[len(launcher.split()) :]
            if launcher.partition(" ")[0] in ("uv", "npx", "bunx", "npm"):
                selectors = _LAUNCHER_SELECTORS.get(launcher, ())
                command = _without_options(command, _LAUNCHER_FLAG, selectors, is_inside)
            if launcher == "uv run" and command[:1] == ["-m"]:
                command = ["python", *command]
        else:
            break
    return command, runners


def _program(word: str, is_inside: IsInside) -> str:
    if (local := _LOCAL_BIN.fullmatch(word)) and is_inside(local[1]):
        word = local[2]
    if _PYTHON.fullmatch(word):
        return "python"
    return word


def _name_among(command: Sequence[str], names: Iterable[str]) -> str | None:
    """The first of the names, each of one or more words, that the command starts with."""
    for name in names:
        if list(command[: len(name.split())]) == name.split():
            return name
    return None


def _without_options(
    words: list[str], flag: re.Pattern[str], selectors: Sequence[str], is_inside: IsInside
) -> list[str]:
    """Drops the leading options: flags, and selectors of a part of the project, each with its value."""
    while words:
        name, equals, value = words[0].partition("=")
        if flag.fullmatch(words[0]) or (name in selectors and equals and is_inside(value)):
            words = words[1:]
        elif words[0] in selectors and words[1:] and not words[1].startswith("-") and is_inside(words[1]):
            words = words[2:]
        else:
            break
    return words


def _script_arguments(command: list[str], is_inside: IsInside) -> list[str] | None:
    """What follows the script or runner that a package manager starts, if all of it is safe."""
    manager, rest = command[0], command[1:]
    selectors: Sequence[str] = _MANAGER_SELECTORS
    if manager == "npm":
        selectors = ("-w", "--workspace", "--prefix")
    if manager == "yarn" and rest[:1] == ["workspace"]:
        selectors = ("workspace",)
    rest = _without_options(rest, _MANAGER_FLAG, selectors, is_inside)
    verb = None
    if rest[:1] in (["run"], ["exec"]):
        verb, rest = rest[0], _without_options(rest[1:], _MANAGER_FLAG, selectors, is_inside)
    if verb == "exec" or not rest or not _is_script(rest[0]):
        if manager in ("pnpm", "yarn") or (manager == "bun" and verb != "exec"):
            return _runner_arguments(rest, _NODE_RUNNERS, is_inside)
        return None
    if _are_plain(_without_options(rest[1:], _MANAGER_FLAG, selectors, is_inside), _JS_TEST, is_inside):
        return rest[1:]
    return None


def _task_arguments(words: list[str], runner: str, is_inside: IsInside) -> list[str] | None:
    """What follows the first task, if all of it is safe."""
    if runner == "make":
        words = _without_options(words, _MAKE_FLAG, ("-C",), is_inside)
    tasks = []
    for before, word in pairwise(["", *words]):
        if not _TASK_OPTION.fullmatch(word) and not (before == "-j" and word.isdigit()):
            tasks.append(word)
    if not all(task in _TASKS or _is_script(task) for task in tasks):
        return None
    if tasks:
        return words[words.index(tasks[0]) + 1 :]
    if runner in ("task", "mise run", "turbo run"):
        return None
    return words


def _is_script(name: str) -> bool:
    return bool(_SCRIPT.fullmatch(name)) and not _DOES_MORE.search(name)


def _runner_arguments(command: list[str], runners: dict[str, str], is_inside: IsInside) -> list[str] | None:
    """What follows the runner's name, if all of it is safe."""
    # tox and cmake can be handed any command, in several ways.
    if command[:1] == ["tox"] and "pytest" in runners:
        return _if_written_as(command[1:], _TOX_ARGUMENTS)
    if command[:2] == ["cmake", "--build"] and runners is _RUNNERS and command[2:] and is_inside(command[2]):
        return _if_written_as(command[3:], _CMAKE_ARGUMENTS)
    if command[:2] in (["bash", "-n"], ["sh", "-n"]) and runners is _RUNNERS and all(map(is_inside, command[2:])):
        return _if_written_as(command[2:], _FILES_ONLY)
    runner = _name_among(command, runners)
    if runner is None:
        return None
    arguments = command[len(runner.split()) :]
    # With `-x`, rubocop corrects the layout.
    if runner == "rubocop" and any(re.fullmatch(r"-\w*x\w*", word) for word in arguments):
        return None
    if runner == "vitest" and {"init", "dev", "watch"} & set(arguments):
        return None
    dotted = filter(_DOTTED_NAME.fullmatch, arguments)
    if runner == "unittest" and not all(map(_NAMES_TESTS.search, dotted)):
        return None
    checked = arguments
    if runner == "pytest":
        checked = _without_disabled_plugins(arguments)
    if not _are_plain(checked, runners[runner], is_inside):
        return None
    if runner in _FORMATTERS:
        return _after_looking_option(arguments, runner)
    return arguments


def _if_written_as(arguments: list[str], grammar: re.Pattern[str]) -> list[str] | None:
    if grammar.fullmatch("".join(f" {word}" for word in arguments)):
        return arguments
    return None


def _without_disabled_plugins(arguments: list[str]) -> list[str]:
    return [word for word, after in pairwise([*arguments, ""]) if not (word == "-p" and after.startswith("no:"))]


def _after_looking_option(arguments: list[str], runner: str) -> list[str] | None:
    """What follows the option that makes a formatter only look. None if there is none that surely does.

    Any other option before it could take it for its value, and after `--` it would be a file.
    """
    harmless = ["-q", "--quiet", "--all", "--no-cache"]
    if runner == "cargo fmt":
        harmless.append("--")
    for count, word in enumerate(arguments, 1):
        if word in _LOOKING:
            return arguments[count:]
        if word.startswith("-") and word not in harmless:
            break
    return None


def _are_plain(words: Sequence[str], own_options: str, is_inside: IsInside) -> bool:
    for word in words:
        value = word
        if word.startswith("-"):
            option, _, value = word.partition("=")
            if not _OPTION.fullmatch(option) and not {option, word} & set(own_options.split()):
                return False
        # A path can follow a colon.
        if _REACHES_OUT.match(value) or not all(map(is_inside, {value, *value.split(":")})):
            return False
    return True
