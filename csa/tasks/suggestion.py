"""Guessing a project's verify command from the files at its top."""

import os
import re

from csa.system.files import read_regular

_NODE_TEST = r'"test"\s*:\s*"(?!echo .{0,3}Error: no test)'
_NODE_MANAGERS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun run", "bun.lockb": "bun run"}
# A file, a pattern that it has to hold, and the command. The first that fits is taken.
_SIGNS = (
    ("Cargo.toml", "", "cargo test"),
    ("go.mod", "", "go test ./..."),
    ("poetry.lock", "pytest", "poetry run pytest -q"),
    *((name, "pytest", "pytest -q") for name in ("pyproject.toml", "pytest.ini", "setup.cfg", "tox.ini")),
    ("build/CMakeCache.txt", "", "cmake --build build && ctest --test-dir build --output-on-failure"),
    ("CMakeLists.txt", "", "cmake -B build && cmake --build build && ctest --test-dir build --output-on-failure"),
    ("Makefile", r"(?m)^test\s*:", "make test"),
    ("Makefile", r"(?m)^check\s*:", "make check"),
    *((name, "", "pytest -q") for name in ("pyproject.toml", "setup.py", "conftest.py")),
    ("gradlew", "", "./gradlew test"),
    ("pom.xml", "", "mvn -q test"),
    ("Gemfile", "rspec", "bundle exec rspec"),
    ("composer.json", "phpunit", "vendor/bin/phpunit"),
    ("mix.exs", "", "mix test"),
)


def suggest_verify(folder: str) -> str | None:
    if _holds(f"{folder}/package.json", _NODE_TEST):
        managers = [manager for lock, manager in _NODE_MANAGERS.items() if os.path.isfile(f"{folder}/{lock}")]
        return f"{[*managers, 'npm'][0]} test"
    for name, pattern, command in _SIGNS:
        if _holds(f"{folder}/{name}", pattern):
            return command
    return None


def _holds(path: str, pattern: str) -> bool:
    return os.path.isfile(path) and re.search(pattern, read_regular(path, 1 << 20).decode(errors="replace")) is not None
