"""GitHub, through the real `gh`."""

import os

import pytest
from support.github import TOKEN, Description, GitHub
from support.shipping import adds

from foreplan import ForeplanError


@pytest.fixture
def github(installed, team, tmp_path, monkeypatch):
    server = GitHub(Description(installed("github-rest.json"), installed("github.graphql")), tmp_path)
    remote, url = team.add_remote(), f"https://{server.host}/o/r.git"
    team.git("remote", "set-url", "origin", url)
    team.git("config", f"url.{remote}.insteadOf", url)
    server.head = team.on_remote
    monkeypatch.setenv("PATH", f"{installed('bin')}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("GH_HOST", server.host)
    monkeypatch.setenv("GH_ENTERPRISE_TOKEN", TOKEN)
    monkeypatch.setenv("GH_TELEMETRY", "false")
    monkeypatch.setenv("DO_NOT_TRACK", "1")
    monkeypatch.setenv("SSL_CERT_FILE", str(server.certificate))
    yield server
    server.stop()
    assert server.faults == []


def said(id, user, body, **fields):
    return {"id": id, "user": {"login": user}, "body": body, **fields}


def thread(user, body, resolved=False, writes=False):
    author, review = {"__typename": "User", "login": user}, {"authorCanPushToRepository": writes}
    comment = {"id": body, "body": body, "state": "SUBMITTED", "author": author, "pullRequestReview": review}
    return {"isResolved": resolved, "path": "a.txt", "line": 1, "comments": {"nodes": [comment]}}


def test_the_whole_trip_keeps_to_githubs_description(team, github, monkeypatch):
    team.run(adds("a"), goal="Añadir a")
    with monkeypatch.context() as patch:
        patch.setenv("GH_ENTERPRISE_TOKEN", "expired")
        with pytest.raises(ForeplanError, match=r"(?s)401.*Bad credentials.*gh auth login"):
            team.project.ship("work")
    assert team.on_remote() is None
    github.lose_reply = True
    with pytest.raises(ForeplanError, match="answered 502"):
        team.project.ship("work")
    github.lose_reply = False
    shipment = team.project.ship("work")
    (pull,) = github.pulls
    assert (shipment.url, pull["title"]) == (pull["html_url"], "Work") and "Añadir a" in pull["body"]

    github.permissions = {"bob": "write", "eve": "read"}
    github.threads = [thread("bob", "SKIP resolved", True), thread("kim", "KEEP line", writes=True)]
    output = {"title": None, "summary": "KEEP summary", "text": None}
    job = {"id": 7, "name": "tests", "output": output, "html_url": None, "app": {"slug": "github-actions"}}
    github.lists = {
        "comments": [
            said(1, "eve", "SKIP reader"),
            said(2, "ci[bot]", "SKIP bot"),
            said(3, "bob", "KEEP talk"),
        ],
        "reviews": [
            said(4, "kim", "SKIP since approved", state="CHANGES_REQUESTED"),
            said(5, "kim", "SKIP approval", state="APPROVED"),
            said(6, "bob", "KEEP review", state="CHANGES_REQUESTED"),
        ],
        "status": [{"context": "ci", "state": "error", "description": "KEEP status", "target_url": None}],
        "check-runs": [
            job | {"name": "SKIP passed", "conclusion": "success"},
            job | {"conclusion": "failure"},
        ],
    }
    github.log = (
        "2027-01-01T00:00:00Z \x1b[31mKEEP log\n2027-01-01T00:00:01Z ##[error]Exit 1\nSKIP clean-up\n"
    )
    team.will_plan(adds("b"), title="Review")
    found, brief = team.project.followup("work", from_pr=True), team.brief("planner")
    assert "SKIP " not in brief and brief.count("KEEP") == 6 and found.ignored == ["eve", "ci[bot]"]
    team.carry_out(found.draft.path)

    pull["body"] += "\n\nA person's note"
    assert team.project.ship("work").pull_request == 1
    assert "Do b" in pull["body"] and pull["body"].endswith("A person's note")
    pull["state"] = "closed"
    assert team.project.ship("work").pull_request == 2
