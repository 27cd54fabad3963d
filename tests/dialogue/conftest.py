import pytest
from support.scripted import Scripted


@pytest.fixture
def site(tmp_path):
    return Scripted(tmp_path)
