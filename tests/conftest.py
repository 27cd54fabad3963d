import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers
from support import transactions
from support.postgres import Server

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Hypothesis also draws on the constants of whichever of our modules are loaded, and has no setting for that.
# A test's examples would then depend on which tests its process had run before.
pytest.MonkeyPatch().setattr(providers, "_get_local_constants", providers.Constants)
transactions.watch()


@pytest.fixture(autouse=True)
def no_io_in_transactions():
    transactions.found.clear()
    yield
    assert not transactions.found, "do this before the transaction or after it"


@pytest.fixture(scope="session")
def clean_path(tmp_path_factory):
    """A PATH with the system's programs, less any coding agent that Foreplan would detect."""
    folder = tmp_path_factory.mktemp("bin")
    for source in ("/usr/bin", "/bin", "/usr/sbin"):
        for program in Path(source).glob("*"):
            link = folder / program.name
            if program.name not in {"claude", "codex", "opencode"} and not link.is_symlink():
                link.symlink_to(program)
    return f"{Path(sys.executable).parent}{os.pathsep}{folder}"


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path_factory, clean_path):
    """No test sees the machine's keys, agents, home folder or git identity."""
    for name in list(os.environ):
        if not name.startswith(("PYTEST_", "FOREPLAN_TEST_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", clean_path)
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.setenv("LANG", "C.UTF-8")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("FOREPLAN_MODEL", "none")


@pytest.fixture(scope="session")
def shared_data():
    """Other people's files, which are read from beside the checkout and never committed."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public test data is not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def postgres():
    """A running server that all tests share: each makes a `database()` of its own."""
    try:
        server = Server()
    except LookupError as why:
        (pytest.fail if os.environ.get("FOREPLAN_TEST_ALL") == "1" else pytest.skip)(f"no Postgres: {why}")
    try:
        yield server.start()
    finally:
        server.remove()
