"""Which files are tests and check settings: by convention, by the config's globs, and by what verify runs."""

import os
import re
from collections.abc import Callable, Sequence
from enum import Enum, auto

from csa.changes.byproducts import pattern_test


class Role(Enum):
    """What a file is to the verify command."""

    TEST = auto()
    # It decides which checks run or how they are judged, so even a new one can override the old tests.
    SETTINGS = auto()
    # It may have check settings among other things, such as dependencies or a list of sources.
    MANIFEST = auto()
    DEPENDENCIES = auto()
    SOURCE = auto()


def _matcher(globs: str) -> Callable[[str], object]:
    return pattern_test(globs.split())


_is_test = _matcher(
    "tests Tests __tests__ cypress testdata test-data testsuite unittests __snapshots__ "
    "__fixtures__ __mocks__ /t *.Tests *.Test *-tests *_tests *_test androidTest "
    "test.* tests.* test_*.* test-*.* *_test.* *_tests.* *-test.* *_unittest.* *.test.* *.test-d.* *.spec.* "
    "*_spec.rb *_spec.lua *_spec.cr *_spec.sh *_spec.js *_spec.ts *_spec.coffee *.e2e.* *.e2e-spec.* *.tftest.hcl "
    "*.cy.* *Test.* *Tests.* *.snap *.bats *.feature *.golden *.expected *.approved.*"
)
# Folders with these names usually hold tests, but a product may have a package that is called so.
_LIKELY_FOLDER = re.compile(r"(?:.*?/)??(?:[Tt]est|specs?|e2e)(?=/|\Z)", re.DOTALL)
_SURE_FOLDER = re.compile(r"[Tt]est|e2e|(.*/)?src/test")
_CODE = re.compile(r"\.(py|[cm]?[jt]sx?|go|rs|java|kt|scala|cs|c|h|cc|cpp|hpp|rb|php|swift|ex)$")
_DECLARES_TESTS = re.compile(
    r"""(?mx) ^\s*(RSpec\.)?(describe|it|test|suite|TEST\w*)\b[.(\ ]\s*[("'`\w]
    | \b(def|func|function|fn|void)\ [Tt]est | [@\[](Test|test|Fact)\b | \b(int|void|func|fn)\ main\(
    | ^assert\b | ["':<]c?assert(\.h|/strict)?["'>] | \bextends\ \w*(Spec|Suite)"""
)
_is_settings = _matcher(
    "conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini tox.toml noxfile.py .coveragerc "
    "/pytest.py /unittest.py sitecustomize.py "
    "mypy.ini .mypy.ini ruff.toml .ruff.toml .flake8 .pylintrc pylintrc pyrightconfig.json "
    "jest.config.* jest.setup.* setupTests.* vitest.config.* vitest.workspace.* vitest.setup.* .mocharc* mocha.opts "
    "ava.config.* karma.conf.* playwright.config.* cypress.config.* .taprc .nycrc* .c8rc* .npmrc bunfig.toml "
    ".eslintrc* .eslintignore eslint.config.* biome.json* .prettierignore tsconfig*.json "
    ".golangci.* nextest.toml clippy.toml .clippy.toml **/.cargo/config.toml .rspec .rubocop.yml "
    ".rubocop_todo.yml .simplecov .mvn junit-platform.properties testng.xml *.runsettings .bazelrc .proverc .busted "
    "analysis_options.yaml .swiftlint.yml .clang-tidy staticcheck.conf .stylelintrc* .oxlintrc.json .yamllint* "
    "eslint-suppressions.json .prettierrc* prettier.config.* rustfmt.toml .rustfmt.toml ty.toml psalm*.xml "
    "phpunit.xml* phpstan*.neon* CTestCustom.cmake .shellcheckrc .pre-commit-config.yaml"
)
_is_manifest = _matcher(
    "package.json composer.json deno.json pyproject.toml setup.cfg Cargo.toml CMakeLists.txt meson.build pom.xml "
    "build.gradle build.gradle.kts *.csproj mix.exs vite.config.* BUILD.bazel settings.gradle* gradle.properties "
    "Directory.Build.props build.sbt build.zig Package.swift Makefile.am *.cmake"
)
_is_dependencies = _matcher(
    "*.lock *-lock.json *-lock.yaml bun.lockb npm-shrinkwrap.json go.mod go.sum requirements*.txt Gemfile Pipfile"
)
# The files that a task runner reads. They are part of the check only if verify uses that runner.
_RUNNERS = {
    "g?make": ("GNUmakefile", "makefile", "Makefile", "*.mk"),
    "just": ("justfile", "Justfile", ".justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    "rake": ("Rakefile",),
    "mise": ("mise.toml", ".mise.toml"),
    "npm|pnpm|yarn|bun": ("package.json",),
}
_PATH = r"[\w@+./-]+"
_INTERPRETER = r"(?:python[\d.]*|\$[({]PYTHON[)}]|node|tsx|ts-node|bun|deno|(?:ba|z|da)?sh|ruby|perl|php|source|run)"
_RUN = re.compile(
    rf"""\b{_INTERPRETER}(?:[ \t]+-(?!c\b|-check\b)[\w=-]+)*[ \t]+["']?(?P<argument>{_PATH})"""
    rf"""|(?:^|[;&|("@])[ \t]*(?:\w+=\S*[ \t]+)*(?P<program>[\w.-]*/{_PATH})""",
    re.MULTILINE,
)
_LIKE_A_CHECK = re.compile(r"(?i)(?<![a-z])(check|test|verify|validate|lint|smoke|ci)s?(?![a-z])")
_LIKE_AN_ANSWER = re.compile(r"(?i)(?<![a-z])(checks?|expected|golden)(?![a-z])")
_CONFIG = re.compile(
    r"\b(?:\w*test|\w*lint|jest|mocha|mypy|ruff|flake8|phpunit|coverage|tox)\b[^;&|\n]*?"
    rf"""\s(?:-c|--config[\w-]*|--rcfile)[= ]["']?({_PATH})"""
)
_LIKE_A_HELPER = re.compile(r"\.(ba)?sh$|(^|/)(scripts?|tools|hack)/")
_LIKE_THE_PRODUCT = re.compile(r"(^|/)((src|lib|app|bin)/|(main|__main__|cli|app|index|server|manage)\.\w+$)")
_MAX_FILES_READ = 40


class Roles:
    """The roles under one set of verify commands.

    `read` gives a file's text, as it was and as it is, for a path from where they run. It is empty for no file.
    `files_in` gives the files below a folder, as they were and as they are.
    """

    def __init__(
        self,
        commands: Sequence[str],
        globs: Sequence[str],
        read: Callable[[str], str],
        files_in: Callable[[str], list[str]] = lambda folder: [],
    ) -> None:
        self._read = read
        self._files_in = files_in
        self._holds_tests: dict[str, bool] = {}
        self._is_named_test = pattern_test(globs)
        self._command = "\n".join(commands)
        self._scripts = {path for path in _run_by(self._command) if not _is_product(path)}
        self._runner_files: list[str] = []
        self._texts = [self._command]
        self._follow()
        self._configs = [os.path.normpath(path) for path in _CONFIG.findall("\n".join(self._texts))]
        self._is_answer = pattern_test(_answers_in(self._command))
        self._is_runner_file = pattern_test(self._runner_files)
        settings = map(read, ("pyproject.toml", "pytest.ini", "setup.cfg", "tox.ini"))
        self.runs_doctests = any("doctest" in text for text in (*self._texts, *settings))

    def of(self, path: str) -> Role:
        if _is_settings(path):
            return Role.SETTINGS
        if self._is_named_test(path) or _is_test(path) or self._is_in_test_folder(path) or self._is_answer(path):
            return Role.TEST
        if any(_is_same(path, script) for script in self._scripts):
            return Role.TEST
        if _is_manifest(path) or self._is_runner_file(path):
            return Role.MANIFEST
        if any(_is_same(path, config) for config in self._configs):
            return Role.SETTINGS
        if _is_dependencies(path):
            return Role.DEPENDENCIES
        return Role.SOURCE

    def is_runner_file(self, path: str) -> bool:
        return bool(self._is_runner_file(path))

    def is_named(self, path: str) -> bool:
        """Whether the commands name this very file."""
        return any(_is_same(path, os.path.normpath(word)) for word in re.findall(_PATH, self._command))

    def _is_in_test_folder(self, path: str) -> bool:
        """Code in a folder that is only named like one of tests, and has none, is the product's."""
        found = _LIKELY_FOLDER.match(path)
        if found is None:
            return False
        folder = found[0]
        if _SURE_FOLDER.fullmatch(folder) or not _CODE.search(path):
            return True
        if folder not in self._holds_tests:
            files = [path, *self._files_in(folder)]
            texts = map(self._read, list(filter(_CODE.search, files))[:_MAX_FILES_READ])
            self._holds_tests[folder] = any(map(_is_test, files)) or any(map(_DECLARES_TESTS.search, texts))
        return self._holds_tests[folder]

    def _follow(self) -> None:
        """Adds the runners and the scripts that those found so far use."""
        seen: set[str] = set()
        for text in self._texts:
            for runner, files in _RUNNERS.items():
                if re.search(rf"(?<![\w./-])({runner})(?![\w./-])", text):
                    self._runner_files += files
            # A Makefile or a package.json also says how to start the product itself.
            self._scripts.update(path for path in _run_by(text) if _is_helper(path))
            for path in sorted({*self._scripts, *self._runner_files} - seen)[: max(_MAX_FILES_READ - len(seen), 0)]:
                seen.add(path)
                self._texts.append(self._read(path))


def _run_by(text: str) -> list[str]:
    """The files that the shell text runs, as programs or through an interpreter."""
    paths = []
    for found in _RUN.finditer(text):
        path = os.path.normpath(found["argument"] or found["program"])
        if re.search(r"\s-m\s", found[0]):
            path = path.replace(".", "/") + ".py"
        paths.append(path)
    return paths


def _answers_in(command: str) -> list[str]:
    """The files and folders that the command names, and whose names say that they hold checks or expected output."""
    paths = []
    for word in re.findall(_PATH, command):
        is_path = re.search(r"[./]", word) and not word.startswith(("-", "/"))
        if is_path and _LIKE_AN_ANSWER.search(word) and not _LIKE_THE_PRODUCT.search(word):
            paths.append("**/" + os.path.normpath(word).replace("../", ""))
    return paths


def _is_product(path: str) -> bool:
    return bool(_LIKE_THE_PRODUCT.search(path)) and not _LIKE_A_CHECK.search(path)


def _is_helper(path: str) -> bool:
    return bool(_LIKE_A_CHECK.search(path) or _LIKE_A_HELPER.search(path)) and not _is_product(path)


def _is_same(path: str, word: str) -> bool:
    """A command may have changed folder, or may name the file from the root."""
    word = word.replace("../", "")
    return f"/{path}".endswith(f"/{word}") or (word.startswith("/") and word.endswith(f"/{path}"))
