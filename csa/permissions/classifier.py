"""The `auto` mode's classifier: well-known test, lint and build runners, used inside the working directory.

These run the repository's own code. "Safe" means that this is all they were asked to do.
"""

import re
from collections.abc import Callable, Sequence

_SCRIPTS = ("test", "tests", "lint", "build", "check", "typecheck", "type-check")
_RUNNERS = tuple(
    tuple(runner.split())
    for runner in (
        *("pytest", "unittest", "tox", "mypy", "pyright", "flake8", "pylint"),
        *("ruff check", "ruff format --check", "black --check", "isort --check"),
        *("jest", "vitest run", "mocha", "eslint", "tsc", "prettier --check", "node --test", "deno test", "deno lint"),
        *("npm test", "pnpm test", "yarn test", "bun test", "pnpm lint", "yarn lint", "pnpm build", "yarn build"),
        *(f"{manager} run {script}" for manager in ("npm", "pnpm", "yarn", "bun") for script in _SCRIPTS),
        *("cargo test", "cargo check", "cargo build", "cargo clippy", "cargo fmt --check"),
        *("go test", "go vet", "go build", "golangci-lint run"),
        *("dotnet test", "dotnet build", "swift test", "swift build", "mix test", "ctest", "cmake --build"),
        *("rspec", "rubocop", "phpunit", "shellcheck"),
    )
)
# Every operand of these names more work to do, so each has to be a known one.
_TASK_RUNNERS = ("make", "just", "mvn", "./mvnw", "gradle", "./gradlew", "rake")
_TASKS = (*_SCRIPTS, "all", "compile", "verify")
_TASK_OPTION = re.compile(r"-[sqk]|-j\d*|--quiet|--offline")
_LAUNCHERS = (("uv", "run"), ("poetry", "run"), ("bundle", "exec"), ("python", "-m"))
_LOCAL_BIN = re.compile(r"^(\./)?(\.?venv/bin|node_modules/\.bin|vendor/bin)/")
_PYTHON = re.compile(r"python3(\.\d+)?")
# Other options can name a program to run or a place to write, or switch on fixing.
_OPTION = re.compile(
    r"-[qvxs]+|-[kmntj]\d*|-r[a-zA-Z]|-(run|count|race|short|cover|timeout)|--"
    r"|--(quiet|verbose|silent|tb|maxfail|lf|ff|co|collect-only|durations|no-header|color|no-color|cov|timeout"
    r"|ignore|deselect|strict|check|diff|select|noEmit|run|runInBand|ci|coverage|bail|grep|filter|max-warnings"
    r"|release|workspace|package|all|all-targets|all-features|features|lib|test|tests|locked|offline|nocapture)"
)


def is_safe(words: Sequence[str], is_inside: Callable[[str], bool]) -> bool:
    """`is_inside` tells whether a path, as the command would take it, is inside the working directory."""
    words = _without_launchers(words)
    if words and words[0] in _TASK_RUNNERS:
        return all(word in _TASKS or _TASK_OPTION.fullmatch(word) for word in words[1:])
    runner = next((runner for runner in _RUNNERS if tuple(words[: len(runner)]) == runner), None)
    return runner is not None and all(_is_plain(word, is_inside) for word in words[len(runner) :])


def _without_launchers(words: Sequence[str]) -> Sequence[str]:
    for launcher in _LAUNCHERS:
        if words:
            program = _LOCAL_BIN.sub("", words[0])
            words = ["python" if _PYTHON.fullmatch(program) else program, *words[1:]]
        if tuple(words[:2]) == launcher:
            words = words[2:]
    return words


def _is_plain(word: str, is_inside: Callable[[str], bool]) -> bool:
    if word.startswith("-"):
        option, _, word = word.partition("=")
        if not _OPTION.fullmatch(option):
            return False
    # Several runners read more arguments from `@file`.
    return "://" not in word and not word.startswith("@") and is_inside(word)
