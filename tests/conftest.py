"""Settings and fixtures for the whole suite."""

import os
import signal

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

from csa.scripted_model.server import ScriptedModel  # noqa: E402
from tests.support.attempts import FILES, Attempt  # noqa: E402
from tests.support.repos import make_repo  # noqa: E402
from tests.support.world import World  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")
# A suite that was started in the background ignores Ctrl-C, and so would the programs that its tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """An empty home folder, so that no test sees the developer's git, agent or csa settings."""
    folder = tmp_path_factory.mktemp("home")
    (folder / ".gitconfig").write_text(
        "[user]\nname = csa tests\nemail = tests@example.invalid\n[init]\ndefaultBranch = main\n"
    )
    for name in list(os.environ):
        if name.startswith(("GIT_", "XDG_", "CSA_", "CLAUDE", "ANTHROPIC", "CODEX", "OPENAI", "WSL_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    return folder


@pytest.fixture
def model():
    with ScriptedModel() as server:
        yield server


@pytest.fixture
def world(tmp_path, home, model):
    """csa with the real `claude`."""
    made = World(tmp_path, home, model)
    yield made
    made.close()


@pytest.fixture
def stub(world):
    """csa with a worker that runs its prompt as Python."""
    return world.use_stub()


@pytest.fixture
def in_process(world, monkeypatch):
    """For the Python API, whose workers inherit this process's environment: it becomes the world's, and no more."""
    for name in list(os.environ):
        if not name.startswith("PYTEST"):
            monkeypatch.delenv(name)
    for name, value in world.env.items():
        monkeypatch.setenv(name, value)
    return world


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", FILES)


@pytest.fixture
def begin(repo):
    """Takes a baseline of `repo`, as a launcher does before its worker starts."""
    return lambda tree=repo: Attempt(tree)
