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
    ],
)
def test_known_runners_are_safe(gate, command):
    judgement = gate.shell(command)
    assert (judgement.result, judgement.safe) == ("ask", True)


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
        "make test CC=./deploy",
    ],
)
def test_anything_else_is_left_to_a_person(gate, command):
    judgement = gate.shell(command)
    assert (judgement.result, judgement.safe) == ("ask", False)


def test_a_rule_that_asks_is_not_answered_by_the_classifier(gate):
    assert not gate.given([("ask", "shell", "pytest")]).shell("pytest").safe
