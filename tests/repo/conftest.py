"""Situations for the tests of `csa.repo`."""

import pytest

from tests.repo.attempts import FILES, Attempt
from tests.support.repos import make_repo


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", FILES)


@pytest.fixture
def begin(repo):
    """Takes a baseline of `repo`, as a launcher does before its worker starts."""
    return lambda tree=repo: Attempt(tree)
