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
        "GOCACHE=/tmp/go-cache go test ./...",
        "env GOCACHE=.cache/go CI=1 GOMODCACHE=/var/tmp/mod timeout 60 go vet ./...",
        "go build -o /dev/null ./src",
        "mix compile --warnings-as-errors && mix format --check-formatted",
        "npx markdownlint docs && bunx playwright test --project=chromium && pnpm biome check .",
        "bun tsc --noEmit",
        "bash -n src/a.sh",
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
        "GOCACHE=/etc go test",
        "GOCACHEPROG=./deploy go test",
        "GOCACHE=/tmp/x ./deploy",
        "go build -o README.md ./src",
        "mix format",
        "npx biome check --write .",
        "npx playwright test --update-snapshots",
        "bash -n +n src/a.sh",
        "bash -n -c ./deploy",
    ],
)
def test_anything_else_is_left_to_a_person(gate, command):
    judgement = gate.shell(command)
    assert (judgement.result, judgement.safe) == ("ask", False)
    assert gate.given(allow_runners=True).shell(command).result == "ask"


def test_a_rule_that_asks_is_not_answered_by_the_classifier(gate):
    assert not gate.given([("ask", "shell", "pytest")]).shell("pytest").safe
    assert gate.given([("ask", "shell", "pytest")], allow_runners=True).shell("uv run pytest").result == "ask"


def test_a_reviewer_cannot_have_a_runner_load_code_from_its_scratch_folder(gate):
    gate = gate.given(allow_runners=True, scratch="/tmp/csa-scratch")
    assert gate.shell("GOCACHE=/tmp/csa-scratch/go go test").result == "allow"
    assert gate.shell("PYTHONPYCACHEPREFIX=/tmp/csa-scratch pytest").result == "ask"


def test_a_grant_covers_the_command_with_its_cache_moved(gate):
    assert gate.given(allow_bash=["go generate"]).shell("GOCACHE=/tmp/go go generate").result == "allow"
