import pytest
from support.repos import make_repo


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "project", {"a.txt": "one\n", "b.txt": "two\n", ".gitignore": "out/\n.env\n"})
