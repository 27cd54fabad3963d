import os
from contextlib import ExitStack

import pytest
from support import temporal


@pytest.fixture(scope="session")
def installed():
    try:
        temporal.program()
    except LookupError as why:
        (pytest.fail if os.environ.get("FOREPLAN_TEST_ALL") == "1" else pytest.skip)(f"no Temporal: {why}")


@pytest.fixture(scope="session")
def server(installed, tmp_path_factory):
    server = temporal.Server(tmp_path_factory.mktemp("temporal"))
    try:
        yield server.start()
    finally:
        server.kill()


@pytest.fixture
def owned():
    """Ends what it is given when the test does."""
    with ExitStack() as stack:

        def own(thing):
            stack.callback(thing.kill)
            return thing

        yield own


@pytest.fixture
def make_site(server, owned, tmp_path, clean_path):
    return lambda server=server, **options: owned(temporal.Site(tmp_path, server, clean_path, **options))


@pytest.fixture
def site(make_site):
    return make_site()
