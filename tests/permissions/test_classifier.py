import pytest


@pytest.mark.parametrize(
    "command",
    [
        "pytest -xq src/a.py::test_a -k 'a and b' --tb=short",
        "python3 -m pytest src/*.py",
        "python -m unittest discover",
        "uv run python -m mypy --strict src",
        ".venv/bin/ruff check .",
        "cd src && CI=1 timeout 60 npm test -- --run 2>&1 | tail -20",
        "npm run lint && cargo test --workspace",
        "go test -race ./...",
        "make -j4 test",
        "uv run --frozen --group dev pytest -W error -p no:cacheprovider --cov-report=term-missing",
        "PYTHONPATH=src poetry run python3.12 -m pytest",
        "npx tsc -p src --noEmit",
        "bunx jest src",
        "pnpm --filter web test",
        "pnpm -r run lint",
        "pnpm exec vitest run",
        "yarn workspace web test:unit",
        "npm run test:unit -w web",
        "mise run test",
        "go test -tags=slow -count=1 ./...",
        "gofmt -l .",
        "cargo fmt --all -- --check",
        "ruff format . --check",
        "tox -e py312",
        "make -j 4 test",
        "PYTHONPATH=src timeout 60 python -B -m pytest -rfEs --cov-report=term:skip-covered",
        "npm test -- --watchAll=false",
        "cargo test --package web -- --test-threads=1",
        "python -m unittest tests.test_a.Parser.test_b test_a.py",
    ],
)
def test_known_runners_are_safe(gate, command):
    judgement = gate.shell(command)
    assert (judgement.result, judgement.safe) == ("ask", True)
    granted = gate.given(allow_runners=True).shell(command)
    assert (granted.result, granted.rule, granted.runs_command) == ("allow", "--allow-runners", True)


@pytest.mark.parametrize(
    "command",
    [
        "pytest ../outside",
        "pytest src/linked/*",
        "pytest --ignore=../outside",
        "pytest --basetemp=docs",
        "pytest @arguments",
        "pytest $(./deploy)",
        "pytest; ./deploy",
        "pytest; cat ../outside/note.txt",
        "cd ../browser && pytest",
        "../outside/pytest",
        "sudo pytest",
        "PYTHONPATH=../outside pytest",
        "python -m pip install x",
        "python -c 1",
        "uv run",
        "ruff check --fix",
        "ruff format",
        "npm install",
        "npm run deploy",
        "go test -exec ./deploy",
        "make install",
        "npx pytest",
        "npx --package=other tsc",
        "uv run --with other pytest",
        "uv run --directory ../outside pytest",
        "pnpm -C ../outside test",
        "pnpm dlx jest",
        "npm run lint:fix",
        "npm run build:deploy",
        "mise run release",
        "gofmt -w .",
        "black --ignore --check .",
        "ruff format . -- --check",
        "rubocop -x",
        "tox exec -- rm a",
        "tox -x testenv.commands=rm",
        "cmake --build . -t install",
        "pytest --cov-report=html:../outside",
        "pytest -p other",
        "make test CC=./deploy",
        "npm exec jest --package=other",
        "deno test npm:other",
        "echo 'print(1)' | python -m unittest code.interact",
        "pytest --cov --cov-report=xml:README.md",
        "pytest --cov --cov-report lcov:.git/config",
        "npx jest --watchAll",
    ],
)
def test_anything_else_is_left_to_a_person(gate, command):
    judgement = gate.shell(command)
    assert (judgement.result, judgement.safe) == ("ask", False)
    assert gate.given(allow_runners=True).shell(command).result == "ask"


def test_a_rule_that_asks_is_not_answered_by_the_classifier(gate):
    assert not gate.given([("ask", "shell", "pytest")]).shell("pytest").safe
    assert gate.given([("ask", "shell", "pytest")], allow_runners=True).shell("uv run pytest").result == "ask"
