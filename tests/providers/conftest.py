import pytest

from tests.providers.stage import Stage


@pytest.fixture
def stage(request, tmp_path, home, model):
    made = Stage(tmp_path, home, model, request.param)
    yield made
    made.close()
