"""Where a forge's token goes, and where it does not."""

import asyncio

import pytest
from support.shipping import adds

from foreplan import forges
from foreplan.core.protocols import Place

TOKEN = "3f786850e387550fdab836ed7e6dc881de23001b"


@pytest.fixture
def connect(tmp_path, monkeypatch):
    def to(url, **variables):
        for name in ("GITEA_URL", "GITEA_TOKEN", "FORGEJO_URL", "FORGEJO_TOKEN"):
            monkeypatch.setenv(name, variables.get(name, ""))
        monkeypatch.setenv("PATH", str(tmp_path))  # which has no gh
        forge = asyncio.run(forges.connect(forges.address_of(url), url, Place(folder=tmp_path)))
        return forge.address.site, forge._headers["Authorization"]

    return to


def test_a_named_site_gets_its_own_token(connect):
    site = "https://127.0.0.1:1"
    found = connect(f"{site}/o/r.git", GITEA_TOKEN="other", FORGEJO_URL=site, FORGEJO_TOKEN="own")
    assert found == (site, "token own")


def test_a_token_named_for_https_is_not_sent_in_the_clear(connect):
    site = "https://127.0.0.1:1"
    assert connect("http://127.0.0.1:1/o/r.git", GITEA_URL=site, GITEA_TOKEN="own") == (site, "token own")


def test_a_token_that_a_check_prints_is_not_recorded(make_team, monkeypatch):
    monkeypatch.setenv("GITEA_TOKEN", TOKEN)
    team = make_team()
    team.run(adds("a", check=['echo "it is $GITEA_TOKEN"']))
    team.project.close()
    stored = b"".join(it.read_bytes() for it in team.base.rglob("journal.db*"))
    assert b"it is " in stored and TOKEN.encode() not in stored
