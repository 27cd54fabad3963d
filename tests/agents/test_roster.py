import pytest
from pydantic import ValidationError

from foreplan.agents.protocol import find_json
from foreplan.agents.roster import Roster, installed
from foreplan.core.config import AgentConfig, Config
from foreplan.errors import ForeplanError


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    return lambda name: (tmp_path / name).touch(0o755)


def test_each_source_comes_before_the_last(monkeypatch, install):
    def chosen(roles=(), model=None):
        roster = Roster(Config(roles=dict(roles)), model)
        return roster.describe("planner"), roster.named("planner")

    monkeypatch.delenv("FOREPLAN_MODEL")
    assert chosen() == (None, False)
    monkeypatch.setenv("OPENAI_API_KEY", "k")
    assert chosen() == ("openai:gpt-6.1-sol, from OPENAI_API_KEY", False)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "k")
    assert chosen() == ("anthropic:claude-sonnet-5-5, from ANTHROPIC_API_KEY", False)
    install("opencode")
    install("codex")
    assert installed() == ["codex", "opencode"]
    assert chosen() == ("codex, from PATH", False)
    monkeypatch.setenv("FOREPLAN_MODEL", "a:b")
    assert chosen() == ("a:b, from FOREPLAN_MODEL", True)
    assert chosen(model="c:d") == ("c:d, from --model", True)
    assert chosen({"planner": "e:f"}, "c:d") == (
        "e:f, from roles.planner in foreplan.toml, which comes before --model",
        True,
    )


@pytest.mark.parametrize(
    ("roles", "expected"),
    [
        ({"planner": "p:p"}, "ppp"),
        ({"executor": "e:e"}, "eee"),
        ({"planner": "p:p", "executor": "e:e"}, "pee"),
        ({"planner": "p:p", "reviewer": "r:r"}, "ppr"),
    ],
)
def test_an_unset_role_falls_back(roles, expected):
    roster = Roster(Config(roles=roles))
    assert "".join(roster.agent(role).name[0] for role in ("planner", "executor", "reviewer")) == expected


def test_none_stops_detection(monkeypatch, install):
    install("claude")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "k")
    roster = Roster(Config())
    assert (roster.describe("executor"), roster.names) == (None, [])
    with pytest.raises(ForeplanError, match='FOREPLAN_MODEL says "none"'):
        roster.agent("executor")
    assert Roster(Config(roles={"executor": "claude", "planner": "none"})).describe("planner") is None


def test_no_model_and_unknown_names_give_the_remedy(monkeypatch):
    monkeypatch.delenv("FOREPLAN_MODEL")
    with pytest.raises(ForeplanError, match="Install Claude Code"):
        Roster(Config()).agent("planner")
    with pytest.raises(ForeplanError, match=r'(?s)"gpt", from --model.*PROVIDER:MODEL'):
        Roster(Config(), "gpt").agent("planner")


def test_an_owner_replaces_the_role():
    roster = Roster(Config(roles={"executor": "claude"}, agents={"mine": AgentConfig(command=("cat",))}))
    assert roster.names == ["mine", "claude"]
    assert roster.agent("executor", "mine").name == "mine"
    with pytest.raises(ForeplanError, match="known: mine, claude"):
        roster.agent("executor", "yours")


@pytest.mark.parametrize(
    ("agent", "words"),
    [
        ({}, "needs one of"),
        ({"command": ["a"], "use": "codex"}, "use cannot go with command"),
        ({"use": "codex", "base_url": "http://a"}, "base_url cannot go with use"),
        ({"use": "opencode", "reasoning": "low"}, "together with a model"),
        ({"model": "a:b", "reasoning": "lots"}, "must be one of"),
        ({"model": "a:b", "base_url": "localhost:80"}, "must start with"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(agent, words):
    with pytest.raises(ValidationError, match=words):
        AgentConfig.model_validate(agent)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (" [] ", []),
        ('{"a": "```json\\n[1]\\n```"}', {"a": "```json\n[1]\n```"}),
        ('Like this:\n```json\n{"a": 11}\n```\nSo:\n```\n{"a": 2}\n```\nDone.', {"a": 2}),
        ('See [1] and {braces}: {"a": ["}"]}. Also [2nd].', {"a": ["}"]}),
    ],
)
def test_json_is_found_in_a_reply(text, value):
    assert find_json(text) == value


@pytest.mark.parametrize(
    "text", ["", "17", "No.", '{"first": {"ok": true}, "ok": fal', '[{"ok": true}, ', "[" * 100_000], ids=len
)
def test_no_piece_of_broken_json_passes_for_the_whole(text):
    with pytest.raises(ValueError, match="JSON"):
        find_json(text)


@pytest.mark.parametrize(
    ("name", "says", "chosen"),
    [
        ("claude", "2.1.258 (Claude Code)", False),
        ("claude", "2.1.259 (Claude Code)", True),
        ("codex", "codex-cli 0.99.0", False),
        ("opencode", "1.19.5", True),
        ("opencode", "opencode v0.15.0", False),
    ],
)
def test_a_version_that_would_be_refused_is_not_chosen(monkeypatch, install, tmp_path, name, says, chosen):
    monkeypatch.delenv("FOREPLAN_MODEL")
    install(name)
    (tmp_path / name).write_text(f"#!/bin/sh\necho '{says}'; echo >> '{tmp_path}/asked'")
    if not chosen:
        with pytest.raises(ForeplanError, match=rf"(?s){name} is version \d.* or later.*Update it"):
            Roster(Config()).agent("planner")
    monkeypatch.setenv("OPENAI_API_KEY", "k")
    assert [Roster(Config()).describe("planner").endswith("PATH") for _ in range(2)] == [chosen] * 2
    assert not chosen or (tmp_path / "asked").read_text() == "\n"


def test_well_known_acp_agents_work_by_name_but_are_never_chosen_unasked(monkeypatch, install):
    monkeypatch.delenv("FOREPLAN_MODEL")
    install("goose")
    with pytest.raises(ForeplanError, match="--model goose"):
        Roster(Config()).agent("planner")
    assert Roster(Config(), "goose").agent("planner").settings.acp == ("goose", "acp")
    assert Roster(Config(), "a:b").agent("executor", owner="goose").name == "goose"
