import os

import pytest
from support.shipping import Team, tool


@pytest.fixture
def make_team(tmp_path, monkeypatch):
    made = []

    def make(**options):
        made.append(team := Team(tmp_path, **options))
        monkeypatch.chdir(team.folder)
        return team

    yield make
    for team in made:
        team.project.close()


@pytest.fixture
def team(make_team):
    return make_team()


@pytest.fixture(scope="session")
def installed():
    def find(name):
        try:
            return tool(name)
        except LookupError as why:
            (pytest.fail if os.environ.get("FOREPLAN_TEST_ALL") == "1" else pytest.skip)(str(why))

    return find
