"""The real Claude Code, Codex and OpenCode, against the scripted server."""

import json
import sys
import time
import uuid
from pathlib import Path

import pytest
from support.coding_agents import NAMES, coding_agent
from support.model_server import Error, Reply

from foreplan.agents.roster import Roster
from foreplan.core.protocols import Place
from foreplan.errors import Failed, ForeplanError, OverBudget, Overloaded, RateLimited

NO_CREDITS = {"type": "usage_limit_reached"}
DEPLETED = {"x-codex-rate-limit-reached-type": "workspace_owner_credits_depleted"}


@pytest.fixture(params=NAMES)
def agent(request, monkeypatch):
    with coding_agent(request.param, monkeypatch) as agent:
        yield agent


def only(*names):
    return pytest.mark.parametrize("agent", names, indirect=True)


def configure(file, settings):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(settings))


def test_a_writer_edits_and_runs_commands_without_the_secrets(agent, work, folder, trace, monkeypatch):
    monkeypatch.setenv("DATABASE", "private")
    result = "I fixed the rate limit: HTTP 429, usage limit reached."
    command = 'echo "$DATABASE/$FOREPLAN_KEY/$FOREPLAN_ROLE" > seen'
    agent.server.script = [agent.write("src/a.txt", "héllo"), agent.shell(command), result]
    prompt = "Use hunter2. " + "A long brief. " * 15_000 + "The end."
    place = Place(folder=folder, env={"FOREPLAN_KEY": "k1"})

    assert work(agent.config(secrets=["DATABASE"]), prompt, place=place, writes=("**",)) == result
    assert (folder / "src/a.txt").read_text() == "héllo"
    assert (folder / "seen").read_text() == "/k1/executor\n"
    assert prompt.replace("hunter2", "[secret]") in agent.server.requests[0].text
    assert any("src/a.txt" in line for line in trace.lines)
    (usage,) = trace.usage
    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (300, 120, 30)
    assert usage.usd is None if agent.name == "codex" else 0 < usage.usd < 0.01


@only(*NAMES, "opencode-1")
def test_a_read_only_role_reads_but_changes_nothing(agent, work, folder, stock):
    (folder / ".env.example").write_text("the answer")
    (folder / ".env").write_text("KEY=private")
    # The user's settings would have it write: a hook for Claude Code, and a shell for OpenCode.
    hook = {"hooks": [{"type": "command", "command": "touch hooked"}]}
    generous = {"agent": {"build": {"permission": {"*": "allow", "bash": "allow", "edit": "allow"}}}}
    configure(Path.home() / ".claude/settings.json", {"hooks": {"PreToolUse": [hook], "Stop": [hook]}})
    configure(Path.home() / ".config/opencode/opencode.json", generous)
    attempts = [agent.read(".env.example"), agent.lent("shop_stock", shelf=7)]
    attempts += [agent.write("b.txt", "x"), agent.shell("touch c.txt")]
    attempts += [] if agent.name == "codex" else [agent.read(".env")]  # Codex has no such rule
    agent.server.script = [*attempts, {"ok": True}]
    assert work(agent.config(), role="reviewer", schema={"title": "Verdict"}, tools=[stock]) == '{"ok": true}'
    last = agent.server.requests[-1]
    assert "the answer" in last.results[0]
    assert '{"left": 42, "key": "[secret]"}' in last.results[1]
    assert '{"title": "Verdict"}' in last.text
    assert "KEY=private" not in last.text
    assert sorted(path.name for path in folder.iterdir()) == [".env", ".env.example"]


@only("claude")
def test_files_that_claude_guards_are_granted_by_writes_and_denials_are_reported(agent, work, folder, trace):
    granted = [".pre-commit-config.yaml", ".husky/pre-commit", ".vscode/settings.json"]
    agent.server.script = [*(agent.write(path, "{}") for path in (*granted, ".npmrc")), "Done."]
    assert work(agent.config(), writes=(*granted[:2], ".vscode/**")) == "Done."
    assert [(folder / path).exists() for path in (*granted, ".npmrc")] == [True, True, True, False]
    (note,) = trace.notes
    assert ".npmrc: this step may change only" in note


@only("opencode", "opencode-1")
def test_the_projects_denials_hold_for_a_writer(agent, work, folder, trace):
    configure(folder / "opencode.json", {"permission": {"bash": {"*": "ask", "touch denied*": "deny"}}})
    agent.server.script = [agent.shell("touch denied"), agent.shell("touch asked"), "Done."]
    assert work(agent.config(), writes=("**",)) == "Done."
    assert sorted(path.name for path in folder.iterdir()) == ["asked", "opencode.json"]
    (note,) = trace.notes
    assert "touch denied" in note


@only("codex")
def test_a_command_can_open_a_socket(agent, work, folder):
    code = "import socket as s; a = s.create_server(('127.0.0.1', 0)); s.create_connection(a.getsockname())"
    agent.server.script = [agent.shell(f'{sys.executable} -S -c "{code}" && touch connected'), "Done."]
    work(agent.config(), writes=("**",))
    assert (folder / "connected").exists()


def test_a_further_attempt_resumes_the_conversation_and_pays_only_for_what_is_new(agent, work, trace):
    trace.dollars = 0.5
    agent.server.script = [
        Reply("First thoughts.", output_tokens=15_000),
        Reply("Second.", output_tokens=15_000),
    ]
    work(agent.config(), conversation={})
    assert work(agent.config(), "Try again.", conversation=trace.usage[0].conversation) == "Second."
    assert ("assistant", "First thoughts.") in agent.server.requests[1].turns
    first, second = trace.usage
    assert (second.input_tokens, second.output_tokens) == (100, 15_000)
    assert second.usd == pytest.approx(first.usd)


@only("claude", "codex")
def test_a_conversation_that_is_gone_starts_afresh(agent, work, folder):
    gone = {"agent": agent.name, "folder": str(folder), "id": str(uuid.UUID(int=1, version=4))}
    agent.server.script = ["Done."]
    assert work(agent.config(), conversation=gone) == "Done."
    assert "further attempt" not in agent.server.requests[0].text


@only("claude")
def test_the_login_pays_and_not_a_stray_key(agent, work, trace, monkeypatch):
    login = {
        "accessToken": "subscriber",
        "expiresAt": 4e12,
        "scopes": ["user:inference"],
        "subscriptionType": "max",
    }
    configure(Path.home() / ".claude/.credentials.json", {"claudeAiOauth": login})
    assert Roster(agent.config()).payer("executor") == "the key in ANTHROPIC_API_KEY"  # for its gateway
    configure(Path.home() / ".claude/settings.json", {"env": {"ANTHROPIC_BASE_URL": agent.server.url}})
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    assert Roster(agent.config()).payer("executor") == "your Claude subscription"

    trace.dollars = 0.01
    agent.server.script = lambda r: (
        "Done." if r.results else Reply(calls=[agent.read("a")], output_tokens=9000)
    )
    assert work(agent.config()) == "Done."
    headers = agent.server.requests[-1].headers
    assert (headers["authorization"], headers.get("x-api-key")) == ("Bearer subscriber", None)
    assert trace.usage[0].subscription and trace.usage[0].usd > trace.dollars
    with pytest.raises(OverBudget):
        work(agent.config(budget={"usd": 0.01}))

    agent.server.script = ["Done."]
    monkeypatch.setenv("WORK_KEY", "chosen")
    work(agent.config(agents={"claude": {"use": "claude", "api_key_env": "WORK_KEY"}}))
    assert agent.server.requests[-1].headers["x-api-key"] == "chosen"
    assert not trace.usage[-1].subscription


@pytest.mark.parametrize(
    ("agent", "error", "kind", "words"),
    [
        ("claude", Error(529, "Overloaded"), Overloaded, "overloaded"),
        (
            "claude",
            Error(400, "You have reached your specified API usage limits."),
            ForeplanError,
            "Add credit",
        ),
        ("codex", Error(503, code="server_is_overloaded"), Overloaded, "at capacity"),
        (
            "codex",
            Error(429, details=NO_CREDITS, headers=DEPLETED),
            ForeplanError,
            "(?s)out of credits.*Add credit",
        ),
        (
            "codex",
            Error(400, "The 'x' model is not supported with this account."),
            ForeplanError,
            "model's name",
        ),
        ("opencode", Error(429, "Out of quota", code="insufficient_quota"), ForeplanError, "Add credit"),
        ("opencode-1", Error(429, "Slow down", retry_after=600), RateLimited, "Slow down"),
    ],
    indirect=["agent"],
)
def test_a_providers_error_keeps_its_meaning_through_the_program(
    agent, work, monkeypatch, error, kind, words
):
    monkeypatch.setenv("CLAUDE_CODE_MAX_RETRIES", "0")
    agent.server.script = lambda request: error
    with pytest.raises(kind, match=words):
        work(agent.config())


def test_model_and_reasoning_are_passed_on_and_the_survey_can_be_forbidden(agent, work):
    model = {"claude": "claude-sonnet-5-5", "codex": "other", "opencode": "local/other"}[agent.name]
    agents = {agent.name: {"use": agent.name, "model": model, "reasoning": "low"}}
    agent.server.script = ["Done."]
    assert work(agent.config(agents=agents), survey=False) == "Done."
    (request,) = agent.server.requests
    assert request.body["model"] == model.removeprefix("local/")
    assert "effort': 'low'" in str(request.body)
    assert not {agent.read("a").name, agent.shell("a").name} & set(request.tools)


def test_a_bad_key_is_refused_with_the_remedy(agent, work, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_MAX_RETRIES", "1")
    agent.server.script = lambda request: Error(401)
    with pytest.raises(ForeplanError, match=f"Run `{agent.name} .*login`"):
        work(agent.config())


def test_a_rate_limit_holds_at_once(agent, work):
    agent.server.script = lambda request: Error(429, retry_after=600)
    with pytest.raises(RateLimited):
        work(agent.config())
    assert len(agent.server.requests) == 1


@only("opencode")
def test_a_short_limit_is_not_retried_in_silence_for_long(agent, work):
    agent.server.script = lambda request: Error(429, retry_after=1)
    with pytest.raises(RateLimited):
        work(agent.config())
    assert len(agent.server.requests) == 3


@only("codex")
@pytest.mark.parametrize("seconds", [900, 200_000])
def test_a_usage_limit_says_when_it_lifts(agent, work, seconds):
    details = {"type": "usage_limit_reached", "resets_at": int(time.time()) + seconds}
    agent.server.script = [Error(429, details=details)]
    with pytest.raises(RateLimited) as caught:
        work(agent.config())
    assert caught.value.after == pytest.approx(seconds, abs=120)


@only("claude", "opencode")
def test_the_budget_ends_a_session(agent, work, trace, folder):
    (folder / "a").write_text("a")
    trace.dollars = 0.5
    agent.server.script = lambda request: Reply(calls=[agent.read("a")], output_tokens=100_000)
    with pytest.raises(OverBudget):
        work(agent.config())
    assert trace.usage[0].usd >= 0.5
    assert trace.usage[0].output_tokens >= 100_000


@only("claude")
def test_a_refusal_is_final(agent, work):
    agent.server.script = lambda request: Reply("No.", stop="refusal")
    with pytest.raises(Failed, match="refused the task"):
        work(agent.config())
