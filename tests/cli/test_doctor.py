"""`foreplan doctor`, and `Project.doctor`."""

import json
import os
import socket
import sys

import pytest
from support import acp_agent
from support.coding_agents import coding_agent
from support.forked import Forked
from support.model_server import ModelServer
from support.repos import commit, git, make_repo, write

from foreplan import Project
from foreplan.project import doctor


@pytest.fixture
def shop(tmp_path):
    make_repo(tmp_path / "shop")
    return tmp_path / "shop"


def findings(folder, **settings):
    with Project(folder, **settings) as project:
        return {it.subject: it for it in project.doctor().findings}


def test_it_exits_0_or_1_and_leaves_nothing_behind(shop):
    foreplan = Forked(shop)
    found = foreplan("doctor", "--json").json
    assert found["ok"] and {"git", "journal", "planner", "sandbox", "forge"} < {
        it["subject"] for it in found["findings"]
    }
    assert not (shop / ".git/foreplan").exists() and git(shop, "status", "--porcelain") == ""
    write(shop, {"foreplan.toml": "lanez = 2\nlease = 'soon'\n"})
    first, second = foreplan("doctor", "--json", code=1).json["findings"]
    assert ("foreplan.toml:1" in first["summary"], first["remedy"]) == (True, 'Did you mean "lanes"?')
    assert "foreplan.toml:2" in second["summary"]


def test_each_fault_has_its_remedy(tmp_path, monkeypatch):
    git(tmp_path, "init", "--quiet")
    write(tmp_path, {".git/foreplan/journal.db": "not a database" * 100, "tools.py": "import missing_module"})
    write(tmp_path, {"bin/bwrap": "#!/bin/sh\nexit 1\n", "bin/codex": "#!/bin/sh\necho 0.1.0\n"})
    for program in (tmp_path / "bin").iterdir():
        program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    roles = {
        "planner": "claude",
        "executor": "codex",
        "reviewer": "anthropic:some-model",
        "researcher": "mute",
    }
    agents = {"mute": {"acp": [sys.executable, "-c", "raise SystemExit('no licence')"]}}
    found = findings(tmp_path, roles=roles, agents=agents, tools=["tools.py"])
    expected = {
        "git": "Make the first commit",
        "tools": "missing_module",
        "journal": "journal.db",
        "planner": "Install it",
        "executor": "Update it",
        "reviewer": "Set ANTHROPIC_API_KEY",
        "researcher": "no licence",
    }
    for subject, words in expected.items():
        finding = found[subject]
        assert finding.state == "fault" and finding.remedy and words in finding.summary + finding.remedy
    assert found["sandbox"].state == "warning" and "user namespaces" in found["sandbox"].remedy
    assert findings(tmp_path, workspace={"sandbox": True})["sandbox"].state == "fault"
    monkeypatch.delenv("FOREPLAN_MODEL")
    assert "needs a model" in findings(tmp_path)["planner"].summary


@pytest.mark.parametrize(
    ("name", "payer"),
    [("claude", "the key in ANTHROPIC_API_KEY"), ("codex", '"scripted"'), ("codex-acp", "its own login")],
)
def test_a_real_agent_gives_its_version_and_who_pays_with_no_call(shop, monkeypatch, name, payer):
    with coding_agent(name, monkeypatch) as agent:
        write(shop, {"foreplan.toml": agent.toml})
        found = findings(shop)["executor"]
        assert found.state == "ok" and f"{name}: version " in found.summary and payer in found.summary
        assert not agent.server.requests
        if name == "claude":
            monkeypatch.delenv("ANTHROPIC_API_KEY")
            assert "claude auth login" in findings(shop)["executor"].remedy


def test_the_built_in_agent_is_not_called(shop):
    with ModelServer() as server:
        write(shop, {"foreplan.toml": server.toml()})
        assert findings(shop)["planner"].state == "ok" and not server.requests


def test_a_forge_that_never_answers_is_only_a_warning(shop, monkeypatch):
    monkeypatch.setattr(doctor, "FORGE_PATIENCE", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        git(shop, "remote", "add", "origin", f"http://127.0.0.1:{silent.getsockname()[1]}/ada/shop.git")
        found = findings(shop)["forge"]
    assert (found.state, found.summary) == ("warning", "no answer in 0.3s")


def test_a_postgres_journal(shop, postgres):
    url = postgres.url(database := postgres.database())
    found = findings(shop, journal=url)["journal"]
    assert found.state == "ok" and database in found.summary
    found = findings(shop, journal=postgres.url("missing").replace("postgres@", "postgres:hunter2@"))[
        "journal"
    ]
    assert found.state == "fault" and "FOREPLAN_JOURNAL" in found.remedy and "hunter2" not in found.summary


@pytest.mark.parametrize(
    ("replies", "said"),
    [
        ({"initialize": {"result": {"protocolVersion": 2}}}, "speaks version 2"),
        ({"session/new": {"error": {"code": -32000, "message": "Sign in"}}}, "is not signed in"),
        ({"session/new": {"error": {"code": -32603, "message": "No model is set"}}}, "No model is set"),
    ],
)
def test_an_acp_agent_that_would_refuse_a_session_is_a_fault(shop, replies, said):
    script = {"initialize": [{"result": {}}]} | {method: [it] for method, it in replies.items()}
    agents = {"a": {"acp": [sys.executable, "-S", acp_agent.__file__, json.dumps(script)]}}
    found = findings(shop, roles={"planner": "a"}, agents=agents, workspace={"sandbox": False})["planner"]
    assert found.state == "fault" and said in found.summary


def test_a_script_that_no_lane_would_have_is_a_fault(shop):
    write(shop, {"agent.sh": "echo done"})
    settings = {"roles": {"planner": "a"}, "agents": {"a": {"command": ["sh", "agent.sh"]}}}
    assert "must be committed" in findings(shop, **settings)["planner"].remedy
    commit(shop, {}, "Add the agent")
    assert findings(shop, **settings)["planner"].state == "ok"


@pytest.mark.parametrize(
    ("workspace", "state", "words"),
    [
        ({"check": ["git status", "CI=1 no-such-runner -q"]}, "fault", "needs no-such-runner"),
        ({"check": ["git status 'x"]}, "fault", "quotation mark"),
        ({"setup": "no-such-installer sync", "check": ["true"]}, "fault", "needs no-such-installer"),
        ({"setup": "git init && its-own-tool", "check": ["no-such-runner"]}, "ok", "--try"),
        ({"check": ["touch ran"]}, "ok", "--try"),
    ],
)
def test_it_seeks_the_programs_of_the_workspace_and_runs_none(shop, workspace, state, words):
    found = findings(shop, workspace=workspace)["workspace"]
    assert found.state == state and words in found.summary and not (shop / "ran").exists()


def test_a_policy_for_a_misspelt_tool_is_a_fault_and_no_review_offers_approval(shop):
    tools = "from foreplan import tool\n@tool\ndef pay() -> None: ..."
    policy = 'tools = ["tools.py"]\n[[policy]]\ntool = "PAY"\nconfirm = true\n'
    write(shop, {"tools.py": tools, "foreplan.toml": policy, "p.md": "# P\n## Steps\n### a\n- tool: pay\n"})
    found = findings(shop)["tools"]
    assert (found.state, found.remedy) == ("fault", 'Did you mean "pay"?')
    shown = Forked(shop)("show", "p.md", code=2)
    assert "matches no tool" in shown.err and "foreplan approve" not in shown.out
