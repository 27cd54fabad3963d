import pytest
from support.shop import Shop


@pytest.fixture(params=["commands", "tools", "child"])
def shop(request, tmp_path):
    return Shop(tmp_path, request.param)


@pytest.fixture(params=["commands", "child"])
def shell(request, tmp_path):
    """For what only a command can do, such as exit non-zero."""
    return Shop(tmp_path, request.param)


@pytest.fixture
def plain(tmp_path):
    return Shop(tmp_path, "commands")
